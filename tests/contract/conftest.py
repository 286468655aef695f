"""The GitLab under test: the fake, or the one that `MRBOT_LIVE_URL` names."""

import os
import time
from dataclasses import dataclass

import pytest
import requests

from bot.demo.fake import FakeGitLab
from bot.gitlab import Connection, Project
from bot.setup.made_up import Scratch

LIVE = {name: os.environ.get(f"MRBOT_LIVE_{name}") for name in ("URL", "PROJECT", "TOKEN")}
LIVE_PIPELINE = os.environ.get("MRBOT_LIVE_PIPELINE")
MAY_CHANGE_PIPELINE = not LIVE["URL"] or os.environ.get("MRBOT_LIVE_MAY_CHANGE_PIPELINE")
LIVE_FORMER_PATH = os.environ.get("MRBOT_LIVE_FORMER_PATH")
LIVE_MAINTAINER_TOKEN = os.environ.get("MRBOT_LIVE_MAINTAINER_TOKEN")


@dataclass
class Server:
    project: Project
    token: str
    pipeline_id: int | None
    former_path: str | None
    maintainers_token: str | None

    def request(self, method, path, project=None, **options):
        """It goes past mrbot's own code, so that the bare answer shows."""
        url = f"{self.project.connection.url}/api/v4/projects/{project or self.project.id}{path}"
        headers = {"PRIVATE-TOKEN": self.token}
        return requests.request(method, url, headers=headers, timeout=60, **options)

    def eventually(self, read):
        """A real GitLab makes diffs in the background. The fake never makes this wait."""
        deadline = time.monotonic() + 60
        while not (value := read()) and LIVE["URL"] and time.monotonic() < deadline:
            self.project.connection.sleep(1)
        return value


@pytest.fixture(scope="module")
def server():
    if any(LIVE.values()):
        assert all(LIVE.values()), "Set MRBOT_LIVE_URL, MRBOT_LIVE_PROJECT and MRBOT_LIVE_TOKEN."
        project = Project(Connection(LIVE["URL"], LIVE["TOKEN"]), LIVE["PROJECT"])
        pipeline_id = LIVE_PIPELINE and int(LIVE_PIPELINE)
        yield Server(project, LIVE["TOKEN"], pipeline_id, LIVE_FORMER_PATH, LIVE_MAINTAINER_TOKEN)
        return
    with FakeGitLab() as gitlab:
        stored = gitlab.project("ml/models", {"README.md": "Models."})
        stored.former_path = "old/models"
        pipeline = stored.open().pipeline()
        pipeline.start("lint").end(None, "failed")
        pipeline.start("train").end({"metrics.json": "{}"}).held_as_latest = True
        pipeline.trigger("more").start("train").end(None)
        project = Project(Connection(gitlab.url, gitlab.bot.token), stored.path)
        maintainer = gitlab.user("maintainer", role=40)
        yield Server(project, gitlab.bot.token, pipeline.id, stored.former_path, maintainer.token)


@pytest.fixture
def scratch(server):
    branches = Scratch(server.project)
    try:
        branches.base = branches.start({"contract/a.json": b"1", "contract/deep/b.json": b"2"})
        branches.head = branches.push({"contract/a.json": b"3"})
        yield branches
    finally:
        assert branches.clean_up() == []


@pytest.fixture
def mr(scratch):
    return scratch.open()


@pytest.fixture
def conversation(server, mr):
    return server.project.merge_requests.conversation(mr.iid)


@pytest.fixture
def pipeline(server):
    if not server.pipeline_id:
        pytest.skip("Set MRBOT_LIVE_PIPELINE to a finished one with artifacts and a child.")
    return server.project.pipeline(server.pipeline_id)


@pytest.fixture
def changeable_pipeline(pipeline):
    if not MAY_CHANGE_PIPELINE:
        pytest.skip(
            "Set MRBOT_LIVE_MAY_CHANGE_PIPELINE=1 to let a status be set and a job retried."
        )
    return pipeline
