"""With no config, a real change fails and noise passes. What somebody chose stands."""

import json
import math
import random

import pytest

from tests.support import LOSS, PEAK, TIME, Rendered, series, training

FALLING = [9 - step / 20 for step in range(100)]


def curve(values, name=LOSS):
    return series({name: dict(enumerate(values, 1))})


def times(factor, values=FALLING):
    return [value * factor(step) for step, value in enumerate(values, 1)]


def beside_a_loss(**numbers):
    return json.dumps({"loss": 2.0} | numbers)


@pytest.mark.parametrize(
    ("factor", "status"),
    [
        (lambda step: 1.0019, "within"),
        (lambda step: 1.0021, "regressed"),
        (lambda step: 0.9979, "changed"),
        (lambda step: 1.003 if step <= 25 else 1, "regressed"),
        (lambda step: 1.003 if step > 75 else 1, "regressed"),
        (lambda step: 0.94 if step == 50 else 1, "changed"),
        (lambda step: 0.96 if step == 50 else 1, "within"),
    ],
)
def test_a_loss_that_has_shifted_fails_either_way(compare, factor, status):
    result = compare(curve(FALLING), curve(times(factor)))
    assert result.metric(LOSS)["status"] == status
    assert result.check()["cause"] == (None if status == "within" else "regression")


@pytest.mark.parametrize(("level", "least", "most"), [(1, 0, 1), (1.01, 20, 20)])
def test_scatter_is_told_from_a_shift(compare, level, least, most):
    noise = random.Random(3)
    runs = [times(lambda step: noise.gauss(level, 0.01)) for _ in range(20)]
    assert least <= sum(compare(curve(FALLING), curve(run)).code for run in runs) <= most


def test_a_loss_that_hovers_about_zero_may_fall(compare):
    golden = [0.01, -0.02, 0.03, -0.01] * 5
    run = [value - 0.1 for value in golden]
    assert compare(curve(golden, "pg_loss"), curve(run, "pg_loss")).code == 0


@pytest.mark.parametrize(("factor", "signal"), [(1.03, "worse"), (0.97, "better"), (1.001, None)])
def test_under_a_chosen_tolerance_a_shift_is_a_signal(compare, factor, signal):
    result = compare(training(), training(loss=factor), config="metrics: {lm loss: {rtol: 5%}}")
    assert (result.code, result.metric(LOSS)["signal"]) == (0, signal)


def test_the_finding_says_that_training_changed_and_shows_the_limit_it_failed_by(compare):
    run = times(lambda step: 0.99 if step > 55 else 1)
    page = Rendered(compare(curve(FALLING), curve(run), "--format=markdown").out)
    assert "Training changed. lm loss is lower" in page.text
    assert "It is equal at first, and differs from step 56." in page.text
    assert "Bugs lower a loss too" in page.text and "give the loss an rtol" in page.text
    assert page.rows[1][3].startswith("-1.0% (worst") and page.rows[1][4] == "±0.2% on average"


@pytest.mark.parametrize(
    ("name", "factor", "cause"),
    [
        ("latency_ms", 1.9, None),
        ("latency_ms", 2, "regression"),
        ("tokens_per_second", 0.5, "regression"),
        ("latency_ms", 0.11, None),
        ("latency_ms", 0.1, "regression"),
        ("latency_ms", 0, "regression"),
        ("p99_latency_ms", 4.9, None),
        ("p99_latency_ms", 5, "regression"),
        ("max_latency_ms", 4.9, None),
        ("p50_latency_ms", 2, "regression"),
        ("latency_std_ms", 50, None),
        ("max_memory_mb", 0.51, None),
        ("max_memory_mb", 0.5, "improvement"),
        ("max_memory_mb", 0.1, "regression"),
        ("mem_delta_mb", 0.1, None),
        ("accuracy", 2, "improvement"),
    ],
)
def test_twice_or_half_needs_a_look(compare, name, factor, cause):
    result = compare(beside_a_loss(**{name: 40.0}), beside_a_loss(**{name: 40 * factor}))
    assert (result.code, result.check()["cause"]) == (int(cause is not None), cause)


@pytest.mark.parametrize(
    ("rule", "code"),
    [("gate: false", 0), ("rtol: 300%", 0), ("rtol: 20%", 1), ("unit: s", 1), ("ignore: true", 0)],
)
def test_a_rule_lifts_the_guard_only_as_far_as_it_says(compare, rule, code):
    config = f"metrics: {{{TIME}: {{{rule}}}}}"
    assert compare(training(), training(time=3), config=config).code == code


def test_a_cut_last_cell_is_no_improvement(compare):
    whole = "step,wer\n1,14.25\n2,13.25\n3,12.75\n"
    assert compare(whole, whole[:-5], suffix=".csv").check()["cause"] == "regression"


def test_speeds_gate_where_nothing_else_does(compare):
    alone = compare('{"latency_ms": 20, "std_ms": 1}', '{"latency_ms": 23, "std_ms": 9}')
    assert (alone.code, alone.metric("std_ms")["gate"]) == (1, False)
    assert compare(beside_a_loss(latency_ms=20), beside_a_loss(latency_ms=23)).code == 0
    page = Rendered(compare('{"latency_ms": 20}', '{"latency_ms": 60}', "--format=markdown").out)
    assert "the rule gate: false for latency_ms stops this" in page.text
    assert page.rows[1][4] == "+10%"


def test_an_improvement_is_locked_in(team):
    team.run(team.pipeline({"train-a": training(memory=0.7)}))
    assert "1 metric improved: refresh to lock that in" in team.comment
    assert team.offered_command().startswith("/refresh-golden --pipeline")
    team.say("/refresh-golden")
    team.poll()
    assert team.golden()[PEAK][50] == round(2**31 * 0.7)
    assert team.run(team.pipeline({"train-a": training()})).code == 1


def test_a_faster_run_is_not_locked_in(compare):
    result = compare('{"latency_ms": 20}', '{"latency_ms": 12}')
    assert (result.code, result.check()["refreshable"]) == (0, False)


@pytest.mark.parametrize(("factor", "code"), [(2.9, 0), (3.1, 1), (0.3, 1)])
def test_a_guard_sees_the_steps_that_a_rule_leaves_out(compare, factor, code):
    run = times(lambda step: factor if 10 <= step < 20 else 1)
    config = "metrics: {lm loss: {rtol: 9%, reduce: mean, trim: [50, 0], guard: 3}}"
    result = compare(curve(FALLING), curve(run), config=config)
    assert result.code == code
    if code:
        assert (result.metric(LOSS)["first_step"], result.check()["cause"]) == (10, "regression")


def test_a_curve_that_starts_high_and_ends_worse_is_no_rounding(compare):
    golden = [3 + 1e5 * math.exp(-step / 4) for step in range(100)]
    run = times(lambda step: 1.04 if step > 70 else 1, golden)
    result = compare(curve(golden, "ppl"), curve(run, "ppl"), config="metrics: {ppl: {rtol: 0}}")
    assert result.check()["cause"] == "regression"


@pytest.mark.parametrize(("since", "cause"), [(99, "regression"), (70, "regression")])
def test_zeros_that_rise_late_have_changed_their_level(compare, since, cause):
    golden = [1500.0 + step % 5 for step in range(100)]
    run = times(lambda step: 5000 if step > since else 1, golden)
    assert compare(curve(golden, "num-zeros"), curve(run, "num-zeros")).check()["cause"] == cause


def test_zeros_that_keep_their_level_show_that_level(compare):
    golden = [1000.0, 6000.0, 1100.0, 1050.0] * 10
    sides = curve(golden, "num-zeros"), curve(golden[1:] + golden[:1], "num-zeros")
    row = Rendered(compare(*sides, "--format=markdown").out).rows[1]
    assert row[3] == "0% (level)" and row[5].startswith("kept its level")


@pytest.mark.parametrize(
    ("name", "golden", "run"),
    [
        ("diff_loss", [2.0, 1.5, 1.0], [0.6, 0.45, 0.3]),
        ("kl_loss", [0.0] * 30 + [0.5] * 70, [0.0] * 30 + [0.49] * 70),
        ("eval_loss", [2.0] * 6, [2.0] * 3 + [2.09] * 3),
        ("eval_loss", [2.0] * 5, [2.0, 2.02, 2.04, 2.06, 2.09]),
    ],
)
def test_a_shift_shows_in_any_loss(compare, name, golden, run):
    assert compare(curve(golden, name), curve(run, name)).code == 1


@pytest.mark.parametrize(
    ("golden", "run"),
    [([0.5, 0.6, 0.7, 0.8], [0.6, 0.6, 0.67, 0.765]), ([0.03] + [0.8] * 9, [0.06] + [0.8] * 9)],
)
def test_a_score_that_is_better_only_at_first_has_not_improved(compare, golden, run):
    result = compare(curve(golden, "accuracy"), curve(run, "accuracy"))
    assert (result.code, result.check()["refreshable"]) == (0, False)


@pytest.mark.parametrize(
    ("name", "factor", "code"),
    [("max_throughput", 0.4, 1), ("cv_time", 3, 1), ("eval_model_preparation_time", 3, 0)],
)
def test_what_is_neither_a_tail_nor_a_spread(compare, name, factor, code):
    assert compare(beside_a_loss(**{name: 4.0}), beside_a_loss(**{name: 4 * factor})).code == code


def test_a_count_beside_the_speeds_does_not_keep_them_from_gating(compare):
    golden, run = (json.dumps({"throughput": rate, "num_done": 32}) for rate in (1000, 700))
    assert compare(golden, run).code == 1


@pytest.mark.parametrize(("tripled", "code"), [(range(7, 8), 0), (range(31, 41), 1)])
def test_a_curve_that_a_tool_leaves_ungated_fails_by_its_quarters(compare, tripled, code):
    def log(steps):
        usual = {"critic/rewards/mean": 0.5, "critic/score/mean": 0.5}
        rows = (usual | {"actor/entropy": 3 if step in steps else 1} for step in range(1, 41))
        return "\n".join(json.dumps({"step": n, "data": row}) for n, row in enumerate(rows, 1))

    assert compare(log(()), log(tripled)).code == code
