"""Why a check fails. Each threshold is tried from both sides."""

import json

import pytest

from tests.support import LOSS, PEAK, TIME, series

ZEROS = "num-zeros"
EXACT = 'metrics: {"*": {rtol: 0, two_sided: true, gate: true}}\n'
SPREAD = [0.0011, -0.0011] * 20  # rounding that has grown, with no shift


def curve(changes, level=8.3):
    """Each step of a flat golden, changed by that share."""
    return {step: level * (1 + change) for step, change in enumerate(changes, 1)}


def with_step(changes, step, change):
    return [change if at == step else each for at, each in enumerate(changes, 1)]


@pytest.fixture
def cause(compare):
    def of(changes, config=EXACT):
        changes = changes if isinstance(changes, dict) else {LOSS: changes}
        levels = {name: 2**31 if name == PEAK else 8.3 for name in changes}
        golden = {name: curve([0] * 40, levels[name]) for name in changes}
        run = {name: curve(each, levels[name]) for name, each in changes.items()}
        return compare(series(golden), series(run), config=config).check()["cause"]

    return of


CURVES = {
    "no change": ([0] * 40, None),
    "jitter": (SPREAD, "numerics"),
    "mean under the limit": ([0] + [0.00199] * 29 + [0.0019] * 10, "numerics"),
    "mean over the limit": ([0] + [0.0028] * 29 + [0] * 10, "regression"),
    "end under the limit": ([0] * 30 + [0.0019] * 10, "numerics"),
    "end over the limit": ([0] * 30 + [0.0021] * 10, "regression"),
    "before the last quarter": ([0] * 20 + [0.003] * 10 + [0.0019] * 10, "regression"),
    "every step a little higher": ([0.0009] * 40, "numerics"),
    "every step higher": ([0.0011] * 40, "regression"),
    "every step a little lower": ([-0.0009] * 40, "numerics"),
    "every step lower, too little to be better": ([-0.0011] * 40, "regression"),
    "a step within the noise": (with_step(SPREAD, 9, 0.019), "numerics"),
    "a spike": (with_step(SPREAD, 9, 0.021), "regression"),
    "a dip": (with_step(SPREAD, 9, -0.021), "regression"),
    "a lone small step": (with_step([0] * 40, 9, 0.0049), "numerics"),
    "a lone spike": (with_step([0] * 40, 9, 0.0051), "regression"),
    "19 times the usual": (with_step([0.0005, -0.0005] * 20, 9, 0.0095), "numerics"),
    "21 times the usual": (with_step([0.0005, -0.0005] * 20, 9, 0.0105), "regression"),
    "lower": ([-0.0021] * 40, "improvement"),
    "lower, one step a little worse": (with_step([-0.05] * 40, 9, 0.019), "improvement"),
    "lower, with a spike": (with_step([-0.05] * 40, 9, 0.021), "regression"),
    "lower, but not at the end": ([-0.05] * 30 + [-0.0019] * 10, "regression"),
    "lower only at the end": ([0] * 30 + [-0.01] * 10, "improvement"),
    "lower at the end, higher on average": ([0.005] * 30 + [-0.01] * 10, "regression"),
    "one late step far lower": (with_step([0] * 40, 38, -0.5), "regression"),
    "half of the end lower": ([0] * 35 + [-0.05] * 5, "regression"),
    "most of the end lower": ([0] * 34 + [-0.05] * 6, "improvement"),
    "short": ([0] * 39, "broken"),
    "NaN": (with_step([0] * 40, 9, float("nan")), "broken"),
    "collapsed": ([0] * 20 + [-1] * 20, "broken"),
}


@pytest.mark.parametrize(("changes", "expected"), CURVES.values(), ids=CURVES)
def test_the_cause_of_a_changed_loss(cause, changes, expected):
    assert cause(changes) == expected


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("accuracy", 0.05, "improvement"),
        ("accuracy", -0.05, "regression"),
        ("grad-norm", 0.05, "regression"),
        ("grad-norm", -0.05, "regression"),
        (TIME, 0.0005, "regression"),
        (TIME, -0.0005, "improvement"),
        (PEAK, 0.0005, "regression"),
        (PEAK, -0.0005, "improvement"),
        (ZEROS, 0.19, "numerics"),
        (ZEROS, -0.19, "numerics"),
        (ZEROS, 0.21, "regression"),
        (ZEROS, -0.21, "regression"),
    ],
)
def test_a_shift_is_judged_by_what_the_metric_is(cause, name, change, expected):
    assert cause({name: [change] * 40}) == expected


def test_single_steps_of_a_chaotic_metric_say_nothing(cause):
    assert cause({ZEROS: [0.9, -0.9, 0, 0] * 10}) == "numerics"


@pytest.mark.parametrize(
    ("loss", "other", "expected"),
    [
        ([-0.05] * 40, SPREAD, "improvement"),
        ([-0.05] * 40, [0.05] * 40, "regression"),
        (SPREAD, [0.05] * 40, "regression"),
        ([0.05] * 40, [0] * 20, "broken"),
    ],
)
def test_the_gravest_metric_decides(cause, loss, other, expected):
    assert cause({LOSS: loss, "val loss": other}) == expected


def test_what_fails_only_where_it_is_worse_is_no_improvement(cause):
    changes = with_step([-0.05] * 40, 9, 0.015)
    assert cause(changes, f"metrics: {{{LOSS}: {{rtol: 1%}}}}") == "regression"


@pytest.mark.parametrize("before", [SPREAD[:39], [-0.05] * 39], ids=["equal", "lower"])
def test_the_number_that_a_rule_judges_counts(cause, before):
    config = f"metrics: {{{LOSS}: {{rtol: 1%, reduce: last, two_sided: true}}}}"
    assert cause([*before, 0.015], config) == "regression"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("accuracy", 0.8, 0.7993, "numerics"),
        ("accuracy", 0.8, 0.7991, "regression"),
        ("parameters", 7_000_000, 7_000_001, "regression"),
        ("offset", 0, 1e-9, "regression"),
    ],
)
def test_the_cause_of_one_number(compare, name, old, new, expected):
    result = compare(json.dumps({name: old}), json.dumps({name: new}), config=EXACT)
    assert result.check()["cause"] == expected


def test_a_curve_of_counts_has_no_rounding_errors(compare):
    old, new = ({"samples": {1: 10_000, 2: last}} for last in (20_000, 20_001))
    assert compare(series(old), series(new), config=EXACT).check()["cause"] == "regression"


def test_a_crossed_bound_is_never_rounding(cause):
    assert cause(SPREAD, f"metrics: {{{LOSS}: {{max: 8.3}}}}") == "regression"


def test_a_step_near_zero_does_not_dwarf_the_others(compare):
    old, new = ({"advantage": {1: 0.5, 2: value, 3: -0.5, 4: 0.5}} for value in (1e-9, 1e-7))
    assert compare(series(old), series(new), config=EXACT).check()["cause"] == "numerics"


def test_a_leak_is_no_improvement_although_it_stays_below_the_golden(cause):
    assert cause({PEAK: [step / 1000 - 0.2 for step in range(40)]}) == "regression"
