"""Tags of event files, skipped steps, long first goldens, and the first golden of a failed job."""

import json
import math

import pytest

from bot.demo.event_files import file_of, of_series, scalar
from tests.support import LOSS, PEAK, curves, series, training, values_in, write

EVENTS = "tb/events.out.tfevents.1700000000.host.11.0"


def steps(*numbers):
    return dict(enumerate(numbers, 1))


def against(mrbot, golden, files, *more):
    write(".", {"golden.json": series(golden), ".mrbot.yml": "strict: true", **files})
    return mrbot("compare", "golden.json", "tb", "--format=json", *more)


def test_every_tag_counts(mrbot):
    golden = {"loss": steps(3, 2)}
    run = golden | {"eval/mmlu": steps(0.5, 0.75), "epoch": steps(0, 1)}
    result = against(mrbot, golden, {EVENTS: of_series(run)})
    statuses = {metric["name"]: metric["status"] for metric in result.check()["metrics"]}
    assert statuses == {"loss": "identical", "eval/mmlu": "new"}


def test_megatrons_extra_tags_get_one_note(mrbot):
    golden = {LOSS: steps(3, 2)}
    run = {"batch-size": steps(8, 8), **golden, "lm loss vs samples": {8: 3}, "x": steps(1, 1)}
    result = against(mrbot, golden, {EVENTS: of_series(run)})
    assert (result.code, len(result.check()["metrics"])) == (0, 1)
    assert result.check()["notes"] == [
        "Tags that no golden or rule names are not compared: `batch-size`, `x`."
    ]


@pytest.mark.parametrize("one_file", [True, False])
def test_the_nan_of_another_rank_is_kept(mrbot, one_file):
    sound, broken = steps(3, 2, 1), steps(3, math.nan, 1)
    files = {EVENTS: of_series({"loss": broken}), EVENTS[:-4] + "12.0": of_series({"loss": sound})}
    if one_file:
        records = (scalar("loss", step, rank[step]) for step in sound for rank in (broken, sound))
        files = {EVENTS: file_of(records)}
    assert against(mrbot, {"loss": sound}, files).metric("loss")["status"] == "non-finite"


def test_several_numbers_at_each_step_are_named(mrbot):
    records = (scalar("loss", step, number) for step in (1, 2, 3) for number in (9, 2))
    result = against(mrbot, {"loss": steps(2, 2, 2)}, {EVENTS: file_of(records)})
    assert [entry["name"] for entry in result.report["unchecked"]] == ["loss"]


def lines(**columns):
    rows = enumerate(zip(*columns.values(), strict=True), 1)
    return "".join(
        json.dumps({"step": step, **dict(zip(columns, row, strict=True))}) + "\n"
        for step, row in rows
    )


def norms(*skipped):
    return lines(loss=[2.0] * 8, grad_norm=[math.nan if s in skipped else 1.5 for s in range(8)])


@pytest.mark.parametrize("step", [0, 3, 7])
def test_a_step_that_fp16_skipped_is_left_out(compare, tmp_path, step):
    compare("", norms(step), "--update", suffix=".jsonl")
    first = (tmp_path / "golden.jsonl").read_text()
    assert len(values_in(first, "a.jsonl")["grad_norm"]) == 7
    for golden, run in [(norms(), norms(step)), (norms(step), norms()), (first, norms(2))]:
        result = compare(golden, run, suffix=".jsonl")
        assert (result.code, result.report["unchecked"]) == (0, [])


@pytest.mark.parametrize("skipped", [(6, 7), (0, 2, 4)])
def test_gradients_that_do_not_recover_are_broken(compare, skipped):
    result = compare(norms(), norms(*skipped), suffix=".jsonl")
    assert result.metric("grad_norm")["status"] == "non-finite"


def long_run(suffix, at, peak):
    rows = [(s, round(9 - s / 1000, 3), peak if s == at else 100) for s in range(1, 4504)]
    if suffix == ".csv":
        return "step,loss,memory\n" + "".join(f"{s},{loss},{mb}\n" for s, loss, mb in rows)
    if suffix == ".jsonl":
        return lines(loss=[row[1] for row in rows], memory=[row[2] for row in rows])
    return series({"loss": {r[0]: r[1] for r in rows}, "memory": {r[0]: r[2] for r in rows}})


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".csv"])
def test_a_long_first_golden_is_thinned(compare, tmp_path, suffix):
    path = tmp_path / f"golden{suffix}"
    compare("", long_run(suffix, 1234, 150), "--update", suffix=suffix)
    first = path.read_text()
    kept = sorted([1, 1234, 4503, *range(5, 4504, 5)])
    assert [list(curve) for curve in values_in(first, path.name).values()] == [kept, kept]
    assert len(first) < len(long_run(suffix, 1234, 150)) / 3
    sound = compare(first, long_run(suffix, 2341, 151), suffix=suffix)
    assert (sound.code, sound.report["unchecked"]) == (0, [])
    assert sound.metric("memory")["signal_change"] == pytest.approx(1 / 150)
    heavier = long_run(suffix, 2341, 180)
    assert compare(first, heavier, suffix=suffix).metric("memory")["change"] == pytest.approx(0.2)
    compare(first, heavier, "--update", suffix=suffix)
    assert compare(path.read_text(), heavier, suffix=suffix).code == 0


def test_a_preset_judges_only_the_steps_of_the_golden(compare):
    run = curves(steps=range(1, 51))
    run[PEAK][23] *= 1.5
    result = compare(training(), series(run), "--preset=megatron")
    assert result.metric(PEAK)["status"] == "identical"


def test_a_failed_job_gives_a_first_golden_only_by_its_name(team):
    pipeline = team.pipeline({"train-a": training(), "train-b": training(), "train-c": training()})
    pipeline.start("train-d").end({"results/metrics.json": training()}, "failed")
    team.run(pipeline)
    assert f"`/refresh-golden --pipeline {pipeline.id} train-d`" in team.comment
    team.say("/refresh-golden --all")
    team.poll()
    assert {"golden/train-c.json", "golden/train-d.json"} & {*team.mr.head.files} == {
        "golden/train-c.json"
    }
    team.say("/refresh-golden train-d")
    team.poll()
    assert team.golden("train-d") == curves()
