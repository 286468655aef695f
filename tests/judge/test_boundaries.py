"""The edges of a verdict: what just passes, what just fails, and what the result then says."""

import math

import pytest

from bot.judge.check import Evidence, Subject, conclude, conclude_all
from bot.judge.metrics import collapse
from bot.judge.metrics.ends import early_stop, steps_past_end
from bot.judge.metrics.pairing import Pair
from bot.judge.metrics.runs import compare_runs
from bot.judge.metrics.series import compare_series
from bot.model import Metric, MetricResult, Row, Rule, Rules, Run, Unchecked
from bot.model.rule import Window

NAN = math.nan
A = Subject("a", golden="a.json")


def metric(values, name="x"):
    if values is None:
        return None
    return Metric(name, values if isinstance(values, dict) else dict(enumerate(values, 1)))


def pair(golden, run, name="x", **rule):
    return Pair(name, Rule(**rule), metric(golden, name), metric(run, name))


def judged(golden, run, name="x", **rule):
    return compare_series(pair(golden, run, name, **rule))


def run_of(*metrics, **more):
    return Run({each.label: each for each in metrics}, **more)


def at(*steps):
    return dict.fromkeys(steps, 1.0)


@pytest.mark.parametrize(
    ("run", "rule", "status"),
    [
        ([4, 4], {}, "identical"),
        ([4, 5], {}, "within"),
        ([4, 3], {}, "within"),
        ([4, 5.01], {}, "changed"),
        ([4, 5.01], {"direction": "lower"}, "regressed"),
        ([4, 3], {"direction": "lower"}, "within"),
        ([4, 2.99], {"direction": "lower"}, "improved"),
        ([4, 2.99], {"direction": "higher"}, "regressed"),
        ([4, 3], {"direction": "lower", "rtol_better": 0.1}, "improved"),
        ([4, 6], {"direction": "lower", "drift": {"rtol": 0.5}}, "changed"),
        ([4, 7], {"direction": "lower", "drift": {"rtol": 0.5}}, "regressed"),
        ([4, 5], {"max": 5}, "within"),
        ([4, 5], {"max": 4.9}, "out-of-bounds"),
        ([4, 3], {"min": 3}, "within"),
        ([4, 3], {"min": 3.1}, "out-of-bounds"),
        ([3, 5], {"max": 4.5, "reduce": "mean"}, "within"),
        ([4, 4, 9], {"max": 5, "reduce": "max"}, "out-of-bounds"),
        ([9], {"max": 5}, "short"),
        ([9, 4], {"warmup": 2}, "identical"),
        ([4, 9], {"warmup": 2}, "changed"),
        ([4, NAN], {}, "non-finite"),
        ([], {}, "missing"),
    ],
)
def test_the_status_against_a_golden_of_fours(run, rule, status):
    assert judged([4, 4], run, rtol=0.25, **rule).status == status


@pytest.mark.parametrize(
    ("rule", "compared"),
    [
        ({"trim": (1, 2)}, 2),
        ({"trim": (2, 3)}, 5),
        ({"warmup": 6}, 5),
        ({"window": (Window(2, 4),)}, 3),
        ({"window": (Window(2, 4, if_ends_by=5), Window(1, 1))}, 3),
        ({"window": (Window(2, 4, if_ends_by=4), Window(1, 1))}, 1),
        ({"window": (Window(2, 1, or_next=2),)}, 2),
    ],
)
def test_how_many_of_five_steps_are_judged(rule, compared):
    assert judged([1] * 5, [1] * 5, **rule).compared == compared


def test_a_window_past_the_goldens_end_is_no_pass():
    assert judged([1, 2], [1, 2], window=(Window(8, 9),)).status == "short"


def test_a_run_with_no_step_in_the_window_still_shows_its_last_number():
    assert judged(None, [1, 2], window=(Window(8, 9),)).actual == 2


@pytest.mark.parametrize(
    ("required", "note"), [(False, None), (True, "required, but not in the golden")]
)
def test_a_new_metric_is_remarked_on_only_if_it_is_required(required, note):
    assert judged(None, [1], required=required).note == note


def test_a_list_golden_names_the_runs_own_step():
    positional = pair([1, 1], [1, 2])
    positional.steps = {1: 100, 2: 200}
    assert compare_series(positional).first_step == 200


def test_a_whole_run_leaves_no_step_of_the_golden_unmatched():
    assert judged([1, 2], [1, 2]).curve.unmatched is None


def test_an_identical_run_has_no_worst_step():
    assert judged([1, 2], [1, 2]).worst_step is None


@pytest.mark.parametrize(("lowest", "advice"), [(0, "`min: 0`"), (-1, "a `min` below zero")])
def test_a_collapse_names_the_rule_that_would_allow_it(lowest, advice):
    assert advice in judged([2, 2], [2, lowest], "loss", kind="loss").note


@pytest.mark.parametrize(
    ("golden", "run", "rule", "collapsed"),
    [
        ([2, 2], [2, 0], {}, True),
        ([2, 2], [2, 0], {"min": 0}, False),
        ([2, 2], [2, 0], {"atol": 2}, False),
        ([-0.5, 2], [1, 0], {}, False),
        ([0, 2, 2, 2], [1, 2, 2, 0], {}, True),
        ([0, 2, 2], [1, 2, 0], {}, False),
        ([0.005] * 3, [0] * 3, {}, True),
        ([0.005] * 2, [0] * 2, {}, False),
        ([0.005] * 3, [0.005, 0.005, 0], {}, False),
    ],
)
def test_which_falls_of_a_loss_are_a_collapse(golden, run, rule, collapsed):
    assert (judged(golden, run, "loss", kind="loss", **rule).status == "invalid") == collapsed


@pytest.mark.parametrize(
    ("golden", "later", "collapsed"),
    [([0.5, 0.5], [0.5, 0], True), ([2, 2], [1, 0.5], False), ([-1, 2], [2, 0], False)],
)
def test_a_collapse_past_the_goldens_end(golden, later, collapsed):
    longer = pair(golden, golden + later, "loss", kind="loss")
    assert collapse.collapses_at(longer, [3, 4]) == collapsed


@pytest.mark.parametrize(
    ("pairs", "stop"),
    [
        ([pair(at(5, 10, 15), at(5, 10))], (10, 15)),
        ([pair(at(5, 10, 14), at(5, 10))], None),
        ([pair(at(5, 10, 15), at(5, 10, 15))], None),
        ([pair(at(5, 10, 15), at(5, 10)), pair(at(5, 10), at(5, 10))], None),
        ([pair(at(5, 10, 15), at(5, 10)), pair(None, at(15))], None),
        ([pair(at(5, 10, 15), at(5, 10)), pair(at(5), at(5))], (10, 15)),
        ([pair(at(1, 2), at(1))], (1, 2)),
        ([pair(at(5, 10), None)], None),
    ],
)
def test_a_run_stopped_only_if_its_furthest_metric_is_a_whole_interval_short(pairs, stop):
    assert early_stop(pairs) == stop


@pytest.mark.parametrize(
    ("later", "past"),
    [((), []), ((14,), []), ((15,), [15]), ((12, 15, 19), [15]), ((15, 21), [15, 21])],
)
def test_the_steps_past_a_goldens_end(later, past):
    assert steps_past_end(pair(at(5, 10), at(5, 10, *later))) == past


@pytest.mark.parametrize(
    ("memory", "leak"),
    [
        ([100, 100, 101, 102, 103, 104], 1),
        ([100, 100, 101, 102, 103], None),
        ([100, 100, 100, 100, 100, 104], None),
        ([100, 100, 101, 102, 102, 104, 105], 1),
        ([10**6 + step for step in range(6)], None),
    ],
)
def test_a_leak_is_a_steady_climb_over_five_steps(memory, leak):
    result = judged(memory[:1] * len(memory), memory, kind="memory")
    assert conclude_all([Evidence(A, [result])]).checks[0].metrics[0].leak == leak


@pytest.mark.parametrize(("limit", "status"), [(2, "pass"), (1.9, "fail")])
def test_a_bound_that_the_run_states_fails_an_ungated_metric(limit, status):
    latency = Metric("latency", {"a": 2.0}, "table")
    run = run_of(latency, rows={"a": Row(bounds={"latency": limit})})
    rules = Rules(config=({"latency": {"gate": False}},))
    assert conclude(compare_runs(A, run_of(latency), run, rules)[0]).status == status


def test_a_metric_that_the_run_lacks_is_not_called_one_in_common():
    evidence, _ = compare_runs(A, run_of(metric([1], "x")), run_of(metric([1], "y")), Rules())
    assert "no metric in common" in evidence.if_nothing_compared


@pytest.mark.parametrize("job_failed", [False, True])
def test_a_check_with_no_golden_says_whether_its_job_failed(job_failed):
    check = conclude(Evidence(A, no_golden="None yet.", has_numbers=True, job_failed=job_failed))
    assert ("The job itself failed; see its log." in " ".join(check.notes)) == job_failed


@pytest.mark.parametrize(
    ("why_not", "would_change", "refreshable"),
    [(None, True, True), (None, False, False), ("it is broken", True, False)],
)
def test_a_check_is_refreshable_if_a_sound_run_changes_it(why_not, would_change, refreshable):
    evidence = Evidence(A, [MetricResult("x")], why_no_refresh=why_not, would_change=would_change)
    assert conclude(evidence).refreshable == refreshable


def test_a_run_with_no_numbers_is_an_error_and_no_golden_to_be():
    assert conclude(Evidence(A, no_golden="None yet.")).status == "error"


def test_a_required_metric_that_neither_side_has_is_missing():
    assert judged(None, None, required=True).note == "not in the golden or the run"


def test_the_worst_step_of_a_passing_run_is_one_that_differs():
    assert judged([4, 4, 4], [4, 4.1, 4]).worst_step == 2


def test_a_gated_metric_that_is_within_tolerance_fails_past_its_bound():
    assert judged([4, 4], [4, 4], max=3).failed


def test_the_change_of_a_metric_past_its_bound_is_that_of_its_peak():
    assert judged([4, 4], [4, 4, 6], max=5).change == 0.5


def test_a_longer_sequence_first_differs_just_after_the_goldens_end():
    golden, run = (Metric("x", at(*range(1, n + 1)), "sequence") for n in (2, 4))
    assert compare_series(Pair("x", Rule(), golden, run)).first_step == 3


def test_a_sequence_has_no_steps_to_stop_at():
    golden, run = (Metric("x", at(*range(1, n + 1)), "sequence") for n in (4, 2))
    assert early_stop([Pair("x", Rule(), golden, run)]) is None


def test_a_metric_with_no_golden_has_no_steps_past_its_end():
    assert steps_past_end(pair(None, at(5, 10))) == []


@pytest.mark.parametrize(("gate", "notes"), [(True, 0), (False, 1)])
def test_an_early_stop_is_explained_only_where_no_gate_would_fail_it(gate, notes):
    rules = Rules(config=({"x": {"gate": gate}},))
    evidence, _ = compare_runs(A, run_of(metric([1, 1, 1])), run_of(metric([1, 1])), rules)
    assert len(evidence.notes) == notes


@pytest.mark.parametrize(
    ("kind", "runs", "named"),
    [
        ("loss", {"loss": [0, 0]}, ["loss"]),
        ("loss", {"loss": []}, []),
        ("other", {"skipped": [0, 0]}, []),
        ("loss", {"loss": [1, 1], "aux loss": [0, 0]}, []),
        ("memory", {"peak memory": [0, 0], "memory": [1, 1]}, ["peak memory"]),
        ("memory", {"peak memory": [1, 1], "memory": [0, 0]}, []),
    ],
)
def test_which_new_metrics_may_not_be_all_zeros(kind, runs, named):
    pairs = [pair(None, values, name, kind=kind) for name, values in runs.items()]
    assert collapse.only_zeros(pairs) == named


def test_a_platform_of_six_jobs_has_a_shift_of_its_own():
    def job(platform, seconds):
        result = judged([1.0] * 12, [seconds] * 12, kind="time")
        return Evidence(Subject("a", golden=platform), [result])

    report = conclude_all([job("h100", 1.5)] * 6 + [job("a100", 1.0)] * 5)
    assert report.shifts.platforms == pytest.approx({"h100": 0.5})


def test_a_golden_that_holds_nan_fails_although_its_other_steps_match():
    assert judged([1, NAN], [1, 1]).status == "non-finite"


def test_a_longer_sequence_is_judged_whole_by_a_rule_that_reduces_it():
    golden, run = Metric("x", at(1), "sequence"), Metric("x", {1: 1.0, 2: 3.0}, "sequence")
    assert compare_series(Pair("x", Rule(reduce="mean"), golden, run)).actual == 2


def test_a_row_that_the_run_lacks_is_missing():
    golden, run = (run_of(Metric("x", at(*rows), "table")) for rows in ("ab", "a"))
    assert compare_runs(A, golden, run, Rules())[0].metrics[1].status == "missing"


def test_a_number_on_the_runs_own_bound_does_not_gate_its_tolerance():
    golden = run_of(Metric("latency", {"a": 1.0}, "table"))
    run = run_of(Metric("latency", {"a": 2.0}, "table"), rows={"a": Row(bounds={"latency": 2})})
    rules = Rules(config=({"latency": {"gate": False}},))
    assert conclude(compare_runs(A, golden, run, rules)[0]).status == "pass"


def test_a_metric_that_a_reader_left_out_is_still_a_name_that_a_rule_may_use():
    run = run_of(metric([1]), unchecked=[Unchecked("metric", "left out", reason="It is text.")])
    assert compare_runs(A, run_of(metric([1])), run, Rules())[0].names == {"x", "left out"}


def timed(*seconds):
    results = [judged([1.0] * 12, [each] * 12, kind="time") for each in seconds]
    return conclude_all([Evidence(A, [result]) for result in results])


@pytest.mark.parametrize(("jobs", "signal"), [(5, "worse"), (6, None)])
def test_it_takes_five_peers_to_explain_a_slower_job(jobs, signal):
    assert timed(*[1.5] * jobs).checks[0].metrics[0].signal == signal


@pytest.mark.parametrize(("jobs", "shift"), [(5, None), (6, pytest.approx(0.5))])
def test_it_takes_six_jobs_to_tell_a_shift_of_the_pipeline(jobs, shift):
    assert timed(*[1.5] * jobs).shifts.pipeline == shift
