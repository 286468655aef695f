"""The numbers of a check that were not judged. Each reason ends with the way out."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from bot.judge.metrics.ends import early_stop, peak_step, steps_past_end
from bot.judge.metrics.pairing import Judged, Pair, shown
from bot.judge.metrics.tolerance import judge
from bot.model import MetricResult, Rules, Run, Unchecked
from bot.model.defaults import EXTRA_TAG, OTHER_AXIS
from bot.model.packed import arrays, has_keys_of, last_step, look_up
from bot.model.rules import loosely
from bot.text import listed

_IGNORE = "or give it the rule `ignore: true`"


def against_golden(judged: Judged, golden: Run, run: Run, rules: Rules) -> list[Unchecked]:
    entries = list(_past_the_end(judged))
    stopped = _stopped(judged)
    for pair, results in judged:
        gap = None if stopped else _ungated_gap(pair, results)
        entries += filter(None, [gap, _warmup(pair), _hidden_peak(pair)])
    return _with_passed_over(entries, judged, (run, golden), rules)


def against_first_run(judged: Judged, second: Run, rules: Rules) -> list[Unchecked]:
    """A second run may well go on past the first, and no refresh mends anything here."""
    entries = []
    for pair, results in judged:
        if gap := next(filter(_is_ungated_gap, results), None):
            reason = f"is not gated, and {_lack(gap, 'the first run')}; log it in both, {_IGNORE}"
            entries.append(Unchecked("metric", pair.name, reason))
        entries += filter(None, [_warmup(pair)])
    return _with_passed_over(entries, judged, (second,), rules)


def note_on_extra_tags(judged: Judged, run: Run, rules: Rules) -> list[str]:
    """Megatron-LM logs hundreds of tags, so they share one note, which `strict` ignores."""
    if not run.selective:
        return []
    paired = {pair.run.name for pair, _ in judged if pair.run}
    tags = [metric.name for metric in run.metrics.values() if metric.name not in paired]
    tags += [tag for tag, why in run.left_out.items() if why == EXTRA_TAG]
    tags = [
        tag for tag in tags if not tag.endswith(OTHER_AXIS) and not rules.for_metric(tag).ignore
    ]
    if not tags:
        return []
    return [f"Tags that no golden or rule names are not compared: {listed(sorted(tags), 8)}."]


def _stopped(judged: Judged) -> bool:
    """A run that stopped early fails as a whole, so its metrics need no entry each."""
    failed = any(r.failed and r.status == "short" for _, results in judged for r in results)
    return failed and early_stop(pair for pair, _ in judged) is not None


def _past_the_end(judged: Judged) -> Iterator[Unchecked]:
    """Metrics that go on alike share one entry."""
    names: dict[tuple[int, int], list[str]] = {}
    for pair, _ in judged:
        if not pair.rule.window and steps_past_end(pair):
            assert pair.golden and pair.run
            ends = pair.step(last_step(pair.golden.values)), pair.step(last_step(pair.run.values))
            names.setdefault(ends, []).append(pair.name)
    for (end, last), alike in names.items():
        first, *others = dict.fromkeys(alike)
        also = f" (with {listed(others, 3)})" if others else ""
        reason = (
            f"goes on to step {last}{also}, but the golden ends at step {end};"
            " a refresh with `--extend` adds the rest"
        )
        yield Unchecked("steps", first, reason)


def _is_ungated_gap(result: MetricResult) -> bool:
    if result.gate or result.passed:
        return False
    if result.status in ("missing", "short", "non-finite"):
        return True
    return result.status == "changed" and not result.compared


def _lack(result: MetricResult, other: str) -> str:
    note = (result.note or "").replace("the golden", other)
    if result.status != "missing":
        return note
    return f"its row `{result.row}` is {note}" if result.row else f"is {note}"


def _ungated_gap(pair: Pair, results: list[MetricResult]) -> Unchecked | None:
    """A gated metric with such a gap fails, which says enough."""
    gap = next(filter(_is_ungated_gap, results), None)
    if gap is None:
        return None
    if gap.status in ("changed", "non-finite"):
        way_out = "refresh with `--all`"
    elif pair.lacks_points:
        way_out = "have the job log it, refresh with `--allow-shrink`"
    elif gap.status == "short":
        way_out = "change its `window`"
    else:
        way_out = "have the job log it"
    reason = f"is not gated, and {_lack(gap, 'the golden')}; {way_out}, {_IGNORE}"
    return Unchecked("metric", pair.name, reason)


def _warmup(pair: Pair) -> Unchecked | None:
    logged, warmup = pair.logged or pair.run, pair.rule.warmup
    if warmup is None or logged is None or logged.shape == "table":
        return None
    steps, numbers = arrays(logged.values)
    broken = steps[~np.isfinite(numbers)]
    if not len(broken) or broken[-1] >= warmup or steps[-1] < warmup:
        return None  # without a sound rest, the metric fails
    first = int(broken[0])
    reason = (
        f"is {logged.values[first]} at step {pair.step(first)}, in the warm-up that is not"
        f" compared; have the job log a number there or nothing, {_IGNORE}"
    )
    return Unchecked("steps", pair.name, reason)


def _hidden_peak(pair: Pair) -> Unchecked | None:
    golden, run, rule = pair.golden, pair.run, pair.rule
    if not (rule.traits.is_memory and golden and run and golden.shape == "series"):
        return None
    if rule.max is not None or rule.window or rule.reduce not in ("max", "steps"):
        return None  # a bound sees every step, and the other rules do not ask for the peak
    if has_keys_of(golden.values, run.values) or peak_step(pair) is not None:
        return None
    start = -math.inf if rule.warmup is None else rule.warmup
    steps, numbers = arrays(run.values)
    warm = (steps >= start) & np.isfinite(numbers)
    steps, numbers = steps[warm], numbers[warm]
    shared, expected = look_up(golden.values, steps)
    if not shared.any():
        return None
    end = last_step(golden.values) if steps_past_end(pair) else math.inf
    index = numbers[steps <= end].argmax()
    step, peak = int(steps[index]), float(numbers[index])
    judged_peak = float(np.fmax(numbers[shared], expected[shared]).max())
    if peak <= judged_peak or not judge(np.array([judged_peak]), np.array([peak]), rule).worse[0]:
        return None
    above = f", {peak / judged_peak - 1:.1%} above the rest" if judged_peak > 0 else ""
    reason = (
        f"peaks at step {pair.step(step)}{above}, where the golden has no number;"
        " a rule with `max` checks every step"
    )
    return Unchecked("steps", pair.name, reason)


def _with_passed_over(
    entries: list[Unchecked], judged: Judged, sides: Iterable[Run], rules: Rules
) -> list[Unchecked]:
    """Add what never reached a pair, and say each thing once."""
    settled = {loosely(r.name) for _, results in judged for r in results if r.failed}
    renamed = {loosely(alias): name for name, alias in rules.aliases().items()}
    paired = {loosely(pair.name) for pair, _ in judged}
    said = {(entry.kind, loosely(entry.name)) for entry in entries}
    kept = list({(entry.kind, entry.name): entry for entry in entries}.values())
    for side in sides:
        blank = [entry for entry in _blank(side, rules) if loosely(entry.name) not in paired]
        for entry in (*side.unchecked, *blank):
            name = renamed.get(loosely(entry.name), entry.name)
            if entry.kind in ("metric", "steps") and rules.for_metric(name).ignore:
                continue
            if entry.kind == "metric" and loosely(name) in settled:
                continue
            if (entry.kind, loosely(name)) not in said:
                said.add((entry.kind, loosely(name)))
                kept.append(entry)
    return kept


def _blank(run: Run, rules: Rules) -> Iterator[Unchecked]:
    reason = f"has no number at all; have the job log one, {_IGNORE}"
    for metric in shown(run, run.metrics.values(), rules, have_some=False):
        if not metric.values and metric.shape != "sequence":
            yield Unchecked("metric", metric.name, reason)
