"""The rules, through `mrbot compare`."""

import json
import math
from pathlib import Path

import pytest

import bot
from bot.demo import event_files
from tests.support import LOSS, PEAK, STEPS, TIME, curves, series, training, write

UNGATED = "metrics: {time: {gate: false}}"


def one(values, name="m"):
    return series({name: dict(enumerate(values, 1))})


def test_a_rise_of_peak_memory_fails_with_its_figures(compare):
    result = compare(training(), training(memory=1.08))
    assert (result.code, result.report["verdict"], result.report["schema"]) == (1, "fail", 1)
    wanted = {"status": "regressed", "passed": False, "signal": "worse", "golden": 2**31}
    wanted |= {"change": pytest.approx(0.08), "compared": 11, "misses": 11, "first_step": 1}
    assert {key: result.metric(PEAK)[key] for key in wanted} == wanted
    assert result.metric(LOSS)["status"] == "identical"


def test_a_curve_names_its_first_and_worst_step(compare):
    run = curves()
    run[LOSS] |= {20: 8.8, 35: 9.0, 40: 6.7}
    loss = compare(training(), series(run)).metric(LOSS)
    assert [loss[key] for key in ("misses", "first_step", "worst_step")] == [3, 20, 35]


@pytest.mark.parametrize(
    ("rule", "golden", "run", "status", "code"),
    [
        ("", [100], [105], "within", 0),
        ("", [100], [94], "changed", 1),
        ("direction: lower", [100], [60], "improved", 0),
        ("direction: lower, two_sided: true", [100], [50], "improved", 1),
        ("direction: higher", [100], [90], "regressed", 1),
        ("direction: lower", [-10], [-9], "regressed", 1),
        ("direction: lower", [-10], [-11], "improved", 0),
        ("", [0], [1e-12], "changed", 1),
        ("atol: 0.001", [0], [0.001], "within", 0),
        ("", [5e-9], [6e-9], "changed", 1),
        ("rtol: 0", [1.5], [1.5000001], "changed", 1),
        ("rtol: 30%", [100], [129], "within", 0),
        ("gate: false", [100], [200], "changed", 0),
        ("misses: 1", [1, 1, 1], [1, 9, 1], "within", 0),
        ("misses: 1", [1, 1, 1], [9, 9, 1], "changed", 1),
        ("misses: 5", [1, 1], [9, 9], "changed", 1),
        ("misses: 1%", [1] * 200, [9, 9] + [1] * 198, "within", 0),
        ("misses: 5", [1, 1, 1], [1, math.nan, 1], "non-finite", 1),
        ("misses: 5", [1, 1, 1], [1, 1], "short", 1),
        ("misses: 5", [1, 1, 1], [1, "nan", 1], "short", 1),
        ("", [1, "nan", 1], [1, 77, 1], "identical", 0),
        ("", [1, 1], [1, 1, math.inf], "non-finite", 1),
        ("warmup: 3", [1, 1, 1], [9, 9, 1], "identical", 0),
        ("reduce: max", [1, 9, 1], [9, 1, 1], "within", 0),
        ("reduce: min", [1, 9], [2, 9], "changed", 1),
        ("reduce: mean", [1, 3], [2, 2], "within", 0),
        ("reduce: median", [1, 2, 3], [1, 2, 99], "within", 0),
        ("reduce: last", [1, 2], [9, 2], "within", 0),
        ("max: 100", [99], [101], "out-of-bounds", 1),
        ("min: 100", [101], [99], "out-of-bounds", 1),
        ("window: {first: 2, last: 3}", [1, 1, 1, 1], [9, 1, 1, 9], "identical", 0),
        ("trim: [1, 1]", [1, 1, 1], [9, 1, 9], "identical", 0),
        ("relative_to: mean", [1, 199], [5, 199], "within", 0),
    ],
)
def test_each_rule_key(compare, rule, golden, run, status, code):
    result = compare(one(golden), one(run), config=f"metrics:\n  m: {{{rule}}}")
    assert (result.metric("m")["status"], result.code) == (status, code)


@pytest.mark.parametrize(
    ("name", "factor", "status", "code"),
    [
        ("train_loss", 1.06, "regressed", 1),
        ("train_loss", 0.9, "changed", 1),
        ("num-zeros", 1.19, "within", 0),
        ("peak_memory_mb", 1.06, "regressed", 1),
        ("step_time", 1.5, "regressed", 1),
        ("tokens_per_second", 0.5, "regressed", 1),
        ("loss-scale", 0.5, "changed", 1),
    ],
)
def test_a_name_picks_its_default(compare, name, factor, status, code):
    result = compare(one([100] * 8, name), one([100 * factor] * 8, name))
    assert (result.metric(name)["status"], result.code) == (status, code)


def test_new_lost_required_ignored_and_aliased_metrics(compare):
    without = series({LOSS: curves()[LOSS]})
    assert compare(without, training()).metric(PEAK)["status"] == "new"
    assert compare(without, training()).code == 0
    assert compare(training(), without).metric(PEAK)["status"] == "missing"
    assert compare(training(), without).code == 1
    assert compare(without, training(), config="metrics: {mem-*: {required: true}}").code == 1
    ignored = "metrics: {mem-*: {ignore: true}, iteration-time: {ignore: true}}"
    assert compare(training(), without, config=ignored).code == 0
    aliased = compare(one([1], "loss"), one([2], "ce"), config="metrics: {loss: {alias: ce}}")
    assert aliased.metric("loss")["status"] == "regressed"


@pytest.mark.parametrize("placeholder", ["", "{}"])
def test_a_placeholder_is_never_green(compare, placeholder):
    result = compare(placeholder, training())
    assert (result.code, result.check()["status"]) == (3, "no-golden")
    assert compare(placeholder, placeholder).code == 3


def test_float32_equals_its_rounded_golden_but_is_never_rounded_to_zero(compare):
    exact = "metrics: {'*': {rtol: 0}}"
    run = event_files.of_series({"m": {1: 10.123456, 2: 5e-9}})
    assert compare(one([10.12346, 5e-9]), run, config=exact).metric("m")["status"] == "identical"
    assert compare(one([10.12345, 5e-9]), run, config=exact).code == 1
    assert compare(one([10.12346, 0.0]), run, config=exact).code == 1


def test_a_list_series_counts_the_logged_points_of_the_run(compare):
    golden = {"m": {"start_step": 0, "end_step": 11, "step_interval": 5, "values": [2, 12, 22]}}
    run = series({"m": {step: step for step in range(2, 24, 2)}})
    assert compare(json.dumps(golden), run).metric("m")["status"] == "identical"


def test_trees_pair_by_path_and_one_bad_file_costs_one_row(mrbot):
    write(
        "g", {"a/x.json": training(), "b.json": training(), "c.json": training(), "n.yaml": "a: 1"}
    )
    write("r", {"a/x.json": training(), "b.json": training()[:50], "d.json": training()})
    result = mrbot("compare", "g", "r", "--format=json")
    wanted = {"a/x.json": "pass", "b.json": "error", "c.json": "error", "d.json": "no-golden"}
    assert (result.statuses, result.code) == (wanted, 3)
    assert "b.json" in result.check("b.json")["problem"]


def test_a_path_that_is_not_there_is_wrong_usage(mrbot):
    result = mrbot("compare", "nowhere.json", "nowhere.json")
    assert result.code == 2 and "nowhere.json" in result.err


def test_each_limit_names_its_setting(mrbot):
    write(
        ".",
        {"deep.json": '{"a":' * 70 + "1" + "}" * 70, "big.csv": "step,loss\n" + "1,1\n" * 2**21},
    )
    assert "MRBOT_MAX_DEPTH" in mrbot("extract", "deep.json").err
    assert mrbot("extract", "deep.json", MRBOT_MAX_DEPTH=80).code == 0
    assert "MRBOT_MAX_FILE_MB" in mrbot("extract", "big.csv", MRBOT_MAX_FILE_MB=5).err


def test_extract_prints_a_golden(mrbot):
    write(".", {"run.json": training()})
    printed = json.loads(mrbot("extract", "run.json", "--metric", "iter*").out)
    assert list(printed) == [TIME] and list(printed[TIME]["values"]) == list(map(str, STEPS))
    assert [printed[TIME][key] for key in ("start_step", "end_step", "step_interval")] == [1, 50, 5]


def test_the_python_functions(compare):
    printed = compare(training(), training(memory=1.08)).report
    report = bot.compare_files("golden.json", "run.json")
    assert report.to_dict() == printed and all(hasattr(report, key) for key in printed)
    assert report.checks[0].metrics[2].change == pytest.approx(0.08)
    bot.assert_matches_golden("golden.json", "golden.json")
    with pytest.raises(
        AssertionError, match=r"mem-max-allocated-bytes +2 GiB → 2\.16 GiB +\+8\.0%"
    ):
        bot.assert_matches_golden("golden.json", "run.json")
    with pytest.raises(bot.MrbotError, match="nowhere"):
        bot.compare_files("nowhere", "run.json")


@pytest.mark.parametrize(("rule", "code"), [("max: 0.6", 1), ("max: 0.6, gate: false", 0)])
def test_a_bound_on_a_time_gates_unless_told_not_to(compare, rule, code):
    config = f"metrics: {{iteration-time: {{{rule}}}}}"
    assert compare(training(), training(time=2), config=config).code == code


def test_a_check_that_cannot_fail_says_so(compare):
    [note] = compare('{"time": 1}', '{"time": 2}', config=UNGATED).check()["notes"]
    assert "cannot fail" in note


def test_a_short_run_of_an_ungated_metric_is_named_as_short(compare):
    result = compare('{"time": [1, 1, 1, 1, 1, 1]}', '{"time": [1, 1]}', config=UNGATED)
    assert result.code == 3 and "the run lacks" in result.check()["problem"]


def test_a_list_series_passes_against_what_extract_prints_of_it(mrbot, compare):
    golden = '{"loss": {"start_step": 0, "step_interval": 5, "values": [3.0, 2.0, 1.0]}}'
    write(".", {"golden.json": golden})
    assert compare(golden, mrbot("extract", "golden.json").out).code == 0


def test_a_tree_is_read_through_links_and_a_test_may_be_called_config(mrbot):
    for side, loss in (("g", 1), ("r", 2)):
        files = {f"{side}/default_config.json", f"{side}-shared/a.json"}
        write(".", dict.fromkeys(files, training(loss=loss)) | {f"{side}/config.json": '{"lr": 1}'})
        Path(side, "sub").symlink_to(f"../{side}-shared")
        Path(side, "loop").symlink_to(".")
    write(".", dict.fromkeys(("g/b/c.json", "r/b/c.json"), training()))
    Path("r/latest").symlink_to("b")
    statuses = mrbot("compare", "g", "r", "--format=json").statuses
    assert statuses == {"default_config.json": "fail", "sub/a.json": "fail", "b/c.json": "pass"}


@pytest.mark.parametrize("name", ["tokens/second", "sec_per_step", "s/it"])
def test_more_names_of_speeds_are_not_gated(compare, name):
    golden, run = (json.dumps({"loss": 2, name: value}) for value in (1, 1.5))
    assert compare(golden, run).metric(name)["gate"] is False
