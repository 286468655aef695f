"""The results that stand for one commit: of each job, the newest across its pipelines. Pure."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

from bot.config import Config, Match
from bot.gitlab import Job
from bot.pipelines.jobs import PipelineJobs, digest


class Assignment(NamedTuple):
    """One job under one suite. It gives a check for each result that the suite finds in it."""

    listing: PipelineJobs
    job: Job
    match: Match
    job_label: str  # the job's name, with as much more as makes it unique
    shares_job: bool  # other suites take the job too
    age: int = 0  # how many runs of the job outrank it; it stands only for parts that those lack

    def name_of(self, match: Match) -> str:
        """Name the check of one result, given the match with its parts filled in."""
        words = [match.values[part] for part in self.match.open_captures if part in match.values]
        if self.shares_job:
            words = [posixpath.splitext(match.golden or match.artifact)[0].rpartition("/")[2]]
            siblings = (other for job, other in self.listing.matched if job is self.job)
            if _stems_repeat(siblings):
                words = [f"{match.artifact} → {match.golden}"]
        return f"{self.job_label} [{', '.join(words)}]" if words else self.job_label


def _stems_repeat(matches: Iterable[Match]) -> bool:
    """Tell whether the goldens' file names may be too few to tell a job's results apart."""
    paths = [match.golden for match in matches]
    stems = {posixpath.splitext(posixpath.basename(path))[0] for path in paths if path}
    return len(stems) < len(paths)


class _Read(Protocol):
    assignment: Assignment
    match: Match


Read = TypeVar("Read", bound=_Read)


def newest_results(results: list[Read]) -> list[Read]:
    """A job may give other parts in each pipeline, one for each platform, say. Keep each once."""

    def name_of(result: Read) -> str:
        return result.assignment.name_of(result.match)

    ages: dict[str, int] = {}
    for result in sorted(results, key=lambda result: result.assignment.age):
        if result.assignment.age == 0 or not result.match.open_captures:
            ages.setdefault(name_of(result), result.assignment.age)
    return [result for result in results if ages.get(name_of(result)) == result.assignment.age]


class Trigger(NamedTuple):
    """A trigger job that could hold matching jobs, and does not."""

    listing: PipelineJobs
    job: Job
    label: str


@dataclass
class Selection:
    commit: str  # of the source branch
    listings: list[PipelineJobs]  # newest first
    assignments: list[Assignment]
    childless: list[Trigger]

    @classmethod
    def of(cls, commit: str, listings: Sequence[PipelineJobs]) -> "Selection":
        ordered = sorted(listings, key=lambda listing: listing.pipeline.id, reverse=True)
        runs = [_Run(s, job) for s in ordered for job, _ in s.matched]
        runs = [run for run in runs if run.job.id not in run.listing.dropped_since]
        # A result of the head alone says nothing of one of a merge that brought in other code.
        of_merge = [run for run in runs if run.listing.tested_more]
        of_head = [run for run in runs if not run.listing.tested_more]
        ages = _ages(of_merge) | _ages(of_head)
        matched = [
            (listing, job, match)
            for listing in ordered
            for job, match in listing.matched
            if ages.get(job.id) == 0 or (job.id in ages and match.open_captures and job.has_result)
        ]
        triggers = _unanswered(ordered, [_Run(listing, job) for listing, job, _ in matched])
        labels = _labels([*(job for _, job, _ in matched), *(job for _, job in triggers)])
        both = {job.key for _, job in of_merge} & {job.key for _, job in of_head}
        labels |= {
            job.id: f"{labels[job.id]} (merged)"
            for _, job in of_merge
            if job.id in labels and job.key in both
        }
        suites = Counter(job.id for _, job, _ in matched)
        return cls(
            commit,
            ordered,
            [
                Assignment(listing, job, match, labels[job.id], suites[job.id] > 1, ages[job.id])
                for listing, job, match in matched
            ],
            [Trigger(listing, job, labels[job.id]) for listing, job in triggers],
        )

    def under(self, config: Config) -> "Selection":
        return Selection.of(self.commit, [listing.under(config) for listing in self.listings])

    def within(self, pipelines: Collection[int]) -> "Selection":
        """Drop the outranked runs of other pipelines, which turned out to add no part."""
        kept = [a for a in self.assignments if a.age == 0 or a.listing.pipeline.id in pipelines]
        return replace(self, assignments=kept)

    @property
    def ran(self) -> list[Assignment]:
        return [assignment for assignment in self.assignments if not assignment.job.not_run]

    @property
    def contributing(self) -> list[PipelineJobs]:
        """These have a result that stands. If none has, it is the newest alone."""
        used = [assignment.listing for assignment in self.ran]
        return [listing for listing in self.listings if listing in used] or self.listings[:1]

    @property
    def newest(self) -> PipelineJobs:
        return self.contributing[0]

    @property
    def config(self) -> Config | None:
        return self.newest.config

    @property
    def results_digest(self) -> str:
        return digest([listing.results_digest for listing in self.listings])


class _Run(NamedTuple):
    listing: PipelineJobs
    job: Job


def _ages(runs: list[_Run]) -> dict[int, int]:
    """Number each job's runs by id, from 0 for the one that stands."""
    by_job: dict[tuple[str, ...], dict[int, _Run]] = {}
    for run in runs:
        by_job.setdefault(run.job.key, {})[run.job.id] = run
    return {
        run.job.id: age
        for of_job in by_job.values()
        for age, run in enumerate(_best_first(list(of_job.values())))
    }


def _best_first(runs: list[_Run]) -> list[_Run]:
    """A run that was cancelled or has not run hides no result of the same code."""
    newest_merge = max(listing.merge_order for listing, _ in runs)

    def rank(run: _Run) -> tuple[bool, int, bool, bool, int]:
        listing, job = run
        runs_or_ran = job.has_result or (job.pending and not listing.is_held(job))
        # A pipeline of the head alone is no older merge, so only its jobs' ids count.
        merge = listing.merge_order or newest_merge
        return runs_or_ran or listing.is_stopped(job), merge, runs_or_ran, not job.not_run, job.id

    return sorted(runs, key=rank, reverse=True)


def _unanswered(listings: list[PipelineJobs], results: list[_Run]) -> list[_Run]:
    """Results from under a trigger answer for it, until it starts or fails again."""

    def is_answered(trigger: _Run) -> bool:
        listing, job = trigger
        chain = (*job.triggers, job.name)
        below = [run for run in results if run.job.triggers[: len(chain)] == chain]
        if job.status == "failed":
            return any(run.job.id > job.id for run in below)
        if listing.is_stopped(job):
            return any(not 0 < run.listing.merge_order < listing.merge_order for run in below)
        return bool(below) and (not job.pending or listing.is_held(job))

    triggers = [_Run(listing, job) for listing in listings for job in listing.childless]
    ages = _ages(triggers)
    return [each for each in triggers if ages[each.job.id] == 0 and not is_answered(each)]


def _labels(jobs: list[Job]) -> dict[int, str]:
    distinct = {job.key: job for job in jobs}
    labels = {key: job.name for key, job in distinct.items()}
    ever_longer: list[Callable[[Job], tuple[object, ...]]] = [
        lambda job: job.triggers[-1:],
        lambda job: (*job.triggers, job.stage),
        lambda job: (job.id,),
    ]
    for qualifiers_of in ever_longer:
        uses = Counter(labels.values())
        for key, job in distinct.items():
            if uses[labels[key]] > 1 and (qualifiers := qualifiers_of(job)):
                labels[key] = f"{job.name} ({' / '.join(map(str, qualifiers))})"
    return {job.id: labels[job.key] for job in jobs}
