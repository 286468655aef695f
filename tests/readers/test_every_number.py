"""Failures are believed, no number is merged or dropped, and bookkeeping is no metric."""

import json
import math
import sqlite3
import sys
from contextlib import closing

import pytest

from bot import readers
from bot.errors import NoMetrics, ReadError
from tests.support import values_in, write


@pytest.fixture
def compare(mrbot, tmp_path):
    """Return the exit code and the golden afterwards. A golden of None is not there yet."""

    def run(golden, actual, *options):
        texts = [t if isinstance(t, str | None) else json.dumps(t) for t in (golden, actual)]
        path = tmp_path / ("golden.json" if isinstance(actual, dict | list) else "golden.txt")
        path.unlink(missing_ok=True)
        write(tmp_path, {"run.txt": texts[1]} | ({path.name: texts[0]} if golden else {}))
        code = mrbot("compare", path, tmp_path / "run.txt", *options).code
        return code, path.read_text() if path.exists() else None

    return run


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def curve(*losses):
    return "step,loss,lr\n" + "".join(f"{step},{loss},0.1\n" for step, loss in enumerate(losses))


FAILURES = {
    "status": ("model,status,mem\na,ok,9\nb,ok,9\n", "model,status,mem\na,ok,9\nb,OOM,7\n"),
    "verdict first": ("accuracy,name,n\npass,a,1\n", "accuracy,name,n\nfail_accuracy,a,1\n"),
    "for a number": ("model,mem\na,9\nb,9\nc,9\n", "model,mem\na,9\nb,OOM\nc,OOM\n"),
    "flag": ({"outputs_match": True, "ms": 2}, {"outputs_match": False, "ms": 2}),
    "error": ({"error": None, "mem": 2}, {"error": "CUDA ran out", "mem": 2}),
    "exit code": ("name,exit_code,ms\na,0,2\n", "name,exit_code,ms\na,137,2\n"),
    "exit codes": ({"exit_codes": [0, 0], "ms": 2}, {"exit_codes": [0, 1], "ms": 2}),
    "no numbers": tuple({"ms": 2, "checks": [{"name": "a", "ok": ok}]} for ok in (True, False)),
    "name and value": tuple(f"name,value\nstatus,{s}\nloss,2\n" for s in ("ok", "failed")),
    "a step": tuple(f"step,loss,status\n1,2,ok\n2,1,{s}\n" for s in ("ok", "crashed")),
    "zeros": ("name,ms,fps\na,2,5\nb,2,5\n", "name,ms,fps\na,2,5\nb,0,0\n"),
    "largest": (curve(3, 2, 1), curve(3, 2, sys.float_info.max)),
    "blank loss": (curve(3, 2, 1, 1), curve(3, 2, "", "")),
}


@pytest.mark.parametrize(("sound", "failed"), FAILURES.values(), ids=FAILURES)
def test_a_failure_is_believed_unless_the_golden_has_it(compare, sound, failed):
    code, golden = compare(sound, failed)
    assert code == 1
    assert compare(sound, failed, "--update", "--all", "--allow-shrink")[1] == golden
    assert compare(None, failed, "--update")[1] is None
    assert compare(failed, failed)[0] == compare(sound, sound)[0] == 0


@pytest.mark.parametrize(("name", "old", "new"), [("valid", True, False), ("state", "ok", "odd")])
def test_a_success_that_turns_into_anything_else_fails(compare, name, old, new):
    assert compare({name: old, "ms": 2}, {name: new, "ms": 2})[0] == 1


def test_options_are_no_verdicts(compare):
    run = {"log_level": "error", "do_valid": False, "fail_on_error": True, "error": "", "loss": 2}
    assert compare(None, run, "--update")[1]


def test_a_failure_that_ends_is_refreshed_away(compare):
    failed, sound = "model,status,mem\na,OOM,7\n", "model,status,mem\na,ok,9\n"
    assert compare(failed, sound, "--update")[1] == sound


@pytest.mark.parametrize(("iterations", "code"), [(50, 1), (51, 0)])
def test_half_of_the_work_is_no_pass_until_it_is_refreshed(compare, iterations, code):
    golden, run = ({"num_iters": n, "loss": 2.0} for n in (100, iterations))
    assert compare(golden, run)[0] == code
    assert json.loads(compare(golden, run, "--update", "--all")[1]) == run


@pytest.mark.parametrize(
    "text",
    [
        '{"torch": "2.9", "loss": 2.0}',
        "model,torch,loss\na,2.9,2.0\n",
        "name,value\ngpu,A100\ntorch,2.9\nloss,2.0\n",
    ],
)
def test_a_version_is_a_setting_that_is_refreshed_by_itself(compare, text):
    newer = text.replace("2.9", "2.10").replace("A100", "H100")
    assert list(values_in(text)) == ["loss"]
    assert compare(text, newer, "--update") == (0, text)
    assert compare(text, newer, "--update", "--all")[1] == newer


READINGS = {
    "ranks take turns": (
        "step,loss\n1,5\n1,6\n2,3\n2,4\n",
        {"loss/earlier 1": {1: 5, 2: 3}, "loss": {1: 6, 2: 4}},
    ),
    "one rank after the other": (
        "step,loss,pid\n1,5,7\n2,3,7\n1,6,8\n2,4,8\n",
        {"loss/earlier 1": {1: 5, 2: 3}, "loss": {1: 6, 2: 4}},
    ),
    "restart": ("step,loss\n1,5\n2,9\n3,9\n2,4\n3,3\n", {"loss": {1: 5, 2: 4, 3: 3}}),
    "no header": ("a,x,5,1\nb,x,6,1\n", {"value": {"a": 5, "b": 6}, "value 2": {"a": 1, "b": 1}}),
    "text in the first row": ("gpu,A100\nloss,2\nacc,1\n", {"loss": {"": 2}, "acc": {"": 1}}),
    "sweep": ('{"1": {"mem": 1}, "8": {"mem": 2}}', {"mem": {"1": 1, "8": 2}}),
    "sweep of one": ('{"mem": {"1": 1, "10": 2, "100": 3}}', {"mem": {"1": 1, "10": 2, "100": 3}}),
    "named sweep": ('{"bs": {"3": {"ms": 1}, "6": {"ms": 2}}}', {"ms": {"bs/3": 1, "bs/6": 2}}),
    "steps": ('{"mem": {"1": 1, "5": 2, "10": 3}}', {"mem": {1: 1, 5: 2, 10: 3}}),
    "sizes": ('[{"size": 8, "ms": 1}, {"size": 9, "ms": 2}]', {"ms": {"8": 1, "9": 2}}),
    "input size": ("model,img_size,ms\na,8,1\na,9,2\n", {"ms": {"a/8": 1, "a/9": 2}}),
    "prefixed step": ("train/step,train/loss\n5,2\n10,1\n", {"train/loss": {5: 2, 10: 1}}),
    "scores": ('{"ts": 1.7e9, "f1": {"DATE": 0.5}}', {"DATE": {"f1": 0.5}}),
    "columns of scores": (
        "step,ts,DATE\n1,2,0.5\n2,4,0.6\n3,6,0.7\n",
        {"DATE": {1: 0.5, 2: 0.6, 3: 0.7}},
    ),
    "ids": ('{"slurm_job_id": 12, "pid": 3, "seen": [null], "ms": 2}', {"ms": {"": 2}}),
    "random id": (f"id,name,ms\n{'ab' * 16},a,2\n", {"ms": {"a": 2}}),
    "picture": (
        lines({"step": 1, "ms": 2, "p": {"_type": "image-file", "size": 9}}),
        {"ms": {1: 2}},
    ),
    "libraries that race": (
        "size,torch,triton\n1,2.5,1.5\n2,3.5,2.5\n",
        {"torch": {"1": 2.5, "2": 3.5}, "triton": {"1": 1.5, "2": 2.5}},
    ),
}


@pytest.mark.parametrize(("text", "expected"), READINGS.values(), ids=READINGS)
def test_what_is_read(text, expected):
    assert values_in(text) == expected


@pytest.mark.parametrize(
    ("golden", "run"),
    [
        ("step,loss\n1,5\n1,6\n2,3\n2,4\n", "step,loss\n1,7\n1,6\n2,8\n2,4\n3,1\n3,2\n"),
        ('{"mem": {"1": 1, "4": 2}}', '{"mem": {"1": 3, "4": 2, "8": 5}}'),
        ("model,img_size,mem\na,8,1\na,9,2\n", "model,img_size,mem\na,8,3\na,9,2\na,10,4\n"),
    ],
)
def test_a_refresh_keeps_them_apart(compare, golden, run):
    assert compare(golden, run, "--update", "--all", "--extend")[1] == run


def test_bookkeeping_in_a_golden_is_passed_over(compare):
    stored = {"job_id": {"": 12}, "torch": {"": 2.9}, "size": {"p": 9}, "loss": {"": 2.0}}
    run = {"job_id": 99, "torch": "2.9", "p": {"_type": "image-file", "size": 5}, "loss": 2.0}
    assert compare({name: {"values": rows} for name, rows in stored.items()}, run)[0] == 0
    by_hand = {"loss": 2.0, "tolerance": 0.1, "thresholds": {"loss": 3.0}}
    assert compare(by_hand, {"loss": 2.0})[0] == 0
    assert compare(by_hand | {"accuracy": 0.9}, {"loss": 2.0})[0] == 1


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: json.dumps({key: {"mem": mem} for key, mem in rows}),
        lambda rows: "id,mem\n" + "".join(f"{key},{mem}\n" for key, mem in rows),
    ],
    ids=["keys", "column"],
)
def test_ids_name_rows_only_if_both_sides_have_them(compare, shape):
    a, b, c, d = (letter * 32 for letter in "abcd")
    golden = shape([(a, 2), (b, 90)])
    assert compare(golden, shape([(c, 2), (d, 90)]))[0] == 0
    assert compare(golden, shape([(c, 9), (d, 90)]))[0] == 1
    assert compare(golden, shape([(b, 90), (a, 2)]))[0] == 0
    assert compare(golden, shape([(b, 90), (a, 9)]), "--update")[1] == shape([(a, 9), (b, 90)])


def test_a_name_like_a_formula_is_stored_as_text(compare):
    run = "config,loss\nbase,2.0\n-O2,1.9\n"
    golden = compare("config,loss\nbase,2.0\n", run, "--update")[1]
    assert golden == "config,loss\nbase,2.0\n'-O2,1.9\n"
    assert values_in(golden) == values_in(run)


def store(points, status="FINISHED", change=""):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"""
            CREATE TABLE runs (run_uuid, name, status, start_time, lifecycle_stage);
            CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
            insert into runs values ('a', 'fit', '{status}', 1, 'active');
            insert into runs values ('b', 'old', 'FAILED', 0, 'deleted');
            insert into metrics values ('loss', 9, 0, 'b', 0, 0);
        """)
        db.executemany("insert into metrics values ('loss', ?, 0, 'a', ?, ?)", points)
        db.executescript(change)
        return db.serialize()


def test_mlflows_database_is_read():
    data = store([(2.0, 0, False), (sys.float_info.max, 1, False), (0, 2, True)], "FAILED")
    run = readers.read([readers.Source.of("mlflow.db", data)], readers.ReadOptions())
    first, second, third = run.metrics["loss"].values.values()
    assert (first, second) == (2.0, math.inf) and math.isnan(third)
    assert run.broken == ["MLflow says that the run failed. Run it again."]


def test_a_database_in_a_folder_gets_a_golden_of_json(mrbot, tmp_path):
    write(tmp_path, {"runs/mlflow.db": store([(2.0, 5, False)]), "goldens/.keep": ""})
    mrbot("compare", tmp_path / "goldens", tmp_path / "runs", "--update")
    assert values_in((tmp_path / "goldens/mlflow.json").read_text()) == {"loss": {5: 2.0}}


def test_another_or_a_damaged_database_is_refused():
    with pytest.raises(NoMetrics, match="not MLflow's"):
        values_in(store([], change="drop table metrics; create view metrics as select 1"))
    with pytest.raises(ReadError, match="cannot be read as MLflow's store"):
        values_in(store([(2.0, 0, False)])[:5000])
