"""Real programs, for the tests, the benchmarks and the screenshot."""

import http.client
import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support import MRBOT

SECRET = "a-secret-for-tests"
AS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def postgres_folder():
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debians and debians[-1])
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    """On a socket in a folder of its own. PostgreSQL will not run as root."""

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="mrbot-pg-")
        if AS_ROOT:
            shutil.chown(self._folder, "nobody")
        self._run("initdb", "-D", "data", "-U", "mrbot", "-A", "trust", "--no-sync")
        self.control("start")
        return self

    def __exit__(self, *exception):
        self.control("stop")
        shutil.rmtree(self._folder)

    def control(self, action):
        options = f"-k {self._folder} -c listen_addresses=''"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-m", "fast", "-w", action)

    def database(self):
        name = f"queue_{os.urandom(4).hex()}"
        self._run("createdb", "-h", self._folder, "-U", "mrbot", name)
        return f"postgresql://mrbot@/{name}?host={self._folder}"

    def _run(self, program, *arguments):
        command, user = [postgres_folder() / program, *arguments], "nobody" if AS_ROOT else None
        subprocess.run(command, cwd=self._folder, user=user, check=True, stdout=subprocess.DEVNULL)


class Running:
    """`mrbot serve` or `mrbot worker`. It is followed by its log, so nobody has to sleep."""

    def __init__(self, *arguments, environment=None):
        env = os.environ | {"MRBOT_WEBHOOK_SECRET": SECRET} | (environment or {})
        command = [*MRBOT, *map(str, arguments)]
        self.process = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        self.lines, self._news = [], queue.SimpleQueue()
        threading.Thread(target=self._follow, daemon=True).start()
        self.until(lambda: any(word in self.log for word in ("Listening on", "Working on")))
        said = [json.loads(line)["message"] for line in self.lines if "Listening on" in line]
        self.address = said and urlsplit(said[0].split()[-1]).netloc

    def _follow(self):
        with self.process.stderr:
            for line in self.process.stderr:
                self.lines.append(line)
                self._news.put(True)
        self._news.put(False)

    @property
    def log(self):
        return "".join(self.lines)

    def tasks(self, kind="merge_request"):
        return [line for line in map(json.loads, self.lines) if line.get("kind") == kind]

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert self._news.get(timeout=60) and time.monotonic() < deadline, self.log

    def request(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def send(self, event, secret=SECRET):
        body = event if isinstance(event, bytes) else json.dumps(event)
        return self.request("POST", "/webhook", body, {"X-Gitlab-Token": secret})[0]

    def kill(self):
        self.process.kill()
        self.process.wait()


def note_event(mr):
    return {
        "object_kind": "note",
        "project": {"id": mr.project.id},
        "merge_request": {"iid": mr.iid},
    }


def issue_event(issue, text="/refresh-golden"):
    ids = {"project": {"id": issue.project.id}, "issue": {"iid": issue.iid}}
    return {"object_kind": "note", "object_attributes": {"note": text}} | ids


def job_event(job):
    ids = {"project_id": job.pipeline.project.id, "pipeline_id": job.pipeline.id}
    return {"object_kind": "build", "build_id": job.id} | ids


def pipeline_event(pipeline):
    ids = {"project": {"id": pipeline.project.id}, "object_attributes": {"id": pipeline.id}}
    return {"object_kind": "pipeline"} | ids


@contextmanager
def chromium(width=1150, height=900):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu", "dev-shm-usage"]
    flags = ["headless", "no-first-run", "hide-scrollbars", f"window-size={width},{height}"]
    for flag in [*flags, *(f"disable-{name}" for name in quiet), *["no-sandbox"] * AS_ROOT]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        yield browser
