# Megatron-LM's functional and performance tests, with its rules of August 2026.
version: 1

suites:
  - jobs: ["*_perf", "*_perf_*"]
    bridges: "functional:run_{env}_dgx_{platform}"
    exclude: moe_perf
    artifact: "results/**/perf_results/results.json"
    pick: last
    golden: "tests/performance_tests/test_cases/{stage}/{job}/baseline_values.json"
    table: {prefix: "{platform}"}
    metrics:
      "throughput_*": {rtol: 10%, two_sided: true, rtol_better: 20%}
      "*_ms*": {rtol: 10%}
    test_config:
      file: model_config.yaml
      gate:
        key: METRICS
        default:
          [throughput_tok_per_sec, avg_latency_ms, p50_latency_ms, p99_latency_ms, tpot_ms_per_tok]
      cases:
        - when: {TOLERANCE_PCT: "*"}
          metrics:
            "*": {rtol: "{TOLERANCE_PCT}%"}
        - when: {UPPER_TOLERANCE_PCT: "*"}
          metrics:
            "throughput_*": {rtol_better: "{UPPER_TOLERANCE_PCT}%"}

  - jobs: "*"
    bridges: "functional:run_{env}"
    exclude:
      - empty-pipeline-placeholder-job
      - "functional:run_nemo"
      # These never write metrics.
      - moe_perf
      - "*_inference_server_smoke_*"
    artifact: "results/**/golden_values_{env}.json"
    pick: last
    golden: "tests/functional_tests/test_cases/{stage}/{job}/golden_values_{env}.json"

metrics:
  "lm loss": &loss
    rtol: 0
    two_sided: true
    drift:
      rtol: 5%
      misses: &few {share: 1%, min: 1, max: 50}
  "mtp_1 loss": *loss
  "mtp_2 loss": *loss
  "total loss": *loss
  num-zeros:
    rtol: 0
    drift: {rtol: 20%, misses: *few}
  mem-allocated-bytes: &memory {reduce: steps, rtol: 5%, two_sided: true, misses: *few}
  mem-max-allocated-bytes: *memory
  iteration-time:
    reduce: median
    rtol: 5%
    two_sided: true
    window:
      - {first: 5, last: 20, or_next: 4, if_ends_by: 25}
      - {first: 30, last: 45, or_next: 4}

test_config:
  file: model_config.yaml
  gate: {key: METRICS, default: ["lm loss", num-zeros]}
  cases:
    # The second key is spelt as Megatron-LM spells it.
    - when: {ENV_VARS.NVTE_ALLOW_NONDETERMINISTIC_ALGO: 1, ENV_VARS.NON_DETERMINSTIC_RESULTS: 1}
      metrics:
        "* loss": {rtol: 5%, misses: *few}
        num-zeros: {rtol: 20%, misses: *few}
    - when: {TEST_TYPE: [ckpt-resume, frozen-resume]}
      resume: true
    - when: {ENV_VARS.SKIP_PYTEST: [1, true], ENV_VARS.ENABLE_LIGHTWEIGHT_MODE: [1, true]}
      skip: true
    - when: {MODE: rl}
      metrics:
        "* loss": {gate: false, required: false}
        num-zeros: {gate: false, required: false}
        "mem-*": {reduce: max, rtol: 10%, two_sided: false}
        iteration-time: {rtol: 15%, window: [], warmup: 0}
    - when: {ENV_VARS.THROUGHPUT_START_STEP: "*"}
      metrics:
        iteration-time: {trim: ["{ENV_VARS.THROUGHPUT_START_STEP}", 0]}

refresh: {signoff: true}
