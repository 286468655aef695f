"""The CI/CD component, run by gitlab-ci-local, and its install, run by a shell."""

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


def example(text):
    """The first YAML block of the set-up page that holds `text`."""
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/setup.md").read_text())
    return next(block for block in blocks if text in block)


@pytest.fixture
def ci(tmp_path):
    found = shutil.which("gitlab-ci-local") and shutil.which("rsync")
    need(found, "needs rsync, and: npm install --global gitlab-ci-local@4.73.0")

    def run(config, *arguments, **variables):
        write(".", {".gitlab-ci.yml": config})
        write(".", {"templates/mrbot.yml": COMPONENT, "ci/mrbot.yml": COMPONENT})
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
    return f"{include}\ntrain-a: {{script: {script}}}"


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


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CI_PIPELINE_SCHEDULE_DESCRIPTION": "mrbot-poll"}, {"mrbot-poll"}),
        ({"MRBOT_POLL": 1}, {"mrbot-poll"}),
        ({"CI_PIPELINE_SCHEDULE_DESCRIPTION": "Nightly"}, {"mrbot-report", "train-small"}),
    ],
)
def test_the_manuals_schedule_starts_only_the_poll_job(ci, variables, expected):
    config = example("include:") + example("when: never").replace("$CI_MERGE_REQUEST_IID", "$CI")
    config += "  script: 'true'"
    done = ci(config, "--list", CI_PIPELINE_SOURCE="schedule", **variables)
    assert set(re.findall(r"(?m)^(?:mrbot|train)-\w+", done.stdout)) == expected, done.stderr


@pytest.mark.parametrize(("memory", "code"), [(1, 0), (1.08, 1)])
def test_the_manuals_test_job_gates_itself_with_no_token(ci, wheel, memory, code):
    files = {"golden/train-small.json": training(), "results/metrics.json": training(memory=memory)}
    write(".", files | {"train.py": "", f"ci/{wheel.name}": wheel.read_bytes()})
    done = ci(example("include:") + example("mrbot compare"), "train-small")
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


def cached():
    return {path: path.stat().st_mtime_ns for path in Path(".mrbot-cache").rglob("*")}


@pytest.fixture(params=["pip", "uv"])
def installer(request):
    if request.param == "uv":
        offer_uv(f'exec "{pytest.importorskip("uv").find_uv_bin()}" "$@"')
    return request.param


def test_a_second_job_takes_a_new_mrbot_and_leaves_the_cache_alone(installer):
    release("old")
    assert job('cat "$MRBOT_VENV"/lib/*/site-packages/mrbot-*/INSTALLER') == installer
    before = cached()
    release("new")
    Path("wheels/library-1-py3-none-any.whl").unlink()
    assert job() == "new 1"
    assert cached() == before


def test_new_requirements_replace_the_cached_libraries(installer):
    release("old")
    assert job() == "old 1"
    release("new", library=2)
    assert job() == "new 2"
    assert len(list(Path(".mrbot-cache").glob("libraries-*"))) == 1


def test_a_failed_install_is_not_taken_for_a_cache():
    release("mrbot")
    Path("wheels/library-1-py3-none-any.whl").unlink()
    assert job().startswith("Failed")
    release("mrbot")
    assert job() == "mrbot 1"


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
