"""Which checks a request takes, and what it takes in each. Pure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.errors import Refusal
from bot.judge.changes import Scope
from bot.judge.comparison import Comparison
from bot.model import SCALAR, MetricResult
from bot.readers import settings
from bot.refresh.syntax import Request
from bot.text import listed, one_line, typable


class Chosen(NamedTuple):
    comparison: Comparison
    scope: Scope


def choose(comparisons: Sequence[Comparison], request: Request) -> list[Chosen]:
    """Narrow the checks of the chosen jobs by `--cause` or `--pick`."""
    if request.picks:
        return _picked(comparisons, request)
    if request.causes:
        causes = [comparison.check.cause for comparison in comparisons]
        for cause in request.causes:
            if cause not in causes:
                present = listed(dict.fromkeys(filter(None, causes))) or "none"
                raise Refusal(f"No chosen check has the cause `{cause}`. They have {present}.")
        comparisons = [
            c for c, cause in zip(comparisons, causes, strict=True) if cause in request.causes
        ]
    return [Chosen(comparison, request.scope) for comparison in comparisons]


def _picked(comparisons: Sequence[Comparison], request: Request) -> list[Chosen]:
    chosen, unused = [], set(request.picks)
    for comparison in comparisons:
        picked = set()
        for pick, metric in request.picks_in(comparison.subject.name).items():
            results = [r for r in comparison.evidence.metrics if metric in _spellings(r)]
            picked |= {(result.name, result.row) for result in results}
            if results or not comparison.judged:  # the plan says why that could not be read
                unused.discard(pick)
                picked.add((metric, None))
        if picked:
            chosen.append(Chosen(comparison, replace(request.scope, picked=frozenset(picked))))
    if unused:
        raise Refusal(
            f"`{min(unused)}` names no metric of a check. Write it as `--pick 'CHECK=METRIC'`, or"
            " for one row as `--pick 'CHECK=METRIC [ROW]'`, with the names that the report has."
        )
    return chosen


def _spellings(result: MetricResult) -> set[str]:
    names = [result.name, f"{result.name} [{result.row}]"] if result.row else [result.name]
    return {spelling for name in names for spelling in (name, one_line(name), typable(name))}


def why_mixed(comparison: Comparison, scope: Scope) -> str | None:
    """A command takes no more than it names, but a setting moves only with all of its numbers."""
    if scope.picked is None and not scope.metrics:
        return None
    results = [(pair, result) for pair, results in comparison.judged for result in results]
    for reach in sorted(set(settings.differing(comparison.seen, comparison.run).values())):
        taken, left = [], []
        for pair, result in results:
            if not settings.covers(reach, result.row or SCALAR):
                continue
            if scope.names(pair) and (scope.picked is None or scope.takes(result)):
                taken.append(result)
            elif result.status not in ("identical", "new"):
                left.append(result)
        if left and any(map(scope.takes, taken)):
            names = listed(f"{r.name} [{r.row}]" if r.row else r.name for r in left)
            option = "--metric" if scope.picked is None else "--pick"
            return (
                f"its settings changed, and {names} would keep the old settings' numbers;"
                f" name those too, or refresh without `{option}`"
            )
    return None
