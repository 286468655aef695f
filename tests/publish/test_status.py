"""The commit status stays in step with the comment."""

import pytest

from bot.demo.fake import Response
from tests.support import CONFIG, HEAVIER, SAME

GATED = CONFIG + "comment: {commit_status: true}"


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": GATED})


def states(pipeline):
    return [state for _, state in pipeline.statuses]


def test_a_slow_reader_sets_no_status_over_later_results(team):
    pipeline = team.pipeline(SAME)
    team.gitlab.fail("POST .*/statuses", 403)
    assert team.poll().code == 4
    [comment] = team.comments()
    passing = comment.body

    def overtake(_):
        comment.body = passing.replace("newest=", "newest=9").replace("=success", "=failed")

    team.gitlab.on("artifacts", overtake)
    assert team.run(pipeline).code == 0 and states(pipeline) == []


def test_a_poll_corrects_a_status_that_contradicts_the_comment(team):
    pipeline = team.pipeline(HEAVIER)
    team.poll()
    pipeline.statuses.append(("mrbot/golden-values", "success"))
    pipeline.start("lint").end(None)
    team.poll()
    assert states(pipeline) == ["failed", "success", "failed"]


@pytest.mark.parametrize("refusal", [409, 403])
def test_a_status_that_was_refused_is_set_later_without_a_download(team, refusal):
    pipeline = team.pipeline(HEAVIER)
    team.gitlab.on("POST .*/statuses", lambda _: Response.of({"message": "no"}, refusal))
    for _ in range(3):
        team.poll()
    assert states(pipeline) == ["failed"] and len(team.gitlab.seen("artifacts")) == 1


def test_a_broken_config_on_the_target_does_not_open_the_gate(team):
    team.project.repository.push("main", {".mrbot.yml": GATED + "\nmetrix: {}"})
    pipeline = team.pipeline(HEAVIER)
    team.poll()
    assert states(pipeline) == ["failed"]


def test_a_merge_request_pipeline_without_results_gets_its_branch_pipelines(team):
    earlier = team.pipeline(SAME)
    team.mr.push({"train.py": "heavier"})
    both = team.pipeline({"lint": ""}, "merge"), team.pipeline(HEAVIER, "branch")
    team.poll()
    assert list(map(states, (earlier, *both))) == [[], ["failed"], ["failed"]]


@pytest.mark.parametrize(("target_moved", "state"), [(False, "success"), (True, "failed")])
def test_a_newer_result_replaces_a_merged_one_only_if_the_code_is_the_same(
    team, target_moved, state
):
    if target_moved:
        team.project.repository.push("main", {"model.py": "wider"})
    red, green = team.pipeline(HEAVIER, "merge"), team.pipeline(SAME, "branch")
    team.poll()
    team.run(red)
    assert (states(red), states(green)) == ([state], [state])


def test_a_trigger_that_failed_and_then_ran_no_test_leaves_no_status_or_complaint(team):
    team.pipeline(SAME)
    team.poll()
    team.mr.push({"README.md": "Docs only."})
    pipeline = team.mr.pipeline()
    pipeline.start("docs", is_trigger=True).end(None, "failed")
    team.poll()
    pipeline.trigger("docs").start("pages").end(None)
    team.poll()
    assert states(pipeline) == [] and "Nothing was compared" in team.comment


def test_a_fork_that_refuses_it_does_not_fail_every_pass(team):
    mr = team.project.open(source=team.gitlab.fork(team.project, "someone/models"))
    team.pipeline(HEAVIER, mr=mr)
    team.gitlab.fail("POST .*/statuses", 403, times=99)
    assert (team.poll().code, team.poll().code) == (0, 0) and team.comments(mr)
    assert len(team.gitlab.seen("POST .*/statuses")) == 1
