"""Results carry over commits that change only goldens, for `run`, the poller and the service."""

import pytest

from bot.cli import options
from bot.server.monitoring import Metrics
from bot.server.tasks import Entry, Task
from bot.server.work import TaskRunner
from tests.support import HEAVIER, PEAK, SAME, curves, training
from tests.visits.test_head import GATED, B, idle_requests, shown, state

A_GOLDEN, B_GOLDEN = "golden/train-a.json", "golden/train-b.json"
REFRESHED = {A_GOLDEN: HEAVIER["train-a"]}


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": GATED})


@pytest.fixture(params=["run", "poll", "service"])
def passes(request, team):
    """Have mrbot look at a pipeline, and tell whether that lets it be merged."""
    service = TaskRunner(options.connection(None, None), Metrics())

    def look(pipeline, *, exit_code_too=True):
        if request.param == "run":
            code = team.run(pipeline).code
            assert not exit_code_too or (code == 0) == (state(pipeline) == "success")
        elif request.param == "poll":
            assert team.poll().code == 0
        else:
            entries = [Entry(Task("pipeline", team.project.id, pipeline.id))]
            while entries:
                entries += service(entries.pop())
        assert state(pipeline) in ("success", "failed")
        return state(pipeline) == "success"

    return look


def without_tests(team, changes=None, kind="head"):
    if changes is not None:
        team.mr.push(changes)
    return team.pipeline({"lint": "{}"}, kind)


def command(team, text):
    note = team.say(text)
    team.poll()
    return team.replies(note)[0]


@pytest.mark.parametrize("kind", ["branch", "head", "merge"])
def test_a_refresh_passes_and_other_code_after_it_does_not(team, passes, kind):
    tested = team.pipeline(HEAVIER | B, kind)
    assert not passes(tested)
    command(team, team.offered_command())
    assert passes(without_tests(team, kind=kind))
    assert "2 of 2 goldens" in shown(team) and state(tested) == "failed"
    assert not passes(without_tests(team, {"train.py": "other"}, kind))


def test_a_head_that_passed_once_does_not_vouch_for_other_code(team, passes):
    assert passes(team.pipeline(SAME | B))
    assert not passes(without_tests(team, {"train.py": "other"}))


def test_a_rebase_needs_a_real_run_even_onto_the_same_code(team, passes):
    passes(team.pipeline(HEAVIER | B))
    assert passes(without_tests(team, REFRESHED))
    files, repository = team.mr.head.files, team.project.repository
    repository.branches[team.mr.branch] = repository.push("main", {"golden/train-c.json": "{}"})
    assert not passes(
        without_tests(team, {**files, "golden/train-c.json": None, B_GOLDEN: training() + "\n"})
    )


@pytest.mark.parametrize(
    "change",
    [
        {},
        {".mrbot.yml": GATED + "strict: false\n"},
        {"golden/model_config.yaml": "a: 1"},
        {"golden/train-data.json": "[1]"},
        {"src/model.py": ""},
        {B_GOLDEN: training(loss=0.5)},
        {B_GOLDEN: None},
        {B_GOLDEN: "<<<<<<< HEAD\n"},
        {A_GOLDEN: training()},
    ],
    ids=str,
)
def test_what_follows_a_refresh_is_judged_or_needs_a_real_run(team, change):
    team.run(team.pipeline(HEAVIER | B))
    assert team.run(without_tests(team, REFRESHED)).code == 0
    later = without_tests(team, change)
    assert team.run(later).code != 0 and state(later) == "failed"


@pytest.mark.parametrize(("change", "holds"), [({}, True), ({B_GOLDEN: training(loss=0.5)}, False)])
def test_an_expired_pass_holds_only_for_its_golden(team, passes, change, holds):
    tested = team.pipeline(HEAVIER | B)
    passes(tested)
    tested.jobs[1].expired = True
    assert passes(without_tests(team, REFRESHED | change)) == holds


def test_an_expired_pass_does_not_outlast_the_refresh_that_it_passed_by(team, passes):
    tested = team.pipeline(HEAVIER | B)
    passes(tested)
    assert passes(without_tests(team, REFRESHED))
    tested.jobs[0].expired = True
    assert not passes(without_tests(team, {A_GOLDEN: training(), B_GOLDEN: training() + "\n"}))


@pytest.mark.parametrize(
    ("first", "carries"), [(SAME, False), ({"train-a": "{"}, False), (HEAVIER, True)]
)
def test_attempts_must_agree(team, passes, first, carries):
    tested = team.pipeline(first | B)
    tested.start("train-a").end({"metrics.json": HEAVIER["train-a"]})
    passes(tested)
    assert passes(without_tests(team, REFRESHED)) == carries


def test_a_run_on_an_earlier_commit_of_the_same_code_is_an_attempt(team):
    team.pipeline(HEAVIER | B)
    team.mr.push(REFRESHED)
    team.pipeline({"train-a": training(memory=1.2)} | B)
    result = team.run(without_tests(team, {A_GOLDEN: training(memory=1.2)}))
    assert result.code == 3 and "Another attempt" in result.check("train-a")["problem"]


@pytest.mark.parametrize("status", ["failed", "canceled", "skipped", "running"])
def test_a_job_that_did_not_succeed_does_not_carry_over(team, passes, status):
    tested = team.pipeline(HEAVIER)
    tested.start("build", "build").end(None, "failed" if status == "skipped" else "success")
    tested.start("train-b").end({"metrics.json": training()}, status)
    assert not passes(without_tests(team, REFRESHED))


def test_the_heads_own_run_counts_even_if_it_is_cancelled(team):
    team.pipeline(HEAVIER | B)
    team.mr.push(REFRESHED)
    (later := team.mr.pipeline()).start("train-a").end(None, "canceled")
    team.poll()
    assert state(later) == "failed"


@pytest.mark.parametrize(("on_target", "carries"), [("other.py", True), (B_GOLDEN, False)])
@pytest.mark.parametrize("seen_before", [False, True])
def test_a_merged_result_carries_unless_its_golden_changes(
    team, passes, on_target, carries, seen_before
):
    passes(team.pipeline(HEAVIER | B, "merge"))
    later = without_tests(team, REFRESHED, "merge")
    assert not seen_before or passes(later)
    team.project.repository.push("main", {on_target: training(loss=2)})
    assert passes(later) == carries


def test_a_merged_result_keeps_the_targets_goldens_that_it_was_compared_with(team):
    team.project.repository.push("main", {B_GOLDEN: training(loss=2)})
    team.pipeline(HEAVIER | {"train-b": training(loss=2)}, "merge")
    assert team.run(without_tests(team, REFRESHED, "merge")).code == 0


def test_nothing_carries_over_to_a_train(team, passes):
    passes(team.pipeline(HEAVIER | B, "merge"))
    assert passes(without_tests(team, REFRESHED, "merge"))
    assert not passes(without_tests(team, kind="train"))


def test_nothing_carries_over_from_a_train(team, passes):
    passes(team.pipeline(HEAVIER | B, "train"))
    assert not passes(without_tests(team, REFRESHED, "merge"))


@pytest.mark.parametrize("seen", [False, True])
def test_a_failure_stays_ended_while_its_golden_stays(team, passes, seen):
    tested = team.pipeline(HEAVIER | B)
    passes(tested)
    team.mr.push(REFRESHED)
    assert not seen or passes(without_tests(team))
    for number in range(2):
        team.mr.push({"b.py": str(number)})
        assert passes(team.pipeline(B))
        tested.jobs[0].expired = True
    team.mr.push({"b.py": "", A_GOLDEN: training()})
    assert not passes(team.pipeline(B), exit_code_too=False)


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize(("retry", "holds"), [(1.2, True), (1, False)])
def test_a_retry_of_an_accepted_failure_must_match_the_new_golden(team, seen, retry, holds):
    tested = team.pipeline({"train-a": training(loss=1.2)} | B)
    team.poll()
    team.mr.push({A_GOLDEN: training(loss=1.2)})
    if seen:
        without_tests(team)
        team.poll()
    team.mr.push({"b.py": ""})
    later = team.pipeline(B)
    team.poll()
    assert state(later) == "success"
    tested.start("train-a").end({"metrics.json": training(loss=retry)})
    team.poll()
    assert (state(later) == "success") == holds


@pytest.mark.parametrize("doubt", ["other numbers", "failed", "retried", "cancelled since"])
def test_a_failure_in_doubt_is_not_ended_by_a_new_golden(team, doubt):
    tested = team.pipeline(SAME | B if doubt == "retried" else B)
    numbers = training(memory=1.3) if doubt == "other numbers" else HEAVIER["train-a"]
    tested.start("train-a").end(
        {"metrics.json": numbers}, "failed" if doubt == "failed" else "success"
    )
    team.poll()
    team.mr.push(REFRESHED)
    if doubt == "cancelled since":
        team.mr.pipeline().start("train-a").end(None, "canceled")
    team.mr.push({"b.py": ""})
    later = team.pipeline(B)
    team.poll()
    assert state(later) == "failed" and "has not run since" in shown(team)


def test_a_second_refresh_builds_on_the_first(team):
    team.run(team.pipeline({"train-a": training(loss=1.2, memory=1.2)} | B))
    command(team, f"/refresh-golden --metric {PEAK}")
    assert team.run(without_tests(team)).code == 1
    command(team, team.offered_command())
    assert team.golden() == curves(loss=1.2, memory=1.2)
    assert team.run(without_tests(team)).code == 0


def test_the_offered_command_takes_carried_results_with_the_heads_own(team):
    team.pipeline(HEAVIER | B)
    team.mr.push({B_GOLDEN: training(loss=2)})
    team.pipeline(B)
    team.poll()
    command(team, team.offered_command().partition(" --cause")[0])
    assert (team.golden(), team.golden("train-b")) == (curves(memory=1.08), curves())


def test_a_command_does_not_write_over_an_edit_that_its_author_had_not_seen(team):
    team.run(team.pipeline(HEAVIER | B))
    note = team.say(team.offered_command())
    team.run(without_tests(team, {A_GOLDEN: training(loss=2)}))
    team.poll()
    assert team.golden() == curves(loss=2) and "not the version" in team.replies(note)[0]


def test_the_refresh_of_another_part_carries_too(make_team):
    other = GATED.replace("train-*", "vision-*").replace("golden/", "vision/")
    team = make_team({".mrbot/vision.yml": other, "vision/vision-a.json": training()})
    team.pipeline(SAME | B | {"vision-a": training(loss=2)})
    later = without_tests(team, {"vision/vision-a.json": training(loss=2)})
    assert team.run(later).code == team.run(later, "--name", "vision").code == 0


def test_a_given_config_judges_the_carried_results(team, tmp_path):
    (tmp_path / "own.yml").write_text(GATED.replace("train-*", "train-a"))
    team.pipeline(HEAVIER | B)
    result = team.run(without_tests(team, REFRESHED), "--config", "own.yml")
    assert (result.code, result.statuses) == (0, {"train-a": "pass"})


def test_a_merge_request_cannot_call_its_own_files_goldens(team):
    suite = '  - {jobs: "train-*", artifact: "**/metrics.json", golden: "data/{job}.json"}\n'
    team.mr.push({".mrbot.yml": f"suites:\n{suite}"})
    team.pipeline(SAME)
    assert team.run(without_tests(team, {"data/train-a.json": training()})).statuses == {}


def test_a_carried_report_is_quiet(team):
    team.pipeline(HEAVIER | B)
    without_tests(team, REFRESHED)
    team.poll()
    assert idle_requests(team) <= 3


@pytest.mark.parametrize("content", ["[2]", None])
@pytest.mark.parametrize("name", ["{job}", "{result}"])
def test_a_file_that_only_fits_the_pattern_may_be_an_input(make_team, name, content):
    config = GATED.replace("{job}", name).replace("**/metrics.json", f"{name}.json")
    team = make_team({".mrbot.yml": config, "golden/train-data.json": "[1]"})
    team.mr.pipeline().start("train-a").end({"train-a.json": HEAVIER["train-a"]})
    assert team.run(without_tests(team, REFRESHED)).code == 0
    later = without_tests(team, {"golden/train-data.json": content})
    assert team.run(later).code == 3 and state(later) == "failed"


def test_results_carry_over_from_the_run_after_such_a_file_changed(team, passes):
    team.pipeline(HEAVIER | B)
    team.mr.push({"golden/train-data.json": "[1]"})
    team.pipeline(HEAVIER | B)
    assert passes(without_tests(team, REFRESHED))


def test_another_merge_of_the_same_commits_is_an_attempt(team, passes):
    team.pipeline(SAME | B, "merge")
    team.pipeline(HEAVIER | B, "merge")
    assert not passes(without_tests(team, REFRESHED, "merge"))


def test_a_reverted_refresh_fails_again_and_can_be_made_again(team, passes):
    team.pipeline(HEAVIER | B)
    assert passes(without_tests(team, REFRESHED))
    assert not passes(without_tests(team, {A_GOLDEN: training()}))
    command(team, team.offered_command())
    assert passes(without_tests(team))


def test_a_refresh_takes_no_numbers_that_the_report_holds_back(team):
    tested = team.pipeline({"train-a": training(loss=2)} | B)
    tested.start("train-a").end({"metrics.json": HEAVIER["train-a"]})
    team.run(without_tests(team, {B_GOLDEN: training() + "\n"}))
    assert "Another attempt" in shown(team)
    assert "Another attempt" in command(team, "/refresh-golden") and team.golden() == curves()


def test_results_carry_over_a_commit_that_ran_only_other_jobs(team, passes):
    team.pipeline(HEAVIER | B)
    team.mr.push({B_GOLDEN: training() + "\n"})
    team.pipeline(B)
    assert passes(without_tests(team, REFRESHED)) and "2 of 2 goldens" in shown(team)
