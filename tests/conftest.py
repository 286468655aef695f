import functools
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

import bot.gitlab
from bot import cli
from bot.demo.fake import FakeGitLab
from tests.support import Result, Team, write

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("MRBOT_TEST_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _on_its_own(tmp_path, monkeypatch):
    """No test sees the checkout's config, or the GitLab of the pipeline that runs it."""
    monkeypatch.chdir(tmp_path)
    for name in [n for n in os.environ if n.startswith(("CI_", "GITLAB_", "MRBOT_"))]:
        if not name.startswith("MRBOT_TEST"):
            monkeypatch.delenv(name)


class Naps(list):
    """The pauses that mrbot asked for. `meanwhile` happens during each."""

    def meanwhile(self):
        pass

    def __call__(self, seconds):
        self.append(seconds)
        self.meanwhile()


@pytest.fixture
def naps(monkeypatch):
    taken = Naps()
    connect = functools.partial(bot.gitlab.Connection, sleep=taken)
    monkeypatch.setattr(bot.gitlab, "Connection", connect)
    return taken


@pytest.fixture
def mrbot(capsys, monkeypatch, naps):
    def run(*arguments, **environment):
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit:
            for name, value in ({"MRBOT_DEBUG": "1"} | environment).items():
                patch.setenv(name, str(value))
            patch.setattr(sys, "argv", ["mrbot", *map(str, arguments)])
            cli.main()
        return Result(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def compare(mrbot, tmp_path):
    def run(golden, actual, *more, config=None, suffix=".json"):
        write(tmp_path, {f"golden{suffix}": golden, f"run{suffix}": actual})
        if config:
            write(tmp_path, {".mrbot.yml": config})
        return mrbot("compare", f"golden{suffix}", f"run{suffix}", "--format=json", *more)

    return run


@pytest.fixture
def gitlab():
    with FakeGitLab() as fake:
        yield fake


@pytest.fixture
def make_team(gitlab, mrbot, monkeypatch):
    def make(files=None, on=gitlab, **where):
        team = Team(on, files, **where)
        for name, value in team.environment.items():
            monkeypatch.setenv(name, value)
        team.run = lambda p, *more, **env: mrbot(
            "run", "--pipeline", p.id, "--format=json", *more, **env
        )
        team.poll = lambda: mrbot("poll", "--once")
        return team

    return make


@pytest.fixture
def team(make_team):
    return make_team()
