"""A push that does not run a job forgets nothing that the job still owes."""

import pytest

from tests.support import CONFIG, Rendered, curves, series, training

B = {"train-b": training()}


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": CONFIG + "comment: {plots: false}\n"})


def pushed(team, runs):
    team.project.repository.push(team.mr.branch, {"notes": str(len(team.project.pipelines))})
    return team.pipeline(runs)


def verdict(team):
    team.poll()
    return "pass" if "verdict=pass" in team.comment else Rendered(team.comment).in_view


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("status", ["canceled", "skipped"])
def test_a_cancelled_job_is_owed_until_it_runs(team, status, seen):
    first = team.pipeline(B)
    first.start("build").end(None, "canceled")
    first.start("train-a").end(None, status)
    if seen:
        team.poll()
    for _ in range(2):
        pushed(team, B)
        assert verdict(team).count("It was cancelled on commit") == 1
    pushed(team, {"train-a": training()})
    assert verdict(team) == "pass"


@pytest.mark.parametrize(("status", "passes"), [("canceled", True), ("failed", False)])
def test_only_a_cancelled_job_is_not_owed_where_it_is_manual(team, status, passes):
    team.pipeline(B).start("train-a").end(None, status)
    team.poll()
    pushed(team, B).start("train-a").end(None, "manual")
    assert (verdict(team) == "pass") == passes


@pytest.mark.parametrize("seen", [True, False])
def test_a_pass_that_strict_holds_back_is_not_forgotten(make_team, seen):
    team = make_team({".mrbot.yml": CONFIG + "strict: [new]\n"})
    team.pipeline({"train-a": series(curves() | {"val loss": {1: 2.0}})})
    if seen:
        assert verdict(team) != "pass"
    pushed(team, B)
    assert "It was checked only in part on commit" in verdict(team)
    pushed(team, {"train-a": training()})
    assert verdict(team) == "pass"


def test_a_trigger_that_was_cancelled_before_its_child_is_owed(make_team):
    suite = 'artifact: results/metrics.json, golden: "golden/{job}.json"'
    config = f"suites: [{{jobs: train-a, bridges: gpu, {suite}}}, {{jobs: train-b, {suite}}}]"
    team = make_team({".mrbot.yml": config})
    first = team.pipeline(B)
    for name in ("gpu", "deploy"):
        first.start(name, is_trigger=True).end(None, "canceled")
    pushed(team, B)
    said = verdict(team)
    assert "gpu: It was cancelled on commit" in said and "deploy" not in said
    pushed(team, B).trigger("gpu").start("train-a").end({"results/metrics.json": training()})
    assert verdict(team) == "pass"
