"""Whose failure it is. A wrong excuse is the worst error."""

import json
import math
import random

import pytest

from bot.demo.fake.state import zipped
from bot.gitlab import Connection, Project
from bot.visits.poller import Poller
from tests.support import CONFIG, LOSS, PEAK, Rendered, curves, series, training

NO_PLOTS = CONFIG + "comment: {plots: false}\n"
LENIENT = NO_PLOTS + "baseline: {inherited: pass}\n"


def job(**scaled):
    return {"train-a": training(**scaled)}


@pytest.fixture
def after(make_team):
    """Make a team whose merge request builds on those runs of main, oldest first."""

    def make(*history, config=NO_PLOTS, files=None):
        team = make_team({".mrbot.yml": config, **(files or {})})
        team.history = [team.on_main(runs) for runs in history]
        return team

    return make


def said(team):
    return Rendered(team.comment).in_view


def test_an_inherited_failure_says_since_when_and_gets_no_command(after):
    team = after(job(), job(loss=1.08), job(loss=1.08))
    result = team.run(team.pipeline(job(loss=1.08)))
    assert (result.code, result.check()["cause"]) == (1, "inherited")
    assert result.report["baseline"]["id"] == team.history[2].id
    assert result.metric(LOSS)["on_target"] == result.metric(LOSS)["actual"]
    assert f"main fails the same way since pipeline {team.history[1].id}." in said(team)
    assert "/refresh-golden" not in team.comment


@pytest.mark.parametrize(
    ("on_main", "here", "sentence"),
    [
        (job(), job(loss=1.08), "main passes."),
        (job(memory=1.08), job(memory=1.28), "+8.0% was there, and +20.0% is new"),
        (job(memory=1.055), job(memory=1.105), "+5.5% was there, and +5.0% is new"),
        (job(loss=1.08), job(loss=1.08, memory=1.08), f"main fails too, but not in {PEAK}."),
        (job(memory=1.08), job(loss=1.08), f"main fails too, but not in {LOSS}."),
        (job(loss=1.08, steps=[1, 5]), job(loss=1.08), "its run is broken"),
        ({"train-a": "{"}, job(loss=1.08), "Whether main passes is not known."),
        (
            {"train-b": training()},
            job(loss=1.08),
            "No suite compared the job in its last 1 pipeline.",
        ),
    ],
)
def test_what_is_not_the_same_failure_is_a_regression(after, on_main, here, sentence):
    team = after(on_main, config=LENIENT)
    result = team.run(team.pipeline(here))
    assert (result.code, result.check()["cause"]) == (1, "regression")
    assert sentence in said(team)


def test_an_older_failure_is_no_excuse_when_the_newest_run_has_expired(after):
    team = after(job(loss=1.08), job())
    team.history[1].jobs[0].expired = True
    assert team.run(team.pipeline(job(loss=1.08))).check()["cause"] == "regression"
    assert "expired" in said(team)


def test_a_loosened_rule_does_not_widen_the_excuse(after):
    team = after(job(memory=1.25), config=LENIENT)
    team.mr.push({".mrbot.yml": LENIENT + f"metrics: {{{PEAK}: {{rtol: 20%}}}}"})
    assert team.run(team.pipeline(job(memory=1.45))).check()["cause"] == "regression"


def test_a_golden_that_the_merge_request_spoilt_is_not_inherited(after):
    team = after(job(loss=1.08), config=LENIENT)
    team.mr.push({"golden/train-a.json": training(loss=0.5)})
    assert team.run(team.pipeline(job(loss=1.08))).code == 1


@pytest.mark.parametrize(("kind", "cause"), [("head", "regression"), ("merge", "inherited")])
def test_only_the_commits_that_it_builds_on_count(after, kind, cause):
    team = after(job())
    team.project.repository.push("main", {"model.py": "slower"})
    team.on_main(job(loss=1.08))
    assert team.run(team.pipeline(job(loss=1.08), kind)).check()["cause"] == cause


def test_a_late_pipeline_of_an_older_commit_is_not_the_newest_run(after):
    team = after()
    older = team.project.repository.branches["main"]
    team.project.repository.push("main", {"model.py": "mended"})
    team.on_main(job())
    team.on_main(job(loss=1.08)).commit = older
    assert team.run(team.pipeline(job(loss=1.08), "merge")).check()["cause"] == "regression"


def test_runs_in_a_child_count_and_a_retry_there_is_noticed(after, gitlab):
    team = after()
    child = team.project.pipeline().trigger("nightly")
    child.start("train-a").end({"results/metrics.json": training(loss=1.08)})
    poller = Poller(Project(Connection(gitlab.url, gitlab.bot.token), team.project.path))
    team.pipeline(job(loss=1.08))
    poller.once()
    assert "Inherited" in said(team)
    child.start("train-a").end({"results/metrics.json": training()})
    team.pipeline(job(loss=1.08))
    poller.once()
    assert "main passes." in said(team)


@pytest.mark.parametrize(
    ("memory", "cause", "sentence"),
    [
        (1.09, "flaky", "3 of main's last 6 runs did this."),
        (1.105, "flaky", "3 of main's last 6 runs did this."),
        (1.17, "regression", "this run lies outside them"),
    ],
)
def test_what_comes_and_goes_is_flaky_and_never_let_through(after, memory, cause, sentence):
    team = after(*(job(memory=m) for m in (1, 1.1, 1, 1.01, 1.07, 1.09)), config=LENIENT)
    result = team.run(team.pipeline(job(memory=memory)))
    assert (result.code, result.check()["cause"]) == (1, cause)
    assert sentence in said(team)


def test_a_failure_that_a_refresh_ended_is_no_stretch_of_noise(after):
    team = after(job(memory=1.1))
    team.project.repository.push("main", {"golden/train-a.json": training(memory=1.1)})
    team.on_main(job(memory=1.1))
    team.on_main(job(memory=1.3))
    assert team.run(team.pipeline(job(memory=1.3), "merge")).check()["cause"] == "inherited"


def test_the_target_may_let_an_inherited_failure_through_in_plain_view(after):
    team = after(job(loss=1.08), config=LENIENT)
    result = team.run(team.pipeline(job(loss=1.08)))
    assert (result.code, result.check()["cause"]) == (0, "inherited")
    assert (result.metric(LOSS)["passed"], result.metric(LOSS)["gate"]) == (False, False)
    assert "Let through" in said(team) and "train-a" in said(team) and "✅" not in said(team)


def test_junit_shows_what_is_let_through_as_skipped(after, tmp_path):
    team = after(job(loss=1.08), config=LENIENT)
    team.run(team.pipeline(job(loss=1.08)), "--output", "out")
    assert '<skipped message="It fails, but' in (tmp_path / "out/junit.xml").read_text()


def test_a_job_that_fails_only_here_is_not_let_through(after):
    team = after(job(loss=1.08), config=LENIENT)
    pipeline = team.pipeline(job(loss=1.08))
    pipeline.jobs[0].status = "failed"
    assert team.run(pipeline).code == 1


def test_the_look_up_can_be_turned_off(after):
    team = after(job(loss=1.08), config=NO_PLOTS + "baseline: {pipelines: 0}")
    result = team.run(team.pipeline(job(loss=1.08)))
    assert (result.check()["cause"], result.report["baseline"]) == ("regression", None)


def test_a_passing_fault_costs_only_the_cause_until_the_next_visit(after, gitlab):
    team = after(job(loss=1.08))
    team.pipeline(job(loss=1.08))
    gitlab.fail(f"jobs/{team.history[0].jobs[0].id}/artifacts", 503, 5)
    assert team.poll().code == 0 and "Regression" in said(team)
    assert team.poll().code == 0 and "Inherited" in said(team)


def test_the_offered_command_leaves_what_is_inherited_even_once_the_baseline_is_gone(after):
    team = after(job(loss=1.08))
    team.run(team.pipeline(job(loss=1.08) | {"train-b": training(memory=1.2)}))
    team.history[0].jobs[0].expired = True
    team.say(team.offered_command())
    team.poll()
    assert (team.golden("train-a"), team.golden("train-b")) == (curves(), curves(memory=1.2))


def test_a_bare_refresh_says_what_it_took_over(after):
    team = after(job(loss=1.08))
    team.run(team.pipeline(job(loss=1.08)))
    command = team.say("/refresh-golden")
    team.poll()
    assert "inherited from main, in train-a" in Rendered(team.replies(command)[0]).in_view


def test_the_plot_has_the_targets_runs_as_a_band(after, gitlab):
    from bot.render import plots
    from bot.visits.pipeline import RunOptions, run_pipeline

    team = after(job(loss=0.99), job(loss=1.02), config=CONFIG)
    project = Project(Connection(gitlab.url, gitlab.bot.token), team.project.path)
    reported = run_pipeline(project, team.pipeline(job(loss=1.2)).id, RunOptions())
    [plot] = plots.for_findings(reported.report).values()
    assert plot.on_target[-1] == (50, 4.95, 5.1) and len(team.project.uploads) == 1


def test_a_pass_asks_nothing_and_all_failing_keeps_to_the_budget(after, gitlab):
    def all_jobs(loss):
        run = series({LOSS: {1: loss, 5: loss}})
        return {f"train-{number}": run for number in range(150)}

    goldens = {f"golden/{name}.json": run for name, run in all_jobs(1).items()}
    team = after(*[all_jobs(1.08)] * 5, files=goldens)
    team.run(team.pipeline(all_jobs(1)))
    passing = len(gitlab.requests)
    assert not [r for r in gitlab.requests if dict(r.query).get("ref") == "main"]
    team.mr.push({"model.py": "changed"})
    result = team.run(team.pipeline(all_jobs(1.08)))
    assert {check["cause"] for check in result.report["checks"]} == {"inherited"}
    assert 400 < len(gitlab.requests) - 2 * passing <= 600
    assert "The look-up stops at 600 requests." in said(team)


def test_merge_requests_share_one_look_up(after, gitlab):
    team = after(job(), job(loss=1.08))
    for mr in (team.mr, team.project.open(), team.project.open()):
        team.pipeline(job(loss=1.08), mr=mr)
    team.poll()
    newest = team.history[1]
    assert len(gitlab.seen(f"jobs/{newest.jobs[0].id}/artifacts")) == 1
    assert len(gitlab.seen(f"pipelines/{newest.id}/jobs")) == 1


PARTS = 'suites: [{jobs: "train-*", artifact: "{part}/m.json", golden: "parts/{part}.json"}]\n'


def test_an_older_failure_of_a_part_is_no_excuse_when_the_newest_run_crashed(after):
    team = after(config=PARTS, files={"parts/h100.json": training()})
    high = {"h100/m.json": training(loss=1.08)}
    team.project.pipeline().start("train-a").end(high)
    team.project.pipeline().start("train-a").end(None, "failed")
    pipeline = team.mr.pipeline()
    pipeline.start("train-a").end(high)
    assert team.run(pipeline).check()["cause"] == "regression"
    assert "uploaded no artifacts" in said(team)


def test_the_budget_holds_when_each_archive_takes_many_requests(after, gitlab, monkeypatch):
    monkeypatch.setattr("bot.pipelines.branch_runs.BUDGET", 100)
    golden, run = series({LOSS: {1: 1, 5: 1}}), series({LOSS: {1: 2, 5: 2}})
    parts, padding = [f"p{number}" for number in range(9)], random.Random(0).randbytes(140_000)
    team = after(
        config=PARTS + "comment: {plots: false}", files={f"parts/{p}.json": golden for p in parts}
    )
    archive = zipped(
        {f"{p}/{f}": data for p in parts for f, data in {"m.json": run, "log": padding}.items()}
    )
    on_main, own = team.project.pipeline(), team.mr.pipeline()
    for pipeline in (on_main, own):
        for number in range(12):
            pipeline.start(f"train-{number}").end(archive)
    team.run(own)
    ids = "|".join(str(each.id) for each in on_main.jobs)
    assert 80 < len(gitlab.seen(f"jobs/({ids})/artifacts")) < 100


def test_a_second_look_up_does_not_spend_the_budget_again(after, gitlab, monkeypatch):
    monkeypatch.setattr("bot.pipelines.branch_runs.BUDGET", 100)
    jobs = {f"train-{number}": training(loss=1.08) for number in range(20)}
    team = after(*[jobs] * 5, files={f"golden/{name}.json": training() for name in jobs})
    ids = "|".join(str(each.id) for pipeline in team.history for each in pipeline.jobs)
    team.pipeline({"train-a": training()}, "branch")
    team.run(team.pipeline(jobs))  # the comment is about both pipelines, so it is made apart
    assert len(gitlab.seen(f"jobs/({ids})/artifacts")) == 40


def test_artifacts_that_the_token_may_not_read_cost_only_the_cause(after, gitlab):
    team = after(job(loss=1.08), config=LENIENT)
    gitlab.fail(f"jobs/{team.history[0].jobs[0].id}/artifacts", 403, 9)
    result = team.run(team.pipeline(job(loss=1.08)))
    assert (result.code, result.check()["cause"]) == (1, "regression")
    assert "may lack the role" in said(team)


@pytest.mark.parametrize(
    ("tokens", "cause"), [([1, 2, 3, 4], "inherited"), ([1, 2, 3, 9, 9, 9], "regression")]
)
def test_more_tokens_than_on_the_target_are_not_inherited(after, tokens, cause):
    def generated(tokens):
        return json.dumps({"0": {"input_prompt": "Hi", "generated_tokens": tokens}})

    team = after(
        {"train-a": generated([1, 2, 3, 4])}, files={"golden/train-a.json": generated([1, 2, 3])}
    )
    assert team.run(team.pipeline({"train-a": generated(tokens)})).check()["cause"] == cause


@pytest.mark.parametrize(
    ("peaks", "cause"),
    [((120, 100), "inherited"), ((100, 120), "regression"), ((120, 120), "regression")],
)
def test_only_the_same_ranks_are_inherited(after, peaks, cause):
    def table(*peaks):
        rows = [{"config": "tp2", "rank": r, "peak_memory_mb": mb} for r, mb in enumerate(peaks)]
        return json.dumps(rows)

    team = after({"train-a": table(120, 100)}, files={"golden/train-a.json": table(100, 100)})
    assert team.run(team.pipeline({"train-a": table(*peaks)})).check()["cause"] == cause


def test_a_bound_that_fails_on_both_lets_no_missing_golden_through(after):
    runs = {"train-new": training()}
    team = after(runs, config=LENIENT + f"metrics: {{{PEAK}: {{max: 5}}}}")
    assert team.run(team.pipeline(runs)).code == 1


@pytest.mark.parametrize("status", ["success", "failed"])
def test_what_was_let_through_does_not_close_the_gate_after_a_push(after, status):
    team = after(config=CONFIG + "baseline: {inherited: pass}\ncomment: {commit_status: true}")
    team.on_main(job(loss=1.08), status=status)
    first = team.pipeline(job(loss=1.08))
    first.jobs[0].status = status
    team.poll()
    team.mr.push({"README": "new"})
    second = team.pipeline({"train-b": training()})
    team.poll()
    assert [state for each in (first, second) for _, state in each.statuses] == ["success"] * 2


def test_what_the_target_lets_through_is_not_said_to_fail_its_rules(after):
    team = after(job(loss=1.08), config=LENIENT)
    team.mr.push({".mrbot.yml": LENIENT + "# a comment"})
    assert team.run(team.pipeline(job(loss=1.08))).report["under_target_rules"] == []


def attempts(team, *runs):
    pipeline = team.mr.pipeline()
    for data, status in runs:
        pipeline.start("train-a").end({"results/metrics.json": data}, status)
    return pipeline


def test_a_pass_after_a_failed_attempt_is_said(team):
    result = team.run(attempts(team, (training(loss=1.3), "failed"), (training(), "success")))
    assert (result.code, result.check()["attempts"], result.check()["cause"]) == (0, 2, None)
    assert "another attempt on this commit failed" in said(team)


@pytest.mark.parametrize(
    ("earlier", "cause"),
    [
        ((training(), "success"), "flaky"),
        ((training(), "failed"), "regression"),
        ((training(loss=1.3), "success"), "regression"),
        ((training(loss=math.nan), "failed"), "regression"),
    ],
)
def test_attempts_are_flaky_only_if_the_metrics_of_one_passed(after, earlier, cause):
    team = after()
    assert (
        team.run(attempts(team, earlier, (training(loss=1.3), "success"))).check()["cause"] == cause
    )


def test_a_pass_in_another_pipeline_of_the_commit_is_an_attempt(after):
    team = after()
    team.pipeline(job())
    team.pipeline(job(loss=1.3))
    team.poll()
    assert "Another attempt on this commit passed." in said(team)
