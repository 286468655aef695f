"""Follows docs/tutorial.md, with the commands, files and edits that the page itself gives."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support import ROOT, Rendered, values_in, write

PAGE = (ROOT / "docs/tutorial.md").read_text()
ON_YOUR_MACHINE, ON_GITLAB = (
    re.findall(r"(?ms)^```(\w+)\n(.*?)^```", part) for part in PAGE.split("\n## On GitLab\n")
)
BUG, MEANT = (body for language, body in ON_YOUR_MACHINE if language == "diff")
CI_FILE, INSTALL, SUITE, COMMAND = (body for _, body in ON_GITLAB)


def shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}
    return subprocess.run(["sh", "-c", script], cwd=folder, env=env, capture_output=True, text=True)


def replacements(diff):
    return re.findall(r"(?m)^-(.*)\n\+(.*)", diff)


def shows(printed, shown):
    """`...` stands for lines that are left out. Platforms may differ in the last decimal."""

    def plain(text):
        return re.sub(r"(\.\d*)\d", r"\1#", " ".join(text.split()))

    return re.match(
        ".*".join(re.escape(plain(part)) for part in shown.split("...")), plain(printed)
    )


def test_on_your_machine(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "clone/examples")
    script = ""
    for language, body in ON_YOUR_MACHINE:
        if language == "sh":
            script += body.replace("pip install .\n", "") + 'echo "<exit $?>"\n'
        for old, new in replacements(body) if language == "diff" else []:
            script += f"sed -i.bak {shlex.quote(f's/^{old}$/{new}/')} train.py\n"
    done = shell(script, tmp_path / "clone", HOME=tmp_path)
    assert not done.stderr
    assert re.findall(r"<exit (\d+)>", done.stdout) == ["0", "0", "0", "1", "1", "0"]
    outputs = iter(re.split(r"<exit \d+>", done.stdout))
    for language, body in ON_YOUR_MACHINE:
        if language == "sh":
            printed = next(outputs)
        elif language == "text":
            assert shows(printed, body), printed


class Reader:
    """Does on the fake GitLab what the page says. scripts/screenshot.py takes its pictures."""

    def __init__(self, gitlab):
        self.gitlab, self.user = gitlab, gitlab.user("you", role=40)
        files = {"train.py": (ROOT / "examples/train.py").read_text(), ".gitlab-ci.yml": CI_FILE}
        self.project = gitlab.project(re.search("MRBOT_PROJECT=(.*)", INSTALL)[1], files)
        self._train(self.project.pipeline())

    def install(self):
        script = INSTALL.replace("https://gitlab.example.com", self.gitlab.url)
        with tempfile.TemporaryDirectory() as folder:
            done = shell(script.replace("your-token", self.user.token), folder)
        assert done.returncode == 0, done
        [self.mr] = self.project.merge_requests.values()
        assert self.run_pipeline() == 0
        self.mr.merge()
        assert self.run_pipeline() == 0

    def push(self, diff):
        code = self.mr.head.files["train.py"].decode()
        for old, new in replacements(diff):
            code = code.replace(old, new)
        if self.mr.state == "merged":
            self.mr = self.project.open({"train.py": code}, "Change the training")
        else:
            self.mr.push({"train.py": code})

    def run_pipeline(self):
        """Returns the exit code of `mrbot-report`."""
        is_merged = self.mr.state == "merged"
        pipeline = self.project.pipeline() if is_merged else self.mr.pipeline("branch")
        self._train(pipeline)
        return self._run_mrbots_job("mrbot-report", pipeline)

    def refresh(self):
        self.mr.say(self.user, COMMAND)
        assert self._run_mrbots_job("mrbot-answer", self.mr.pipelines[-1]) == 0

    def _train(self, pipeline):
        [(name, job)] = yaml.safe_load(CI_FILE).items()
        with tempfile.TemporaryDirectory() as folder:
            assert shell(job["script"], write(folder, pipeline.commit.files)).returncode == 0
            kept = [
                file for path in job["artifacts"]["paths"] for file in Path(folder, path).iterdir()
            ]
            self.results = {file.relative_to(folder).as_posix(): file.read_bytes() for file in kept}
        pipeline.start(name).end(self.results)

    def _run_mrbots_job(self, name, pipeline):
        component = pipeline.commit.files[".mrbot/ci/mrbot.yml"]
        _, jobs = yaml.safe_load_all(component.replace(b"$[[ inputs.wait-minutes ]]", b"1"))
        job = pipeline.start(name, ".post")
        variables = self.gitlab.environment(self.project) | {
            "MRBOT_TOKEN": self.project.variables["MRBOT_TOKEN"].value,
            "CI_JOB_ID": job.id,
            "CI_PIPELINE_ID": pipeline.id,
            "CI_PROJECT_PATH": self.project.path,
            "CI_OPEN_MERGE_REQUESTS": f"{self.project.path}!{self.mr.iid}",
        }
        with tempfile.TemporaryDirectory() as folder:
            done = shell("\n".join(jobs[name]["script"]), folder, **variables)
        assert done.returncode in (0, 1), done
        job.end(None, "failed" if done.returncode else "success")
        return done.returncode


def test_on_gitlab(gitlab):
    reader = Reader(gitlab)
    reader.install()
    config = yaml.safe_load(reader.mr.head.files[".mrbot.yml"])
    assert config["suites"] == yaml.safe_load(SUITE)["suites"]

    reader.push(BUG)
    assert reader.run_pipeline() == 1
    [comment] = reader.mr.notes
    assert "loss is higher" in Rendered(comment.body).in_view
    assert "img" in Rendered(comment.body).tags

    reader.push(MEANT)
    assert reader.run_pipeline() == 1
    assert reader.mr.notes == [comment] and "loss is lower" in Rendered(comment.body).in_view

    seen = reader.mr.head
    reader.refresh()
    assert reader.mr.head.changed_since(seen) == ["golden/train.json"]
    golden = reader.mr.head.files["golden/train.json"]
    assert values_in(golden) == values_in(reader.results["results/metrics.json"])
    assert reader.mr.head.sha[:8] in reader.mr.notes[-1].body
    assert reader.run_pipeline() == 0
