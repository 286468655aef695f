"""The CI/CD component, run by gitlab-ci-local, and its install, run by a shell."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.project.test_installed import built_wheel
from tests.support import ROOT, git, need, training, write

# So that no test downloads anything, the dependencies are those of this environment.
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_IGNORE_INSTALLED": "1"}
OFFLINE |= {"UV_OFFLINE": "1", "PYTHONPATH": sysconfig.get_path("purelib")}
COMPONENT = (ROOT / "templates/mrbot.yml").read_text()
_, JOBS = yaml.safe_load_all(COMPONENT)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return built_wheel(tmp_path_factory.mktemp("dist"))


STAGES = "stages: [build, train]\n"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    block for page in PAGES for block in re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text())
]


def example(text):
    """The first YAML block of the manual that holds `text`."""
    return next(block for block in BLOCKS if text in block)


@pytest.fixture
def ci(tmp_path):
    found = shutil.which("gitlab-ci-local") and shutil.which("rsync")
    need(found, "needs rsync, and: npm install --global gitlab-ci-local@4.73.0")

    def run(config, *arguments, **variables):
        write(".", {".gitlab-ci.yml": config})
        write(".", {f"{place}/mrbot.yml": COMPONENT for place in ("templates", "ci", ".mrbot/ci")})
        git("init", "--initial-branch=main")
        git("add", ".")
        git("commit", "--allow-empty", "-m", "Add the pipeline")
        given = [f"--variable={name}={value}" for name, value in (OFFLINE | variables).items()]
        command = [
            "gitlab-ci-local",
            "--force-shell-executor",
            "--shell-isolation",
            *arguments,
            *given,
        ]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "HOME": str(tmp_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def including(source, script="'true'"):
    include = f"include: [{{local: templates/mrbot.yml, inputs: {{source: '{source}'}}}}]"
    return f"{STAGES}{include}\ntrain-a: {{stage: train, script: {script}}}"


def test_the_report_job_runs_after_a_failure_comments_and_keeps_its_files(ci, team, wheel):
    pipeline = team.pipeline({"train-a": training(memory=1.08)})
    job = {"CI_PIPELINE_ID": pipeline.id, "CI_PROJECT_DIR": "."}  # else it is the image's
    done = ci(including(wheel, "exit 1"), **job, **team.environment)
    assert team.comments(), done.stdout + done.stderr
    assert "1 failed" in team.comment and "mrbot-report/report.html" in team.comment
    assert done.returncode == 1 and "mrbot-poll" not in done.stdout
    kept = Path(".gitlab-ci-local/artifacts/mrbot-report")
    for path in JOBS["mrbot-report"]["artifacts"]["reports"].values():
        assert "train-a" in (kept / path).read_text()


def test_the_scheduled_job_answers_a_command(ci, team, wheel):
    team.pipeline({"train-a": training(memory=1.08)})
    command = team.say("/refresh-golden")
    done = ci(including(wheel), CI_PIPELINE_SOURCE="schedule", MRBOT_POLL=1, **team.environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Refreshed 1" in team.replies(command)[0] and "mrbot-report" not in done.stdout


def listed(done):
    """Each job's stage, when it runs, and whether it may fail."""
    assert done.returncode == 0, done.stdout + done.stderr
    rows = (line.replace('"', "").split(";") for line in done.stdout.splitlines() if ";" in line)
    header = next(rows)
    jobs = (dict(zip(header, row, strict=True)) for row in rows)
    return {job["name"]: (job["stage"], job["when"], job["allowFailure"]) for job in jobs}


REPORT = {"mrbot-report": (".post", "always", "false")}
ANSWER = {"mrbot-answer": (".post", "manual", "true")}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CI_COMMIT_BRANCH": "", "CI_MERGE_REQUEST_IID": 1}, REPORT | ANSWER),
        ({"CI_COMMIT_BRANCH": "feature"}, REPORT | ANSWER),
        ({"CI_COMMIT_BRANCH": "main"}, REPORT),
    ],
)
def test_the_jobs_fit_into_any_stages(ci, variables, expected):
    jobs = listed(
        ci(including("ci/mrbot.whl"), "--list-csv", CI_DEFAULT_BRANCH="main", **variables)
    )
    assert jobs == expected | {"train-a": ("train", "on_success", "false")}


def test_the_manuals_schedule_starts_the_poll_job_in_an_ordinary_stage(ci):
    schedule = {"CI_PIPELINE_SOURCE": "schedule", "CI_PIPELINE_SCHEDULE_DESCRIPTION": "mrbot-poll"}
    jobs = listed(ci(example("poll-stage"), "--list-csv", **schedule))
    assert jobs == {"mrbot-poll": ("test", "on_success", "false")}


def is_of_a_pipeline(block):
    keys = r"(?m)^include:|^mrbot-\w+:|^  (script|rules|trigger|needs):"
    return re.search(keys, block) and not re.search(r"(?m)^(suites|services):", block)


@pytest.mark.parametrize("block", list(filter(is_of_a_pipeline, BLOCKS)))
def test_each_example_is_valid_in_a_branch_pipeline_with_stages_of_its_own(ci, block):
    """The tests run only for merge requests, and other jobs keep the pipeline from being empty."""
    # Another project cannot be reached, so the same file is included from here.
    block = re.sub(r"component: \S+", "local: ci/mrbot.yml", block)
    test = {"stage": "train", "script": "true", "rules": [{"if": "$CI_MERGE_REQUEST_IID"}]}
    own = {"stages": ["build", "train"], "build": {"stage": "build", "script": "true"}}
    own |= {"include": [{"local": "ci/mrbot.yml", "inputs": {"source": "./"}}]}
    named = set(re.findall(r"(?m)^([\w-]+):", block)) - {"include", "variables", "stages"}
    tests = {name for name in named if not name.startswith("mrbot-")}
    own |= dict.fromkeys(tests | {"train-small", "train-large"}, test)
    own["include"] = [] if "include:" in block else own["include"]
    if "poll-stage" in block:  # it is the whole of a project of its own
        own["stages"].append("test")
    write(".", {"own.yml": json.dumps(own), "example.yml": block})
    done = ci("include: [own.yml, example.yml]", "--list-csv", CI_COMMIT_BRANCH="feature")
    assert "build" in listed(done)


@pytest.mark.parametrize("kind", ["merge request", "branch"])
def test_the_manual_job_answers_its_own_merge_request(ci, team, wheel, kind):
    team.pipeline({"train-a": training(memory=1.08)})
    command, iid = team.say("/refresh-golden"), team.mr.iid
    of_branch = {"CI_PROJECT_PATH": "a/b", "CI_OPEN_MERGE_REQUESTS": f"up/a/b!99,a/b!{iid}"}
    variables = of_branch if kind == "branch" else {"CI_MERGE_REQUEST_IID": iid}
    variables |= {"CI_COMMIT_BRANCH": "feature", "CI_DEFAULT_BRANCH": "main"}
    done = ci(including(wheel, "exit 1"), "mrbot-answer", **variables, **team.environment)
    assert team.replies(command), done.stdout + done.stderr
    assert "Refreshed 1" in team.replies(command)[0]


def test_no_job_takes_a_cache_not_even_the_projects_default(ci):
    config = including("./") + "\ndefault: {cache: {paths: [.venv/]}}"
    jobs = yaml.safe_load(ci(config, "--preview").stdout)
    caches = {name: job.get("cache") for name, job in jobs.items() if name.startswith("mrbot-")}
    assert caches == {"mrbot-report": [], "mrbot-answer": [], "mrbot-poll": []}


@pytest.mark.parametrize(("memory", "code"), [(1, 0), (1.08, 1)])
def test_the_manuals_test_job_gates_itself_with_no_token(ci, wheel, memory, code):
    files = {"golden/train-small.json": training(), "results/metrics.json": training(memory=memory)}
    write(".", files | {"train.py": "", f"ci/{wheel.name}": wheel.read_bytes()})
    include = including(f"ci/{wheel.name}").replace(STAGES, "stages: [train, test]\n")
    done = ci(f"{include}\n{example('.mrbot-install')}", "train-small")
    assert (done.returncode, f"1 {'failed' if code else 'passed'}" in done.stdout) == (code, True)


def test_a_name_on_a_package_index_is_no_source(ci):
    done = ci(including("mrbot"), "--list")
    assert done.returncode != 0 and "source" in done.stderr


def test_the_projects_own_pipeline_is_valid_and_its_metric_is_read(ci, mrbot):
    listed = ci((ROOT / ".gitlab-ci.yml").read_text(), "--list", CI_MERGE_REQUEST_IID=1).stdout
    jobs = {line.split()[0] for line in listed.splitlines() if line.strip()}
    assert {"lint", "types", "tests", "build", "measure", "mrbot-report"} <= jobs
    measure = [sys.executable, "-m", "benchmarks.own_metrics"]
    write(".", {"metrics.json": subprocess.run(measure, cwd=ROOT, capture_output=True).stdout})
    result = mrbot("compare", ROOT / "golden/measure.json", "metrics.json", "--format=json")
    assert result.metric("reader_peak_memory_bytes")["compared"] == 1


def made_up_wheel(name, version, files, requires=""):
    """Writes a wheel to the folder `wheels`, which stands in for the package index."""
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = files | {
        f"{info}/METADATA": metadata + (f"Requires-Dist: {requires}\n" if requires else ""),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    Path("wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, text)


def release(says, library=1):
    made_up_wheel("library", library, {"library.py": f"VERSION = {library}"})
    code = f"import library; print({says!r}, library.VERSION)"
    made_up_wheel("mrbot", 1, {"bot/__init__.py": code}, f"library=={library}")


def offer_uv(script):
    made_up_wheel("uv", "0.9", {"uv-0.9.data/scripts/uv": f"#!/bin/sh\n{script}\n"})


def job(then="python -B -c 'import bot'", **variables):
    """Runs the install, and gives the last line that `then` prints."""
    wheels = str(Path("wheels").absolute())
    env = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "UV_FIND_LINKS": wheels}
    env |= {"PIP_CONFIG_FILE": os.devnull, "UV_OFFLINE": "1"}
    env.pop("PIP_INDEX_URL", None)
    env |= {"MRBOT_SOURCE": "./wheels/mrbot-1-py3-none-any.whl", "TMPDIR": str(Path.cwd())}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}", "PYTHONPATH": ""}
    script = "\n".join([*JOBS[".mrbot-install"]["script"], then])
    done = subprocess.run(
        ["sh", "-ec", script], env=env | variables, capture_output=True, text=True
    )
    return done.stdout.splitlines()[-1] if done.returncode == 0 else f"Failed: {done.stderr}"


@pytest.fixture(params=["pip", "uv"])
def installer(request):
    if request.param == "uv":
        offer_uv(f'exec "{pytest.importorskip("uv").find_uv_bin()}" "$@"')
    return request.param


def test_each_job_installs_anew_and_runs_nothing_that_an_old_cache_left(installer):
    write(".", {".mrbot-cache/uv/bin/uv": "#!/bin/sh\ntouch cache-ran\n"})
    Path(".mrbot-cache/uv/bin/uv").chmod(0o755)
    release("old")
    assert job('cat "$MRBOT_VENV"/lib/*/site-packages/mrbot-*/INSTALLER') == installer
    release("new", library=2)
    assert job() == "new 2" and not Path("cache-ran").exists()


def test_a_failed_install_fails_the_job():
    release("mrbot")
    Path("wheels/library-1-py3-none-any.whl").unlink()
    assert job("echo went on").startswith("Failed")


def test_pip_takes_over_when_uv_fails():
    release("mrbot")
    offer_uv("touch uv-ran; exit 2")
    assert job() == "mrbot 1"
    assert Path("uv-ran").exists()


def test_uv_does_not_go_past_a_mirror_that_is_set_for_pip():
    release("mrbot")
    offer_uv("touch uv-ran; exit 2")
    assert job(PIP_INDEX_URL=Path("wheels").absolute().as_uri()) == "mrbot 1"
    assert not Path("uv-ran").exists()


def test_pip_in_a_jobs_own_script_installs_beside_mrbot():
    release("mrbot")
    made_up_wheel("plugin", 1, {"plugin.py": "print('plugged in')"})
    assert job("pip install plugin; python -c 'import plugin'") == "plugged in"
