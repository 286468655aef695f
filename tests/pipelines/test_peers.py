"""A verdict does not depend on which of a pipeline's jobs are read, or when."""

import pytest

from bot.demo.fake import Response
from tests.support import CONFIG, training
from tests.visits.test_watch import states

QUIET = "comment: {plots: false}\n"
SIGNAL = CONFIG + QUIET + "metrics: {iteration-time: {gate_signal: true}}\n"
WATCH = "watch: {branches: [main]}\n"
FAST = {f"train-{n}": training(time=0.97) for n in range(6)}
# Only beside the others is `train-x` slow enough to signal.
PEERS = FAST | {"train-x": training(time=1.03)}
TWO = {"train-0": training(), "train-1": training()}
PLATFORMS = 'suites: [{jobs: "train-*", artifact: "{gpu}/m.json", golden: "golden/{gpu}.json"}]\n'


@pytest.fixture
def with_config(make_team):
    return lambda config: make_team(
        {f"golden/{name}.json": training() for name in (*PEERS, "a100", "h100")}
        | {".mrbot.yml": config}
    )


@pytest.mark.parametrize(
    ("runs", "is_open"), [(PEERS, True), (dict.fromkeys(PEERS, training(time=1.06)), False)]
)
def test_an_earlier_commit_is_judged_among_all_its_jobs(with_config, runs, is_open):
    team = with_config(SIGNAL)
    team.pipeline(runs)
    team.mr.push({"train.py": "later"})
    team.pipeline(TWO)
    team.poll()
    assert ("has not run since" in team.comment) == is_open


def test_the_issue_stays_open_when_only_the_peers_run_again(with_config):
    team = with_config(SIGNAL + WATCH)
    for runs in (PEERS, TWO):
        team.on_main(runs, "schedule")
        team.poll()
        assert states(team) == ["opened"]


def test_an_older_run_that_gitlab_fails_to_serve_is_no_pass(with_config, gitlab):
    team = with_config(PLATFORMS + QUIET)
    older = team.mr.pipeline().start("train-a")
    older.end({"a100/m.json": training(loss=1.08)})
    team.mr.pipeline().start("train-a").end({"h100/m.json": training()})
    gitlab.on(f"jobs/{older.id}/artifacts", lambda request: Response(503), 1000)
    team.poll()
    assert "verdict=incomplete" in team.comment


@pytest.mark.parametrize("way", ["another pipeline", "a retry"])
def test_leaving_out_the_peers_does_not_get_past_the_role_for_regressions(with_config, way):
    team = with_config(SIGNAL + "refresh: {regressions: {role: maintainer}}\n")
    peers = team.pipeline(FAST)
    own = team.pipeline({"train-x": PEERS["train-x"]})
    team.poll()
    assert "takes the role Maintainer" in team.comment
    if way == "a retry":
        peers.start("train-0"), peers.start("train-1")
    named = f"--pipeline {own.id}" if way == "another pipeline" else ""
    command = team.say(f"/refresh-golden {named} train-x")
    team.poll()
    assert "accepting a regression takes" in team.replies(command)[0]
    assert team.commits_since(own.commit) == 0
