"""From comparisons and a request to the new bytes of each golden. Pure."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bot import patterns, readers
from bot.errors import Refusal
from bot.judge.changes import Change, Scope, changes
from bot.judge.comparison import Comparison
from bot.model import Check, Run
from bot.readers import Source
from bot.refresh import rewrite
from bot.refresh.choice import Chosen, choose, why_mixed
from bot.refresh.syntax import Request
from bot.text import listed


@dataclass
class Plan:
    files: dict[str, bytes] = field(default_factory=dict)
    sources: dict[str, list[Comparison]] = field(default_factory=dict)  # by path
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a check's name, and why

    def skip(self, path: str, reason: str) -> None:
        self.files.pop(path, None)
        self.skipped += [(comparison.subject.name, reason) for comparison in self.sources.pop(path)]


def plan_refresh(
    checks: Sequence[Check],
    comparisons: Sequence[Comparison],
    request: Request,
    neighbours: Sequence[Run],
) -> Plan:
    """`checks` are the report's, of the jobs asked for. `comparisons` have their numbers."""
    by_name = {check.name: check for check in checks}
    reported = [each.as_reported(by_name[each.subject.name]) for each in comparisons]
    plan = make_plan(choose(reported, request), neighbours)
    if not (request.causes or request.picks):
        failed = (check for check in checks if check.golden is None and check.status == "fail")
        why = "it has no golden, so no refresh can make it pass"
        plan.skipped += [(check.name, why) for check in failed]
    return plan


def refuse_unmatched(request: Request, jobs: Sequence[str], triggers: Sequence[str]) -> None:
    """A glob that matches nothing is a typing mistake, and half a refresh would hide it."""
    for globs, names, what in (
        (request.jobs + request.excluded, jobs, "job"),
        (request.bridges, triggers, "trigger job"),
    ):
        for glob in globs:
            if not any(patterns.matches(glob, name) for name in names):
                known = f" There are {listed(dict.fromkeys(names))}." if names else ""
                if request.metrics:
                    known += " Put a name that has spaces in quotes."
                raise Refusal(f"No {what} that has a golden matches `{glob}`.{known}")


def make_plan(chosen: Sequence[Chosen], neighbours: Sequence[Run]) -> Plan:
    """`neighbours` are goldens that a new one may look like."""
    plan, by_path = Plan(), dict[str, list[Chosen]]()
    _refuse_unknown_metrics(chosen)
    for each in chosen:
        by_path.setdefault(each.comparison.subject.golden or "", []).append(each)
    for path, sharing in by_path.items():
        neighbour = None if sharing[0].comparison.golden.metrics else _nearest(path, neighbours)
        wanted = []
        for comparison, scope in sharing:
            own = _changes(comparison, scope, neighbour)
            if reason := comparison.why_broken(scope):
                if own or scope.every_difference or comparison.check.status != "pass":
                    plan.skipped.append((comparison.subject.name, reason))
            elif own and (reason := why_mixed(comparison, scope)):
                plan.skipped.append((comparison.subject.name, reason))
            elif own:
                wanted.append((comparison, own))
        if not wanted:
            continue
        plan.sources[path] = [comparison for comparison, _ in wanted]
        try:
            if rivals := _disagreeing(wanted, sharing, neighbour):
                plan.sources[path] = rivals
                raise Refusal(
                    f"{listed(c.subject.name for c in rivals)} share `{path}` and disagree;"
                    " name the one job whose numbers you want"
                )
            plan.files[path] = _written(path, wanted, neighbour)
        except Refusal as refusal:
            plan.skip(path, str(refusal))
    return plan


def _refuse_unknown_metrics(chosen: Sequence[Chosen]) -> None:
    pairs = [pair for comparison, _ in chosen for pair, _ in comparison.judged]
    names = {name for pair in pairs for name in (pair.name, pair.either.label)}
    for glob in {glob for _, scope in chosen for glob in scope.metrics}:
        if names and not any(patterns.matches(glob, name) for name in names):
            raise Refusal(f"No metric matches `{glob}`. There are {listed(sorted(names), 8)}.")


def _changes(comparison: Comparison, scope: Scope, neighbour: Run | None) -> dict[str, Change]:
    """Only what was streamed is thinned and rounded like a neighbour; a file is taken as it is."""
    model = neighbour if comparison.run.selective else None
    return changes(comparison.judged, comparison.seen, scope, model, comparison.run)


def _nearest(path: str, neighbours: Iterable[Run]) -> Run | None:
    suffix = posixpath.splitext(path)[1]
    alike = [run for run in neighbours if run.metrics and run.source.endswith(suffix)]
    return max(alike, key=lambda run: len(posixpath.commonprefix([run.source, path])), default=None)


def _disagreeing(
    wanted: list[tuple[Comparison, dict[str, Change]]],
    sharing: list[Chosen],
    neighbour: Run | None,
) -> list[Comparison]:
    """Jobs that share a golden must have the same number wherever one of them would write."""
    rivals: list[Comparison] = []
    if len(sharing) == 1:
        return rivals
    for other, scope in sharing:
        theirs = _changes(other, replace(scope, every_difference=True, picked=None), neighbour)
        for comparison, own in wanted:
            if other is comparison or other.prefix != comparison.prefix or other.why_broken(scope):
                continue
            for label, change in own.items():
                values = theirs[label].values if label in theirs else {}
                if any(
                    key not in values or values[key] != new for key, new in change.values.items()
                ):
                    rivals += [comparison, other]
    return [comparison for comparison, _ in sharing if any(comparison is rival for rival in rivals)]


def _written(
    path: str, wanted: list[tuple[Comparison, dict[str, Change]]], neighbour: Run | None
) -> bytes:
    current, data = wanted[0][0].golden, b""
    for comparison, own in wanted:
        options, run = comparison.options, comparison.run
        if data:
            current = readers.read([Source.of(path, data)], replace(options, format=None))
        elif comparison.prefix and not current.metrics:  # rows go under the prefix in nested JSON
            current = Run(format="json", source=path, content=b"{}")
        metrics = {label: c.applied_to(current.metrics.get(label)) for label, c in own.items()}
        if current.format:
            data = rewrite.updated(current, metrics, run, options)
        else:
            data = rewrite.created(path, metrics, run, neighbour, options)
    return data
