"""With no rules, each tool's file passes when it is sound or better, and fails when it is worse."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bot.demo.event_files import NAME, file_of, of_series
from bot.errors import ReadError
from tests.samples import SAMPLES
from tests.support import CONFIG, values_in, write

TOOLS = ["lm-eval", "vllm", "sglang", "aiperf", "pytest-benchmark", "google benchmark"]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def extracted(mrbot, path):
    return {name: entry["values"] for name, entry in mrbot("extract", path).report.items()}


@pytest.mark.parametrize("tool", [*TOOLS, "llamafactory", "verl", "ultralytics"])
@pytest.mark.parametrize("suffix", [None, ".json"], ids=["its own format", "as JSON"])
def test_a_first_golden_passes_its_run_and_fails_a_worse_one(mrbot, tool, suffix):
    sample = SAMPLES[tool]
    golden = f"golden{suffix or sample.suffix}"
    write(".", {"first": sample.text(), "better": sample.text(30.5), "worse": sample.text(60.5)})
    assert mrbot("compare", golden, "first", "--update").code == 0
    codes = [mrbot("compare", golden, run).code for run in ("first", "better", "worse")]
    assert codes == [0, 0 if tool in TOOLS else 1, 1]  # the others' number is a loss
    assert not {"box", "20260101", "Infinity"} & set(Path(golden).read_text().split('"'))


def benchmarks(**medians):
    records = [
        {"name": name, "fullname": f"t.py::{name}", "stats": {"median": median, "ops": 1 / median}}
        for name, median in medians.items()
    ]
    return json.dumps({"machine_info": {"cpu": {"stepping": 1}}, "benchmarks": records})


def test_a_refresh_adds_and_removes_rows(compare):
    assert (
        compare(benchmarks(a=1, b=2), benchmarks(b=2, c=4), "--update", "--allow-shrink").code == 0
    )
    assert values_in(Path("golden.json").read_text()) == {"stats/median": {"b": 2, "c": 4}}


def test_a_rule_brings_in_a_number_that_is_otherwise_left_out(compare):
    rules = "metrics: {stats/ops: {rtol: 1%}}"
    assert compare(benchmarks(a=1), benchmarks(a=1.05)).code == 0
    assert compare(benchmarks(a=1), benchmarks(a=1.05), config=rules).code == 1


@pytest.mark.parametrize(("median", "stepping", "code"), [(1, 2, 0), (0.5, 1, 0), (2, 1, 1)])
def test_a_golden_of_the_plain_names_still_works(compare, median, stepping, code):
    golden = {
        "stepping": {"values": {"machine_info/cpu": stepping}},
        "stats/median": {"values": {"a": 1}},
        "stats/ops": {"values": {"a": 1}},
    }
    assert compare(json.dumps(golden), benchmarks(a=median)).code == code


def test_a_projects_rule_beats_what_aiperf_says_of_a_row(compare):
    texts = SAMPLES["aiperf"].text(), SAMPLES["aiperf"].text(60.5)
    assert compare(*texts, config="metrics: {avg: {rtol: 60%}}").code == 0


@pytest.mark.parametrize(
    ("tool", "old", "new"),
    [
        ("vllm", '"completed": 8', '"completed": 7'),
        ("aiperf", '{"request_throughput', '{"error_summary": [{"count": 2}], "request_throughput'),
        ("google benchmark", '"iterations"', '"error_occurred": true, "iterations"'),
        ("llamafactory", '"total_steps": 10', '"total_steps": 90'),
    ],
)
def test_a_run_that_went_wrong_fails_and_gives_no_golden(compare, tool, old, new):
    sound = SAMPLES[tool].text()
    assert compare(sound, sound.replace(old, new)).code == 1
    assert compare("", sound.replace(old, new), "--update").code == 1


def load(concurrency, speed=90.5):
    asked = {"dataset_name": "random", "max_concurrency": concurrency}
    return asked | {"completed": 8, "output_throughput": speed, "mean_ttft_ms": 5.5}


def test_a_sweep_that_shrinks_to_one_load_keeps_its_row_names(compare):
    result = compare(lines(load(1), load(4)), lines(load(4)), suffix=".jsonl")
    assert result.metric("output_throughput", row="max_concurrency=4")["status"] == "identical"


def test_a_sweep_may_grow_from_one_load(compare):
    assert compare(lines(load(1)), lines(load(1), load(4)), "--update", suffix=".jsonl").code == 0
    assert values_in(Path("golden.jsonl").read_text()) == values_in(lines(load(1), load(4)))


def test_a_repeated_load_is_a_row_of_its_own():
    speeds = values_in(lines(load(1, 5), load(4), load(1, 6)))["output_throughput"]
    assert speeds == {"max_concurrency=1": 5, "max_concurrency=4": 90.5, "max_concurrency=1 #2": 6}


def test_of_google_benchmarks_repetitions_the_median_stands():
    runs = [("BM_a", 9), ("BM_a", 1), ("BM_a", 2), ("BM_a_mean", 4), ("BM_a_median", 2)]
    records = [{"name": name, "cpu_time": time, "time_unit": "ns"} for name, time in runs]
    assert values_in(json.dumps({"benchmarks": records})) == {"cpu_time": {"BM_a": 2}}


def test_two_google_benchmarks_of_one_name_are_not_taken_for_repetitions(compare):
    def results(*times):
        same = {"name": "BM_a", "time_unit": "ns"}
        records = [same | {"family_index": n, "cpu_time": time} for n, time in enumerate(times)]
        return json.dumps({"benchmarks": records})

    assert (
        "Several benchmarks are named" in compare(results(1, 9), results(5, 9)).check()["problem"]
    )


def test_lm_evals_settings_move_with_its_scores(compare):
    def results(score, shots):
        return json.dumps({"results": {"quiz": {"acc,none": score}}, "n-shot": {"quiz": shots}})

    assert compare(results(0.8, 5), results(0.6, 0), "--update").code == 0
    assert Path("golden.json").read_text() == results(0.6, 0)


def test_a_task_with_no_score_and_a_number_beside_the_results_are_unchecked(compare):
    tasks = {"quiz": {"acc,none": 0.5}, "exam": {"acc,none": "N/A"}, "all": {" ": " "}}
    text = json.dumps({"results": tasks, "peak_memory": 9, "end_time": 5})
    names = [entry["name"] for entry in compare(text, text).report["unchecked"]]
    assert sorted(names) == ["acc,none/exam", "peak_memory"]


def test_ultralytics_columns_may_move_and_gain_a_remark():
    text = "metrics/mAP50(B),remark,epoch,train/box_loss\n0.25,ok,1,3\n0.5,ok,2,2\n"
    assert values_in(text)["train/box_loss"] == {1: 3, 2: 2}


def test_an_nccl_row_that_is_cut_off_is_an_error():
    with pytest.raises(ReadError, match="line 4"):
        values_in(nccl(end="").removesuffix(" 0\n"))


def nccl(small=20.5, large=200.5, wrong=0, end="# Avg bus bandwidth    : 68.4\n"):
    return (
        "# nThread 1 nGpus 8 minBytes 8 maxBytes 8000000 step: 1000(factor)\n"
        "0: #  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
        f"0:  8 2 float sum -1 {small} 0.00 0.00 0 20.5 0.00 0.00 0\n"
        f"0:  8000 2000 float sum -1 90.5 100.5 {large} {wrong} 90.5 100.5 200.5 0\n{end}"
    )


@pytest.mark.parametrize(
    ("run", "code"),
    [
        ({}, 0),
        ({"large": 300}, 0),
        ({"large": 100}, 1),
        ({"small": 40}, 1),
        ({"wrong": 3}, 1),
        ({"end": ""}, 1),
    ],
    ids=str,
)
def test_nccl_gates_the_bandwidth_or_for_small_messages_the_time(compare, run, code):
    assert compare("", nccl(), "--update").code == 0
    assert compare(Path("golden.json").read_text(), nccl(**run)).code == code


def test_verls_console_gives_the_rewards_and_the_timers():
    line = (
        "(Runner pid=7) step:{} - actor/lr:1e-06 - critic/rewards/mean:{} - timing_s/reward:0.5\n"
    )
    assert values_in(line.format(1, 0.25) + line.format(2, "np.float64(0.75)")) == {
        "critic/rewards/mean": {1: 0.25, 2: 0.75},
        "timing_s/reward": {1: 0.5, 2: 0.5},
    }


@pytest.mark.parametrize("odd", ["actor/shape:[1, 2]", "val-aux/MATH 500/x:1", "note:two words"])
def test_verls_console_is_read_past_an_odd_field(odd):
    line = f"step:1 - timing_s/step:3 - {odd} - val-core/MATH 500/acc/mean@1:np.float64(0.5)\n"
    assert values_in(line)["val-core/MATH 500/acc/mean@1"] == {1: 0.5}


def verl_log(*steps):
    return lines(*({"step": step, "data": data} for step, data in enumerate(steps, 1)))


@pytest.mark.parametrize("norms", [(1, None, None, None), (None,) * 4], ids=str)
def test_a_null_of_verl_is_a_nan(compare, norms):
    sound, broken = (
        verl_log(*({"critic/rewards/mean": 0.5, "actor/grad_norm": norm} for norm in each))
        for each in ((1,) * 4, norms)
    )
    assert compare(sound, broken, suffix=".jsonl").code == 1
    assert compare("", broken, "--update", suffix=".jsonl").code == 1


@pytest.mark.parametrize(("loss", "code"), [(1.001, 0), (0.8, 1), (1.2, 1)])
def test_of_verls_fine_tuning_the_loss_gates(compare, loss, code):
    def log(loss):
        data = {"train/loss": loss, "train/grad_norm": loss, "train/total_tokens(B)": 0.1}
        return verl_log(data, data)

    assert compare(log(1), log(loss), suffix=".jsonl").code == code


@pytest.mark.parametrize(("score", "code"), [(0.6, 0), (0.4, 1)])
def test_an_lm_eval_file_without_directions_is_judged_by_its_names(compare, score, code):
    def result(score):
        scores = {"mc1": score, "em": score, "mcc": score, "ter": 1 - score, "em_stderr": score}
        return json.dumps({"results": {"quiz": scores}, "versions": {"quiz": 0}})

    assert compare(result(0.5), result(score)).code == code


def test_a_load_whose_requests_have_errors_gives_no_golden(compare):
    assert compare("", lines(load(4) | {"errors": ["", "timed out"]}), "--update").code == 1


def test_a_wandb_file_is_named():
    with pytest.raises(ReadError, match="wandb-summary"):
        values_in(b":W&B\xe1\xbe\0")


def events(**tags):
    return of_series({tag: dict.fromkeys(range(5), value) for tag, value in tags.items()})


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (
            {"train": events(loss=1), "validation": events(loss=2)},
            {"train/loss", "validation/loss"},
        ),
        ({".": events(lr=1), "loss_val": events(loss=2)}, {"lr", "loss_val/loss"}),
        ({".": file_of([]), "only": events(loss=2)}, {"loss"}),
        ({".": events(loss=1), "1700000000.25": events(loss=9, acc=2)}, {"loss", "acc"}),
        ({".": events(loss=1), "version_0": events(acc=2)}, {"loss"}),
        ({".": events(loss=1), "acc/0": events(acc=2)}, {"loss", "acc/0/acc"}),
    ],
    ids=["keras", "add_scalars", "lone", "add_hparams", "another run", "a class's number"],
)
def test_sub_folders_of_event_files_are_prefixes(mrbot, folders, names):
    write("tb", {f"{folder}/{NAME}": data for folder, data in folders.items()})
    assert extracted(mrbot, "tb").keys() == names


@pytest.mark.parametrize(
    "pair", [("version_0", "version_1"), ("Jan01_10-00-00_a", "Jan02_10-00-00_a")]
)
def test_two_runs_are_not_taken_for_parts_of_one(mrbot, pair):
    write("tb", {f"{folder}/{NAME}": events(loss=1) for folder in pair})
    assert "several runs" in mrbot("extract", "tb").err


def mlflow_run(loss, run_id="a", name="calm-owl-7", status=3):
    home = f"mlruns/12/{run_id * 32}"
    return {
        f"{home}/meta.yaml": f"run_name: {name}\nstatus: {status}\n",
        f"{home}/metrics/train/loss": f"1700000000000 3.5 0\n1700000000900 {loss} 1\n",
        f"{home}/metrics/system/cpu": "1700000000000 50 0\n",
    }


def test_an_mlflow_store_goes_through_a_pipeline(make_team):
    team = make_team({".mrbot.yml": CONFIG.replace("**/metrics.json", "mlruns")})
    team.mr.pipeline("head").start("train-c").end(mlflow_run(2.5))
    team.say("/refresh-golden")
    team.poll()
    assert values_in(team.mr.head.files["golden/train-c.json"]) == {"train/loss": {0: 3.5, 1: 2.5}}


def test_several_mlflow_runs_need_names_of_their_own(mrbot):
    write("unnamed", mlflow_run(1) | mlflow_run(2, "b", "shy-elk-9"))
    write("named", mlflow_run(1, "a", "small") | mlflow_run(2, "b", "large"))
    assert "run_name" in mrbot("extract", "unnamed").err
    assert extracted(mrbot, "named").keys() == {"small/train/loss", "large/train/loss"}


@pytest.mark.parametrize(
    ("run", "code"), [({}, 0), ({"status": 4}, 1), ({"loss": "nan"}, 1)], ids=str
)
def test_mlflow_stores_pair_whatever_their_ids(mrbot, run, code):
    write("old", mlflow_run(2.5))
    write("new", mlflow_run(**{"loss": 2.5, "run_id": "b"} | run))
    assert mrbot("compare", "old", "new").code == code


def test_an_mlflow_metric_without_steps_keeps_every_point(mrbot):
    write(".", mlflow_run(1) | {f"mlruns/12/{'a' * 32}/metrics/acc": "17 0.5 0\n18 0.75 0\n"})
    assert extracted(mrbot, "mlruns")["acc"] == {"0": 0.5, "1": 0.75}


def test_an_mlflow_run_that_never_ended_passes_if_whole_but_is_no_first_golden(mrbot):
    write("old", mlflow_run(2.5))
    write("new", mlflow_run(2.5, status=1))
    assert mrbot("compare", "old", "new").code == 0
    assert "never ended" in mrbot("compare", "first.json", "new", "--update").out


def test_what_dvclive_really_writes(mrbot):
    script = """if True:
        from dvclive import Live
        with Live("live", save_dvc_exp=False, dvcyaml=None) as live:
            for loss in (3.5, 2.5):
                live.log_metric("train/loss", loss, timestamp=True)
                live.next_step()
            live.log_metric("test/acc", 0.75, plot=False)"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert extracted(mrbot, "live") == {"train/loss": {"0": 3.5, "1": 2.5}, "test/acc": {"": 0.75}}


def test_what_pytest_benchmark_really_writes(mrbot):
    write(".", {"test_sum.py": "def test_sum(benchmark):\n    benchmark.pedantic(sum, [[1, 2]])\n"})
    command = [sys.executable, "-m", "pytest", "test_sum.py", "--benchmark-json=run.json"]
    # In a worker of xdist it would switch itself off.
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    subprocess.run(command, check=True, capture_output=True, env=environment)
    [written] = json.loads(Path("run.json").read_text())["benchmarks"]
    assert extracted(mrbot, "run.json") == {
        f"stats/{name}": {"test_sum": written["stats"][name]} for name in ("min", "mean", "median")
    }
