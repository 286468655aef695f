"""The edges of what a refresh may write."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from bot import readers
from bot.errors import Refusal
from bot.judge.broken import why_not_compared
from bot.judge.changes import Scope
from bot.judge.check import Evidence, Subject
from bot.judge.comparison import unreadable
from bot.model import Metric, Run
from bot.model.packed import Packed
from bot.model.shown import ShownJobs
from bot.pipelines.select import select
from bot.readers import ReadOptions, Source
from bot.refresh import guards, plan, rewrite
from bot.refresh.choice import Chosen
from bot.refresh.syntax import Request
from tests.judge.test_trust import compared
from tests.pipelines.builders import job, listing
from tests.refresh.test_guards import ask
from tests.support import CONFIG, HEAVIER, SAME, curves, series, training, values_in

WHOLE, SHORT = {"loss": {1: 3.0, 2: 2.0}}, {"loss": {1: 3.0}}
CUT_OFF = "The file ends in the middle of a record"


def read(name, text, **options):
    return readers.read([Source.of(name, text.encode())], ReadOptions(**options))


def test_a_train_that_builds_on_the_cars_ahead_is_not_of_a_former_target(team):
    repository = team.project.repository
    car_ahead = repository.push("ahead", {"other.py": ""})
    train = team.pipeline(HEAVIER, "train")
    object.__setattr__(train.commit, "parents", (car_ahead, team.mr.head))
    ask(team)
    assert team.golden() == curves(memory=1.08)


@pytest.mark.parametrize("field", ["pending", "error"])
def test_a_check_that_was_not_compared_gives_its_own_reason(field):
    assert why_not_compared(Evidence(Subject("a"), **{field: "It is late."}), []) == "It is late"


@pytest.mark.parametrize(
    ("golden", "run", "reason"),
    [(WHOLE, WHOLE, None), (WHOLE, SHORT, CUT_OFF), ("{}", WHOLE, CUT_OFF)],
)
def test_a_cut_off_run_is_taken_only_if_it_has_all_that_a_golden_has(golden, run, reason):
    comparison = compared(golden, run, cut_off=[f"{CUT_OFF}."])
    assert comparison.why_broken(Scope(allow_shrink=True)) == reason


def test_a_first_golden_in_json_is_no_copy_of_a_run_in_json_lines():
    run = read("run.jsonl", '{"step": 1, "loss": 3.0}\n{"step": 2, "loss": 2.0}\n')
    data = rewrite.created("a.json", run.metrics, run, None, ReadOptions())
    assert json.loads(data)["loss"]["values"] == {"1": 3.0, "2": 2.0}


@pytest.mark.parametrize("path", ["a.json", "a.golden"])
def test_a_first_golden_of_a_streamed_run_is_a_step_series(path):
    run = read("run.csv", "step,loss\n1,3.0\n2,2.0\n")
    run.content = None
    assert values_in(rewrite.created(path, run.metrics, run, None, ReadOptions())) == WHOLE


def test_a_first_golden_of_a_format_that_is_gone_is_a_step_series():
    run = replace(read("run.csv", "step,loss\n1,3.0\n2,2.0\n"), format="uninstalled")
    assert values_in(rewrite.created("a.json", run.metrics, run, None, ReadOptions())) == WHOLE


def test_a_first_golden_lists_its_metrics_as_its_neighbour_does():
    run = read("run.json", series({"a": {1: 1.0}, "b": {1: 2.0}}))
    neighbour = read("other.json", series({"b": {1: 1.0}, "c": {1: 1.0}, "a": {1: 1.0}}))
    data = rewrite.created("a.json", run.metrics, run, neighbour, ReadOptions())
    assert list(json.loads(data)) == ["b", "a"]


def test_a_first_golden_that_reads_back_as_other_numbers_is_refused(monkeypatch):
    entry = json.loads(series({"loss": {1: 9.0}}))["loss"]
    monkeypatch.setattr(rewrite.step_series, "entry_for", lambda _: entry)
    with pytest.raises(Refusal, match="cannot hold"):
        rewrite.created("a.json", {"loss": Metric("loss", {1: 3.0})}, Run(), None, ReadOptions())


def test_a_new_metric_that_is_no_column_of_the_run_is_added_to_a_first_csv():
    run = read("run.csv", "step,loss\n1,3.0\n2,2.0\n")
    metrics = run.metrics | {"ppl": Metric("ppl", {1: 20.0, 2: 7.0})}
    data = rewrite.created("a.csv", metrics, run, None, ReadOptions())
    assert values_in(data, "a.csv") == WHOLE | {"ppl": {1: 20.0, 2: 7.0}}


def test_a_golden_that_was_streamed_cannot_be_rewritten():
    golden = replace(read("a.json", series(WHOLE)), content=None)
    with pytest.raises(Refusal, match="cannot be rewritten"):
        rewrite.updated(golden, golden.metrics, golden, ReadOptions())


def test_new_numbers_are_not_written_beside_the_old_runs_settings(monkeypatch):
    golden = read("a.json", '{"loss": 1.0, "dtype": "bf16"}')
    run = read("run.json", '{"loss": 2.0, "dtype": "fp8"}')
    numbers_only = readers.Format(
        "json", None, readers.formats()["json"].read, lambda *_: '{"loss": 2.0, "dtype": "bf16"}'
    )
    monkeypatch.setitem(readers.formats(), "json", numbers_only)
    with pytest.raises(Refusal, match="old run's settings"):
        rewrite.updated(golden, run.metrics, run, ReadOptions())


def test_settings_stay_where_no_number_changes():
    golden = read("a.json", '{"loss": 1.0, "dtype": "bf16"}')
    run = read("run.json", '{"loss": 1.0, "dtype": "fp8"}')
    assert rewrite.updated(golden, run.metrics, run, ReadOptions()) == golden.content


def packed(values):
    return Metric("loss", Packed(np.array(list(values)), np.array(list(values.values()))))


@pytest.mark.parametrize(
    ("other", "same"),
    [({1: 3.0, 2: 2.0}, True), ({1: 3.0, 3: 2.0}, False), ({1: 3.0, 2: 1.0}, False)],
)
def test_a_long_series_reads_back_only_with_the_same_steps_and_numbers(other, same):
    assert rewrite._same(packed({1: 3.0, 2: 2.0}), packed(other)) == same


def test_the_changed_steps_of_a_long_series():
    assert rewrite._changed_keys(packed({1: 3.0, 2: 2.0}), packed({1: 3.0, 2: 1.0, 3: 1.0})) == [
        2,
        3,
    ]


@pytest.mark.parametrize(("extend", "refused"), [(False, False), (True, True)])
def test_a_collapse_past_the_goldens_end_matters_only_to_extend(extend, refused):
    comparison = compared(WHOLE, {"loss": {1: 3.0, 2: 2.0, 3: 0.0}})
    assert bool(comparison.why_broken(Scope(extend=extend))) == refused


@pytest.mark.parametrize(("other", "written"), [(4.0, ["a.json"]), (5.0, [])])
def test_jobs_that_share_a_golden_must_agree(other, written):
    runs = [compared(WHOLE, {"loss": {1: first, 2: 2.0}}) for first in (4.0, other)]
    assert list(plan.make_plan([Chosen(run, Scope()) for run in runs], []).files) == written


def test_an_unread_run_is_skipped_with_its_own_reason_whichever_metric_was_asked_for():
    unread = Chosen(unreadable(Subject("a"), "No file."), Scope(metrics=("loss",)))
    assert plan.make_plan([unread], []).skipped == [("a", "No file")]


def test_a_glob_with_nothing_to_match_lists_no_names():
    with pytest.raises(Refusal, match=r"matches `gpu`\.$"):
        plan.refuse_unmatched(Request(bridges=("gpu",)), [], [])


@pytest.mark.parametrize(("head", "tested"), [("source", True), ("merge", True), ("new", False)])
def test_a_head_is_tested_if_a_pipeline_ran_on_it_or_on_its_merge(head, tested):
    assert guards.is_of(select("source", [listing(1, job(), sha="merge")]), head) == tested


@pytest.mark.parametrize(("named", "taken"), [((2,), True), ((1,), False), ((1, 2), True)])
def test_a_part_is_taken_only_with_every_newer_pipeline_of_the_report(named, taken):
    run = job()
    asker = guards.Asker(None, "", shown=ShownJobs((2, 1), 2, frozenset([run.id])))
    reason = guards.why_unseen(
        asker, Request(pipelines=named), named[0], run, is_one_of_several=True
    )
    assert (reason is None) == taken


def test_a_newer_pipeline_with_no_results_does_not_hide_those_of_the_tested_commit(team):
    team.pipeline(HEAVIER)
    team.mr.push({"golden/train-b.json": training(loss=2)})
    team.pipeline({"lint": ""})
    ask(team)
    assert team.golden() == curves(memory=1.08)


def test_a_named_pipeline_is_taken_and_not_the_newest(team, mrbot):
    named = team.pipeline(HEAVIER)
    team.pipeline(SAME)
    mrbot("refresh", "--pipeline", named.id)
    assert team.golden() == curves(memory=1.08)


def test_a_commit_that_gitlab_refuses_is_not_blamed_on_a_push(team):
    team.pipeline(HEAVIER)
    team.gitlab.fail("POST .*/repository/commits", 400)
    assert "did not take the commit" in ask(team)


def test_a_commit_whose_answer_was_lost_is_owned_up_to(team):
    team.pipeline(HEAVIER)
    team.gitlab.fail("POST .*/repository/commits", 502, after=True)
    assert "Refreshed 1 golden" in ask(team)


def test_a_fork_with_no_results_is_told_the_local_command_for_its_newest_pipeline(team):
    team.mr = team.project.open(source=team.gitlab.fork(team.project, "someone/models"))
    pipeline = team.pipeline({"lint": ""})
    assert f"--local --pipeline {pipeline.id}" in ask(team)


def test_the_merge_request_cannot_make_a_later_change_count_as_a_golden(team):
    team.mr.push(
        {
            ".mrbot.yml": CONFIG
            + "  - {jobs: 'data-*', artifact: m.json, golden: 'data/{job}.json'}\n"
        }
    )
    team.pipeline(HEAVIER)
    team.mr.push({"data/data-mix.json": "{}"})
    ask(team)
    assert team.golden() == curves()


def test_a_pipeline_that_merged_with_a_former_target_does_not_block_its_replacement(team):
    team.project.repository.push("release", {"other.py": ""})
    team.pipeline({"train-b": training()}, "merge")
    team.mr.retarget("release", team.developer)
    team.pipeline(HEAVIER, "merge")
    ask(team)
    assert team.golden() == curves(memory=1.08)


def test_a_new_required_metric_is_no_regression_to_accept(make_team):
    config = CONFIG + "metrics: {accuracy: {required: true}}\nrefresh: {regressions: {role: owner}}"
    team = make_team({".mrbot.yml": config})
    team.pipeline({"train-a": series(curves() | {"accuracy": {1: 0.5}})})
    ask(team)
    assert "accuracy" in team.golden()


def test_a_nan_that_a_long_golden_keeps_reads_back_as_itself():
    assert rewrite._same(packed({1: math.nan}), packed({1: math.nan}))


def test_a_first_golden_holds_only_the_selected_part_of_its_run():
    text = '{"env": {"workers": 8}, "eval": {"loss": 2.0}}'
    run, options = read("run.json", text, select="eval"), ReadOptions(select="eval")
    data = rewrite.created("a.json", run.metrics, run, None, options)
    assert json.loads(data) == {"eval": {"loss": 2.0}}


def test_a_commit_in_a_fork_is_never_taken_for_the_bots_own(team):
    team.pipeline(HEAVIER)
    command = team.say("/refresh-golden")
    team.poll()
    message = team.mr.head.message
    team.mr = team.project.open(source=team.gitlab.fork(team.project, "someone/models"))
    team.pipeline(HEAVIER)
    again = team.say("/refresh-golden")
    forged = message.replace(f"/1#note_{command.id}", f"/2#note_{again.id}")
    assert forged != message
    team.mr.push({"golden/train-a.json": training(memory=2)}, forged)
    team.poll()
    assert "is in a fork" in team.replies(again)[0]


def test_the_newest_pipeline_that_the_report_has_come_to_is_not_taken_unseen():
    asker = guards.Asker(None, "", shown=ShownJobs((2,), 2))
    assert "did not show" in guards.why_unseen(asker, Request(pipelines=(2,)), 2, job())


def test_a_whole_job_that_was_shown_is_taken_from_an_older_pipeline():
    run = job()
    asker = guards.Asker(None, "", shown=ShownJobs((2, 1), 2, frozenset([run.id])))
    assert guards.why_unseen(asker, Request(pipelines=(1,)), 1, run) is None


def test_a_suites_golden_may_be_written_for_a_job_that_the_target_does_not_know():
    config = listing(1).config
    assert guards.why_not_golden("golden/train-a.json", [job("fit")], config, "ci.yml") is None


def test_an_unmatched_word_after_a_metric_may_be_the_rest_of_its_name():
    with pytest.raises(Refusal, match="in quotes"):
        plan.refuse_unmatched(Request(jobs=("loss",), metrics=("lm",)), ["train-a"], [])


def test_a_token_that_expires_at_the_commit_is_an_error_and_no_refusal(team, mrbot):
    pipeline = team.pipeline(HEAVIER)
    team.gitlab.fail("POST .*/repository/commits", 401)
    result = mrbot("refresh", "--pipeline", pipeline.id, MRBOT_DEBUG="")
    assert "did not take the commit" not in result.out + result.err


def test_a_branch_that_is_deleted_during_a_refresh_is_not_made_again(team, mrbot):
    pipeline, branches = team.pipeline(HEAVIER), team.project.repository.branches
    team.gitlab.on("/artifacts", lambda _: branches.pop(team.mr.branch))
    result = mrbot("refresh", "--pipeline", pipeline.id)
    assert "to `deleted`" in result.out + result.err
