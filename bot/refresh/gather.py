"""From the results that stand for a commit to a plan, and what to say of it."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from bot.config import Config, Settings, suites
from bot.errors import GitLabError, ReadError, Refusal
from bot.judge.check import conclude
from bot.judge.comparison import compare_versions, read_golden
from bot.judge.metrics.signals import add_signals
from bot.model import Check, Run
from bot.model.outcome import Outcome
from bot.model.severity import worst_first
from bot.pipelines import baseline
from bot.pipelines.cache import RunCache
from bot.pipelines.goldens import goldens_at
from bot.pipelines.part import Part
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Assignment, Selection, newest_results
from bot.pipelines.target import Target
from bot.readers import Source
from bot.refresh import guards
from bot.refresh.choice import choose
from bot.refresh.plan import Plan, make_plan, past_refreshing, refuse_unmatched
from bot.refresh.syntax import Request
from bot.text import listed, typable

_NEIGHBOURS = 3  # that are read in each folder that gets a first golden


@dataclass
class Gathered:
    selection: Selection
    config: Config
    results: list[Result]
    plan: Plan
    goldens: list[str]  # all that the commit holds
    checks: list[Check]  # as the report has them
    target_branch: str | None

    def results_for(self, path: str) -> list[Result]:
        sources = {id(comparison) for comparison in self.plan.sources[path]}
        return [result for result in self.results if id(result.comparison) in sources]

    @property
    def written(self) -> list[Result]:
        return [result for path in self.plan.files for result in self.results_for(path)]

    def outcome(self, request: Request) -> Outcome:
        """Say what the plan does, before anything is written."""
        changes = worst_first(self.change_of(path) for path in self.plan.files)
        remarks = [*self._taken_over(changes), *self._remarks()]
        return Outcome(
            changes,
            self.plan.skipped,
            self._stale(),
            remarks,
            dry_run=request.dry_run,
            reason=request.reason,
        )

    def change_of(self, path: str) -> Check:
        result = self.results_for(path)[0]
        old = result.golden_file.data if result.golden_file else None
        suite, new = result.match.suite, self.plan.files[path]
        return compare_versions(path, old, new, self.config, suite, result.test_config)

    def _stale(self) -> list[str]:
        ran = {
            path for each in self.selection.ran for path in each.match.goldens_among(self.goldens)
        }
        siblings = {suites.sibling_pattern(result.match) for result in self.written}
        unrun = (path for path in self.goldens if path not in ran)
        return sorted(
            path for path in unrun if any(pattern.fullmatch(path) for pattern in siblings)
        )

    def _taken_over(self, changes: list[Check]) -> Iterator[str]:
        changed = {
            (change.golden, metric.name)
            for change in changes
            for metric in change.metrics
            if metric.status != "identical"
        }
        inherited, flaky = [], []
        for check in self.checks:
            taken = [m for m in check.at_fault if (check.golden, m.name) in changed]
            if taken and check.cause == "flaky":
                flaky.append(check.name)
            elif any(metric.fails_on_target for metric in taken):
                inherited.append(check.name)
        if inherited:
            yield (
                f"This takes over a failure inherited from `{self.target_branch}`, in"
                f" {listed(inherited, 20)}. If that is a bug, the golden now holds it."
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
        triggers = (trigger.job for trigger in self.selection.childless)
        if idle := [job.name for job in triggers if job.ended]:
            yield f"There are no results from under {listed(idle)}."


def gather(
    selection: Selection,
    request: Request,
    asked_at: datetime | None,
    cache: RunCache,
    part: Part,
    target: Target | None,
) -> Gathered:
    listing = selection.newest
    if broken := next(
        (each.config_error for each in selection.listings if each.config_error), None
    ):
        raise Refusal(str(broken))
    if listing.config is None:
        raise Refusal("The pipeline's commit has no `.mrbot.yml`.")
    results = _chosen_results(selection, request, asked_at, cache)
    evidence = [each for result in results for each in result.evidence]
    add_signals([(each.subject.golden, each.metrics) for each in evidence])
    weighed = baseline.weigh(list(map(conclude, evidence)), results, selection, target, part, cache)
    if request.causes and not weighed.complete:
        raise GitLabError("The job's other runs, on which its cause rests, could not be read.")
    for each, check in zip(evidence, weighed.checks, strict=True):
        if check.cause in ("inherited", "flaky"):
            each.cause_by_others = check.cause
    comparisons = [result.comparison for result in results if result.comparison]
    goldens = goldens_at(listing.project, listing.pipeline.sha, listing.config, cache)
    firsts = [c.subject.golden or "" for c in comparisons if c.judged and not c.golden.metrics]
    neighbours = [*_neighbours(selection, goldens, firsts), *(c.golden for c in comparisons)]
    plan = make_plan(choose(comparisons, request), neighbours)
    plan.skipped += past_refreshing(map(conclude, evidence), request)
    branch = target.mr.target_branch if target else None
    return Gathered(selection, listing.config, results, plan, goldens, weighed.checks, branch)


def _chosen_results(
    selection: Selection, request: Request, asked_at: datetime | None, cache: RunCache
) -> list[Result]:
    def is_named(assignment: Assignment) -> bool:
        job = assignment.job
        if request.picks and not any(
            p.startswith(typable(assignment.job_label)) for p in map(typable, request.picks)
        ):
            return False
        return request.takes(
            (job.name, assignment.name_of(assignment.match), assignment.job_label), job.triggers
        )

    ran = [assignment for assignment in selection.ran if assignment.match.suite.golden]
    named = [assignment for assignment in ran if is_named(assignment)]
    # The names of a job's parts are known only once it is read.
    in_parts = [a for a in ran if a.match.open_captures and a.job.has_result and not is_named(a)]
    triggers = (trigger.job for trigger in selection.childless if trigger.job.pending)
    unstarted = [job for job in triggers if request.takes_under((*job.triggers, job.name))]
    if (request.jobs or request.picks) and (named or in_parts):
        unstarted = []
    guards.check_finished([*(assignment.job for assignment in named), *unstarted], asked_at)
    read = read_results([*named, *in_parts], cache)
    every = newest_results([result for results in read for result in results])
    names = [name for each in ran for name in (each.job.name, each.job_label)]
    refuse_unmatched(
        request,
        [*names, *(result.name for result in every)],
        [trigger for each in ran for trigger in each.job.triggers],
    )
    results = [
        result
        for result in every
        if request.takes(
            [result.job.name, result.assignment.job_label, result.name], result.job.triggers
        )
        and (not request.picks or request.picks_in(result.name))
    ]
    guards.check_finished([result.job for result in results], asked_at)
    if not results and not request.picks:
        number = selection.newest.pipeline.id
        raise Refusal(f"No job of pipeline {number} that ran has a golden and was asked for.")
    if lost := next((result for result in results if result.transient), None):
        raise GitLabError(lost.evidence[0].error or "")
    return results


def _neighbours(selection: Selection, goldens: list[str], firsts: list[str]) -> list[Run]:
    """Read a few goldens from each folder that gets a new one."""
    listing, paths, runs = selection.newest, [], []
    for folder in {posixpath.dirname(path) for path in firsts}:
        paths += [path for path in goldens if posixpath.dirname(path) == folder][:_NEIGHBOURS]
    limits = listing.project.connection.limits
    for path, file in listing.project.repository.files(listing.pipeline.sha, paths).items():
        with suppress(ReadError):
            runs.append(read_golden([Source.of(path, file.data)], Settings(), limits))
    return runs
