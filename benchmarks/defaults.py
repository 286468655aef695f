"""How many real changes of a loss fail with no config, and how many harmless ones.

    python -m benchmarks.defaults FIXED_SEED.jsonl[.xz] [PAIRS.jsonl[.xz]]

A line of the first file is a run: its `model`, `seed`, `kind` (`golden`, `harmless` or `bug`) and
`loss`. The second file is that of benchmarks.verdicts. docs/accuracy.md has the figures.
"""

import json
import lzma
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from benchmarks import verdicts
from benchmarks.causes import LOSS
from benchmarks.measure import table
from bot.judge.check import Subject, conclude_all
from bot.judge.metrics.runs import compare_runs
from bot.model import Metric, Rules, Run

Curves = tuple[list[float], list[float]]  # the golden's loss, and the run's


def fails(golden: list[float], actual: list[float]) -> bool:
    old, new = (Run({LOSS: Metric(LOSS, dict(enumerate(side, 1)))}) for side in (golden, actual))
    evidence, _ = compare_runs(Subject(LOSS), old, new, Rules())
    return conclude_all([evidence]).checks[0].status != "pass"


def with_a_fixed_seed(path: Path) -> Iterator[tuple[str, list[Curves]]]:
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        runs = list(map(json.loads, lines))
    goldens = {(run["model"], run["seed"]): run["loss"] for run in runs if run["kind"] == "golden"}
    for kind, name in (("bug", "Planted bugs"), ("harmless", "Harmless changes")):
        of_kind = (run for run in runs if run["kind"] == kind)
        yield name, [(goldens[run["model"], run["seed"]], run["loss"]) for run in of_kind]


def is_real(golden: list[float], actual: list[float]) -> bool:
    changes = [new / old - 1 for old, new in zip(golden, actual, strict=True)]
    end = changes[-(len(changes) // 4) :]
    return max(abs(mean(changes)), abs(mean(end))) > 0.002 or max(map(abs, changes)) > 0.02


def of_megatron(path: Path) -> Iterator[tuple[str, list[Curves]]]:
    changed = []
    for pair in verdicts.load(path):
        old, new = (pair[side].metrics.get(LOSS, Metric(LOSS)).values for side in ("old", "new"))
        steps = [step for step in old if old[step] > 0 and new.get(step, 0) > 0]
        curves = [old[step] for step in steps], [new[step] for step in steps]
        if len(steps) >= 10 and curves[0] != curves[1]:
            changed.append(curves)
    yield "Megatron-LM: real changes", [curves for curves in changed if is_real(*curves)]
    yield "Megatron-LM: other changes", [curves for curves in changed if not is_real(*curves)]


def with_scatter() -> Iterator[tuple[str, list[Curves]]]:
    noise, golden = random.Random(0), [10 - step / 20 for step in range(100)]
    for name, level in (("Scatter of 1%", 1), ("Scatter of 1%, shifted by 1%", 1.01)):
        yield name, [(golden, [v * noise.gauss(level, 0.01) for v in golden]) for _ in range(400)]


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    groups = [*with_a_fixed_seed(Path(sys.argv[1]))]
    groups += of_megatron(Path(sys.argv[2])) if len(sys.argv) == 3 else []
    rows = []
    for name, curves in [*groups, *with_scatter()]:
        failing = sum(fails(*sides) for sides in curves)
        rows.append([name, f"{failing} of {len(curves)}", f"{failing / len(curves):.1%}"])
    table(["Losses", "Fail", "Share"], rows)
