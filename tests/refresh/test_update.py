"""The bytes that a refresh writes, through `mrbot compare --update`."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.demo import event_files
from tests.support import LOSS, PEAK, STEPS, curves, series, training, values_in, write


def golden():
    return Path("golden.json").read_bytes().decode()


@pytest.mark.parametrize("style", [{}, {"indent": 4}, {"indent": "\t"}, {"separators": (",", ":")}])
@pytest.mark.parametrize(("newline", "ending"), [("\n", ""), ("\r\n", "\r\n")])
def test_the_files_style_stays(compare, style, newline, ending):
    def saved(metrics):
        content = {"about": "run 7", **json.loads(series(metrics))}
        return json.dumps(content, **style).replace("\n", newline) + ending

    compare(saved({LOSS: curves()[LOSS]}), training(loss=1.2), "--update")
    assert golden() == saved(curves(loss=1.2))


def test_other_metrics_keep_their_bytes(compare):
    text = '{"a_loss": {"values": {"1": 1.50, "2": 2e0}},\n  "b_loss": {"values": {"1": %s}}}'
    run = series({"a_loss": {1: 9, 2: 9}, "b_loss": {1: 7.5}})
    compare(text % "1.0", run, "--update", "--metric", "b_*")
    assert golden() == text % "7.5"


def test_a_dense_float32_run_is_thinned_and_rounded_as_the_golden_is(compare):
    dense = curves(steps=range(1, 61)) | {LOSS: dict.fromkeys(range(1, 61), 12.3456789)}
    compare(training(), event_files.of_series(dense), "--update")
    assert values_in(golden())[LOSS] == dict.fromkeys(STEPS, 12.34568)


def test_a_new_golden_looks_like_its_neighbours(mrbot):
    write("g", {"old.json": series(curves(), indent=3)})
    events = event_files.of_series(curves(steps=range(1, 51)))
    write("r", {"old.json": training(), f"new/{event_files.NAME}": events})
    assert mrbot("compare", "g", "r", "--update").code == 0
    assert Path("g/new.json").read_text() == series(curves(), indent=3)


def test_shrinking_takes_a_flag_and_nothing_lets_nan_in(compare):
    short = series({PEAK: curves(steps=[1, 5])[PEAK]})
    assert compare(training(), short, "--update").code == 1 and golden() == training()
    assert compare(training(), short, "--update", "--allow-shrink").code == 0
    assert values_in(golden()) == values_in(short)
    nan = training().replace("9.9", "NaN")
    assert compare(training(), nan, "--update", "--all", "--allow-shrink").code == 1
    assert golden() == training()


def test_a_symbolic_link_is_not_written_through(mrbot):
    write(".", {"real.json": training(), "run.json": training(memory=2)})
    Path("link.json").symlink_to("real.json")
    assert mrbot("compare", "link.json", "run.json", "--update").code == 1
    assert Path("real.json").read_text() == training()


_NUMBERS = st.lists(st.floats(-(2.0**60), 2.0**60, width=32), min_size=3, max_size=3)
_RUNS = st.fixed_dictionaries({LOSS: _NUMBERS, "other": _NUMBERS})


@given(_RUNS, _RUNS, st.sampled_from([series, event_files.of_series]), st.sampled_from([3, 5, 9]))
def test_after_all_it_passes_and_a_second_refresh_changes_nothing(
    compare, old, new, form, decimals
):
    old = series({k: {s: round(n, decimals) for s, n in enumerate(v, 1)} for k, v in old.items()})
    run, exact = (
        form({k: dict(enumerate(v, 1)) for k, v in new.items()}),
        "metrics: {'*': {rtol: 0}, lm loss: {kind: other}}",
    )
    assert compare(old, run, "--update", "--all", config=exact).code == 0
    refreshed = golden()
    assert {m["status"] for m in compare(refreshed, run).check()["metrics"]} == {"identical"}
    compare(refreshed, run, "--update", "--all")
    assert golden() == refreshed


@pytest.mark.parametrize(
    ("run", "more"),
    [
        ({LOSS: {1: 9.0, 2: 8.9}}, []),
        ({}, ["--allow-shrink"]),
    ],
)
def test_a_run_that_died_before_the_goldens_first_step_is_refused(compare, run, more):
    before = series({LOSS: {100: 2.0, 200: 1.0}})
    assert compare(before, series(run), "--update", *more).code == 1 and golden() == before


def test_a_new_logging_interval_takes_the_runs_steps(compare):
    run = {LOSS: dict.fromkeys(range(8, 41, 8), 1.0)}
    before = series({LOSS: dict.fromkeys(range(10, 41, 10), 1.0)})
    compare(before, series(run), "--update", "--allow-shrink")
    assert golden() == series(run).replace('"step_interval": 5', '"step_interval": 8')


def test_a_warm_up_step_that_the_run_lacks_keeps_the_grid(compare):
    run = series({"time": dict.fromkeys(range(2, 21), 2.0)})
    compare(series({"time": {1: 9.0, 20: 1.0}}), run, "--update", "--all")
    assert values_in(golden()) == {"time": {1: 9, 20: 2}}


def test_a_list_in_a_record_shrinks_as_a_list(compare):
    run = '[{"step": 1, "mem": [1]}]'
    compare('[{"step": 1, "mem": [1, 2, 3]}]', run, "--update", "--allow-shrink")
    assert golden() == run


def test_an_update_of_nothing_is_no_success(mrbot):
    write(".", {"a/README.md": "", "b/README.md": ""})
    assert mrbot("compare", "a", "b", "--update").code == 3


@pytest.mark.parametrize(
    ("before", "run", "after"),
    [
        (
            "model,batch_size,loss\nbert,1,2\ngpt,1,3\n",
            "model,batch_size,loss\nbert,1,2\nbert,8,4\ngpt,1,3\n",
            "model,batch_size,loss\nbert,1,2\ngpt,1,3\nbert,8,4\n",
        ),
        (
            "| model | loss |\n| --- | --- |\n| a | 1.5 |\n",
            "model,loss,acc\na,1.5,0.5\n",
            "| model | loss | acc |\n| --- | --- | --- |\n| a | 1.5 | 0.5 |\n",
        ),
        ('{"a": {"loss": [1.5]}}', '{"a": {"loss": [1.5], "acc": [0.5]}}', None),
        (
            '[{"step": 1, "a": {"loss": 1.5}}]',
            '[{"step": 1, "a": {"loss": 1.5, "acc": 0.5}}]',
            None,
        ),
        ('[{"step": 1, "mem": [10, 11]}]', '[{"step": 1, "mem": [90, 11]}]', None),
        ('[{"step": 1, "mem": [1.5]}]', '[{"step": 1, "mem": [1.5, 2.5], "rss": [3.5]}]', None),
        ('{"acc": 0.9, "loss": {"values": [2]}}', '{"acc": 0.5, "loss": {"values": [2]}}', None),
        ("# step accuracy\n1 0.9\n2 0.8\n", "# step accuracy\n1 0.1\n2 0.8\n", None),
    ],
)
def test_what_is_new_goes_where_a_person_would_put_it(compare, before, run, after):
    assert compare(before, run, "--update").code == 0 and golden() == (after or run)


@pytest.mark.parametrize(
    ("before", "run"),
    [
        ("loss\n2.5\n1.5\n", '{"loss": [2.5, 1.5], "acc": 0.5}'),
        ('{"loss": [2, 1]}', '{"loss": {"values": {"50000000": 2.5}}}'),
    ],
)
def test_what_the_goldens_format_cannot_hold_is_refused(compare, before, run):
    assert compare(before, run, "--update", "--allow-shrink").code == 1 and golden() == before


def test_a_first_table_keeps_the_name_of_an_aliased_column(compare):
    run = "step,train_loss,acc\n1,2,0.5\n2,1,0.6\n"
    compare("", run, "--update", config='metrics: {"lm loss": {alias: train_loss}}', suffix=".csv")
    assert Path("golden.csv").read_text() == run


def test_a_first_golden_keeps_the_digits_of_small_numbers(mrbot):
    run = {LOSS: {1: 10.123457, 2: 1.49e-5}}
    write(".", {event_files.NAME: event_files.of_series(run)})
    mrbot("compare", "golden.json", event_files.NAME, "--update")
    assert values_in(golden()) == run


@pytest.mark.parametrize(
    ("preset", "usual"), [("default", {LOSS, "val/loss"}), ("megatron", {LOSS})]
)
def test_a_rule_only_adds_to_a_first_golden(mrbot, preset, usual):
    logged = dict.fromkeys((LOSS, "val/loss", "step_time", "world-size"), curves()[LOSS])
    config = f"version: 1\npreset: {preset}\nmetrics: {{step_time: {{gate: true}}}}"
    write(".", {"golden.json": "", "c.yml": config})
    write("r", {event_files.NAME: event_files.of_series(logged)})
    mrbot("compare", "golden.json", "r", "--config", "c.yml", "--update")
    assert set(values_in(golden())) == usual | {"step_time"}
