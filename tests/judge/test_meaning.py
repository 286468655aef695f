"""What a number means, by its whole path and its row."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from bot.judge.metrics.series import judge_points
from bot.judge.metrics.table import judge_cell
from bot.model import MetricResult, Rules, default_rule
from bot.model.defaults import is_tail


@pytest.mark.parametrize(
    ("row", "name", "kind", "direction"),
    [
        ("error", "top1", "score", "lower"),
        ("accuracy", "top1", "score", "higher"),
        ("latency_ms", "p99", "time", "lower"),
        ("latency_ms/percentiles", "p99", "time", "lower"),
        ("small/stages_ms", "decode", "time", "lower"),
        ("small/stages_ms", "reward", "time", "lower"),
        ("peak_memory_mb", "bert", "memory", "lower"),
        ("tiny/TOKEN_THROUGHPUT", "perf_metric", "throughput", "higher"),
        ("latency_ms", "count", "other", "none"),
        ("time_series_model", "sharpness", "other", "none"),
        ("throughput_test", "accuracy", "score", "higher"),
    ],
)
def test_the_row_says_what_a_number_is(row, name, kind, direction):
    rule = Rules().for_metric(name, row=row)
    assert (rule.kind, rule.direction) == (kind, direction)


def test_a_word_is_excused_only_after_a_whole_word():
    assert (is_tail("lat_max"), is_tail("loss_at_max")) == (True, False)


@pytest.mark.parametrize(
    ("name", "rules", "gate"),
    [
        ("acc_stderr", {}, False),
        ("reward_std", {}, False),
        ("reward_std", {"reward_std": {"rtol": 0.01}}, True),
        ("accuracy_cv", {}, True),
        ("std_loss", {}, True),
    ],
)
def test_a_spread_gates_only_by_choice(name, rules, gate):
    assert Rules(config=(rules,)).for_metric(name).gate == gate


def served(rate):
    return json.dumps(
        {
            "request_throughput": {"unit": "requests/sec", "avg": rate},
            "request_latency": {"unit": "ms", "avg": 20.0},
        }
    )


@pytest.mark.parametrize("name", ["*throughput*", "request_throughput", "avg [request_throughput]"])
@pytest.mark.parametrize(
    ("rule", "rate", "code"),
    [("rtol: 1%", 97, 1), ("ignore: true", 70, 0), ("required: true", 100, 0)],
)
def test_a_rule_reaches_the_row_that_names_a_number(compare, name, rule, rate, code):
    result = compare(served(100), served(rate), config=f'metrics: {{"{name}": {{{rule}}}}}')
    assert (result.code, result.report["unchecked"]) == (code, [])


def test_a_glob_does_not_reach_the_name_of_a_model():
    rules = Rules(config=({"*loss*": {"rtol": 0.5}},))
    assert rules.for_metric("accuracy", row="focal_loss").rtol == 0.05


@pytest.mark.parametrize("name", ["loss", "loss_delta", "accuracy", "latency", "p99_ms", "x"])
def test_a_cell_is_judged_as_a_curve_of_one_point_is(name):
    changes = [{}, {"two_sided": True}, {"rtol_better": 0.3}, {"atol": 1.0}, {"gate": False}]
    numbers = [-2.0, 0.0, 0.1, 1.0, 1.9, 2.0, 2.05, 2.5, 4.0, 30.0]
    for keys, by, old, new in itertools.product(changes, [None, "config"], numbers, numbers):
        rule = replace(default_rule(name), tolerance_by=by, **keys)
        cell, curve = (
            MetricResult(name, golden=old, actual=new, gate=rule.gate, rule=rule) for _ in range(2)
        )
        judge_cell(cell, old, new)
        judge_points(curve, None, np.array([old]), np.array([new]))
        assert cell == curve
