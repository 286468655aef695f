"""Long files are read into arrays, a batch at a time, and a refresh changes only their numbers."""

import json

import pytest

from bot import readers
from bot.errors import ReadError
from bot.limits import Limits
from bot.model.packed import Packed
from bot.readers import ReadOptions, Source
from bot.refresh import rewrite

STEPS = range(1, 5001)  # more than one batch


def read(text, **options):
    return readers.read([Source.of("run.csv", text.encode())], ReadOptions(**options))


@pytest.mark.parametrize(
    "text",
    ["step,loss\n", "step;loss", "loss\r\n", "step loss\n", "|step|loss|\n|-|-|\n", "a,b\n,\n\n"],
)
def test_a_table_with_only_a_header_is_called_empty(text):
    with pytest.raises(ReadError, match="is empty: it has a header and no rows"):
        read(text)


@pytest.mark.parametrize(
    "text",
    ["[" + "{}," * 600 + "{}]", '{"a":[' + "1," * 1000 + "1]}", "{}\n" * 600],
)
def test_a_file_of_too_many_values_is_refused_before_it_is_parsed(text):
    with pytest.raises(ReadError, match="past the limit of 1,000 values; `MRBOT_MAX_VALUES`"):
        read(text, limits=Limits(values=1000))


@pytest.mark.parametrize(
    "text",
    [
        "a," * 2000 + "\n1,2\n",
        "case,loss\n" + "".join(f"n{row},1\n" for row in range(600)),
        "step,metric,value\n" + "".join(f"1,n{row},1\n" for row in range(600)),
        "".join(f'{{"step": 1, "n{row}": 1}}\n' for row in range(200)),
    ],
    ids=["one line", "named rows", "series", "fields"],
)
def test_a_table_of_too_many_cells_is_refused(text):
    with pytest.raises(ReadError, match="past the limit of 1,000 cells; `MRBOT_MAX_CELLS`"):
        read(text, limits=Limits(cells=1000))


@pytest.mark.parametrize(
    "header, row",
    [
        ("step,loss", "{},2.5"),
        ("step,loss,", "{},2.5,"),
        ("step;loss\r", "{};2,5\r"),
        ("step,loss", "{},2.5\n\n# saved\nstep,loss"),
        ('"step","loss","phase","val_loss"', '"{}","2.5","warm, then flat",'),
    ],
)
def test_a_long_csv_of_steps_is_not_bound_by_the_limit_on_cells(header, row):
    text = "\n".join([header, *map(row.format, range(5000)), ""])
    assert len(read(text, limits=Limits(cells=1000)).metrics["loss"].values) == 5000


def test_a_refresh_of_a_long_csv_keeps_a_comment_on_its_last_line():
    text = "step,loss\n" + "".join(f"{step},2.50\n" for step in range(5000)) + "# done"
    golden, run = read(text), read(text.replace("2.50", "2.4"))
    written = rewrite.updated(golden, run.metrics, run, ReadOptions())
    assert written.decode() == text.replace("2.50", "2.40")


def test_a_packed_series_serves_as_a_dict():
    text = "step,loss\n" + "".join(f"{step},{step}.5\n" for step in range(5000))
    values = read(text).metrics["loss"].values
    assert (values[7], values.get("7"), 5000 in values) == (7.5, None, False)
    values[5000] = 1.0
    del values[0]
    assert values == {step: step + 0.5 for step in range(1, 5000)} | {5000: 1.0}


def lines(head, row):
    return head + "".join(row.replace("STEP", str(step)) for step in STEPS)


LONG = {
    "title": lines("Run 7\n\nstep,loss\n", "STEP,2.25\n"),
    "ragged": lines("step,loss,note\n0,2.25,start\n", "STEP,2.25\n"),
    "markdown": lines("| step | loss |\n|---|---|\n", "| STEP | 2.25 |\n"),
    "spaces": lines("# step loss\n", "  STEP   2.25\n"),
    "quoted line break": lines("step,note,loss\r\n", 'STEP, "a,\nb" ,"2.25"\r\n'),
    "comments": lines("step\tloss\n", "STEP\t2.25\n# saved\n\n"),
    "lists": lines("", '{"step": STEP, "tags": ["a"], "loss": 2.25}\n'),
    "words like fields": lines("", '{"step":STEP,"note":"\\"loss\\": 1, }","loss":2.25}\n'),
    "records": json.dumps([{"step": step, "loss": 2.25} for step in STEPS], indent=1),
    "series": json.dumps({"loss": {"values": dict.fromkeys(STEPS, 2.25)}}),
}


@pytest.mark.parametrize("shape", LONG)
def test_any_shape_is_held_as_arrays_and_refreshed_in_place(shape):
    text = LONG[shape]
    new = "3.5".join(text.rsplit("2.25", 2))
    golden, run = read(text), read(new)
    values = run.metrics["loss"].values
    assert isinstance(values, Packed)
    assert [values[step] for step in (1, 4998, 4999, 5000)] == [2.25, 2.25, 3.5, 3.5]
    assert rewrite.updated(golden, run.metrics, run, ReadOptions()).decode() == new


@pytest.mark.parametrize(
    "text, line",
    [
        (lines("Run 7\nstep,loss\n", "STEP,2.25\n") + "5001,oops\n", 5003),
        (lines("", '{"step": STEP, "loss": 2}\n\n') + '{"step": 5001, "loss": "oops"}', 10001),
    ],
    ids=["csv", "jsonl"],
)
def test_a_word_far_down_is_named_with_its_line(text, line):
    with pytest.raises(ReadError, match=f"line {line}: `loss` holds `oops`"):
        read(text)


def test_a_column_that_starts_late_keeps_its_steps():
    text = lines("", '{"step": STEP, "loss": 2}\n') + '{"step": 4000, "loss": 1, "accuracy": 0.5}\n'
    metrics = read(text).metrics
    assert metrics["accuracy"].values == {4000: 0.5}
    assert (metrics["loss"].values[4000], len(metrics["loss"].values)) == (1, 5000)


def test_a_new_row_leaves_the_index_of_pandas_blank():
    golden, run = read(",step,loss\n0,1,2.5\n"), read("step,loss\n1,2.5\n2,2.25\n")
    written = rewrite.updated(golden, run.metrics, run, ReadOptions())
    assert written == b",step,loss\n0,1,2.5\n,2,2.25\n"
