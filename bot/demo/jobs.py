"""Make up the demo's jobs: what each wrote on `main`, and what it writes on the branch."""

import json
import math
import random
from typing import NamedTuple

from bot.demo import event_files
from bot.model import Metric
from bot.readers.json import step_series

CONFIG = """\
suites:
  - jobs: train-t5
    artifact: tensorboard
    golden: "golden/{job}.json"
    environment: env.txt
    metrics:
      lm loss: {rtol: 0, two_sided: true}
  - jobs: "train-*"
    artifact: tensorboard
    golden: "golden/{job}.json"
    environment: env.txt
  - jobs: "serve-*"
    artifact: results.json
    golden: "golden/{job}.json"
  - jobs: "memory-*"
    artifact: peak_memory.csv
    golden: "golden/{job}.csv"
    metrics:
      peak_memory_mb: {max: 81559}
metrics:
  mem-max-allocated-bytes: {rtol: 5%}
watch: {branches: [main]}
"""
GIB = 2**30
STEPS = range(1, 101)
_NEVER = 999  # a step that no run reaches
Series = dict[str, dict[int, float]]


class DemoJob(NamedTuple):
    name: str
    golden_path: str
    golden: str
    artifacts: dict[str, bytes | str]


def _training(
    seed: str, size: float, *, leak: float = 0, diverges: int = _NEVER, run: int = 0
) -> Series:
    data = random.Random(seed)  # the loss repeats itself in every run
    clock = random.Random(f"{seed} {run}")  # step times do not
    loss = {s: 2.2 + 8.6 * math.exp(-s / 28) + data.gauss(0, 0.04) for s in STEPS}
    memory = {s: size * GIB * (1 + leak * s) for s in STEPS}
    return {
        "lm loss": {s: value + max(0, s - diverges) * 0.016 for s, value in loss.items()},
        "iteration-time": {s: size / 90 * (9 if s == 1 else clock.gauss(1, 0.01)) for s in STEPS},
        "mem-allocated-bytes": memory,
        "mem-max-allocated-bytes": dict.fromkeys(STEPS, size * GIB * 1.5),
        "learning-rate": {s: 3e-4 * s / len(STEPS) for s in STEPS},
    }


def _train(
    name: str,
    size: float,
    *,
    without: str = "",
    leak: float = 0,
    diverges: int = _NEVER,
    rounding: float = 0,
    shift: float = 0,
    torch: str = "2.9.1",
) -> DemoJob:
    kept = {
        tag: step_series.entry_for(Metric(tag, {s: round(v, 5) for s, v in values.items()}))
        for tag, values in _training(name, size).items()
        if tag not in (without, "learning-rate")
    }
    run, noise = _training(name, size, leak=leak, diverges=diverges, run=1), random.Random(0)
    for step in STEPS:  # rounding errors grow as training goes on
        run["lm loss"][step] += noise.gauss(0, rounding * (step - 1))
        run["lm loss"][step] *= 1 + shift * min(1, (step - 1) / 30)
    events = event_files.of_series(run)
    artifacts: dict[str, bytes | str] = {f"tensorboard/{event_files.NAME}": events}
    artifacts["env.txt"] = f"numpy==2.3.4\ntorch=={torch}\n"
    return DemoJob(name, f"golden/{name}.json", json.dumps(kept, indent=4) + "\n", artifacts)


def _inference(slower: float) -> str:
    rows = []
    for model, rate, median in (("small-chat", 412.0, 31e6), ("large-chat", 58.5, 74e6)):
        tail = slower if model == "large-chat" else 1
        rows.append(
            {
                "ck_system": "one-node",
                "informal_model": model,
                "Scenario": "Server",
                "Result is": "VALID",
                "target_latency (ns)": 200_000_000,
                "Scheduled samples per second": rate,
                "50.00 percentile latency (ns)": round(median),
                "90.00 percentile latency (ns)": round(median * 1.5 * tail**0.25),
                "99.00 percentile latency (ns)": round(median * 2.1 * tail),
            }
        )
    return json.dumps(rows, indent=2) + "\n"


def _ranks(heavier: float) -> str:
    lines = ["optimization_config,rank_id,peak_memory_mb"]
    for config, peak in (("recompute", 52_400), ("no-recompute", 71_300)):
        for rank in range(8):
            extra = heavier if (config, rank) == ("no-recompute", 5) else 1
            lines.append(f"{config},{rank},{(peak - 610 * (rank // 2)) * extra:.1f}")
    return "\n".join(lines) + "\n"


def earlier_goldens() -> list[dict[str, str]]:
    """One rank's memory has grown by 4% with each refresh. The oldest version comes first."""
    return [{"golden/memory-by-rank.csv": _ranks(1.04**-age)} for age in (4, 3, 2, 1, 0)]


def demo_jobs() -> list[DemoJob]:
    serve, ranks = "serve-chat", "memory-by-rank"
    return [
        _train("train-gpt-tp2", 31, leak=0.0009),
        _train("train-moe-ep8", 44, diverges=55),
        # With no rule, a loss that is 0.8% lower fails, and one that differs by rounding passes.
        _train("train-llama", 26, shift=-0.008),
        _train("train-bert", 12, without="mem-max-allocated-bytes", rounding=2e-5),
        _train("train-t5", 18, rounding=2e-5, torch="2.10.0"),
        DemoJob(serve, f"golden/{serve}.json", _inference(1), {"results.json": _inference(1.12)}),
        DemoJob(ranks, f"golden/{ranks}.csv", _ranks(1), {"peak_memory.csv": _ranks(1.1)}),
    ]


def nightly_jobs(*, slow: bool) -> list[DemoJob]:
    """These run on `main` itself, where serving gets slower before the merge request starts."""
    serve, ranks, latencies = "serve-chat", "memory-by-rank", _inference(1.12 if slow else 1)
    return [
        _train("train-gpt-tp2", 31),
        _train("train-moe-ep8", 44),
        _train("train-llama", 26),
        _train("train-t5", 18),
        DemoJob(serve, f"golden/{serve}.json", _inference(1), {"results.json": latencies}),
        DemoJob(ranks, f"golden/{ranks}.csv", _ranks(1), {"peak_memory.csv": _ranks(1)}),
    ]
