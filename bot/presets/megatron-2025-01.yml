# Megatron-LM's functional tests, with its rules of January 2025.
version: 1

suites:
  - jobs: "*"
    bridges: "functional:run_{env}"
    exclude: [empty-pipeline-placeholder-job, "functional:run_nemo"]
    artifact: "results/**/golden_values_{env}.json"
    pick: last
    golden: "tests/functional_tests/test_cases/{stage}/{job}/golden_values_{env}.json"

metrics:
  "*": {reduce: steps, warmup: 0, rtol: 0, relative_to: mean, two_sided: true, gate: true}
  "lm loss": {required: true, drift: {rtol: 5%}}
  num-zeros: {required: true, drift: {rtol: 20%}}
  mem-allocated-bytes: {required: true, rtol: 5%}
  mem-max-allocated-bytes: {required: true, rtol: 5%}
  iteration-time: {required: true, atol: 2.0, trim: [3, 1]}

test_config:
  file: model_config.yaml
  cases:
    - when: {ENV_VARS.NVTE_ALLOW_NONDETERMINISTIC_ALGO: 1}
      metrics:
        "lm loss": {rtol: 5%}
        num-zeros: {rtol: 20%}
    - when: {TEST_TYPE: [ckpt-resume, frozen-resume]}
      resume: true
    - when: {ENV_VARS.SKIP_PYTEST: [1, true]}
      skip: true
