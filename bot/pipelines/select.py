"""Which run of each job counts: for a commit across its pipelines, or for a branch. Pure."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from bot.config import Config, Match
from bot.gitlab import Job, Pipeline
from bot.pipelines.jobs import PipelineJobs, digest, has_expired, last_result

KEY_LENGTH = 8


class CheckId(NamedTuple):
    """What makes a check the same one in another pipeline."""

    job: str
    place: str  # the golden's path, or else the artifact's
    is_resume: bool  # it has no golden
    triggers: tuple[str, ...] = ()  # they decide only where several jobs are otherwise alike

    @classmethod
    def of(cls, job: Job, match: Match) -> "CheckId":
        return cls(job.name, match.golden or match.artifact, match.golden is None, job.triggers)

    @property
    def anywhere(self) -> "CheckId":
        return self._replace(triggers=())

    @property
    def key(self) -> str:
        """Issues store it, so it must never change."""
        return digest((self.job, self.place, self.is_resume))[:KEY_LENGTH]


class Merge(NamedTuple):
    """How a merged result's code differs from that of its commit's other pipelines."""

    order: int = 0  # the same for merges with one commit of the target, and higher for later ones
    tested_more: bool = False  # it holds newer commits of the target; another tested the head alone
    dropped: frozenset[int] = frozenset()  # its jobs that a later merge has no use for


Merges = Mapping[int, Merge]  # by the id of a pipeline


class Assignment(NamedTuple):
    """One job under one suite. It gives a check for each result that the suite finds in it."""

    listing: PipelineJobs
    job: Job
    match: Match
    job_label: str  # the job's name, with as much more as makes it unique
    shares_job: bool  # other suites take the job too
    # A job with open captures may give other results in each pipeline, so older runs are read too.
    test: Hashable = None  # the same for all runs of the job
    rank: int = 0  # of the runs that give one result, the lowest counts
    is_outranked: bool = False  # it counts only for results that the newer runs lack

    def name_of(self, match: Match) -> str:
        """Name the check of one result, given the match with its captures filled in."""
        words = [match.values[name] for name in self.match.open_captures if name in match.values]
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
    transient: bool


Read = TypeVar("Read", bound=_Read)


def newest_results(results: list[Read]) -> list[Read]:
    """Keep each result once. Only reading a job tells which it gives, such as one a platform."""

    def key(result: Read) -> Hashable:
        return result.assignment.test, result.match.golden, result.match.artifact

    def has_a_say(result: Read) -> bool:
        """An outranked run that gave nothing has none, unless GitLab failed to serve it."""
        gave_nothing = bool(result.match.open_captures) and not result.transient
        return not (result.assignment.is_outranked and gave_nothing)

    results = list(filter(has_a_say, results))
    best: dict[Hashable, int] = {}
    for result in sorted(results, key=lambda result: result.assignment.rank):
        best.setdefault(key(result), result.assignment.rank)
    return [
        result
        for result in results
        if result.assignment.rank == best[key(result)] or not result.assignment.match.open_captures
    ]


class Trigger(NamedTuple):
    """A trigger job that could hold matching jobs, and does not."""

    listing: PipelineJobs
    job: Job
    label: str


@dataclass(frozen=True)
class Selection:
    commit: str  # of the source branch
    listings: list[PipelineJobs]  # newest first
    assignments: list[Assignment]
    childless: list[Trigger]
    merges: Merges = field(default_factory=dict)

    def under(self, config: Config) -> "Selection":
        return select(self.commit, [each.under(config) for each in self.listings], self.merges)

    def within(self, pipelines: Collection[int]) -> "Selection":
        """Drop the outranked runs of other pipelines, which turned out to add no result."""
        return self.only(lambda a: not a.is_outranked or a.listing.pipeline.id in pipelines)

    def only(self, is_kept: Callable[[Assignment], bool]) -> "Selection":
        return replace(self, assignments=list(filter(is_kept, self.assignments)))

    def other_attempts(self, assignment: Assignment) -> list[Job]:
        """List the job's other runs with a result on the same code, newest first."""
        own = assignment.job
        runs = self._attempts.get((self._code_of(assignment.listing), own.key), {})
        newest_first = (runs[number] for number in sorted(runs, reverse=True))
        return [job for job in newest_first if job.has_result and job.id != own.id]

    def _code_of(self, listing: PipelineJobs) -> Hashable:
        """Two merges of the same two commits are the same code, whatever their ids."""
        merge = self.merges.get(listing.pipeline.id)
        tested = listing.carried.tested if listing.carried else self.commit
        return (tested, merge.order) if merge else listing.pipeline.sha

    @cached_property
    def _attempts(self) -> dict[object, dict[int, Job]]:
        attempts: dict[object, dict[int, Job]] = {}
        for listing in self.listings:
            for job in listing.jobs:
                runs = attempts.setdefault((self._code_of(listing), job.key), {})
                runs.update((attempt.id, attempt) for attempt in (*job.earlier, job))
        return attempts

    @property
    def ran(self) -> list[Assignment]:
        return [assignment for assignment in self.assignments if not assignment.job.not_run]

    @property
    def contributing(self) -> list[PipelineJobs]:
        """These have a result that counts. If none has, it is the newest alone."""
        used = [assignment.listing for assignment in self.ran]
        return [listing for listing in self.listings if listing in used] or self.listings[:1]

    @property
    def carried(self) -> list[PipelineJobs]:
        """These are of earlier commits, since which only goldens have changed."""
        return [listing for listing in self.listings if listing.carried]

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
    merge: Merge


def select(
    commit: str, listings: Sequence[PipelineJobs], merges: Merges | None = None
) -> Selection:
    """For one commit, the newest run of each job counts, and a newer merge outweighs an older."""
    merges = merges or {}
    ordered = sorted(listings, key=lambda listing: listing.pipeline.id, reverse=True)
    merge_of = {listing: merges.get(listing.pipeline.id, Merge()) for listing in ordered}
    matched = [
        (_Run(listing, job, merge_of[listing]), match)
        for listing in ordered
        for job, match in listing.matched
        if job.id not in merge_of[listing].dropped
    ]
    # A result of the head alone says nothing of one of a merge that brought in other code.
    of_merge = [run for run, _ in matched if run.merge.tested_more]
    of_head = [run for run, _ in matched if not run.merge.tested_more]
    ages = _ages(of_merge) | _ages(of_head)
    matched = [
        (run, match)
        for run, match in matched
        if ages[run.job.id] == 0 or (match.open_captures and run.job.has_result)
    ]
    runs = [run for run, _ in matched]
    childless = [_Run(each, job, merge_of[each]) for each in ordered for job in each.childless]
    triggers = _unanswered(childless, runs)
    labels = _labels([run.job for run in (*runs, *triggers)])
    both = {run.job.key for run in of_merge} & {run.job.key for run in of_head}
    suites = Counter(run.job.id for run in runs)
    assignments = []
    for (listing, job, merge), match in matched:
        label = labels[job.id] + (" (merged)" if merge.tested_more and job.key in both else "")
        age = ages[job.id]
        assignments.append(
            Assignment(listing, job, match, label, suites[job.id] > 1, label, age, age > 0)
        )
    unanswered = [Trigger(listing, job, labels[job.id]) for listing, job, _ in triggers]
    return Selection(commit, ordered, assignments, unanswered, merges)


def select_one(listing: PipelineJobs) -> Selection:
    return select(listing.pipeline.sha, [listing])


def select_for_branch(
    listings: Sequence[PipelineJobs], failing_jobs: Collection[int], *, with_expired: bool = False
) -> list[Selection]:
    """For a branch, each check counts in its newest pipeline. `listings` are newest first."""
    selections, newer = [], dict[Hashable, list[Pipeline]]()
    for listing in listings:
        pipeline, jobs, outranked, ran, upheld = listing.pipeline, {}, {}, set[Hashable](), set()
        namesakes = Counter(_on_a_branch(job, match) for job, match in listing.matched)
        for job, match in listing.matched:
            result, check = last_result(job), _on_a_branch(job, match)
            if result is None:
                continue
            # What has expired is too old to be news, and ends no failure that is known.
            if has_expired(result) and not (with_expired or result.id in failing_jobs):
                continue
            ran |= {check, (check, job.key)}
            rivals = newer.get((check, job.key) if namesakes[check] > 1 else check, [])
            is_outranked = bool(rivals)
            # A run by hand or by a trigger may be an experiment, and mends nothing in its commit.
            only_tried = all(p.sha == pipeline.sha and not p.is_branchs_own for p in rivals)
            if rivals and only_tried and (pipeline.is_branchs_own or result.id in failing_jobs):
                is_outranked = False
                upheld.add(result.id)
            # A newer run may give other results, and so say nothing of one that is known to fail.
            if not is_outranked or (match.open_captures and failing_jobs):
                jobs[result.id], outranked[result.id, id(match.suite)] = result, is_outranked
        for each_ran in ran:
            newer.setdefault(each_ran, []).append(pipeline)
        own = select_one(replace(listing, jobs=list(jobs.values()), triggers=[]))
        assignments = [
            each._replace(
                test=each.job.id if each.job.id in upheld else each.job.name,
                rank=-pipeline.id,
                is_outranked=outranked[key],
            )
            for each in own.assignments
            if (key := (each.job.id, id(each.match.suite))) in outranked
        ]
        if assignments:
            selections.append(replace(own, assignments=assignments))
    return selections


def _on_a_branch(job: Job, match: Match) -> CheckId:
    """A job that moves under another trigger job and keeps its golden is the same test."""
    check = CheckId.of(job, match)
    return check.anywhere if match.golden else check


def _ages(runs: list[_Run]) -> dict[int, int]:
    """Number each job's runs by id, from 0 for the one that counts."""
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
    newest_merge = max(run.merge.order for run in runs)

    def rank(run: _Run) -> tuple[bool, int, bool, bool, int]:
        listing, job, _ = run
        runs_or_ran = job.has_result or (job.pending and not listing.is_held(job))
        # A pipeline of the head alone is no older merge, so only its jobs' ids count.
        merge = run.merge.order or newest_merge
        return runs_or_ran or listing.is_stopped(job), merge, runs_or_ran, not job.not_run, job.id

    return sorted(runs, key=rank, reverse=True)


def _unanswered(triggers: list[_Run], results: list[_Run]) -> list[_Run]:
    """Results from under a trigger answer for it, until it starts or fails again."""

    def is_answered(trigger: _Run) -> bool:
        listing, job, merge = trigger
        chain = (*job.triggers, job.name)
        below = [run for run in results if run.job.triggers[: len(chain)] == chain]
        if job.status == "failed":
            return any(run.job.id > job.id for run in below)
        if listing.is_stopped(job):
            return any(not 0 < run.merge.order < merge.order for run in below)
        return bool(below) and (not job.pending or listing.is_held(job))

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
