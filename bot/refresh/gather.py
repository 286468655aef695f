"""A pipeline's results -> a plan, and what to say of it."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from bot import checks
from bot.compare import conclude
from bot.compare.signals import add_signals
from bot.config import Config, Settings, suites
from bot.errors import GitLabError, ReadError, Refusal
from bot.model import Run
from bot.model.outcome import Outcome
from bot.model.severity import worst_first
from bot.pipelines.cache import RunCache
from bot.pipelines.results import JobResult, read_jobs
from bot.pipelines.survey import Survey
from bot.readers import Source, locate
from bot.refresh import guards
from bot.refresh.plan import Plan, make_plan, past_refreshing, refuse_unmatched
from bot.refresh.syntax import Request
from bot.text import listed


@dataclass
class Gathered:
    survey: Survey
    config: Config
    results: list[JobResult]
    plan: Plan
    beside: list[str]  # the files in the goldens' folders

    def results_for(self, path: str) -> list[JobResult]:
        sources = {id(comparison) for comparison in self.plan.sources[path]}
        return [result for result in self.results if id(result.comparison) in sources]

    def outcome(self) -> Outcome:
        """What the plan does, before anything is written."""
        first = {path: self.results_for(path)[0] for path in self.plan.files}
        beside = {p: self.config.test_config_path(r.match.suite, p) for p, r in first.items()}
        tests = self.survey.home.repository.files(
            self.survey.pipeline.sha, filter(None, beside.values())
        )
        changes = []
        for path, result in first.items():
            old, test = result.golden_file, tests.get(beside[path] or "")
            versions = old.data if old else None, self.plan.files[path]
            test_config = test.data if test else None
            changes.append(
                checks.compare_versions(
                    path, *versions, self.config, result.match.suite, test_config
                )
            )
        ran = {match.golden for _, match in self.survey.ran}
        unrun = [p for p in self.beside if p not in ran and not locate.is_second_run(p)]
        siblings = {suites.sibling_pattern(result.match) for result in first.values()}
        stale = sorted(path for path in unrun if any(s.fullmatch(path) for s in siblings))
        return Outcome(worst_first(changes), self.plan.skipped, stale, list(self._remarks()))

    def _remarks(self) -> Iterator[str]:
        """A job may fail only for want of a golden, so that is no reason to refuse it."""
        results = (result for path in self.plan.files for result in self.results_for(path))
        firsts = (result.comparison for result in results if result.job.status == "failed")
        crashed = [
            made.subject.name + (f", to step {last}" if (last := made.run.last_step) else "")
            for made in firsts
            if made and not made.golden.metrics
        ]
        if crashed:
            yield (
                f"A first golden comes from a job that failed: {listed(crashed, 20)}."
                " Check in its log that it ran to its end."
            )
        triggers = (trigger for trigger in self.survey.childless if not trigger.not_run)
        if idle := [trigger.name for trigger in triggers if not trigger.pending]:
            yield f"There are no results from under {listed(idle)}."


def gather(
    survey: Survey, request: Request, asked_at: datetime | None, cache: RunCache
) -> Gathered:
    config, names = survey.config, survey.names()
    if config is None:
        raise Refusal(str(survey.config_error or "The pipeline's commit has no `.mrbot.yml`."))
    ran = [(job, match) for job, match in survey.ran if match.golden]
    unstarted = [
        t for t in survey.childless if t.pending and request.takes_under((*t.triggers, t.name))
    ]
    chosen = [(j, m) for j, m in ran if request.takes((j.name, names[j.id]), j.triggers)]
    guards.check_finished(
        [*(job for job, _ in chosen), *([] if request.jobs and chosen else unstarted)], asked_at
    )
    refuse_unmatched(
        request,
        [name for job, _ in ran for name in (job.name, names[job.id])],
        [trigger for job, _ in ran for trigger in job.triggers],
    )
    if not chosen:
        raise Refusal(
            f"No job of pipeline {survey.pipeline.id} that ran has a golden and was asked for."
        )
    results = list(read_jobs(survey, chosen, cache))
    if lost := next((result for result in results if result.transient), None):
        raise GitLabError(lost.evidence[0].error or "")
    evidence = [each for result in results for each in result.evidence]
    add_signals(evidence)
    comparisons = [result.comparison for result in results if result.comparison]
    touched = [
        c
        for c in comparisons
        if request.scope.every_difference
        or any(m.status != "identical" for m in c.evidence.metrics)
    ]
    folders = {posixpath.dirname(c.subject.golden or "") for c in touched if c.judged}
    beside = survey.home.repository.paths_in(survey.pipeline.sha, folders)
    firsts = {posixpath.dirname(c.subject.golden or "") for c in touched if not c.golden.metrics}
    neighbours = [*_neighbours(survey, config, beside, firsts), *(c.golden for c in comparisons)]
    plan = make_plan(comparisons, request.scope, neighbours)
    plan.skipped += past_refreshing(map(conclude, evidence))
    return Gathered(survey, config, results, plan, beside)


def _neighbours(survey: Survey, config: Config, beside: list[str], folders: set[str]) -> list[Run]:
    """A few goldens from each folder that gets a new one."""
    goldens = [path for path in beside if config.suite_of_golden(path)]
    paths = [
        p for folder in folders for p in [g for g in goldens if posixpath.dirname(g) == folder][:3]
    ]
    runs = []
    for path, file in survey.home.repository.files(survey.pipeline.sha, paths).items():
        with suppress(ReadError):
            runs.append(checks.read_golden([Source.of(path, file.data)], Settings(), config.limits))
    return runs
