"""What a check names as unchecked, what never passes, and what never becomes a golden."""

import json
import math
from dataclasses import replace

import pytest

from bot import readers
from bot.config import Settings
from bot.judge.changes import Scope
from bot.judge.check import Subject, conclude
from bot.judge.comparison import compare_with_golden
from bot.judge.metrics.runs import compare_resumed
from bot.limits import Limits
from bot.model import Rules, Unchecked
from bot.readers import ReadOptions, Source
from bot.refresh.choice import Chosen
from bot.refresh.plan import make_plan
from tests.support import LOSS, PEAK, TIME, curves, series

EVERY = range(1, 51)
SPEED = "tokens_per_second"


def text(metrics):
    stepped = metrics and all(isinstance(values, dict) for values in metrics.values())
    return series(metrics) if stepped else json.dumps(metrics)


def read(content):
    data = content if isinstance(content, str) else text(content)
    return readers.read([Source.of("run", data.encode())], ReadOptions())


def compared(golden, run, rules=None, **said):
    data = golden if isinstance(golden, str) else text(golden)
    return compare_with_golden(
        Subject("a", golden="a.json"),
        [Source.of("a.json", data.encode())],
        lambda options: replace(read(run), **said),
        Settings(Rules(config=(rules or {},))),
        Limits(),
    )


def named(comparison):
    return [(entry.kind, entry.name) for entry in comparison.evidence.unchecked]


def steps(*values):
    return dict(enumerate(values, 1))


def test_a_sound_run_leaves_nothing_unchecked():
    assert named(compared(curves(), curves(steps=range(1, 55)))) == []


def test_steps_past_the_end_are_named_once_and_extend_takes_them_on_the_grid():
    run = curves(loss=1.001, steps=range(1, 63))
    comparison = compared(curves(), run)
    assert named(comparison) == [("steps", LOSS)]
    assert "goes on to step 62" in comparison.evidence.unchecked[0].reason
    extended = make_plan([Chosen(comparison, Scope(extend=True))], []).files["a.json"].decode()
    later = {step: run[LOSS][step] for step in (55, 60)}
    assert read(extended).metrics[LOSS].values == curves()[LOSS] | later
    assert named(compared(extended, run)) == []


def test_extend_keeps_the_interval_of_a_list():
    golden = json.dumps({LOSS: {"start_step": 0, "step_interval": 2, "values": [9, 7]}})
    comparison = compared(golden, {LOSS: steps(9, 8, 7, 6, 5, 4)})
    extended = make_plan([Chosen(comparison, Scope(extend=True))], []).files["a.json"]
    assert json.loads(extended)[LOSS]["values"] == [9, 7, 5]


def test_extend_refuses_a_collapse_past_the_end():
    comparison = compared({LOSS: steps(9, 8)}, {LOSS: steps(9, 8, 7, 0)})
    assert "collapses past the golden's end" in comparison.why_broken(Scope(extend=True))


@pytest.mark.parametrize(
    ("factor", "rules", "entries"),
    [
        (1.5, {PEAK: {"reduce": "steps"}}, [("steps", PEAK)]),
        (1.5, {}, []),
        (1.02, {}, []),
        (1.5, {PEAK: {"max": 2**33}}, []),
    ],
)
def test_a_peak_between_the_steps_of_the_golden(factor, rules, entries):
    run = curves(steps=EVERY)
    run[PEAK][23] *= factor
    assert named(compared(curves(), run, rules)) == entries


@pytest.mark.parametrize(
    ("step", "status", "entries"), [(2, "pass", [("steps", TIME)]), (22, "fail", [])]
)
def test_nan_in_an_ungated_metric(step, status, entries):
    run = curves(steps=EVERY)
    run[TIME][step] = math.nan
    comparison = compared(curves(), run)
    assert (comparison.check.status, named(comparison)) == (status, entries)


def test_nan_in_an_ungated_number_fails():
    assert compared({"loss": 1, SPEED: 9}, {"loss": 1, SPEED: math.nan}).check.status == "fail"


@pytest.mark.parametrize("kept", [{}, {TIME: curves(steps=range(1, 23))[TIME]}])
def test_an_ungated_metric_that_is_lost_is_named_unless_ignored(kept):
    run = {LOSS: curves()[LOSS], PEAK: curves()[PEAK]} | kept
    comparison = compared(curves(), run)
    assert (comparison.check.status, named(comparison)) == ("pass", [("metric", TIME)])
    assert "lacks steps, rows or all of `iteration-time`" in comparison.why_broken(Scope())
    assert named(compared(curves(), run, {TIME: {"ignore": True}})) == []


def test_what_a_reader_passed_over_is_named_unless_ignored():
    blank = [Unchecked("metric", "reward", "has no number")]
    assert named(compared(curves(), curves(), unchecked=blank)) == [("metric", "reward")]
    assert named(compared(curves(), curves(), {"rew*": {"ignore": True}}, unchecked=blank)) == []


def test_a_new_metric_with_no_number_is_named():
    run = curves() | {"reward": steps("nan", "nan")}
    assert named(compared(curves(), run)) == [("metric", "reward")]


def test_a_run_that_stops_fails_without_a_gate():
    comparison = compared(curves(), curves(steps=range(1, 23)), {"*": {"gate": False}})
    assert comparison.check.status == "fail"
    assert "stopped at step 22 of 50: run it again" in comparison.why_broken(Scope())


def test_a_sparse_metric_that_is_whole_hides_no_stop():
    early = {"eval loss": {10: 2.0}}
    comparison = compared(curves() | early, curves(steps=range(1, 23)) | early)
    assert "stopped at step 22 of 50" in comparison.why_broken(Scope())


def test_a_failed_job_may_give_a_golden_but_no_shorter_one():
    whole, short = (compared(curves(), curves(steps=range(1, end))) for end in (51, 23))
    assert short.why_broken(Scope(allow_shrink=True)) is None
    whole.evidence.job_failed = short.evidence.job_failed = True
    assert whole.why_broken(Scope()) is None
    assert short.why_broken(Scope(allow_shrink=True)) == (
        "the job failed, and its run stopped at step 22 of 50: run it again"
    )


@pytest.mark.parametrize("golden", [curves(), {}])
def test_a_run_that_says_it_is_broken_fails_and_gives_no_golden(golden):
    comparison = compared(golden, curves(), broken=["The gradients went NaN."])
    assert comparison.check.status == "fail"
    assert comparison.why_broken(Scope()) == "The gradients went NaN"


@pytest.mark.parametrize(
    ("name", "golden", "run", "rule", "collapsed"),
    [
        ("loss", steps(9, 8, 7), steps(9, 0, 0), {}, True),
        ("loss", steps(9, 8, 7), steps(9, 8, -1), {"gate": False}, True),
        ("loss", steps(0.005, 0.005, 0.004), steps(0, 0, 0), {}, True),
        ("loss", 2.5, 0, {}, True),
        ("perplexity", steps(50000, 20, 10), steps(50000, 20, 0), {}, True),
        ("peak_memory_mb", steps(90, 90, 90), steps(90, 0, 0), {}, True),
        ("memory_mb", 900, 0, {}, True),
        ("memory_mb", steps(90, 90, 9), steps(90, 90, 0), {}, False),
        ("loss", steps(9, 8, 7), steps(0, 8, 7), {"warmup": 2}, False),
        ("loss", steps(2, 0.1, 0.0002), steps(2, 0.1, 0), {}, False),
        ("loss", steps(2, 0.2, -1), steps(2, -0.1, -1), {}, False),
        ("pg_loss", steps(0.002, 0.001, 0.003), steps(0, -0.001, 0.001), {}, False),
        ("loss", 2.5, 0, {"min": 0}, False),
        ("loss", 0.5, 0, {"atol": 0.5}, False),
        ("train_mem_gpu_alloc_delta", 4096, 0, {}, False),
        ("num_alloc_retries", 3, 0, {}, False),
    ],
)
def test_a_collapse_to_zero(name, golden, run, rule, collapsed):
    comparison = compared({name: golden}, {name: run}, {name: rule})
    assert (comparison.check.cause == "broken") == collapsed
    assert (comparison.check.metrics[0].status == "invalid") == collapsed
    assert bool(comparison.why_broken(Scope(every_difference=True))) == collapsed


@pytest.mark.parametrize(
    ("run", "refused"),
    [
        ({"loss": 0, "aux_loss": 1}, True),
        ({"loss": 1, "peak_memory_mb": 0}, True),
        ({"ce_loss": 0}, True),
        ({"loss": 1, "aux_loss": 0}, False),
        ({"loss": -1}, False),
    ],
)
def test_zeros_as_a_first_golden(run, refused):
    assert ("only zeros" in (compared({}, run).why_broken(Scope()) or "")) == refused


def test_a_rule_for_some_rows():
    table = "model,peak_memory_mb\nbig,{}\nsmall,{}\nold,{}\n".format
    rows = {"big": {"rtol": 0.5}, "old": {"ignore": True}}
    rules = {"peak_memory_mb": {"rows": rows}}
    metrics = compared(table(9, 9, 9), table(12, 12, 12), rules).check.metrics
    assert {m.row: m.passed for m in metrics} == {"big": True, "small": False}


def test_a_rule_for_the_series_of_one_row():
    golden, run = (json.dumps({row: {"logprobs": [p]} for row in "ab"}) for p in (-1, -2))
    settings = Settings(
        rules_over_format=Rules(config=({"logprobs": {"rows": {"a": {"atol": 2}}}},))
    )
    comparison = compare_with_golden(
        Subject("a"), [Source.of("a", golden.encode())], lambda o: read(run), settings, Limits()
    )
    assert {m.row: m.passed for m in comparison.check.metrics} == {"a": True, "b": False}


def test_the_names_include_ignored_metrics_and_aliases():
    rules = {"loss": {"alias": "train/loss"}, "lr": {"ignore": True}}
    evidence = compared({"loss": 1}, {"train/loss": 1, "lr": 3}, rules).evidence
    assert evidence.names == {"loss", "train/loss", "lr"}


def test_a_resumed_run_is_accounted_for_too():
    def resumed(second):
        ungated = Rules(config=({"*": {"gate": False}},))
        return compare_resumed(Subject("a"), read(curves(steps=EVERY)), read(second), ungated)

    assert conclude(resumed(curves(steps=range(26, 40)))).status == "fail"
    second = curves(steps=range(26, 60))
    del second[PEAK]
    assert [entry.name for entry in resumed(second).unchecked] == [PEAK]
