"""One result as the cells of a table, in plain text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from bot.model import Check, MetricResult
from bot.model.rules import FIRST_STEADY_STEP
from bot.model.severity import severity
from bot.render import numbers
from bot.text import count


@dataclass
class Line:
    check: Check
    result: MetricResult
    ranks: tuple[MetricResult, ...] = ()  # all of a configuration, of which `result` is the worst

    @property
    def metric(self) -> str:
        return f"{self.result.name} [{self.row}]" if self.row else self.result.name

    @property
    def row(self) -> str:
        row = self.result.row or ""
        return row.rpartition("/")[0] if self.ranks else row

    @cached_property
    def _sides(self) -> tuple[float | None, float | None]:
        """A signal of time is about the medians, whereas the worst step may be any hiccup."""
        result, curve = self.result, self.result.curve
        timed = result.rule.kind in ("time", "throughput") and result.rule.reduce == "steps"
        if curve is None or not (timed and result.passed and result.signal):
            return result.golden, result.actual
        curve = curve.since(FIRST_STEADY_STEP)
        return median(curve.golden.tolist()), median(curve.actual.tolist())

    @cached_property
    def values(self) -> str:
        result, sides = self.result, self._sides
        if result.rule.kind == "tokens":
            texts = iter([f"{side:.0f}" for side in sides if side is not None])
        else:
            known = [side for side in (*sides, result.bound) if side is not None]
            texts = iter(numbers.amounts(known, result.rule.unit))
        old, new = ("none" if side is None else next(texts) for side in sides)
        return new if result.status in ("new", "identical") else f"{old} → {new}"

    @property
    def change(self) -> str:
        result = self.result
        if result.status in ("new", "identical") or result.rule.kind == "tokens":
            return ""
        (old, new), change = self._sides, result.change
        if old and new and change is not None:
            change = (new - old) / abs(old)
        return numbers.percent(change, result.rule.rtol)

    @property
    def limit(self) -> str:
        result = self.result
        if (
            result.status == "out-of-bounds"
            and result.bound is not None
            and result.actual is not None
        ):
            side = "at most" if result.actual > result.bound else "at least"
            return f"{side} {numbers.amounts([result.bound, result.actual], result.rule.unit)[0]}"
        return numbers.limit(result.rule)

    @property
    def verb(self) -> str:
        """What happened, in the words that tell a refresh from a fix."""
        result = self.result
        if result.drifted and result.rule.drift:
            return (
                f"drifted within {numbers.share(result.rule.drift.get('rtol', result.rule.rtol))}"
            )
        if result.status == "improved" and not result.passed:
            return "improved past the limit"
        return result.status.replace("out-of-bounds", "out of bounds")

    @property
    def detail(self) -> str:
        """What happened, and where it began."""
        result = self.result
        parts = [f"{self.verb}: {result.note}" if result.note else self.verb]
        if result.status in ("regressed", "changed", "improved") and result.first_step is not None:
            parts = [f"{parts[0]} {self._where()}"]
        if result.leak:
            parts.append(f"leak of {numbers.amount(result.leak, result.rule.unit)} a step")
        elif result.signal == "worse" and result.passed and result.rule.kind != "memory":
            parts.append(
                f"{numbers.percent(result.signal_change)} beyond the other jobs and the noise"
            )
        return "; ".join([*parts, *self._ranks(), *filter(None, [self.headroom])])

    def _where(self) -> str:
        result = self.result
        if result.rule.kind == "tokens":
            return f"from token {result.first_step}"
        worst = result.rule.reduce == "steps" and result.worst_step != result.first_step
        spread = (
            f"{result.misses:,} of {result.compared:,}" + f", worst at {result.worst_step}" * worst
        )
        return f"from step {result.first_step} ({spread})"

    def _ranks(self) -> Iterator[str]:
        if not self.ranks:
            return
        failing = sum(not rank.passed for rank in self.ranks)
        others = f" (and {failing - 1} more)" if failing > 1 else ""
        which = "worst is " if failing or self.result.signal == "worse" else ""
        yield f"{which}rank {rank_of(self.result)} of {len(self.ranks)}{others}"
        used = [rank.actual for rank in self.ranks if rank.actual is not None]
        if used and max(used) != self.result.actual:
            yield f"peak {numbers.amount(max(used), self.result.rule.unit)}"
        if len(used) > 1 and min(used) > 0:
            yield f"imbalance {max(used) / min(used):.2f}\u00d7"

    @property
    def headroom(self) -> str:
        bound, unit = self.result.bound, self.result.rule.unit
        used = [r.actual for r in self.ranks or [self.result] if r.actual is not None]
        if not bound or not used or bound == self.result.rule.min or not max(used) <= bound:
            return ""
        return f"{(bound - max(used)) / abs(bound):.1%} headroom to {numbers.amount(bound, unit)}"

    @property
    def sparkline(self) -> str:
        curve = self.result.curve
        if curve is None or self.result.rule.kind == "tokens":
            return ""
        curve = curve.since(self.result.rule.warmup)
        return numbers.sparkline(
            [a - g for a, g in zip(curve.actual.tolist(), curve.golden.tolist(), strict=True)]
        )


def rank_of(result: MetricResult) -> str:
    return (result.row or "").rpartition("/")[2]


def lines_of(checks: Iterable[Check]) -> Iterator[Line]:
    """The ranks of one configuration make one line."""
    for check in checks:
        configurations: dict[tuple[str, str], list[MetricResult]] = {}
        for result in check.metrics:
            if result.ranked:
                key = result.name, (result.row or "").rpartition("/")[0]
                configurations.setdefault(key, []).append(result)
            else:
                yield Line(check, result)
        for ranks in configurations.values():
            notable = [rank for rank in ranks if not rank.passed or rank.signal == "worse"]
            moved = [rank for rank in ranks if rank.status != "identical"]
            highest = max(moved or ranks, key=lambda rank: rank.actual or 0)
            yield Line(check, min(notable, key=severity) if notable else highest, tuple(ranks))


def summary(check: Check) -> str:
    """A passing check in a few words."""
    identical = sum(result.status == "identical" for result in check.metrics)
    counted = count(len(check.metrics), "value" if any(r.row for r in check.metrics) else "metric")
    return f"{counted}, {'all' if identical == len(check.metrics) else identical} identical"
