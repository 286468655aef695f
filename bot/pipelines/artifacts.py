"""A job's results in its archive."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from bot import cpu_budget, patterns
from bot.config import Match
from bot.errors import NotFound, ReadError
from bot.gitlab import Job, Project
from bot.gitlab.archive import Archive
from bot.gitlab.cache import Kind
from bot.limits import MB
from bot.model import Run, Unchecked
from bot.readers import ReadOptions, locate
from bot.text import listed

Runs = tuple[Run, ...]
_BYTES_A_POINT = 120  # a dict entry, its int and its float
_MOST_DESCRIPTIONS = 10


def _size(runs: Runs) -> int:
    size = 1000
    for run in runs:
        size += _BYTES_A_POINT * sum(len(metric.values) + 5 for metric in run.metrics.values())
        content = len(run.content or b"")
        size += 8 * content if run.rows else content  # rows hold parsed records
    return size


_RUNS = Kind(256 * MB, _size)
_CAPTURES = Kind[list[dict[str, str]]](10_000)


class _Located(NamedTuple):
    names: list[str]
    passed_over: list[Unchecked]


class Artifacts:
    """The archive is opened at most once, and not at all if the cache has what is asked for."""

    def __init__(self, project: Project, job: Job, goldens: Collection[str]) -> None:
        self._project, self._job, self._goldens = project, job, goldens
        self._stack = ExitStack()
        self._opened: Archive | None = None

    def close(self) -> None:
        self._stack.close()

    @property
    def _archive(self) -> Archive:
        if self._opened is None:
            if self._job.archive_size is None:
                raise self._gone()
            try:
                self._opened = self._stack.enter_context(self._project.archive(self._job))
            except NotFound:
                raise self._gone() from None
        return self._opened

    def _gone(self) -> ReadError:
        if self._job.is_past_expiry:
            return ReadError(
                "The job's artifacts have expired. Run it again, or raise `artifacts:expire_in`."
            )
        return ReadError(
            "The job uploaded no artifacts. List its results under `artifacts:paths`,"
            " with `artifacts:when: always`."
        )

    def _candidates(self, match: Match) -> list[str]:
        """Leave out copies of goldens, which would always match, unless `artifact` names one."""
        artifact = match.artifact.removeprefix("./")
        described = set(self._described(match))
        names = [name for name in self._archive.names if name not in described]
        if not any(mark in match.suite.artifact for mark in "*?"):
            return names
        own = match.golden or ""

        def is_golden(name: str) -> bool:
            is_copy = "/" in own and name.endswith(f"/{own}")
            return name != artifact and (name == own or is_copy or name in self._goldens)

        return [name for name in names if not is_golden(name)]

    def _described(self, match: Match) -> list[str]:
        artifact, globs = match.artifact.removeprefix("./"), match.environment
        fitting = (name for glob in globs for name in filter(glob.fullmatch, self._archive.names))
        return sorted(set(fitting) - {artifact})

    def environment(self, match: Match) -> dict[str, bytes]:
        """Read the files that describe the run."""
        sources = (self._archive.source(name) for name in self._described(match))
        files = {}
        for source in islice((each for each in sources if each.size <= MB), _MOST_DESCRIPTIONS):
            with source.open() as stream:
                files[source.name] = stream.read(MB)
        return files

    def captures(self, match: Match) -> list[dict[str, str]]:
        """List the values that the open captures of `artifact` take in this archive."""

        def read() -> list[dict[str, str]]:
            glob = patterns.path_glob(match.suite.artifact, match.values)
            names = [name for name in self._candidates(match) if not locate.is_second_run(name)]
            folders = {str(folder) for name in names for folder in PurePosixPath(name).parents}
            paths = sorted({*names, *folders}, key=patterns.numeric_order)
            captures = (fit.groupdict() for fit in map(glob.fullmatch, paths) if fit)
            distinct = {tuple(values.items()): values for values in captures}.values()
            return [values for values in distinct if self._matches(match.with_captures(values))]

        key = self._job.id, match.artifact, match.environment
        return self._project.cache.get(_CAPTURES, key, read)

    def _matches(self, match: Match) -> list[list[str]]:
        cpu_budget.check()
        glob = patterns.path_glob(match.suite.artifact, match.values)
        return locate.find_all(self._candidates(match), glob)

    def _locate(self, match: Match) -> _Located:
        matches = self._matches(match)
        if not matches:
            raise nothing_matches(match)
        *earlier, last = matches
        if match.suite.pick == "last":
            return _Located(last, [])
        reason = (
            f"matches `{match.artifact}` too, but only {listed(last, 1)} is read; put a capture in"
            " `artifact` to check each, or set `pick: last`"
        )
        names = (names[0] for names in earlier if not locate.is_second_run(names[0]))
        return _Located(last, [Unchecked("file", name, reason, in_view=True) for name in names])

    def _cached(self, match: Match, how: object, read: Callable[[], Runs]) -> Runs:
        where = self._job.id, self._job.finished_at, match.artifact, match.golden, match.suite.pick
        cache = self._project.cache
        return (
            cache.get(_RUNS, (where, match.environment, how), read) if cache.keeps_runs else read()
        )

    def run(self, match: Match, options: ReadOptions, *, resumed: bool) -> Run:
        def read() -> Runs:
            names, passed_over = self._locate(match)
            read_run = locate.read_first_run if resumed else locate.read_run
            run = read_run(self._archive, names, options)
            if not (resumed and "run_1" in run.source):  # then the other match is the second run
                run.unchecked += passed_over
            return (run,)

        return self._cached(match, (resumed, options), read)[0]

    def both_runs(self, match: Match, options: ReadOptions) -> tuple[Run, Run] | None:
        def read() -> Runs:
            return locate.read_resumed(self._archive, self._locate(match).names, options) or ()

        runs = self._cached(match, ("both", options), read)
        return (runs[0], runs[1]) if runs else None


def nothing_matches(match: Match) -> ReadError:
    return ReadError(
        f"Nothing in the job's artifacts matches `{match.artifact}`, copies of goldens aside. Look"
        " at the job's log, and at the suite's `artifact`."
    )
