# A CI/CD component, which also works as a plain include. See docs/component.md.
spec:
  inputs:
    source:
      description: >-
        Where to get mrbot: a git URL, a wheel's URL or a path, with or without `mrbot @`
        before it. Never a bare name: mrbot is on no package index, so anyone could publish
        under its name.
      type: string
      regex: '^(mrbot(\[[a-z,]+\])? ?@ ?)?((git\+)?(https|ssh|file)://|[./]|[\w./+-]+\.whl$)'
    image:
      description: An image with Python 3.11 or later, and git if the source is a git URL.
      type: string
      default: python:3.12
    stage:
      description: The stage of the report job. It must come after the jobs that it compares.
      type: string
      default: .post
    rules:
      description: In which pipelines the report job runs.
      type: array
      default:
        - if: $CI_PIPELINE_SCHEDULE_DESCRIPTION == "mrbot-poll" || $MRBOT_POLL || $CI_COMMIT_TAG
          when: never
        - when: always
    allow-failure:
      description: >-
        Whether the report job may fail. It then sets no commit status either.
        A poller does, unless .mrbot.yml has `comment: {commit_status: false}`.
      type: boolean
      default: false
    wait-minutes:
      description: How long to wait for child pipelines. Keep it under the job's timeout.
      type: number
      default: 50
    poll-stage:
      description: >-
        The stage of the poll job. With a schedule, name an ordinary one such as `test`:
        GitLab runs no pipeline of only .pre and .post jobs.
      type: string
      default: .post # the stages that every pipeline has are .pre and .post
---
# No job here uses a cache: any branch can write to one, and these jobs hold a token.
.mrbot-install:
  variables:
    MRBOT_SOURCE: $[[ inputs.source ]]
  script: &install
    - MRBOT_VENV="$(mktemp -d)"
    - python3 -I -m venv --without-pip "$MRBOT_VENV"
    - | # Borrow the image's pip, since making one takes seconds.
      mrbot_python="$(command -v python3)"
      if ! python3 -I -c 'import pip' 2>/dev/null; then
        python3 -I -m venv "$MRBOT_VENV/with-pip"
        mrbot_python="$MRBOT_VENV/with-pip/bin/python"
      fi
      printf '#!/bin/sh\nexec "%s" -I -m pip --python "%s" --disable-pip-version-check "$@"\n' \
        "$mrbot_python" "$MRBOT_VENV" > "$MRBOT_VENV/bin/pip"
      chmod +x "$MRBOT_VENV/bin/pip"
    - export PATH="$MRBOT_VENV/bin:$PATH"
    - | # uv is quicker, but would go past a mirror that is set for pip.
      mrbot_uv="$(mktemp -d)"
      case "$(pip config list)" in
        *.index-url=*) false ;;
        *) pip install --quiet --no-compile --only-binary :all: --target "$mrbot_uv" 'uv>=0.9,<1' &&
          "$mrbot_uv/bin/uv" pip install --quiet --no-config --no-cache --python "$MRBOT_VENV" "$MRBOT_SOURCE" ;;
      esac || pip install --quiet --no-compile "$MRBOT_SOURCE" || exit
      rm -rf "$mrbot_uv"

.mrbot:
  image: $[[ inputs.image ]]
  dependencies: [] # mrbot fetches only the members that it needs
  services: []
  cache: []
  variables:
    MRBOT_SOURCE: $[[ inputs.source ]]
  before_script: *install
  after_script: []

mrbot-report:
  extends: .mrbot
  stage: $[[ inputs.stage ]]
  rules: $[[ inputs.rules ]]
  allow_failure: $[[ inputs.allow-failure ]]
  script:
    - mrbot run --wait --wait-minutes $[[ inputs.wait-minutes ]] --output mrbot-report
  artifacts:
    when: always
    paths: [mrbot-report/]
    reports:
      junit: mrbot-report/junit.xml
      metrics: mrbot-report/metrics.txt

# Run it after you comment /refresh-golden. It blocks nothing, whether it is run or not.
mrbot-answer:
  extends: .mrbot
  stage: .post
  needs: [] # or a failed test would skip it
  interruptible: false # or the pipeline of its own commit might cancel it
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "parent_pipeline"
      when: never
    # A branch may get its merge request after its pipeline has started.
    - if: $CI_MERGE_REQUEST_IID || ($CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH)
      when: manual
      allow_failure: true
  script:
    - | # A branch pipeline has them as `group/project!1,group/project!2`.
      mrbot_asked="${CI_MERGE_REQUEST_IID:+--mr=$CI_MERGE_REQUEST_IID}"
      if [ -z "$mrbot_asked" ]; then
        for mrbot_open in $(echo "${CI_OPEN_MERGE_REQUESTS:-}" | tr , ' '); do
          case "$mrbot_open" in "$CI_PROJECT_PATH"!*) mrbot_asked="$mrbot_asked --mr=${mrbot_open##*!}" ;; esac
        done
      fi
      if [ -z "$mrbot_asked" ]; then
        echo "This branch has no open merge request in this project, so there is nothing to answer."
        exit 1
      fi
    - mrbot poll --once $mrbot_asked

# For a schedule, which belongs in a project of its own.
mrbot-poll:
  extends: .mrbot
  stage: $[[ inputs.poll-stage ]]
  rules:
    - if: $CI_PIPELINE_SCHEDULE_DESCRIPTION == "mrbot-poll"
    - if: $CI_PIPELINE_SOURCE == "schedule" && $MRBOT_POLL
  resource_group: mrbot-poll
  script:
    - mrbot poll --once
