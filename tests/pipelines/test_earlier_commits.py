"""What a push, or the passing of time, does to earlier results."""

import pytest

from tests.support import HEAVIER, SAME, training
from tests.visits.test_head import GATED, B, idle_requests, shown, state

PLATFORMS = "suites: [{jobs: train, artifact: '{gpu}/m.json', golden: 'golden/train-{gpu}.json'}]\n"
PLATFORMS += "comment: {commit_status: true, plots: false}\n"
FAILING, PASSING = {"metrics.json": training(memory=2)}, {"metrics.json": training()}


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": GATED})


def next_push(team, runs=B):
    team.mr.push({"a.py": team.mr.head.sha})
    pipeline = team.pipeline(runs)
    team.poll()
    return pipeline


@pytest.mark.parametrize("in_child", [False, True])
def test_a_failure_that_ends_after_the_next_push_is_seen(team, in_child):
    earlier = team.mr.pipeline()
    job = (earlier.trigger("gpu") if in_child else earlier).start("train-a")
    later = next_push(team)
    team.poll()
    job.end(FAILING)
    team.poll()
    assert state(later) == "failed"


@pytest.mark.parametrize("in_child", [False, True])
def test_a_retry_of_the_old_job_ends_its_failure(team, in_child):
    earlier = team.mr.pipeline().trigger("gpu") if in_child else team.mr.pipeline()
    earlier.start("train-a").end(FAILING)
    later = next_push(team)
    assert idle_requests(team) <= 3
    earlier.start("train-a").end(PASSING)
    team.poll()
    assert state(later) == "success"


def test_a_retry_on_an_earlier_commit_does_not_end_a_later_commits_failure(team):
    first = team.pipeline(SAME)
    next_push(team, HEAVIER)
    last = next_push(team)
    first.start("train-a").end(PASSING)
    team.poll()
    assert state(last) == "failed"


def test_a_failure_first_seen_after_a_push_with_no_test_closes_its_gate(team):
    team.pipeline(HEAVIER)
    assert state(next_push(team, {"lint": ""})) == "failed"


@pytest.mark.parametrize("seen", [False, True])
@pytest.mark.parametrize("how", ["new test", "unreadable", "skipped"])
def test_every_kind_of_red_outlives_a_push(team, how, seen):
    pipeline, name = team.mr.pipeline(), "train-new" if how == "new test" else "train-a"
    if how == "skipped":
        pipeline.start("build", "build").end(None, "failed")
    status = {"new test": "failed", "unreadable": "success", "skipped": "skipped"}[how]
    pipeline.start(name).end({"metrics.json": '{"lm loss": {"val'}, status)
    if seen:
        team.poll()
    assert state(next_push(team)) == "failed"
    team.mr.push({f"golden/{name}.json": training()})
    assert state(next_push(team, {name: training()})) == "success"


def test_a_pipeline_that_the_next_push_cancelled_is_still_owed(team):
    pipeline = team.mr.pipeline()
    pipeline.start("build", "build").end(None, "canceled")
    pipeline.start("train-a").end(None, "skipped")
    team.poll()
    assert state(next_push(team)) == "failed"


@pytest.mark.parametrize("how", ["stage", "child", "name"])
def test_a_job_that_was_moved_or_renamed_ends_its_failure(make_team, how):
    team = make_team({".mrbot.yml": GATED.replace("{job}", "train-a")})
    team.pipeline(HEAVIER)
    team.poll()
    later = next_push(team, {})
    home = later.trigger("gpu") if how == "child" else later
    name, stage = "train-z" if how == "name" else "train-a", "gpu" if how == "stage" else "test"
    home.start(name, stage).end(PASSING)
    team.poll()
    assert state(later) == "success"


def test_a_job_that_only_shares_the_golden_does_not(make_team):
    team = make_team({".mrbot.yml": GATED.replace("{job}", "train-a")})
    team.pipeline(HEAVIER | B)
    team.poll()
    assert state(next_push(team)) == "failed"


@pytest.mark.parametrize("pushed", [False, True])
def test_one_jobs_result_for_a_platform_hides_none_for_another(make_team, pushed):
    team = make_team({".mrbot.yml": PLATFORMS})

    def run_on(gpu, run):
        pipeline = team.mr.pipeline()
        pipeline.start("train").end({f"{gpu}/m.json": run})
        team.poll()
        return pipeline

    first = run_on("a", training(memory=2))
    if pushed:
        team.mr.push({"a.py": "later"})
    assert state(run_on("b", training())) == "failed"
    assert state(run_on("a", training())) == "success"
    assert "2 passed" in shown(team)
    assert f"pipeline {first.id}" not in shown(team)


@pytest.mark.parametrize(("runs", "gate"), [(SAME, "success"), (HEAVIER, "failed")])
def test_a_verdict_stands_after_its_artifacts_expire(team, runs, gate):
    first = team.pipeline(runs)
    team.poll()
    first.jobs[0].expired = True
    for _ in range(2):
        later = team.pipeline(B)
        team.poll()
        assert state(later) == gate


def test_a_pipeline_held_by_a_manual_job_hides_no_failure_and_costs_no_more(team, monkeypatch):
    team.pipeline(HEAVIER, "branch")
    held = team.mr.pipeline()
    held.start("approve", "build").end(None, "manual")
    held.start("train-a").end(None, "created")
    usual = type(held).status.fget
    monkeypatch.setattr(
        type(held), "status", property(lambda p: "manual" if p is held else usual(p))
    )
    assert idle_requests(team) <= 3
    assert "1 failed" in shown(team)


def test_a_report_of_expired_passes_alone_still_says_that_they_match(team):
    first = team.pipeline(SAME)
    team.poll()
    first.jobs[0].expired = True
    team.mr.pipeline().start("train-a").end(None, "canceled")
    team.poll()
    assert "Metrics match" in shown(team)
