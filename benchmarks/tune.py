"""The false alarms of tuned rules, and the planted bugs that they find.

    python -m benchmarks.tune RUNS.jsonl[.xz] [--runs N] [--draws N]

A line of the file is a run: its `model`, `bug` (null if it is sound) and `metrics`, which has a
list of numbers for each name. A set's first run is the golden. docs/accuracy.md has the figures.
"""

import argparse
import json
import lzma
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measure import table
from bot import readers
from bot.config import Config
from bot.judge.check import Subject
from bot.judge.comparison import Comparison, compare_with_golden
from bot.readers import Source
from bot.tune import learn, proposal, samples
from bot.tune.runs import CheckRuns

Record = dict[str, Any]


def compared(golden: Record, run: Record, config: Config) -> Comparison:
    old, new = ([Source.of("run.json", json.dumps(r["metrics"]).encode())] for r in (golden, run))
    return compare_with_golden(
        Subject("run"), old, lambda how: readers.read(new, how), config.settings(), config.limits
    )


def tuned(taught: Sequence[Record]) -> Config:
    """The first run is the golden."""
    default = Config()
    lesson = learn.learn(
        [samples.sample_of("run", compared(taught[0], r, default)) for r in taught]
    )
    text = proposal.config_text("", default, [(CheckRuns("run", None), lesson)])
    return Config.parse(text.encode(), "tuned", default.limits)


def teaching_sets(sound: list[Record], size: int, draws: int) -> Iterator[list[Record]]:
    """Yield disjoint sets in the file's order, or else seeded random draws."""
    if draws:
        chance = random.Random(0)
        yield from (chance.sample(sound, size) for _ in range(draws))
    else:
        yield from (sound[at : at + size] for at in range(0, len(sound) - size + 1, size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--runs", type=int, default=11, help="how many teach a rule")
    parser.add_argument("--draws", type=int, default=0, help="random sets for each model")
    arguments = parser.parse_args()
    models: dict[str, list[Record]] = defaultdict(list)
    path = arguments.path
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        for record in map(json.loads, lines):
            models[record["model"]].append(record)
    failed: dict[str, list[tuple[bool, bool, bool]]] = defaultdict(list)
    for records in models.values():
        sound = [record for record in records if not record["bug"]]
        for taught in teaching_sets(sound, arguments.runs, arguments.draws):
            configs = Config(), tuned(taught)
            for record in (record for record in records if record not in taught):
                default, fitted = (compared(taught[0], record, c) for c in configs)
                kinds = {m.rule.traits.is_speed for m in fitted.evidence.metrics if m.failed}
                failed[record["bug"] or "none"].append(
                    (default.check.status != "pass", fitted.check.status != "pass", kinds == {True})
                )
    rows = [
        [bug, str(len(runs)), *(f"{sum(each) / len(runs):.1%}" for each in zip(*runs, strict=True))]
        for bug, runs in failed.items()
    ]
    table(["Bug", "Comparisons", "Fail by default", "Fail when tuned", "By a speed alone"], rows)


if __name__ == "__main__":
    main()
