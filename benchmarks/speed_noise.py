"""The false alarms of a speed that is judged by the target's runs, and the slowdowns found.

    python -m benchmarks.speed_noise RUNS.jsonl[.xz]

The file is that of benchmarks.tune. Every twelve sound runs in a row are a golden, ten runs of the
target, and one to judge, which a slowdown multiplies. docs/accuracy.md has the figures.
"""

import argparse
import json
import lzma
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from benchmarks.tune import compared
from bot.config import Config
from bot.judge.metrics.tolerance import Array
from bot.judge.speed import by_spread
from bot.model import Check

FACTORS = (1, 1.1, 1.25, 2)
ON_TARGET = 10
CONFIG = Config()


def check(golden: Array, run: Array) -> Check:
    old, new = ({"metrics": {"step_time": side.tolist()}} for side in (golden, run))
    return replace(compared(old, new, CONFIG).check, golden="golden.json")


def steadied(runs: list[Array]) -> list[Array]:
    """Keep each run's steps, and shrink the differences between runs to a deviation of 2%."""
    levels = np.log([np.median(run) for run in runs])
    wanted = (levels - levels.mean()) / levels.std() * 0.02
    return [run * np.exp(new - old) for run, old, new in zip(runs, levels, wanted, strict=True)]


def verdicts(runs: list[Array]) -> Iterator[list[bool]]:
    """Yield whether each factor fails by the tolerance alone, and then by the spread."""
    for at in range(len(runs) - ON_TARGET - 1):
        golden, *earlier, own = runs[at : at + ON_TARGET + 2]
        target = [check(golden, run) for run in reversed(earlier)]
        alone = [check(golden, own * factor) for factor in FACTORS]
        yield [each.status == "fail" for each in (*alone, *(by_spread(c, target) for c in alone))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    path = parser.parse_args().path
    path = path / "runs.jsonl.xz" if path.is_dir() else path
    models: dict[str, list[Array]] = defaultdict(list)
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        for record in map(json.loads, lines):
            if not record["bug"]:
                models[record["model"]].append(np.array(record["metrics"]["step_time"]))
    rows = []
    machines = {"Steady": map(steadied, models.values()), "Noisy": models.values()}
    for machine, jobs in machines.items():
        failed = np.array([row for runs in jobs for row in verdicts(runs)])
        shares = [f"{share:.0%}" for share in failed.mean(axis=0)]
        rows.append([machine, "10% alone", str(len(failed)), *shares[: len(FACTORS)]])
        rows.append([machine, "The spread", str(len(failed)), *shares[len(FACTORS) :]])
    slower = (f"{factor - 1:.0%} slower" for factor in FACTORS[1:])
    table(["Machine", "Judged by", "Runs", "False alarms", *slower], rows)


if __name__ == "__main__":
    main()
