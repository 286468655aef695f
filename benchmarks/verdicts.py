"""Agreement with Megatron-LM's own checks, the causes, and the quality of signals.

    python -m benchmarks.verdicts PAIRS.jsonl[.xz]

A line of the file is a change to a golden: `commit`, `path`, `old` and `new` (the files' text),
`null` (whether it is a re-run), and `verdicts[seed|head][deterministic|approximate][metric]`
(`pass`, `fail` or `error`, by upstream's own code). The other re-runs of a commit stand for a
change's pipeline. docs/accuracy.md has the figures.
"""

import json
import lzma
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import causes
from benchmarks.measure import table
from bot import readers
from bot.config import Config
from bot.judge.check import Evidence, Subject, conclude_all
from bot.judge.metrics.runs import compare_runs
from bot.model import MetricResult, Rules, Run

Pair = dict[str, Any]
PRESETS = {"seed": "megatron-2025-01", "head": "megatron"}
MODES = {"deterministic": b"", "approximate": b"ENV_VARS: {NVTE_ALLOW_NONDETERMINISTIC_ALGO: 1}"}
TIME, MEMORY = "iteration-time", ("mem-allocated-bytes", "mem-max-allocated-bytes")


def load(path: Path) -> Iterator[Pair]:
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        for pair in map(json.loads, lines):
            for side in ("old", "new"):
                source = readers.Source.of(pair["path"], pair[side].encode())
                pair[side] = readers.read([source], readers.ReadOptions())
            yield pair


def rules(upstream: str, mode: str = "deterministic") -> Rules:
    return Config().with_preset(PRESETS[upstream]).settings(None, None, MODES[mode]).rules


def judged(pair: Pair, name: str, by: Rules, factor: float = 1) -> Evidence:
    """One metric, with the run's values multiplied."""
    old, new = pair["old"].metrics[name], pair["new"].metrics[name]
    new = replace(new, values={step: value * factor for step, value in new.values.items()})
    subject = Subject(pair["path"], golden=pair["path"])
    evidence, _ = compare_runs(subject, Run({name: old}), Run({name: new}), by)
    evidence.metrics = [result for result in evidence.metrics if result.name == name]
    return evidence


def comparable(pair: Pair, name: str) -> bool:
    sides = [pair[side].metrics.get(name) for side in ("old", "new")]
    finite = all(
        m and m.values and not m.unlogged and all(map(math.isfinite, m.values.values()))
        for m in sides
    )
    return finite and list(sides[0].values) == list(sides[1].values)


def agreement(pairs: list[Pair]) -> Iterator[list[object]]:
    for upstream, preset in PRESETS.items():
        for mode in MODES:
            by, same, others = rules(upstream, mode), 0, Counter[str]()
            for pair in pairs:
                for name, verdict in pair["verdicts"][upstream][mode].items():
                    if verdict != "error" and comparable(pair, name):
                        if judged(pair, name, by).metrics[0].passed == (verdict == "pass"):
                            same += 1
                        else:
                            steps = len(pair["old"].metrics[name].values)
                            others[f"`{name}` of {steps} steps, upstream {verdict}"] += 1
            differing = "; ".join(f"{times} x {what}" for what, times in others.items()) or "none"
            yield [f"`{preset}`", mode, f"{same:,} of {same + others.total():,}", differing]


def signalled(pairs: list[Pair], name: str, factor: float) -> Iterator[MetricResult]:
    """Each pair is changed in turn, and the other re-runs of its commit are its pipeline."""
    by, commits = Config().settings().rules, defaultdict(list)
    for pair in pairs:
        commits[pair["commit"]].append(pair)
    for group in commits.values():
        plain = [judged(pair, name, by) for pair in group]
        for index, pair in enumerate(group):
            changed = judged(pair, name, by, factor)
            peers = plain[:index] + plain[index + 1 :] if name == TIME else []
            yield conclude_all([changed, *peers]).checks[0].metrics[0]


def detection(pairs: list[Pair], name: str, factors: list[float]) -> None:
    def shared(pair: Pair) -> bool:
        sides = [pair[side].metrics.get(name) for side in ("old", "new")]
        return all(sides) and bool(sides[0].values.keys() & sides[1].values.keys())

    def share(alarms: Iterator[bool]) -> str:
        return f"{sum(alarms) / len(reruns):.1%}"

    reruns = [pair for pair in pairs if pair["null"] and shared(pair)]
    if not reruns:
        return
    rows = [
        [
            "mrbot's signal",
            *(
                share(r.signal == "worse" for r in signalled(reruns, name, f))
                for f in [1, *factors]
            ),
        ]
    ]
    for upstream, preset in PRESETS.items():
        by = rules(upstream)
        failing = (
            share(not judged(p, name, by, f).metrics[0].passed for p in reruns)
            for f in [1, *factors]
        )
        rows.append([f"The rule of `{preset}`", *failing])
        recorded = (p["verdicts"][upstream]["deterministic"].get(name) == "fail" for p in reruns)
        rows.append([f"Upstream's own `{upstream}` code", share(recorded), *[""] * len(factors)])
    table(
        [f"`{name}`, {len(reruns)} re-runs", "False alarms", *(f"x{f:.2f}" for f in factors)], rows
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    loaded = list(load(Path(sys.argv[1])))
    print(f"{len(loaded):,} pairs")
    table(["Preset", "Mode", "Same verdict", "Different"], agreement(loaded))
    losses = [pair for pair in loaded if comparable(pair, causes.LOSS)]
    table(["Changed losses", "Curves", "Called `numerics`"], causes.rows(losses, rules("head")))
    detection(loaded, TIME, [1.05, 1.10, 1.20])
    for metric in MEMORY:
        detection(loaded, metric, [1.01, 1.02, 1.05])
