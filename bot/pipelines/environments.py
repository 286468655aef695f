"""Set each failing job beside a run of it that came before: its runner and its `environment`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

from bot.config import Match
from bot.errors import (
    ConfigError,
    GitLabError,
    ReadError,
    TokenError,
    is_worth_another_look_up,
)
from bot.gitlab import Job, Pipeline, Project
from bot.gitlab.cache import Kind
from bot.gitlab.transport import PARALLEL
from bot.gitlab.workers import workers
from bot.judge.differences import Beside, Value, Values, values_of
from bot.judge.grouping import groups_of
from bot.model import Check
from bot.model.watch import Began
from bot.pipelines.artifacts import Artifacts
from bot.pipelines.branch_runs import BUDGET, list_jobs_of, pipelines_up_to
from bot.pipelines.facts import Facts
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.other_runs import base_of
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.target import Target
from bot.readers import environment

_MOST_JOBS = 30  # whose files are read; up to a third are passing ones
_FOR_A_JOB, _FOR_THE_LISTS = 6, 10  # requests: three ranges of each of its two archives
_Files = dict[str, dict[str, Value]]  # by their paths in an archive
_FILES = Kind[_Files](200_000, lambda files: 1 + sum(map(len, files.values())))


class _Run(NamedTuple):
    project_id: int
    job: Job


_Runs = tuple[_Run | None, _Run | None]  # the one that came before, and the one in question


def beside_target(facts: Facts, checks: Sequence[Check], target: Target) -> Facts:
    """The run that came before is the target branch's newest. `checks` have their final status."""
    most, branch = target.settings.baseline.pipelines, target.mr.target_branch
    if not most:
        return facts
    look = _LookUp(facts, checks, target.project, target.part)
    reached: dict[Pipeline, list[Pipeline]] = {}

    def runs_of(result: Result, fails: bool) -> _Runs:
        own = result.assignment.listing.pipeline
        if fails and own not in reached:
            base = base_of(own, facts.selection, target, look.project)
            reached[own] = pipelines_up_to(look.project, branch, base, most)
        # No pipeline is listed for a passing job alone.
        pipelines = (p for p in reached.get(own, ()) if p.is_branchs_own)
        runs = (look.run_in(p, result.job) for p in pipelines if fails or p in look.listings)
        return next(filter(None, runs), None), _Run(own.project_id, result.job)

    return look.with_runs(runs_of)


def beside_last_good(
    facts: Facts, checks: Sequence[Check], began: Mapping[str, Began], project: Project, part: Part
) -> Facts:
    """Set the first bad run beside the last good one. `began` goes by the name of a check."""
    spans = {name: span for name, span in began.items() if span.last_good}
    if not spans:
        return facts
    look = _LookUp(facts, checks, project, part)
    pipelines: dict[int, Pipeline | None] = {}

    def run_in(number: int, job: Job) -> _Run | None:
        if number not in pipelines:
            pipelines[number] = look.project.pipeline(number)
        return look.run_in(pipeline, job) if (pipeline := pipelines[number]) else None

    def runs_of(result: Result, fails: bool) -> _Runs:
        own = (spans.get(each.subject.name) for each in result.evidence)
        span = next(filter(None, own), None) if fails else max(spans.values())
        if span is None:
            return None, None
        return run_in(span.last_good, result.job), run_in(span.first_bad, result.job)

    return look.with_runs(runs_of)


class _LookUp:
    def __init__(self, facts: Facts, checks: Sequence[Check], project: Project, part: Part) -> None:
        self._facts, self._checks, self._part = facts, checks, part
        # A third of what is left is for the goldens' versions.
        self._budget = (BUDGET - facts.context.other_runs.requests_spent) * 2 // 3
        self.project = project.counted(self._budget)
        self.listings: dict[Pipeline, PipelineJobs] = {}
        self._is_complete = True

    def run_in(self, pipeline: Pipeline, like: Job) -> _Run | None:
        if pipeline not in self.listings:
            [self.listings[pipeline]] = list_jobs_of(self.project, [pipeline], self._part)
        jobs = [job for job in self.listings[pipeline].jobs if job.name == like.name]
        if len(jobs) > 1:
            jobs = [job for job in jobs if job.key == like.key]
        return _Run(pipeline.project_id, jobs[0]) if jobs and jobs[0].has_result else None

    def with_runs(self, runs_of: Callable[[Result, bool], _Runs]) -> Facts:
        facts = self._facts
        results = {each.subject.name: r for r in facts.results for each in r.evidence}
        # Each finding gets its turn, with its worst check first.
        turns = zip_longest(*(group.members for group in groups_of(self._checks)))
        failing = [m.check.name for m in chain(*turns) if m and m.check.name in results]
        if not failing:
            return facts
        passing = [c.name for c in self._checks if c.status == "pass" and not c.cause]
        passing = [name for name in passing if name in results]
        runs: dict[str, _Runs] = {}
        try:
            runs |= {name: runs_of(results[name], True) for name in failing}
            runs |= {name: runs_of(results[name], False) for name in passing}
        except GitLabError as error:
            self._take_note(error)
            return replace(facts, causes_known=facts.causes_known and self._is_complete)
        failing = [name for name in failing if all(runs[name])]
        most = min(max(self._budget - _FOR_THE_LISTS, 0) // _FOR_A_JOB, _MOST_JOBS)
        to_read = _with_files(failing, results, most - most // 3)
        to_read += _with_files(passing, results, most // 3) if to_read else []
        files = self._read([(run, results[name].match) for name in to_read for run in runs[name]])
        values = dict(zip(to_read, map(_in_common, files[::2], files[1::2]), strict=True))
        beside = {
            name: Beside(
                (old.job.runner if old else None, new.job.runner if new else None),
                values.get(name, (None, None)),
            )
            for name, (old, new) in runs.items()
        }
        context = replace(facts.context, beside=beside)
        return replace(
            facts, context=context, causes_known=facts.causes_known and self._is_complete
        )

    def _read(self, wanted: list[tuple[_Run | None, Match]]) -> list[_Files]:
        """The checks of one job mostly share their files, which are then read once."""
        keys = [(run.job.id, *match.environment) if run else None for run, match in wanted]
        distinct = {key: (run, m) for key, (run, m) in zip(keys, wanted, strict=True) if run}

        def read(key: tuple[object, ...] | None) -> _Files:
            try:
                return self.project.cache.get(_FILES, key, lambda: self._files(*distinct[key]))
            except (ReadError, ConfigError, GitLabError) as error:
                self._take_note(error)
                return {}

        with workers(PARALLEL) as pool:
            by_key = dict(zip(distinct, pool.map(read, distinct), strict=True))
        return [by_key.get(key, {}) for key in keys]

    def _files(self, run: _Run, match: Match) -> _Files:
        with closing(Artifacts(self.project.of(run.project_id), run.job, ())) as artifacts:
            files = artifacts.environment(match)
        return {path: values_of(environment.entries(data)) for path, data in files.items()}

    def _take_note(self, error: Exception) -> None:
        """The verdict does not rest on this look-up, so it gets out all the same."""
        if isinstance(error, TokenError):
            raise error
        if is_worth_another_look_up(error):
            self._is_complete = False


def _with_files(names: list[str], results: Mapping[str, Result], most: int) -> list[str]:
    """Choose the checks of the first `most` jobs whose suite has an `environment`."""
    names = [name for name in names if results[name].match.environment]
    jobs = list(dict.fromkeys(results[name].job.id for name in names))[:most]
    return [name for name in names if results[name].job.id in jobs]


def _in_common(old: _Files, new: _Files) -> tuple[Values | None, Values | None]:
    """A file that only one run wrote tells nothing of the other."""
    both = old.keys() & new.keys()

    def merged(files: _Files) -> Values | None:
        return {k: v for path in sorted(both or files) for k, v in files[path].items()} or None

    return merged(old), merged(new)
