"""A refresh judges every job as the report did, and then chooses among that report's checks."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from bot.config import Config, Settings, suites
from bot.errors import GitLabError, ReadError, Refusal
from bot.judge.comparison import Comparison, compare_versions, read_golden
from bot.judge.speed import has_doubts
from bot.model import Check, Run
from bot.model.outcome import Outcome
from bot.model.severity import worst_first
from bot.pipelines.carry import unless_in_doubt
from bot.pipelines.facts import Facts, facts_of, read
from bot.pipelines.goldens import goldens_of
from bot.pipelines.other_runs import with_other_runs
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import Assignment, Selection
from bot.pipelines.target import Target
from bot.readers import Source
from bot.refresh import guards
from bot.refresh.plan import Plan, plan_refresh, refuse_unmatched
from bot.refresh.syntax import Request
from bot.text import listed, typable

_NEIGHBOURS = 3  # that are read in each folder that gets a first golden


@dataclass
class Refresh:
    """A plan, and the facts that its guards and its reply need."""

    facts: Facts
    request: Request
    plan: Plan
    config: Config
    goldens: list[str]  # all that the commit holds
    _changes: dict[str, Check] = field(default_factory=dict)

    @cached_property
    def _results_by_name(self) -> dict[str, list[Result]]:
        by_name: dict[str, list[Result]] = {}
        for result in self.facts.results:
            by_name.setdefault(result.name, []).append(result)
        return by_name

    def results_for(self, path: str) -> list[Result]:
        names = dict.fromkeys(comparison.subject.name for comparison in self.plan.sources[path])
        return [result for name in names for result in self._results_by_name.get(name, [])]

    @property
    def written(self) -> list[Result]:
        return [result for path in self.plan.files for result in self.results_for(path)]

    def outcome(self) -> Outcome:
        """Say what the plan does, before anything is written."""
        changes = worst_first(self.change_of(path) for path in self.plan.files)
        return Outcome(
            changes,
            self.plan.skipped,
            self._stale(),
            [*self._taken_over(changes), *self._remarks()],
            dry_run=self.request.dry_run,
            reason=self.request.reason,
        )

    def change_of(self, path: str) -> Check:
        if path not in self._changes:
            result = self.results_for(path)[0]
            old = result.golden_file.data if result.golden_file else None
            how = self.config, result.match.suite, result.test_config
            self._changes[path] = compare_versions(path, old, self.plan.files[path], *how)
        return self._changes[path]

    def _stale(self) -> list[str]:
        ran = self.facts.selection.ran
        checked = {path for each in ran for path in each.match.goldens_among(self.goldens)}
        siblings = {suites.sibling_pattern(result.match) for result in self.written}
        others = (path for path in self.goldens if path not in checked)
        return sorted(path for path in others if any(each.fullmatch(path) for each in siblings))

    def _taken_over(self, changes: list[Check]) -> Iterator[str]:
        changed = {
            (change.golden, metric.name)
            for change in changes
            for metric in change.metrics
            if metric.status != "identical"
        }
        inherited, flaky = [], []
        for check in (each.check for sources in self.plan.sources.values() for each in sources):
            taken = [m for m in check.at_fault if (check.golden, m.name) in changed]
            if taken and check.cause == "flaky":
                flaky.append(check.name)
            elif any(metric.fails_on_target for metric in taken):
                inherited.append(check.name)
        if inherited:
            branch = self.facts.context.other_runs.branch
            holds = "would hold" if self.request.dry_run else "now holds"
            yield (
                f"This takes over a failure inherited from `{branch}`, in"
                f" {listed(inherited, 20)}. If that is a bug, the golden {holds} it."
            )
        if flaky:
            yield f"This takes one run of a flaky job, so it may fail again: {listed(flaky, 20)}."

    def _remarks(self) -> Iterator[str]:
        """A job may fail on its own comparison, or for want of a golden, so it is not refused."""
        firsts, others = [], []
        for result in self.written:
            if result.job.status != "failed" or result.comparison is None:
                continue
            if result.comparison.golden.metrics:
                others.append(result.name)
            elif last := result.comparison.run.last_step:
                firsts.append(f"{result.name}, to step {last}")
            else:
                firsts.append(result.name)
        if firsts:
            yield (
                f"A first golden comes from a job that failed: {listed(firsts, 20)}."
                " Check in its log that it ran to its end."
            )
        if others:
            yield (
                f"These numbers come from a job that failed: {listed(others, 5)}."
                " Check in its log that it failed only on its own comparison."
            )
        triggers = (trigger.job for trigger in self.facts.selection.childless)
        if idle := [job.name for job in triggers if job.ended]:
            yield f"There are no results from under {listed(idle)}."


def prepare(
    selection: Selection,
    request: Request,
    asked_at: datetime | None,
    part: Part,
    target: Target | None,
) -> Refresh:
    listing = selection.newest
    if broken := next(filter(None, (each.config_error for each in selection.listings)), None):
        raise Refusal(str(broken))
    if listing.config is None:
        raise Refusal("The pipeline's commit has no `.mrbot.yml`.")
    _check_finished(selection, request, asked_at)

    def may_be_chosen(assignment: Assignment) -> bool:
        """The names of a job's several results are known only once it is read."""
        return _is_named(assignment, request) or bool(assignment.match.open_captures)

    results = unless_in_doubt(read(selection, keeps_numbers=may_be_chosen), selection)
    chosen = _chosen(selection, results, request, asked_at)
    facts = with_other_runs(facts_of(selection, results, part), target, part)
    if not facts.causes_known and (request.causes or any(map(has_doubts, facts.concluded.checks))):
        raise GitLabError("The job's other runs, on which its verdict rests, could not be read.")
    comparisons = [result.comparison for result in chosen if result.comparison]
    goldens = goldens_of(listing, listing.config)
    neighbours = neighbours_of(selection, goldens, comparisons)
    names = {evidence.subject.name for result in chosen for evidence in result.evidence}
    checks = [check for check in facts.report.checks if check.name in names]
    plan = plan_refresh(checks, comparisons, request, neighbours)
    return Refresh(facts, request, plan, listing.config, goldens)


def _is_named(assignment: Assignment, request: Request) -> bool:
    job, label = assignment.job, assignment.job_label
    if request.picks and not any(typable(p).startswith(typable(label)) for p in request.picks):
        return False
    names = job.name, assignment.name_of(assignment.match), label
    return assignment.match.suite.golden is not None and request.takes(names, job.triggers)


def _check_finished(selection: Selection, request: Request, asked_at: datetime | None) -> None:
    """This comes before any download, so that a refusal is cheap."""
    named = [each.job for each in selection.ran if _is_named(each, request)]
    may_be_named = any(a.match.open_captures and a.job.has_result for a in selection.ran)
    triggers = (trigger.job for trigger in selection.childless if trigger.job.pending)
    unstarted = [job for job in triggers if request.takes_under((*job.triggers, job.name))]
    if (request.jobs or request.picks) and (named or may_be_named):
        unstarted = []
    guards.check_finished([*named, *unstarted], asked_at)


def _chosen(
    selection: Selection, results: list[Result], request: Request, asked_at: datetime | None
) -> list[Result]:
    with_golden = [result for result in results if result.match.suite.golden]
    names = {id(r): [r.job.name, r.assignment.job_label, r.name] for r in with_golden}
    refuse_unmatched(
        request,
        [name for of_result in names.values() for name in of_result],
        [trigger for result in with_golden for trigger in result.job.triggers],
    )
    chosen = [
        result
        for result in with_golden
        if request.takes(names[id(result)], result.job.triggers)
        and (not request.picks or request.picks_in(result.name))
    ]
    guards.check_finished([result.job for result in chosen], asked_at)
    if not chosen and not request.picks:
        number = selection.newest.pipeline.id
        raise Refusal(f"No job of pipeline {number} that ran has a golden and was asked for.")
    metrics = (m for result in chosen for each in result.evidence for m in each.metrics)
    needed = results if any(m.rule.gate_signal for m in metrics) else chosen  # signals need peers
    if lost := next((result for result in needed if result.transient), None):
        raise GitLabError(lost.evidence[0].error or "")
    return chosen


def neighbours_of(
    selection: Selection, goldens: list[str], comparisons: list[Comparison]
) -> list[Run]:
    """List a few goldens from each folder that gets a new one, and then the compared ones."""
    firsts = [c.subject.golden or "" for c in comparisons if c.judged and not c.golden.metrics]
    listing, paths, runs = selection.newest, [], []
    for folder in {posixpath.dirname(path) for path in firsts}:
        paths += [path for path in goldens if posixpath.dirname(path) == folder][:_NEIGHBOURS]
    limits = listing.project.connection.limits
    for path, file in listing.project.repository.files(listing.pipeline.sha, paths).items():
        with suppress(ReadError):
            runs.append(read_golden([Source.of(path, file.data)], Settings(), limits))
    return [*runs, *(comparison.golden for comparison in comparisons)]
