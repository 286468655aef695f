"""A speed is judged by the target's spread, and an excuse needs evidence."""

import json
import random
import re

import pytest

from tests.pipelines.test_other_runs import NO_PLOTS, after, attempts, job, said
from tests.support import LOSS, Rendered, series, training
from tests.visits.test_watch import WATCH, states

__all__ = ["after"]

STEADY = (1, 1.02, 0.99, 1.01, 1, 0.98)
NOISY = (1.9, 0.8, 1.3, 2.4, 1, 0.7, 1.6, 1.1)


def timed(factor):
    numbers = {"loss": 2.0, "step_time": factor, "tokens_per_second": 1000 / factor}
    return {"train-a": json.dumps(numbers)}


@pytest.fixture
def after_times(after):
    def make(*factors, config=NO_PLOTS):
        golden = {"golden/train-a.json": timed(1)["train-a"]}
        return after(*map(timed, factors), config=config, files=golden)

    return make


@pytest.mark.parametrize(
    ("history", "factor", "cause"),
    [
        (STEADY, 1.25, "regression"),
        (STEADY[:4], 1.25, None),
        (STEADY, 0.8, None),
        (NOISY, 2.2, None),
        (NOISY, 5, "regression"),
        ((1, 1.02, 1.6, 0.99, 3, 1.01, 1, 0.98), 1.25, "regression"),  # two were reverted
        ((1, 1.6, 1.01, 1.61, 0.99, 1.59, 1.02), 1.6, None),  # two kinds of runner
        ((1.5, 1.51, 1.49, 1.5, 1.52, 1), 1.5, "regression"),  # it was just mended
        ((*STEADY, 1.5), 1.5, "inherited"),
        ((*STEADY, 1.5, 1.51), 1.5, None),
        ((*STEADY, 1.5, 1.51), 1.8, "regression"),
        ((*STEADY, 1.3, 1.9), 2.5, "regression"),  # it got slower twice
        ((1, 1.02, 1.25, 0.98, 1.01), 1.45, "regression"),
        ((1, 1.5, 1.51, 1.49, 1.01, 1.5, 1.52, 1.5, 0.99, 1), 1.7, "regression"),
        ((1, 1.01, 1.5, 1.51, 1.49, 3, 3.02, 3.01, 0.99, 1), 4, "regression"),
    ],
)
def test_a_speed_is_judged_by_the_spread(after_times, history, factor, cause):
    team = after_times(*history)
    result = team.run(team.pipeline(timed(factor)))
    assert (result.code, result.check()["cause"]) == (int(bool(cause)), cause)


@pytest.mark.parametrize(
    ("history", "here"),
    [
        ((1, 1.1, 1, 1.2, 1), 1.2),
        ((1, 1.1, 1, 1.2, 1.01), 1.25),
        ((1, 1.1, 1.01, 1.2, 1.02, 1.02), 1.25),
        ((1, 1, 1.1, 1.01, 1.01, 1.2, 1.02, 1.02, 1.03, 1.03), 1.2),
    ],
)
def test_two_reverted_bugs_are_no_noise(after, history, here):
    team = after(*(job(memory=each) for each in history))
    assert team.run(team.pipeline(job(memory=here))).check()["cause"] == "regression"


def test_a_slowdown_is_one_row_with_the_range_and_its_command_takes_it(after_times):
    team = after_times(*STEADY)
    team.run(team.pipeline(timed(1.25)))
    [row] = [line for line in team.comment.splitlines() if line.startswith("| [")]
    assert re.search("recent runs: 0.98.* to 1.02", row) and "also a regression" not in said(team)
    team.say(team.offered_command())
    team.poll()
    written = team.mr.head.files["golden/train-a.json"]
    assert json.loads(written) == json.loads(timed(1.25)["train-a"])


def test_a_slowdown_counts_as_a_regression_in_a_refresh(after_times):
    team = after_times(*STEADY, config=NO_PLOTS + "refresh: {regressions: {reason: true}}")
    team.run(team.pipeline(timed(1.25)))
    command = team.say("/refresh-golden")
    team.poll()
    assert "--reason" in Rendered(team.replies(command)[0]).in_view


def test_noise_is_out_of_view_also_by_the_targets_rules(after_times):
    team = after_times(*NOISY)
    team.mr.push({".mrbot.yml": NO_PLOTS + "# a comment"})
    assert team.run(team.pipeline(timed(2.2))).code == 0
    assert "step_time" not in said(team)


def test_the_spread_passes_no_job_that_failed(after_times):
    team = after_times(*NOISY)
    pipeline = team.pipeline(timed(2.2))
    pipeline.jobs[0].status = "failed"
    assert team.run(pipeline).check()["status"] == "error"


def test_runs_from_before_a_real_speedup_hide_no_fall_back(after_times):
    team = after_times(*STEADY)
    team.mr.push({"golden/train-a.json": timed(0.4)["train-a"]})
    assert team.run(team.pipeline(timed(1))).check()["cause"] == "regression"


@pytest.mark.parametrize(
    ("history", "factor", "code"),
    [(STEADY, 1.25, 1), (NOISY, 2.2, 0), ((*STEADY, 1.5, 1.51), 1.5, 1), ([3] * 6, 3, 1)],
)
def test_a_branchs_own_pipeline_goes_by_its_earlier_runs(after_times, history, factor, code):
    team = after_times(*history)
    assert team.run(team.on_main(timed(factor))).code == code


@pytest.mark.parametrize(
    ("first", "then"), [(job(loss=1.3), job()), (timed(1.25), timed(1))], ids=["loss", "speed"]
)
def test_a_retry_erases_nothing(after, after_times, first, then):
    team = after() if then == job() else after_times(*STEADY)
    pipeline = attempts(team, (first["train-a"], "success"), (then["train-a"], "success"))
    assert team.run(pipeline).code == 0
    assert "Results of this commit disagree" in said(team)


def test_a_race_on_a_steady_target_is_the_merge_requests(after):
    team = after(job(), job(), job())
    pipeline = attempts(team, (training(), "success"), (training(loss=1.6), "success"))
    assert team.run(pipeline).check()["cause"] == "regression"
    assert "may bring a race" in said(team)


def test_a_pipeline_started_by_hand_excuses_nothing(after):
    team = after(job(loss=1.08))
    team.history[0].source = "web"
    assert team.run(team.pipeline(job(loss=1.08))).check()["cause"] == "regression"
    assert "no pipeline of a push or a schedule" in said(team)


def test_an_excuse_ends_at_the_next_visit_once_the_target_passes(after):
    team = after(job(loss=1.08))
    team.pipeline(job(loss=1.08))
    team.poll(), team.poll()
    assert "Inherited" in said(team)
    team.on_main(job())
    team.poll()
    assert "main passes." in said(team)


def test_an_unseeded_job_is_flaky_and_passes_by_the_rule_that_is_shown(after):
    def unseeded(seed):
        chance = random.Random(seed)
        return series({LOSS: {n: (5 - n / 20) * chance.gauss(1, 0.07) for n in range(1, 51)}})

    history = ({"train-a": unseeded(seed)} for seed in range(1, 9))
    team = after(*history, files={"golden/train-a.json": unseeded(0)})
    assert team.run(team.pipeline({"train-a": unseeded(9)})).check()["cause"] == "flaky"
    [rule] = re.findall(r"would be (.*\})", said(team))
    team.mr.push({".mrbot.yml": NO_PLOTS + f"metrics:\n  {rule}\n"})
    assert team.run(team.pipeline({"train-a": unseeded(9)})).code == 0


def break_the_target(team):
    team.gitlab.fail(f"GET .*/pipelines/{team.history[-1].id}/jobs", 502, times=1000)


def test_a_slowdown_is_not_green_while_the_target_cannot_be_read(after_times):
    team = after_times(*STEADY, config=NO_PLOTS + "refresh: {regressions: {reason: true}}")
    break_the_target(team)
    result = team.run(team.pipeline(timed(1.8)))
    assert result.code != 0 and result.check()["status"] == "error"
    before = team.mr.head
    team.say("/refresh-golden train-a")
    team.poll()
    assert team.mr.head is before


def test_a_race_is_not_flaky_while_the_target_cannot_be_read(after):
    team = after(job(), job(), job())
    break_the_target(team)
    pipeline = attempts(team, (training(), "success"), (training(loss=1.6), "success"))
    assert team.run(pipeline).check()["cause"] == "regression"


def test_a_slowdown_of_more_jobs_than_can_be_looked_up_fails(after):
    def runs(factor):
        return {f"train-{n}": timed(factor)["train-a"] for n in ["a", "b", *range(148)]}

    goldens = {f"golden/{name}.json": data for name, data in runs(1).items()}
    team = after(*map(runs, STEADY[:5]), files=goldens)
    assert team.run(team.pipeline(runs(1.8))).code == 1


@pytest.fixture
def slow_nightly(after_times):
    team = after_times(*STEADY, config=WATCH)
    team.mr.state = "closed"
    team.on_main(timed(1.8), "schedule")
    team.poll()
    assert states(team) == ["opened"]
    return team


@pytest.mark.parametrize("between", [timed(1.81), {"lint": ""}], ids=["slow", "no tests"])
def test_the_issue_stays_open_until_a_slowdown_ends(slow_nightly, between):
    team = slow_nightly
    for _ in range(11):
        team.on_main(between)
    team.on_main(timed(1.8), "schedule")
    team.poll()
    assert states(team) == ["opened"]
    team.on_main(timed(1), "schedule")
    team.poll()
    assert states(team) == ["closed"]


def test_the_issue_stays_open_while_earlier_runs_cannot_be_read(slow_nightly):
    team = slow_nightly
    team.on_main(timed(1.8), "schedule")
    team.gitlab.fail("GET .*/repository/commits", 502, times=1000)
    team.poll()
    assert states(team) == ["opened"]


@pytest.mark.parametrize(("history", "factor", "owed"), [(STEADY, 1.8, True), (NOISY, 2.2, False)])
def test_a_commit_with_no_report_is_judged_by_the_spread_too(after_times, history, factor, owed):
    team = after_times(*history)
    team.pipeline(timed(factor))
    team.mr.push({"README.md": "x"})
    team.run(team.pipeline({"train-b": training()}))
    assert ("has not run since" in said(team)) == owed
