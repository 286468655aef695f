"""Pipelines of one commit that tested different merges."""

import pytest

from tests.support import HEAVIER, SAME, training
from tests.visits.test_head import GATED, B, shown, state


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": GATED})


def move_target(team, files=None):
    team.project.repository.push("main", files or {"other.py": ""})


@pytest.mark.parametrize(("moved", "gate"), [(True, "failed"), (False, "success")])
def test_a_retry_hides_a_newer_pipelines_failure_only_on_the_same_merge(team, moved, gate):
    older = team.pipeline(SAME, "merge")
    if moved:
        move_target(team)
    newer = team.pipeline(HEAVIER, "merge")
    older.start("train-a").end({"metrics.json": training()})
    team.poll()
    assert state(newer) == gate


@pytest.mark.parametrize("older", ["merge", "branch"])
def test_a_merge_that_does_not_build_is_no_pass(team, older):
    team.pipeline(SAME, older)
    move_target(team)
    newer = team.mr.pipeline("merge")
    newer.start("build", "build").end(None, "failed")
    newer.start("train-a").end(None, "skipped")
    team.poll()
    assert state(newer) == "failed"


def test_a_trigger_that_fails_in_a_newer_pipeline_is_no_pass(team):
    team.mr.pipeline().trigger("gpu").start("train-a").end({"metrics.json": training()})
    newer = team.mr.pipeline()
    newer.start("gpu", is_trigger=True).end(None, "failed")
    team.poll()
    assert state(newer) == "failed"


def test_a_green_train_is_outdated_by_a_change_of_its_golden(team):
    team.pipeline(SAME, "train")
    team.poll()
    move_target(team, {"golden/train-a.json": training(memory=0.5)})
    team.poll()
    assert "has changed golden/train-a.json" in shown(team)


@pytest.mark.parametrize(
    "change", [{"golden/train-a.json": None}, {".mrbot.yml": GATED.replace("train-*", "train-b")}]
)
def test_a_new_pipeline_ends_a_job_that_the_target_has_dropped(team, change):
    team.pipeline(HEAVIER | B, "merge")
    team.poll()
    move_target(team, change)
    newer = team.pipeline(B, "merge")
    team.poll()
    assert state(newer) == "success"


def test_a_new_pipeline_ends_a_broken_config_that_the_target_has_mended(team):
    move_target(team, {".mrbot.yml": GATED + "oops: 1\n"})
    team.pipeline(SAME, "merge")
    team.poll()
    move_target(team, {".mrbot.yml": GATED})
    newer = team.pipeline(SAME, "merge")
    team.poll()
    assert state(newer) == "success"


@pytest.mark.parametrize("kind", ["branch", "merge"])
@pytest.mark.parametrize(("runs", "gate"), [(SAME, "success"), (B, "failed")])
def test_a_new_pipeline_replaces_a_former_targets_but_not_its_failures(team, kind, runs, gate):
    team.project.repository.push("release", {"old.py": ""})
    move_target(team)
    team.pipeline(B, "branch")
    team.pipeline(HEAVIER, "merge")
    team.mr.retarget("release", team.developer)
    newer = team.pipeline(runs, kind)
    team.poll()
    assert "out of date" not in shown(team)
    assert state(newer) == gate
