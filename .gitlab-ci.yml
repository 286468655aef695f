include:
  - local: templates/mrbot.yml
    inputs:
      source: ./

workflow:
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.python:
  image: python:3.11
  before_script:
    - scripts/setup dev
    - export PATH="$PWD/.venv/bin:$PATH"

lint:
  extends: .python
  script:
    - ruff check .
    - ruff format --check .
    - lint-imports

types:
  extends: .python
  script:
    - mypy

tests:
  extends: .python
  script:
    - . .ci/programs
    - scripts/test --junitxml=junit.xml
  artifacts:
    when: always
    reports:
      junit: junit.xml

build:
  extends: .python
  script:
    - python -m build
  artifacts:
    paths: [dist/]

measure:
  extends: .python
  script:
    - python -m benchmarks.own_metrics > metrics.json
  artifacts:
    when: always
    paths: [metrics.json]
