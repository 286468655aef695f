"""The readers of long files give exactly what the careful ones give, and write the same bytes."""

import json
import random
from dataclasses import replace

import pytest

from bot import readers
from bot.errors import ReadError, Refusal
from bot.limits import Limits
from bot.model.packed import Packed
from bot.readers import ReadOptions, Source
from bot.readers.tables import long_csv, long_json
from bot.refresh import rewrite

SEEDS = range(200)
NAMES = ["loss", "lr", "step_time", "peak_memory", "time", "epoch", "seed", "value", "train/acc"]
WORDS = ["note", "mode", "unit", "timestamp", "elapsed", "name", "host", "gpu"]
ODD_VALUES = [
    *(None, "", "nan", "none", "oops", "1.5", "12 GB", "0:01:30", True, [1, 2], {"a": 1}, {}),
    *(float("nan"), float("inf"), -0.0, 0, 10**308, 10**400, 2**60 + 1, 1.5, 1.7e9, 1e-7),
]
ODD_CELLS = [
    *("", "-", "N/A", "None", "nan", "-inf", "1_0", "-0", "1e400", "9" * 400, "5%", " 2.50 "),
    *(
        '"3.10"',
        '"a,b"',
        '"1\t"',
        '"a""b"',
        '""',
        '"1,5"',
        '"a',
        "1,5",
        "1.5",
        "1 000",
        "\u0663",
        "\u22122",
        "#x",
        "total",
        "+3",
        "|",
    ),
]


def made_up_records(chance):
    names = chance.sample(NAMES, chance.randint(1, 4))
    words = chance.sample(WORDS, chance.choice([0, 0, 1, 2]))
    step = chance.choice(["step", "step", "step", "global_step", "epoch", "n"])
    steps = list(range(1, chance.randint(6, 14)))
    if chance.random() < 0.2:
        steps += range(chance.choice([1, 3, 3]), chance.randint(4, 18))
    key = chance.choice([None, None, None, "rank", "split", "metric"])
    parts = {None: [None], "rank": [0, 1], "split": ["train", "val"], "metric": ["loss", "acc"]}[
        key
    ]
    places = [(at, part) for at in steps for part in parts]
    if chance.random() < 0.3:
        places.sort(key=lambda place: parts.index(place[1]))
    scales = {name: chance.choice([1, 1e-6, 1e10]) for name in names}
    every = {name: chance.choice([1, 1, 1, 3]) for name in names}
    texts = {
        word: chance.choice([["ms"], ["ms"], ["a", "b"], ['"a,b;c"'], ["0:00:01", "0:00:02"]])
        for word in words
    }
    records = []
    for at, part in places:
        record = {step: at} | ({key: part} if key else {})
        for name in ["value"] if key == "metric" else names:
            if at % every.get(name, 1) == 0:
                number = chance.choice([chance.randint(1, 3), round(chance.random(), 2)])
                record.setdefault(name, 7 if name == "seed" else number * scales.get(name, 1))
        records.append(record | {word: chance.choice(texts[word]) for word in words})
    return records


def with_oddities(records, chance):
    for _ in range(chance.choice([0, 0, 1, 2])):
        record = chance.choice(records)
        record[chance.choice([*record, "extra"])] = chance.choice(ODD_VALUES)
    if chance.random() < 0.2:
        return [
            {k: v for k, v in r.items() if k != "loss"} | {"train": {"loss": r.get("loss", 1)}}
            for r in records
        ]
    return records


def as_csv(chance):
    records = made_up_records(chance)
    names = list(dict.fromkeys(name for record in records for name in record))
    delimiter, newline = chance.choice(",,;\t"), chance.choice(["\n", "\r\n"])
    mark = chance.choice(".," if delimiter != "," else ".")
    form = chance.choice(["{}", "{}", "{}", '"{}"', " {}"])
    decimals = chance.choice(["", ".3f"])

    def cell(value):
        text = format(value, decimals).replace(".", mark) if type(value) is float else value
        return form.format(text)

    rows = [[cell(record.get(name, "")) for name in names] for record in records]
    for _ in range(chance.choice([0, 0, 1, 2])):
        chance.choice(rows)[chance.randrange(len(names))] = chance.choice(ODD_CELLS)
    rows.insert(0, [form.format(name) for name in names])
    if chance.random() < 0.1:
        rows = [[str(index or ""), *row] for index, row in enumerate(rows)]
    if chance.random() < 0.1:
        rows = [[*row, ""] for row in rows]
    if chance.random() < 0.3:
        odd_row = chance.choice([[], ["# a remark"], rows[0], rows[1][:-1], [*rows[1], "1"]])
        rows.insert(chance.choice([0, 1, 3, len(rows)]), odd_row)
    return newline.join(map(delimiter.join, rows)) + newline * chance.choice([0, 1, 1, 2])


def as_json_lines(chance):
    separators = chance.choice([None, (",", ":")])
    records = with_oddities(made_up_records(chance), chance)
    lines = [json.dumps(record, separators=separators) for record in records]
    if chance.random() < 0.15:
        lines.insert(3, chance.choice(["", "  ", "[1]", "{", '{"loss": 1, "loss": 2, "step": 3}']))
    newline = chance.choice(["\n", "\r\n"])
    return newline.join(lines) + chance.choice(["", newline])


def as_trainer_state(chance):
    history = with_oddities(made_up_records(chance), chance)
    state = {"epoch": 1.0, "loss": 3, "log_history": history, "max_steps": 9, "global_step": 9}
    return json.dumps(state, indent=chance.choice([None, 2]))


def as_list(chance):
    return json.dumps(with_oddities(made_up_records(chance), chance))


def as_step_series(chance):
    content = {}
    for name in chance.sample(NAMES, 2):
        points = {str(s): chance.choice([2, round(chance.random(), 3)]) for s in range(1, 40, 5)}
        if chance.random() < 0.3:
            points[chance.choice(list(points))] = chance.choice([*ODD_VALUES, *["nan"] * 9])
        if chance.random() < 0.15:
            points[chance.choice(["", "3", "041", "-1", "50.0", "5 6", "x", "9" * 19])] = 1.5
        extra = chance.choice([{}, {}, {"start_step": 1}, {"unit": "ms"}, {"rows": True}])
        content[name] = extra | {"values": chance.choice([points] * 5 + [[*points.values()]])}
    return json.dumps(content, indent=chance.choice([None, 4]))


def as_tree(chance):
    content = json.loads(as_step_series(chance))
    return json.dumps({"train": {name: entry["values"] for name, entry in content.items()}})


def outcome(text, seed):
    """Return all that is read, what a refresh writes, and whether the series are arrays."""
    chance = random.Random(seed)
    keys = chance.choice([()] * 8 + [("rank",), ("step",)])
    options = ReadOptions(keys=keys, likely_keys=chance.choice([()] * 8 + [("mode",)]))
    try:
        golden = readers.read([Source.of("golden", text.encode())], options)
    except ReadError as error:
        return str(error), None, False
    plain = {k: replace(m, values=dict(m.values.items())) for k, m in golden.metrics.items()}
    new = {}
    for label, metric in plain.items():
        moves = [4.0, 0.25, 1 / 3, 1e-9, 1e22]
        values = {key: chance.choice([old, *moves]) for key, old in metric.values.items()}
        if chance.random() < 0.05:
            values["new" if metric.shape == "table" else 100] = 1.0
        if chance.random() < 0.8:
            new[label] = replace(metric, values=values)
    try:
        written = rewrite.updated(golden, new, golden, options)
    except Refusal as refusal:
        written = str(refusal)
    is_packed = any(isinstance(metric.values, Packed) for metric in golden.metrics.values())
    return repr(replace(golden, metrics=plain)), written, is_packed


@pytest.mark.parametrize(
    "make", [as_csv, as_json_lines, as_trainer_state, as_list, as_step_series, as_tree]
)
def test_a_file_is_read_and_written_alike_by_both_readers(make, monkeypatch):
    packed = 0
    for seed in SEEDS:
        text = make(random.Random(seed))
        outcomes = []
        for long in (10**9, 1):
            for module in (long_csv, long_json):
                monkeypatch.setattr(module, "LONG", long)
                monkeypatch.setattr(module, "_CHUNK", 60)
            monkeypatch.setattr(long_csv, "_LEAST_ROWS", 1)
            outcomes.append(outcome(text, seed))
        careful, fast = outcomes
        assert fast[:2] == careful[:2], (seed, text)
        packed += fast[2]
    assert packed > len(SEEDS) / 5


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


def test_a_table_of_too_many_cells_is_refused_before_it_is_split():
    with pytest.raises(ReadError, match="past the limit of 1,000 cells; `MRBOT_MAX_CELLS`"):
        read("a  1\n" * 600, limits=Limits(cells=1000))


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
