"""A small made-up file of each format, and what it holds. `X` is the number that tests change."""

import json
from typing import NamedTuple


class Sample(NamedTuple):
    suffix: str
    template: str
    metric: str
    key: object
    labels: set[str]

    def text(self, number=40.5):
        return self.template.replace("X", str(number))


_P99 = "99.00 percentile latency (ns)"
MLPERF = {
    "ck_system": "box",
    "informal_model": "chat",
    "Scenario": "Server",
    "Result is": "VALID",
    "Performance constraints satisfied": "Yes",
    "target_qps": 100,
    "target_latency (ns)": 130_000_000,
    "qsl_rng_seed": 2**64 - 59,
    "Scheduled samples per second": 99.5,
    "50.00 percentile latency (ns)": 40_000_000,
    _P99: 100_000_000,
}
_SUMMARY = f"""\
================================================
MLPerf Results Summary
================================================
Scenario : Server
Scheduled samples per second : 99.5
Result is : VALID
{_P99}   : X
Test Parameters Used
target_latency (ns): 130000000
"""
_LOG = """\
[Rank 0] (after 1 iterations) memory (MB) | allocated: 900.5 | max allocated: 1200.0
 [2026-01-01 00:00:01] iteration        1/       2 | elapsed time per iteration (ms): 812.3 | lm loss: 5.000000E+01 |
 [2026-01-01 00:00:02] iteration        2/       2 | elapsed time per iteration (ms): 402.1 | lm loss: X |
"""
_LOAD = '{"dataset_name": "random", "request_rate": Infinity, "max_concurrency": %s, "completed": 8, "output_throughput": 90.5, "mean_ttft_ms": %s, "concurrency": 0.9}\n'

SAMPLES = {
    "step series": Sample(".json", '{"loss": {"start_step": 1, "end_step": 10, "step_interval": 5, "values": {"1": 50.0, "5": "nan", "10": X}}}', "loss", 10, {"loss"}),
    "list series": Sample(".json", '{"loss": {"start_step": 0, "end_step": 6, "step_interval": 5, "values": [50.0, X]}, "iteration_timing_avg": 0.3}', "loss", 6, {"loss"}),
    "inference": Sample(".json", '{"0": {"generated_text": "hi", "generated_tokens": [7, 8], "logprobs": [-0.5, X]}}', "logprobs/0", 2, {"generated_text/0", "generated_tokens/0", "logprobs/0"}),
    "mlperf records": Sample(".json", json.dumps([MLPERF], indent=1).replace("100000000", "X"), _P99, "box/chat", {_P99, "Scheduled samples per second", "50.00 percentile latency (ns)"}),
    "mlperf summary": Sample(".txt", _SUMMARY, _P99, "", {_P99, "Scheduled samples per second"}),
    "ranks": Sample(".csv", "optimization_config,rank_id,peak_memory_mb\nbase,0,30.25\nbase,1,X\nzero,0,20.25\nzero,1,21.25\n", "peak_memory_mb", "base/1", {"peak_memory_mb"}),
    "sparse csv": Sample(".csv", "step,train_loss,val_loss\n1,50.25,\n2,X,\n2,,45.25\n", "train_loss", 2, {"train_loss", "val_loss"}),
    "tsv": Sample(".tsv", "step\tloss\n1\t50.25\n2\tX\n", "loss", 2, {"loss"}),
    "markdown": Sample(".md", "| model | loss |\n|---|--:|\n| small | X |\n| large | 30.25 |\n", "loss", "small", {"loss"}),
    "bare columns": Sample(".txt", "1 -0.25\n2 X\n3 0.125\n", "loss", 2, {"loss"}),
    "json lines": Sample(".jsonl", '{"step": 1, "loss": 50.25}\n{"step": 2, "loss": X}\n', "loss", 2, {"loss"}),
    "flat json": Sample(".json", '{"eval_loss": X, "model": "small"}', "eval_loss", "", {"eval_loss"}),
    "nested json": Sample(".json", '{"h100": {"batch_1": {"peak_memory_mb": X}, "batch_8": {"peak_memory_mb": 90.25}}}', "peak_memory_mb", "h100/batch_1", {"peak_memory_mb"}),
    "step first": Sample(".json", '{"0": {"lm loss": 50.25}, "1": {"lm loss": X}}', "lm loss", 1, {"lm loss"}),
    "lists with a margin": Sample(".json", '{"lm loss": [50.25, X], "lm loss margin": 0.02}', "lm loss", 2, {"lm loss"}),
    "trainer state": Sample(".json", '{"global_step": 20, "log_history": [{"step": 10, "loss": 50.25}, {"step": 20, "loss": X}]}', "loss", 20, {"loss"}),
    "lm-eval": Sample(".json", '{"results": {"wiki": {"alias": "wiki", "bits,none": X, "bits_stderr,none": 0.5}}, "higher_is_better": {"wiki": {"bits": false}}}', "bits,none", "wiki", {"bits,none"}),
    "vllm": Sample(".json", '{"date": "20260101", "num_prompts": 8, "request_rate": "inf", "completed": 8, "output_throughput": 90.5, "mean_ttft_ms": X, "std_ttft_ms": 3.5}', "mean_ttft_ms", "", {"completed", "output_throughput", "mean_ttft_ms"}),
    "sglang": Sample(".jsonl", _LOAD % (1, 20.25) + _LOAD % (4, "X"), "mean_ttft_ms", "max_concurrency=4", {"completed", "output_throughput", "mean_ttft_ms"}),
    "aiperf": Sample(".json", '{"request_throughput": {"unit": "requests/sec", "avg": 6.5}, "request_latency": {"unit": "ms", "avg": X, "p99": 90.25, "std": 2.5}}', "avg", "request_latency", {"avg", "p99"}),
    "pytest-benchmark": Sample(".json", '{"machine_info": {"node": "box"}, "benchmarks": [{"name": "test_a", "fullname": "t.py::test_a", "stats": {"min": 1.5, "median": X, "rounds": 7}}]}', "stats/median", "test_a", {"stats/min", "stats/median"}),
    "google benchmark": Sample(".json", '{"context": {"host_name": "box"}, "benchmarks": [{"name": "BM_a/8", "iterations": 9, "real_time": 70.25, "cpu_time": X, "time_unit": "ns"}]}', "cpu_time", "BM_a/8", {"real_time", "cpu_time"}),
    "llamafactory": Sample(".jsonl", '{"current_steps": 5, "total_steps": 10, "loss": 50.25, "elapsed_time": "0:00:05"}\n{"current_steps": 10, "total_steps": 10, "loss": X, "elapsed_time": "0:00:09"}\n', "loss", 10, {"loss"}),
    "verl": Sample(".jsonl", '{"step": 1, "data": {"actor/lr": 0.1, "train/loss": 50.25}}\n{"step": 2, "data": {"actor/lr": 0.1, "train/loss": X}}\n', "data/train/loss", 2, {"data/train/loss"}),
    "ultralytics": Sample(".csv", "   epoch, train/box_loss, metrics/mAP50(B)\n       1,          50.25,             0.25\n       2,           X,             0.75\n", "train/box_loss", 2, {"train/box_loss", "metrics/mAP50(B)"}),
    "megatron log": Sample(".log", _LOG, "lm loss", 2, {"lm loss", "elapsed time per iteration (ms)", "allocated", "max allocated"}),
}  # fmt: skip
