"""A GitLab that is down, or that asks for a long pause."""

import math
from contextlib import suppress
from types import SimpleNamespace

import pytest

import bot.gitlab
from bot.demo.fake import DROP, Response
from bot.errors import GitLabError
from bot.gitlab import availability
from bot.visits.poller import Poller
from tests.support import CONFIG, HEAVIER, SAME, training

PAUSE = Response(429, headers={"Retry-After": "900"})
OUTAGES = [PAUSE, Response(503, headers={"Retry-After": "900"}), Response(503), Response(DROP)]


class Outage:
    """From the first request that matches, GitLab answers every request with `response`."""

    def __init__(self, gitlab, pattern, response):
        self.lasts, self.refused = False, 0

        def answer(request):
            self.refused += self.lasts
            return response if self.lasts else None

        gitlab.on(pattern, lambda _: setattr(self, "lasts", True))
        gitlab.on(".", answer, math.inf)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(availability, "time", clock)
    return clock


def poller(team):
    connection = bot.gitlab.Connection(team.gitlab.url, team.gitlab.bot.token)
    return Poller(bot.gitlab.Project(connection, team.project.path))


@pytest.mark.parametrize("response", OUTAGES)
def test_an_outage_ends_the_round(team, response):
    for _ in range(10):
        team.project.open()
    outage = Outage(team.gitlab, "/discussions", response)
    assert team.poll().code == 4
    assert outage.refused == (1 if response.headers else 5)  # four tries and the probe


def test_a_run_that_is_told_to_pause_asks_for_no_more_jobs(team):
    pipeline = team.pipeline({f"train-{i}": training() for i in range(40)})
    outage = Outage(team.gitlab, "/artifacts", PAUSE)
    result = team.run(pipeline)
    assert result.code == 4 and "no more requests for 900 s" in result.err
    assert outage.refused <= 12  # those that were under way


@pytest.mark.parametrize("response", [PAUSE, Response(503)])
@pytest.mark.parametrize("at", ["/members/", "/artifacts", "POST .*/commits", "POST .*/notes"])
def test_a_command_outlasts_an_outage_at_any_step(team, response, at):
    pipeline = team.pipeline(HEAVIER)
    team.poll()
    command, outage = team.say("/refresh-golden"), Outage(team.gitlab, at, response)
    assert team.poll().code == 4 and not team.replies(command)
    outage.lasts = False
    team.poll()
    [reply] = team.replies(command)
    assert "Refreshed 1" in reply and team.commits_since(pipeline.commit) == 1


def test_a_command_is_not_refused_for_an_outage_that_has_just_ended(team, monkeypatch):
    monkeypatch.setattr(availability, "PROBE_EVERY", 1e-9)
    team.pipeline(HEAVIER)
    team.poll()
    command = team.say("/refresh-golden")
    team.gitlab.on("/members/", lambda _: team.gitlab.fail(".", 503, times=4) or Response(503))
    assert team.poll().code == 4 and not team.replies(command)
    team.poll()
    assert "Refreshed 1" in team.replies(command)[0]


def test_a_running_poller_sleeps_through_a_pause_and_goes_on_where_it_ended(team, naps, clock):
    for mr in (team.mr, team.project.open(), team.project.open()):
        team.pipeline(SAME, mr=mr)
    outage = Outage(team.gitlab, "/discussions", PAUSE)

    def meanwhile():
        if len(naps) == 2:
            raise KeyboardInterrupt
        clock.now, outage.lasts = clock.now + naps[-1], False

    naps.meanwhile = meanwhile
    with pytest.raises(KeyboardInterrupt):
        poller(team).forever(30)
    assert naps == [900, 30] and outage.refused == 1 and "1 passed" in team.comment
    visits = [request.path for request in team.gitlab.seen("GET .*/discussions")]
    assert visits[0] != visits[1] and visits[0] == visits[-1]


def test_a_gitlab_that_is_down_gets_one_request_every_few_seconds(team, naps, clock):
    running, outage = poller(team), Outage(team.gitlab, ".", Response(503))
    for _ in range(20):
        with pytest.raises(GitLabError, match="503"):
            running.once()
        clock.now += 1
    assert outage.refused == 5 + 3
    outage.lasts = False
    assert running.once() == []


def test_object_storage_that_is_down_stops_no_request_to_gitlab(team):
    team.gitlab.use_object_storage()
    team.gitlab.on("/storage/", lambda _: Response(503, headers={"Retry-After": "900"}), 99)
    team.pipeline(SAME)
    assert team.poll().code == 4 and "1 could not be compared" in team.comment


def test_an_earlier_failure_that_cannot_be_read_is_no_pass(team):
    old = team.pipeline({"train-a": training(memory=2)})
    team.mr.push({"code.py": "x"})
    pipeline = team.pipeline({"train-b": training()})
    team.gitlab.fail(f"/jobs/{old.jobs[0].id}/artifacts", 503, 5)
    team.poll()
    assert [state for _, state in pipeline.statuses] == ["failed"]
    assert "GitLab failed on a part of this report" in team.comment


def test_a_conflict_that_cannot_be_looked_up_is_no_pass_until_it_can(team):
    team.mr.push({"golden/train-a.json": training(memory=2)})
    pipeline = team.pipeline({"train-a": training(memory=2), "train-b": training()})
    team.project.repository.push("main", {"README.md": "x"})
    team.gitlab.fail("/merge_base", 500, 5)
    team.poll(), team.poll()
    assert [state for _, state in pipeline.statuses] == ["failed", "success"]


def test_one_broken_route_does_not_stall_the_process(team, clock):
    team.pipeline(SAME)
    running = poller(team)
    team.gitlab.fail("/version", 500, math.inf)
    team.gitlab.fail("/discussions", 503, 4)
    for _ in range(3):
        with suppress(GitLabError):
            running.once()
        clock.now += 30
    assert team.comments()


def test_a_merge_request_that_always_meets_a_pause_does_not_starve_the_nightly(make_team, clock):
    team = make_team({".mrbot.yml": CONFIG + "watch: {branches: [main]}"})
    team.on_main(HEAVIER)
    team.pipeline(SAME)
    team.gitlab.on("POST .*merge_requests/.*/(notes|discussions)", lambda _: PAUSE, math.inf)
    running = poller(team)
    for _ in range(2):
        with suppress(GitLabError):
            running.once(watch=True)
        clock.now += 1000
    assert team.gitlab.seen("POST .*/issues")
