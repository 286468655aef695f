# A CI/CD component, which also works as a plain include. See docs/setup.md.
spec:
  inputs:
    source:
      description: >-
        Where to get mrbot: a git URL, a wheel's URL, or a path. Never a bare name:
        mrbot is on no package index, so anyone could publish under its name.
      type: string
      regex: '^((git\+)?(https|ssh|file)://|[./])'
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
      description: The stage of the poll job. GitLab runs no pipeline of only .pre and .post jobs.
      type: string
      default: test
---
# mrbot is installed anew in each job, so it is never stale. Its libraries go to .mrbot-cache/,
# which a later job only reads: the runner then has no cache to pack and upload again.
.mrbot-install:
  variables:
    MRBOT_SOURCE: $[[ inputs.source ]]
  script: &install
    - MRBOT_VENV="$(mktemp -d)"
    - MRBOT_KEPT="$PWD/.mrbot-cache"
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
    - | # uv reads none of pip's settings, so it would go past a mirror that is set for pip.
      mrbot_uv="$MRBOT_KEPT/uv/bin/uv"
      if ! "$mrbot_uv" --version >/dev/null 2>&1; then
        rm -rf "$MRBOT_KEPT/uv"
        case "$(pip config list)" in
          *.index-url=*) ;;
          *) pip install --quiet --only-binary :all: --target "$MRBOT_KEPT/uv" 'uv>=0.9,<1' ||
            echo "uv could not be installed, so pip installs mrbot." ;;
        esac
      fi
      mrbot_install() {
        if [ -x "$mrbot_uv" ] &&
          "$mrbot_uv" pip install --quiet --no-config --no-cache --python "$MRBOT_VENV" "$@"
        then return; fi
        pip install --quiet "$@"
      }
    - mrbot_install --no-deps "$MRBOT_SOURCE"
    - | # The libraries are named after what mrbot requires, and the Python that they are for.
      mrbot_site="$(python -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
      mrbot_key="$({ python -VV; uname -sm; sed -n '/^Requires-Dist:/p' "$mrbot_site"/*/METADATA; } | cksum)"
      mrbot_libraries="$MRBOT_KEPT/libraries-${mrbot_key%% *}"
      if [ ! -d "$mrbot_libraries" ]; then
        echo "Installing mrbot's libraries, which the cache does not hold."
        rm -rf "$MRBOT_KEPT"/libraries-*
        mrbot_install --target "$MRBOT_KEPT/libraries-unfinished" "$MRBOT_SOURCE" || exit
        rm -rf "$MRBOT_KEPT"/libraries-unfinished/bot "$MRBOT_KEPT"/libraries-unfinished/mrbot-*
        mv "$MRBOT_KEPT/libraries-unfinished" "$mrbot_libraries"
      fi
      echo "$mrbot_libraries" > "$mrbot_site/mrbot-libraries.pth"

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
  cache:
    key: mrbot
    paths: [.mrbot-cache/]
    when: always
  script:
    - mrbot run --wait --wait-minutes $[[ inputs.wait-minutes ]] --output mrbot-report
  artifacts:
    when: always
    paths: [mrbot-report/]
    reports:
      junit: mrbot-report/junit.xml
      metrics: mrbot-report/metrics.txt

# It has no cache: its token may be protected, and other jobs can write to a cache.
mrbot-poll:
  extends: .mrbot
  stage: $[[ inputs.poll-stage ]]
  rules:
    - if: $CI_PIPELINE_SCHEDULE_DESCRIPTION == "mrbot-poll"
    - if: $CI_PIPELINE_SOURCE == "schedule" && $MRBOT_POLL
  resource_group: mrbot-poll
  script:
    - mrbot poll --once
