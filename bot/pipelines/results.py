"""The jobs of a survey, each read and compared with its golden."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime

from bot import checks, patterns
from bot.checks import Comparison
from bot.compare import Evidence, Subject
from bot.config import Config, Match, Settings, suites
from bot.errors import ConfigError, GitLabError, ReadError, TokenError
from bot.gitlab import File, Job, Project
from bot.gitlab.archive import Archive
from bot.gitlab.transport import PARALLEL
from bot.model import Run
from bot.pipelines.cache import RunCache
from bot.pipelines.survey import Survey
from bot.readers import ReadOptions, Source, locate


@dataclass
class JobResult:
    job: Job
    match: Match
    comparison: Comparison | None = None  # None if it has no golden to be compared with
    evidence: list[Evidence] = field(default_factory=list)  # none if it is not to be compared
    golden_file: File | None = None
    transient: bool = False  # GitLab failed, so reading it again may give more


@dataclass
class _Artifacts:
    """A job's archive, opened at most once, and not at all if the cache has its runs."""

    home: Project
    job: Job
    match: Match
    cache: RunCache
    stack: ExitStack
    # No `cached_property`: before Python 3.12 its one lock would make downloads take turns.
    _opened: tuple[Archive, list[str]] | None = None

    def _found(self) -> tuple[Archive, list[str]]:
        self._opened = self._opened or self._open()
        return self._opened

    def _open(self) -> tuple[Archive, list[str]]:
        job = self.job
        expired = job.archive_expires_at and job.archive_expires_at < datetime.now(UTC)
        gone = ReadError(
            "The job's artifacts have expired. Run it again, or raise `artifacts:expire_in`."
            if expired
            else "The job uploaded no artifacts. List its results under `artifacts:paths`,"
            " with `artifacts:when: always`."
        )
        if job.archive_size is None:
            raise gone
        try:
            archive = self.stack.enter_context(self.home.archive(job))
        except GitLabError as error:
            raise gone if error.status == 404 else error from None
        glob = patterns.path_glob(self.match.suite.artifact, self.match.values)
        if names := locate.find(archive.names, glob):
            return archive, names
        raise ReadError(
            f"Nothing in the job's artifacts matches `{self.match.artifact}`. Look at the job's"
            " log, and at the suite's `artifact`."
        )

    def _cached(
        self, how: object, options: ReadOptions, read: Callable[[], tuple[Run, ...]]
    ) -> tuple[Run, ...]:
        key = (self.job.id, self.job.finished_at, self.match.artifact, how, options)
        return self.cache.get(key, read)

    def run(self, options: ReadOptions, resumed: bool) -> Run:
        read = locate.read_first_run if resumed else locate.read_run
        return self._cached(resumed, options, lambda: (read(*self._found(), options),))[0]

    def both_runs(self, options: ReadOptions) -> tuple[Run, Run] | None:
        runs = self._cached(
            "both", options, lambda: locate.read_resumed(*self._found(), options) or ()
        )
        return (runs[0], runs[1]) if runs else None


def read_jobs(
    survey: Survey, jobs: Sequence[tuple[Job, Match]], cache: RunCache
) -> Iterator[JobResult]:
    """In the order given. Goldens are read at the pipeline's commit, as the tests saw them."""
    config, names = survey.config or Config(), survey.names()
    paths: list[str] = []
    for job, match in jobs:
        if match.golden and suites.is_plain_path(match.golden):
            beside = config.test_config_path(match.suite, match.golden)
            paths += filter(None, [None if job.pending else match.golden, beside])
    files = survey.home.repository.files(survey.pipeline.sha, paths)

    def read(matched: tuple[Job, Match]) -> JobResult:
        job, match = matched
        result = JobResult(job, match, golden_file=files.get(match.golden or ""))
        subject = Subject(names[job.id], job.name, match.golden, job.url)
        beside = files.get(config.test_config_path(match.suite, match.golden) or "")
        try:
            if beside and beside.problem:
                raise ConfigError(beside.problem)
            settings = config.settings(match.suite, match.values, beside.data if beside else None)
            if not settings.skip:
                with ExitStack() as stack:
                    artifacts = _Artifacts(survey.home, job, match, cache, stack)
                    _compare(result, subject, artifacts, settings, config)
        except TokenError:
            raise
        except (ConfigError, GitLabError) as error:
            result.comparison = checks.failed(subject, str(error))
            result.evidence = [result.comparison.evidence]
            result.transient = isinstance(error, GitLabError) and error.transient
        return result

    pool = ThreadPoolExecutor(PARALLEL)
    try:
        yield from pool.map(read, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _compare(
    result: JobResult, subject: Subject, artifacts: _Artifacts, settings: Settings, config: Config
) -> None:
    job, path, file = result.job, result.match.golden, result.golden_file
    resumed = []
    if job.pending:
        result.comparison = Comparison(Evidence(subject, pending="The job has not finished."))
    elif job.status == "canceled":
        result.comparison = checks.failed(subject, "The job was cancelled. Run it again.")
    elif path and not suites.is_plain_path(path):
        problem = f"`{path}` is no path in the repository. Rename the job, or change `golden`."
        result.comparison = checks.failed(subject, problem)
    elif file and file.problem:
        result.comparison = checks.failed(subject, file.problem)
    else:
        if path:
            golden = [Source.of(path, file.data)] if file else []
            result.comparison = checks.compare(
                subject,
                golden,
                lambda o: artifacts.run(o, settings.resume),
                settings,
                config.limits,
            )
            if job.status == "failed" and result.comparison.check.status in ("pass", "no-golden"):
                result.comparison.evidence.notes.append("The job itself failed; see its log.")
        if settings.resume:
            resumed = [checks.compare_resume(subject, artifacts.both_runs, settings, config.limits)]
    result.evidence = [result.comparison.evidence, *resumed] if result.comparison else resumed
