"""Turn a metric's result into the cells of a table row, in plain text."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import numpy as np

from bot import numbers
from bot.judge.causes import cause_of_metric, is_its_inverse
from bot.judge.metrics.movement import levels, manner
from bot.judge.metrics.tolerance import changes_along, judged_steps, relative_change
from bot.model import Check, MetricResult
from bot.model.defaults import FIRST_STEADY_STEP
from bot.model.severity import BROKEN, severity
from bot.text import count

_TEXT = "generated_text"
_CHECKSUMS = (_TEXT, "routing_indices")  # their numbers mean nothing to a reader
_REDUCED = {"max": "peak", "min": "lowest", "last": "last step"}
_WORTH_TELLING = 0.001  # the target's change from the golden, unless it is a tenth of the run's


@dataclass
class Line:
    check: Check
    result: MetricResult
    ranks: tuple[MetricResult, ...] = ()  # all of a configuration, of which `result` is the worst
    inverses: tuple[MetricResult, ...] = ()  # the throughputs that a time stands for

    @property
    def metric(self) -> str:
        return f"{self.result.name} [{self.row}]" if self.row else self.result.name

    @property
    def row(self) -> str:
        row = self.result.row or ""
        return row.rpartition("/")[0] if self.ranks else row

    @property
    def _moved(self) -> bool:
        result = self.result
        differs = result.status in ("regressed", "changed", "improved") and not result.note
        return differs and result.rule.traits.has_distance

    @property
    def _by_level(self) -> bool:
        return self._moved and self.result.rule.traits.is_chaotic

    @cached_property
    def _furthest_step(self) -> int | None:
        """Find the step to show for a curve that fails by getting better too.

        The result's own is its worst for the worse, which is tiny if the curve fell on the whole.
        """
        result, curve, rule = self.result, self.result.curve, self.result.rule
        if curve is None or not self._moved or not rule.two_sided or rule.reduce != "steps":
            return None
        if rule.traits.is_chaotic or result.past_factor:
            return None
        judged = judged_steps(curve.steps, rule)
        changes = changes_along(curve.golden[judged], curve.actual[judged])
        moved = manner(result)
        # Where it got better on the whole, a step that is worse by more must not be hidden.
        if moved in ("higher", "lower") and moved != rule.direction:
            return int(judged[changes.argmax() if moved == "higher" else changes.argmin()])
        return int(judged[abs(changes).argmax()])

    @cached_property
    def _sides(self) -> tuple[float | None, float | None]:
        """Return the golden's and the run's number to show.

        A signal of speed shows the medians, since the worst step may be any hiccup.
        """
        result, curve = self.result, self.result.curve
        if self._furthest_step is not None and curve is not None:
            return float(curve.golden[self._furthest_step]), float(
                curve.actual[self._furthest_step]
            )
        if self._by_level and curve is not None:
            curve = curve.since(result.rule.warmup)
            return levels(curve.golden, curve.actual)
        if curve is not None and self._by_medians:
            curve = curve.since(FIRST_STEADY_STEP)
            return median(curve.golden.tolist()), median(curve.actual.tolist())
        if curve is not None and result.status == "out-of-bounds" and result.rule.reduce == "steps":
            at_that_step = curve.golden[curve.actual == result.actual]
            return float(at_that_step[-1]) if len(at_that_step) else None, result.actual
        return result.golden, result.actual

    @property
    def _by_medians(self) -> bool:
        result = self.result
        timed = result.rule.traits.is_speed and result.rule.reduce == "steps"
        return bool(timed and result.passed and result.signal)

    @property
    def _is_short_but_equal(self) -> bool:
        return self.result.status == "short" and self.result.change == 0

    @cached_property
    def values(self) -> str:
        result, sides = self.result, self._sides
        if result.name in _CHECKSUMS and not result.rule.traits.has_distance:
            return ""
        if not result.rule.traits.has_distance:
            texts = iter([f"{side:.0f}" for side in sides if side is not None])
        else:
            # The bound is not shown here, but it helps to choose the unit and the digits.
            known = [side for side in (*sides, result.bound) if side is not None]
            texts = iter(numbers.amounts(known, result.rule.unit))
        old, new = ("none" if side is None else next(texts) for side in sides)
        is_one_value = result.status in ("new", "identical") or self._is_short_but_equal
        if sides[0] is None and result.status in ("non-finite", "out-of-bounds"):
            return new  # the golden does not have that step
        return new if is_one_value else f"{old} → {new}"

    @property
    def ratio(self) -> float | None:
        """Return the change between the two numbers that are shown, if one is worth showing."""
        result = self.result
        if result.status in ("new", "identical") or not result.rule.traits.has_distance:
            return None
        old, new = self._sides
        if self._is_short_but_equal or old is None:
            return None
        if old and new is not None and result.change is not None:
            return (new - old) / abs(old)
        return result.change

    @cached_property
    def change(self) -> str:
        return numbers.percent(self.ratio, self.result.rule.rtol)

    @property
    def trend(self) -> str | None:
        """Tell whether the numbers that are shown got worse or better."""
        result, (old, new) = self.result, self._sides
        if result.status in (*BROKEN, "regressed") or result.signal == "worse":
            return "worse"
        if not result.passed and result.status == "changed":
            return "worse"
        if old is None or new is None or old == new or result.rule.direction == "none":
            return None
        return "better" if (new > old) == (result.rule.direction == "higher") else "worse"

    @property
    def basis(self) -> str:
        """Say which number of a curve the row shows."""
        result, rule = self.result, self.result.rule
        if not self.change or result.curve is None or result.compared < 2:
            return ""
        if self._by_level:
            return "level"
        if self._by_medians:
            return "median"
        if rule.reduce != "steps" and not (result.past_factor and rule.guard):
            return "" if result.status == "invalid" else _REDUCED.get(rule.reduce, rule.reduce)
        which = "best" if result.passed and self.trend == "better" else "worst"
        step = result.worst_step if result.status != "out-of-bounds" else None
        if self._furthest_step is not None:
            step = int(result.curve.steps[self._furthest_step])
        return f"{which} step" if step is None else f"{which}, step {step}"

    @property
    def change_with_basis(self) -> str:
        return f"{self.change} ({basis})" if (basis := self.basis) else self.change

    @cached_property
    def limit(self) -> str:
        result = self.result
        if (
            result.status == "out-of-bounds"
            and result.bound is not None
            and result.actual is not None
        ):
            side = "at most" if result.actual > result.bound else "at least"
            bound, _ = numbers.amounts([result.bound, result.actual], result.rule.unit)
            return f"{side} {bound}"
        if result.target_range and (result.fails_by_spread or result.status == "within"):
            low, high = numbers.amounts(list(result.target_range), result.rule.unit)
            return f"recent runs: {low} to {high}"
        if result.past_factor:
            return f"a factor of {result.past_factor:g}"
        return numbers.limit(result.rule) + (" on average" if result.fails_by_shift else "")

    @cached_property
    def verb(self) -> str:
        """Say what happened, in the words that tell a refresh from a fix."""
        result = self.result
        if self._moved and not result.passed:
            if result.fails_by_shift:
                return "shifted"
            cause = cause_of_metric(result)
            if cause == "numerics":
                return "kept its level" if result.rule.traits.is_chaotic else "differs by rounding"
            is_resumed = self.check.golden is None and self.check.cause == "regression"
            if cause == "improvement" and not is_resumed:
                return "improved past the limit"
            if self._by_level:
                return "changed its level"
            old, new = self._sides
            moved = "higher" if (new or 0) > (old or 0) else "lower"
            return "changed" if result.rule.direction in (moved, "none") else "regressed"
        return result.status.replace("out-of-bounds", "out of bounds")

    @cached_property
    def detail(self) -> str:
        """Say what happened, and where it began."""
        result = self.result
        what = f"{self.verb}: {result.note}" if result.note else self.verb
        differs = result.status in ("regressed", "changed", "improved") and not result.passed
        has_steps = result.first_step is not None and result.name != _TEXT
        if self._by_level and manner(result) == "rounding":
            what += f" (single steps differ: {result.misses:,} of {result.compared:,})"
        elif differs and has_steps and not self._by_level:
            what += f" {self._where()}"
        phrases = [what]
        if result.leak:
            phrases.append(f"leak of {numbers.amount(result.leak, result.rule.unit)} a step")
        elif result.shift and (result.fails_by_shift or result.signal):
            phrases.append(numbers.shift(result.shift))
        elif result.signal == "worse" and result.passed and not result.rule.traits.is_memory:
            phrases.append(self._signal_of_speed())
        phrases.extend(filter(None, [self._against_target(), self.creep]))
        phrases.extend(f"{m.name} {numbers.percent(m.change)}" for m in self.inverses)
        phrases.extend(self._ranks())
        if self.headroom:
            phrases.append(self.headroom)
        return "; ".join(phrases)

    def _signal_of_speed(self) -> str:
        """Speak of other jobs only if their change was taken off this one's."""
        result, curve = self.result, self.result.curve
        if curve is not None and result.signal_change is not None:
            kept = (curve.steps >= FIRST_STEADY_STEP) & (curve.golden > 0) & (curve.actual > 0)
            logs = np.log(curve.actual[kept]) - np.log(curve.golden[kept])
            if len(logs) and not math.isclose(np.expm1(np.median(logs)), result.signal_change):
                return f"{numbers.percent(result.signal_change)} beyond the other jobs"
        return "slower than its noise explains"

    def _against_target(self) -> str:
        """Tell this merge request's own share, where the target has left the golden too."""
        result, traits = self.result, self.result.rule.traits
        golden, target, actual = result.golden, result.on_target, result.actual
        if golden is None or target is None or actual is None or golden in (target, actual):
            return ""
        if not math.isfinite(golden + target + actual) or not traits.has_distance or self._by_level:
            return ""
        least = min(_WORTH_TELLING * abs(golden), abs(actual - golden) / 10)
        if abs(target - golden) < least and not result.fails_on_target:
            return ""
        step = f" at step {result.worst_step}" if self._sides[1] != actual else ""
        if target == actual:
            return f"the same on the target branch{step}"
        theirs, _ = numbers.amounts([target, actual], result.rule.unit)
        change = numbers.percent(relative_change(target, actual)) or "changed"
        return f"{change} from the target branch's {theirs}{step}"

    @property
    def creep(self) -> str:
        if self.result.creep is None:
            return ""
        here = f"{self.change} here, " if self.change else ""
        return here + numbers.creep(self.result.creep)

    def _where(self) -> str:
        result = self.result
        if not result.rule.traits.has_distance:
            return f"from token {result.first_step}"
        if result.past_factor and result.rule.reduce == "steps" and not result.rule.gate:
            return f"from step {result.first_step}"
        return f"from step {result.first_step} ({result.misses:,} of {result.compared:,})"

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
        if not bound or bound == self.result.rule.min:  # only an upper bound leaves headroom
            return ""
        results = self.ranks or (self.result,)
        used = [result.actual for result in results if result.actual is not None]
        if used and max(used) <= bound:
            left = (bound - max(used)) / abs(bound)
            return f"{left:.1%} headroom to {numbers.amount(bound, unit)}"
        return ""

    @cached_property
    def sparkline(self) -> str:
        curve = self.result.curve
        if curve is None or not self.result.rule.traits.has_distance:
            return ""
        curve = curve.since(self.result.rule.warmup)
        pairs = zip(curve.actual.tolist(), curve.golden.tolist(), strict=True)
        return numbers.sparkline([actual - golden for actual, golden in pairs])


def rank_of(result: MetricResult) -> str:
    return (result.row or "").rpartition("/")[2]


def lines_of(checks: Iterable[Check]) -> Iterator[Line]:
    """Yield a line for each result. The ranks of one configuration share a line."""
    for check in checks:
        configurations: dict[tuple[str, str], list[MetricResult]] = {}
        for result in check.metrics:
            if result.ranked:
                key = result.name, (result.row or "").rpartition("/")[0]
                configurations.setdefault(key, []).append(result)
            else:
                yield Line(check, result)
        for ranks in configurations.values():
            yield Line(check, _rank_to_show(ranks), tuple(ranks))


def without_inverses(lines: list[Line]) -> list[Line]:
    """Let a time's line stand for its throughput too."""
    times: dict[tuple[str, str | None], list[int]] = {}
    for index, line in enumerate(lines):
        if line.result.rule.kind == "time":
            times.setdefault((line.check.name, line.result.row), []).append(index)
    kept = dict(enumerate(lines))
    for index, line in enumerate(lines):
        if line.result.rule.kind != "throughput":
            continue
        beside = times.get((line.check.name, line.result.row), [])
        time = next((at for at in beside if is_its_inverse(lines[at].result, line.result)), None)
        if time is not None:
            kept[time] = replace(kept[time], inverses=(*kept[time].inverses, line.result))
            del kept[index]
    return list(kept.values())


def _rank_to_show(ranks: list[MetricResult]) -> MetricResult:
    """Return the worst rank that failed or got worse, or else the highest that moved."""
    notable = [rank for rank in ranks if not rank.passed or rank.signal == "worse"]
    if notable:
        return min(notable, key=severity)
    moved = [rank for rank in ranks if rank.status != "identical"]
    return max(moved or ranks, key=lambda rank: rank.actual or 0)


def summary(check: Check) -> str:
    """Describe a passing check in a few words."""
    total = len(check.metrics)
    if total == 0:
        return "its numbers have expired"
    identical = sum(result.status == "identical" for result in check.metrics)
    noun = "value" if any(result.row for result in check.metrics) else "metric"
    text = f"{count(total, noun)}, {'all' if identical == total else identical} identical"
    noisy = sum(bool(m.target_range) and m.status == "within" for m in check.metrics)
    return f"{text}, {noisy} within the spread of recent runs" if noisy else text
