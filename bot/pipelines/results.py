"""Each result of a job, read and compared with its golden."""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace

from bot import cpu_budget, patterns
from bot.config import Config, Match, Settings, suites
from bot.errors import (
    ConfigError,
    GitLabError,
    OverLimit,
    ReadError,
    TokenError,
    is_transient,
    shortage,
)
from bot.gitlab import File, Job
from bot.gitlab.lazy_files import LazyFiles
from bot.gitlab.transport import PARALLEL
from bot.gitlab.workers import large_files, workers
from bot.judge import account
from bot.judge.changes import Scope
from bot.judge.check import Evidence, Subject
from bot.judge.comparison import Comparison, compare_resume, compare_with_golden
from bot.pipelines.artifacts import Artifacts, nothing_matches
from bot.pipelines.goldens import goldens_of
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.select import Assignment, CheckId
from bot.readers import Source


@dataclass
class Result:
    """The unit of work: a job, one of its result files, and a golden."""

    assignment: Assignment
    match: Match  # with the captures that its file gave
    evidence: list[Evidence] = field(default_factory=list)  # none if comparison is switched off
    comparison: Comparison | None = None  # None if it has no golden to be compared with
    golden_file: File | None = None
    test_config: bytes | None = None
    transient: bool = False  # reading it again may give more

    @property
    def job(self) -> Job:
        return self.assignment.job

    @property
    def name(self) -> str:
        return self.assignment.name_of(self.match)

    @property
    def subject(self) -> Subject:
        return Subject(self.name, self.job.name, self.match.golden, self.job.url)

    def id_of(self, evidence: Evidence) -> CheckId:
        return CheckId.of(self.job, self.match)._replace(is_resume=evidence.subject.golden is None)

    def leaves_unchecked(self, *evidence: Evidence) -> bool:
        """Tell whether its `evidence` leaves something unchecked with which no report passes."""
        config = self.assignment.listing.config
        judged = [account.UnderSuite(each, self.match.suite) for each in evidence]
        return config is not None and any(e.strict for e in account.within_checks(judged, config))

    def without_numbers(self) -> "Result":
        """Drop what only a refresh needs, so that the runs of 1,500 jobs are not all held."""
        return replace(self, comparison=None, golden_file=None)

    def in_doubt(self, why: str) -> "Result":
        """It is no pass, and no refresh takes it."""
        first, *others = self.evidence
        doubted = replace(first, error=why)
        comparison = Comparison(doubted) if self.comparison else None
        return replace(self, evidence=[doubted, *others], comparison=comparison)

    def settle(self, evidence: Evidence) -> "Result":
        self.comparison, self.evidence = Comparison(evidence), [evidence]
        return self


def read_results(
    assignments: Sequence[Assignment],
    tests_at: str | None = None,
    *,
    keeps_numbers: Callable[[Assignment], bool] = lambda assignment: False,
) -> Iterator[list[Result]]:
    """Yield the results of each assignment, in the order given.

    Goldens are read at the pipeline's commit, as the tests saw them, unless its results are
    carried over. So are the tests' own settings, unless `tests_at` names another commit. Each run
    and golden is let go as soon as it is compared, unless it `keeps_numbers`.
    """
    if not assignments:
        return
    time_left = cpu_budget.CpuBudget(assignments[0].listing.project.connection.limits)
    readers = {
        listing: _Reader(listing, [a for a in assignments if a.listing is listing], tests_at)
        for listing in dict.fromkeys(assignment.listing for assignment in assignments)
    }

    def read(assignment: Assignment) -> list[Result]:
        with time_left.spending():
            return readers[assignment.listing].read(
                assignment, with_numbers=keeps_numbers(assignment)
            )

    with workers(PARALLEL) as pool:
        yield from pool.map(read, assignments)


class _Reader:
    """It reads the jobs of one pipeline, whose goldens it fetches in bulk."""

    def __init__(
        self,
        listing: PipelineJobs,
        assignments: list[Assignment],
        tests_at: str | None,
    ) -> None:
        self._listing, self._config = listing, listing.config or Config()
        sha, repository = listing.pipeline.sha, listing.project.repository
        self._goldens = frozenset[str]()
        try:
            self._goldens = frozenset(goldens_of(listing, self._config))
        except GitLabError:  # the account will say so; only open captures cannot do without it
            if any(assignment.match.open_captures for assignment in assignments):
                raise
        goldens, tests = [], []
        for _, job, match, *_ in assignments:
            paths = [match.golden] if match.golden else match.goldens_among(self._goldens)
            for path in filter(suites.is_plain_path, paths):
                if not job.pending:
                    goldens.append(path)
                if test := self._config.test_config_path(match.suite, path):
                    tests.append(test)
        self._changed = listing.carried.goldens if listing.carried else frozenset()
        unchanged = (path for path in goldens if path not in self._changed)
        self._files = self._later_files = repository.files(sha, [*unchanged, *tests])
        if listing.carried:
            self._later_files = repository.files(listing.carried.to, self._changed & {*goldens})
        self._tests: Mapping[str, File] = self._files
        if tests_at:
            self._tests = ChainMap(repository.files(tests_at, tests), self._files)  # type: ignore[arg-type]

    def _files_with(self, golden: str | None) -> LazyFiles:
        return self._later_files if golden in self._changed else self._files

    def read(self, assignment: Assignment, *, with_numbers: bool) -> list[Result]:
        whole = Result(assignment, assignment.match)
        artifacts = Artifacts(self._listing.project, assignment.job, self._goldens)
        with closing(artifacts):
            try:
                cpu_budget.check()
                matches = self._with_captures(assignment, artifacts)
            except (ReadError, ConfigError, GitLabError, OverLimit, MemoryError) as error:
                return [_unread(whole, error)]
            results = []
            for match in matches:
                is_large = self._files_with(match.golden).is_large(match.golden)
                with large_files if is_large else nullcontext():
                    result = self._result(Result(assignment, match), artifacts)
                    result = result if with_numbers else result.without_numbers()
                results.append(result)
            return results

    def _with_captures(self, assignment: Assignment, artifacts: Artifacts) -> list[Match]:
        match = assignment.match
        if not match.open_captures or not assignment.job.has_result:
            return [match]
        captured = artifacts.captures(match)
        template = match.suite.golden or ""
        if {"job", "slug"} & set(patterns.PLACEHOLDER.findall(template)):
            # These goldens are this job's alone, so each must have its result.
            glob = patterns.path_glob(template, match.values)
            expected = (
                fit.groupdict() for fit in map(glob.fullmatch, sorted(self._goldens)) if fit
            )
            captured = captured + [values for values in expected if values not in captured]
        if not captured:
            raise nothing_matches(match)
        return [match.with_captures(values) for values in captured]

    def _result(self, result: Result, artifacts: Artifacts) -> Result:
        match = result.match
        try:
            cpu_budget.check()
            result.golden_file = self._files_with(match.golden).get(match.golden or "")
            test = self._test_config(result)
            if test and test.problem:
                raise ConfigError(test.problem)
            result.test_config = test.data if test else None
            settings = self._config.settings(match.suite, match.values, result.test_config)
            if settings.skip:
                return _switched_off(result)
            if obstacle := _obstacle(result):
                return result.settle(obstacle)
            self._compare(result, artifacts, settings)
        except (ConfigError, GitLabError, OverLimit, MemoryError) as error:
            return _unread(result, error)
        return result

    def _test_config(self, result: Result) -> File | None:
        path = self._config.test_config_path(result.match.suite, result.match.golden)
        if path is None or not suites.is_plain_path(path):
            return None
        # A result with no golden yet was not known when the files were fetched.
        if path not in self._tests and result.assignment.match.open_captures:
            return self._listing.project.repository.files(self._listing.pipeline.sha, [path]).get(
                path
            )
        return self._tests.get(path)

    def _compare(self, result: Result, artifacts: Artifacts, settings: Settings) -> None:
        match, subject, limits = result.match, result.subject, self._config.limits
        if match.golden:
            file = result.golden_file
            result.comparison = compare_with_golden(
                subject,
                [Source.of(match.golden, file.data)] if file else [],
                lambda options: artifacts.run(match, options, resumed=settings.resume),
                settings,
                limits,
            )
            result.evidence.append(result.comparison.evidence)
        if settings.resume:
            both_runs = functools.partial(artifacts.both_runs, match)
            result.evidence.append(compare_resume(subject, both_runs, settings, limits))
        for evidence in result.evidence:
            evidence.settings |= _settings_of_job(result)
        # Its first check answers for the job's own failure.
        result.evidence[0].job_failed = result.job.status == "failed"
        if result.comparison and result.comparison.evidence.why_no_refresh:
            result.comparison.evidence.why_no_refresh = result.comparison.why_broken(Scope())


def _settings_of_job(result: Result) -> dict[str, str]:
    settings = {
        key: value for key, value in result.match.values.items() if key not in ("job", "slug")
    }
    if result.job.triggers:
        settings["trigger"] = result.job.triggers[-1]
    return settings


def _obstacle(result: Result) -> Evidence | None:
    """Say what keeps a result from being read at all."""
    job, path, file, subject = result.job, result.match.golden, result.golden_file, result.subject
    if job.pending:
        return Evidence(subject, pending="The job has not finished.")
    if job.status == "canceled":
        return Evidence(subject, error="The job was cancelled. Run it again.")
    if path and not suites.is_plain_path(path):
        problem = f"`{path}` is no path in the repository. Rename the job, or change `golden`."
        return Evidence(subject, error=problem)
    if file and file.problem:
        return Evidence(subject, error=file.problem)
    return None


def _switched_off(result: Result) -> Result:
    """Nothing is compared, but a job that crashed is still no pass."""
    if result.job.status == "failed":
        problem = "The job failed, and its test's config switches comparison off. See its log."
        result.evidence = [Evidence(result.subject, error=problem, job_failed=True)]
    return result


def _unread(result: Result, error: Exception) -> Result:
    if isinstance(error, TokenError):
        raise error
    result.transient = is_transient(error) or isinstance(error, MemoryError)
    return result.settle(Evidence(result.subject, error=shortage(error) or str(error)))
