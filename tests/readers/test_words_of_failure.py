"""A success that is gone fails, and a sound run may use the words of failure."""

import json

import pytest

from bot.demo import event_files
from bot.model import default_rule
from tests.support import write


@pytest.fixture
def compare(mrbot, tmp_path):
    """A golden of None is not there yet. Fields stand beside an accuracy."""

    def text(content):
        return content if isinstance(content, str) else json.dumps({"accuracy": 0.9} | content)

    def run(golden, actual, *options):
        write(tmp_path, {"run": text(actual)} | ({} if golden is None else {"old": text(golden)}))
        return mrbot("compare", tmp_path / "old", tmp_path / "run", *options)

    return run


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("status", "ok", "skipped"),
        ("status", "ok", "Run did not complete successfully"),
        ("status", "ok", None),
        ("passed", True, 0),
        ("has_nan", False, True),
        ("passed", True, None),
        ("within_tolerance", True, False),
        ("checks", {"shape": True}, {"shape": False}),
        ("error", None, {"type": "RuntimeError", "message": "CUDA ran out"}),
        ("error", None, "502 Bad Gateway"),
        ("error", None, "SIGKILL"),
        ("errors", [], ["CUDA ran out"]),
    ],
)
def test_a_success_that_is_gone_fails_and_is_not_refreshed(compare, name, good, bad):
    assert compare({name: good}, {name: good}).code == 0
    assert compare({name: good}, {name: bad}).code == 1
    assert compare({name: good}, {name: bad}, "--update", "--all").code == 1


def test_a_table_whose_every_row_is_skipped_fails(compare):
    assert compare("name,status,ms\na,ok,2\n", "name,status,ms\na,skipped,2\n").code == 1


@pytest.mark.parametrize(
    "run",
    [
        {"loss": "mean_squared_error"},
        {"error": "No errors found"},
        {"error": "0.5 %"},
        {"status": "completed without error"},
        {"exist_ok": False, "stop_on_success": False},
        {"config": {"nan_check": "error"}},
        "loss,optimizer,accuracy\nsquared_error,sgd,0.9\nhuber,sgd,0.8\n",
        "step,reward,success\n1,2,False\n2,3,True\n",
    ],
)
def test_a_sound_run_with_a_word_of_failure_becomes_a_golden(compare, run):
    assert compare(None, run, "--update").code == 0
    assert compare(None, run).code == 0


@pytest.mark.parametrize(
    ("golden", "worse"),
    [
        ({"accuracy_within_tolerance": 0.9}, {"accuracy_within_tolerance": 0.2}),
        ({"by_version": {"accuracy": 0.9}}, {"by_version": {"accuracy": 0.2}}),
        ({"latency": {"triton": "0.80"}}, {"latency": {"triton": "8.80"}}),
        ({"f1_at_threshold": 0.8}, {}),
        ({"rewards/margins": 0.8}, {}),
    ],
)
def test_a_measurement_is_not_taken_for_bookkeeping(compare, golden, worse):
    assert compare(golden, worse).code == 1


def test_ids_that_both_sides_have_name_the_rows(compare):
    golden = "experiment_id,accuracy\nbase,0.9\nlora,0.5\n"
    assert compare(golden, "experiment_id,accuracy\nlora,0.5\nbase,0.9\n").code == 0
    assert compare(golden, "experiment_id,accuracy\nlora,0.9\nbase,0.5\n").code == 1


def test_a_step_series_golden_expects_the_failure_of_a_row_that_it_lacks(compare):
    golden = '{"ms": {"values": {"a": 1, "b": 1}}}'
    result = compare(golden, "name,status,ms\na,ok,1\nb,ok,1\nc,OOM,\n")
    assert result.code == 0
    assert "`c` failed" in result.out
    assert compare(golden, "name,status,ms\na,ok,1\nb,OOM,1\n").code == 1


def test_only_all_accepts_less_work(compare):
    golden, less = {"num_iters": 100}, {"num_iters": 10, "accuracy": 0.5}
    assert compare(golden, less, "--update").code == 1
    assert compare(None, less, "--update", "--all").code == 0
    assert compare(None, less).code == 0


def test_a_process_id_in_an_event_file_is_no_metric(mrbot, tmp_path):
    events, golden = tmp_path / "events.out.tfevents.1", tmp_path / "golden.json"
    events.write_bytes(event_files.of_series({"loss": {1: 2.0}, "pid": {1: 4242.0}}))
    mrbot("compare", golden, events, "--update")
    assert list(json.loads(golden.read_text())) == ["loss"]


def test_explain_lists_the_failures(mrbot, tmp_path):
    write(tmp_path, {"run.json": '{"status": "OOM", "ms": 2}'})
    assert "`status` is `OOM`" in mrbot("extract", tmp_path / "run.json", "--explain").out


def test_a_lower_real_time_factor_is_better():
    assert [default_rule(name).direction for name in ("rtf", "RTFx")] == ["lower", "higher"]
