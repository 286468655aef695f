# Every key that the release ac1620b knew.
version: 1
preset: default
suites:
  - jobs: ["train-{model}"]
    exclude: deploy
    artifact: "**/metrics.json"
    golden: "golden/{job}_{stage}.json"
    format: step-series
    resume: false
    metrics:
      iteration-time: {gate: true}
  - jobs: "serve-*"
    bridges: "run-{platform}"
    artifact: results.csv
    golden: "golden/{job}.csv"
    table: {keys: [model], prefix: "{platform}"}
    test_config: {file: serve.yaml}
metrics:
  "lm loss":
    rtol: 1%
    atol: 0.001
    direction: lower
    two_sided: true
    rtol_better: 0.2
    relative_to: mean
    misses: {share: 10%, min: 1, max: 2}
    drift: {rtol: 5%, atol: 0, misses: 1, relative_to: golden}
    required: true
    min: 0
  iteration-time:
    reduce: mean
    warmup: 5
    trim: [1, 1]
    window:
      - {first: 5, last: 20, if_ends_by: 25}
      - {first: 30, last: 45, or_next: 4}
    unit: s
  "mem-*": {max: 80000000000, gate_signal: true}
  footprint: {kind: memory, alias: size, gate: false, misses: 1%}
  noise: {ignore: true}
table: {keys: model}
test_config:
  file: model_config.yaml
  gate: {key: METRICS, default: ["lm loss", "mem-*"]}
  cases:
    - when: {ENV_VARS.TOLERANCE: "*"}
      metrics: {"lm loss": {rtol: "{ENV_VARS.TOLERANCE}%"}}
    - {when: {TEST_TYPE: ckpt-resume}, resume: true}
    - {when: {ENV_VARS.SKIP: [1, true]}, skip: true}
refresh: {role: maintainer, signoff: true}
comment: {plots: false, commit_status: true, template: own.md.j2}
