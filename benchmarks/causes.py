"""How often a changed loss is put down to rounding, rightly and wrongly."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bot.judge.check import Subject, conclude_all
from bot.judge.metrics.runs import compare_runs
from bot.model import Rules, Run

Pair = dict[str, Any]
LOSS = "lm loss"
CONTAINER_UPDATES = ("64bee49c96", "6e091e1b68", "84e0360c04", "69ba8096f0", "23a1dcaf74")
CHANGE_OF_DATA = ("febd25e3fb",)
# Each gives the factor for a step, from its index and the number of steps.
PLANTED: dict[str, Callable[[int, int], float]] = {
    "Container updates": lambda index, steps: 1,
    "... with a shift of 0.5%": lambda index, steps: 1.005,
    "... with a ramp to 1% over the last quarter": lambda index, steps: (
        1 + 0.01 * max(0, 4 * (index + 1) / steps - 3)
    ),
    "... with a spike of 5% at one step": lambda index, steps: 1.05 if index == steps // 2 else 1,
}


def cause_of(pair: Pair, rules: Rules, factor: Callable[[int, int], float]) -> str | None:
    old, new = pair["old"].metrics[LOSS], pair["new"].metrics[LOSS]
    values = {
        step: value * factor(index, len(new.values))
        for index, (step, value) in enumerate(new.values.items())
    }
    run = Run({LOSS: replace(new, values=values)})
    evidence, _ = compare_runs(Subject(pair["path"]), Run({LOSS: old}), run, rules)
    evidence.metrics = [result for result in evidence.metrics if result.name == LOSS]
    return conclude_all([evidence]).checks[0].cause


def rows(pairs: list[Pair], rules: Rules) -> Iterator[list[object]]:
    """`pairs` have a loss that is finite and on the same steps."""
    unchanged = PLANTED["Container updates"]
    changed = [pair for pair in pairs if cause_of(pair, rules, unchanged)]
    cases = [(name, CONTAINER_UPDATES, factor) for name, factor in PLANTED.items()]
    for name, commits, factor in [*cases, ("The change of data", CHANGE_OF_DATA, unchanged)]:
        causes = [cause_of(p, rules, factor) for p in changed if p["commit"].startswith(commits)]
        if causes:
            yield [name, len(causes), f"{causes.count('numerics') / len(causes):.1%}"]
