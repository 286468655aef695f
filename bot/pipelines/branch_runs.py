"""Chosen jobs' runs in a branch's own pipelines, read within a budget of requests."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.config import Match
from bot.errors import OverBudget
from bot.gitlab import Job, Pipeline, Project
from bot.gitlab.cache import Kind
from bot.judge.check import conclude_all
from bot.limits import MB
from bot.model import Check
from bot.pipelines.find import pipelines_of
from bot.pipelines.jobs import PipelineJobs, digest, list_jobs
from bot.pipelines.part import Part
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Assignment, CheckId, select_for_branch

BUDGET = 600  # requests to GitLab; those to object storage are not counted
_FOR_A_JOB = 5  # at most, as a rule: three ranges of its archive, its golden and its test's config
_FOR_A_PIPELINE = 60  # kept in hand for the lists of its jobs, its children's and its goldens
_PAGE = 100
SPENT = f"The look-up stops at {BUDGET} requests."


class BranchRun(NamedTuple):
    pipeline: Pipeline
    job: Job
    check: Check
    transient: bool  # reading it again may give more
    in_part: bool  # it left something unchecked with which no report passes


class _Read(NamedTuple):
    results: list[Result]
    requests: float  # its share of those of its batch


def _size(read: _Read) -> int:
    evidence = (each for result in read.results for each in result.evidence)
    metrics = [metric for each in evidence for metric in each.metrics]
    points = sum(len(metric.curve.steps) for metric in metrics if metric.curve)
    return 1000 + 500 * len(metrics) + 32 * points


_LISTINGS = Kind[PipelineJobs](200)
_RESULTS = Kind(64 * MB, _size)


def pipelines_up_to(project: Project, branch: str, commit: str, most: int) -> list[Pipeline]:
    """List the branch's own pipelines at or before a commit, those of the newest commit first.

    Only if it has none are the others listed, such as those that somebody started by hand.
    """
    listed = pipelines_of(project, branch, _PAGE)
    if not listed:
        return []
    commits = project.repository.recent_commits(commit, _PAGE)
    age = {each.sha: index for index, each in enumerate(commits)}
    if len(listed) > _PAGE // 2 and sum(p.sha in age and p.is_branchs_own for p in listed) < most:
        listed = pipelines_of(project, branch, 5 * _PAGE)  # the branch has moved far on
    reached = sorted((p for p in listed if p.sha in age), key=lambda p: (age[p.sha], -p.id))
    return ([each for each in reached if each.is_branchs_own] or reached)[:most]


def states_of(pipelines: Sequence[Pipeline]) -> str:
    return digest([(each.id, each.status, each.updated_ms) for each in pipelines])


def list_jobs_of(project: Project, pipelines: Sequence[Pipeline], part: Part) -> list[PipelineJobs]:
    """A pipeline whose jobs have all ended is listed again only if it, or a child, has changed."""
    known = {p: kept for p in pipelines if (kept := project.cache.recall(_LISTINGS, (p, part)))}
    children = {child.id: child for kept in known.values() for child in kept.children}
    if children:
        parents = [pipeline for pipeline, kept in known.items() if kept.children]
        since = min(child.updated_ms for child in children.values())
        listed = project.children_updated(parents, since)
        changed = {
            c.id for c in listed if c.id in children and c.updated_ms > children[c.id].updated_ms
        }
        known = {p: s for p, s in known.items() if changed.isdisjoint(c.id for c in s.children)}
    listings = []
    for pipeline in pipelines:
        if pipeline in known:
            listings.append(replace(known[pipeline], project=project))
            continue
        listings.append(list_jobs(project, pipeline, part))
        if listings[-1].settled or pipeline.status == "manual":
            project.cache.keep(_LISTINGS, (pipeline, part), listings[-1])
    return listings


class Reader:
    """It serves one look-up, and counts the requests of that alone.

    A remembered run counts as what it once cost. So a look-up goes equally far in every process,
    and a second one for the same jobs does not spend the budget again on older runs.
    """

    def __init__(self, project: Project, part: Part, spare: int = 0) -> None:
        """It leaves `spare` requests for later look-ups."""
        self.project = project.counted(BUDGET)
        self._part, self._spare = part, spare
        self._saved = 0.0

    @property
    def spent(self) -> int:
        return self.project.connection.count + round(self._saved)

    @property
    def _left(self) -> int:
        return BUDGET - self._spare - self.spent

    def list_jobs(self, pipeline: Pipeline) -> PipelineJobs:
        if self._left < _FOR_A_PIPELINE:
            raise OverBudget(SPENT)
        [listing] = list_jobs_of(self.project, [pipeline], self._part)
        if listing.config_error:
            raise listing.config_error
        return listing

    def runs_in(
        self, listing: PipelineJobs, wanted: Collection[CheckId]
    ) -> Iterator[tuple[CheckId, BranchRun]]:
        """Judge each by the pipeline's own golden and rules. Raise `OverBudget` part of the way."""
        results, read_all = self.results_of(_assignments_for(wanted, listing))
        pairs = [(result, evidence) for result in results for evidence in result.evidence]
        checks = conclude_all(evidence for _, evidence in pairs).checks
        runs: dict[CheckId, list[BranchRun]] = {}
        unread: list[tuple[Result, BranchRun]] = []
        for (result, evidence), check in zip(pairs, checks, strict=True):
            in_part = result.leaves_unchecked(evidence)
            run = BranchRun(listing.pipeline, result.job, check, result.transient, in_part)
            runs.setdefault(result.id_of(evidence).anywhere, []).append(run)
            if evidence.error and not evidence.metrics:
                unread.append((result, run))
        for each in wanted:
            rivals = runs.get(each.anywhere) or [
                run for result, run in unread if _may_give(result.job, result.match, each.anywhere)
            ]
            if len(rivals) > 1 or not read_all:
                rivals = [run for run in rivals if run.job.triggers == each.triggers]
            if len(rivals) == 1:
                yield each, rivals[0]
        if not read_all:
            raise OverBudget(SPENT)

    def results_of(
        self, assignments: Sequence[Assignment], keep: int = 0
    ) -> tuple[list[Result], bool]:
        """Read what the budget allows, less `keep`. Also tell whether that was all."""
        results, unread = [], []
        for assignment in assignments:
            if known := self.project.cache.recall(_RESULTS, self._key(assignment)):
                results += known.results
                self._saved += known.requests
            else:
                unread.append(assignment)
        while unread:
            number = (self._left - keep - _FOR_A_PIPELINE // 2) // _FOR_A_JOB
            if number <= 0:
                return results, False
            batch, unread = unread[:number], unread[number:]
            read = self._read(batch)
            if self.project.connection.count >= BUDGET:  # archives of many results cut it short
                return [*results, *(result for result in read if not result.transient)], False
            results += read
        return results, True

    def _read(self, batch: list[Assignment]) -> list[Result]:
        before = self.project.connection.count
        by_job = list(read_results(batch))
        whole = {
            self._key(assignment): results
            for assignment, results in zip(batch, by_job, strict=True)
            if not any(result.transient for result in results)
        }
        requests = self.project.connection.count - before
        for key, results in whole.items():
            self.project.cache.keep(_RESULTS, key, _Read(results, requests / len(whole)))
        return [result for results in by_job for result in results]

    def _key(self, assignment: Assignment) -> object:
        match = assignment.match
        return assignment.job.id, match.artifact, match.golden, self._part


def _assignments_for(wanted: Collection[CheckId], listing: PipelineJobs) -> list[Assignment]:
    def is_wanted(assignment: Assignment) -> bool:
        match = assignment.match
        places = {each.place for each in wanted if each.job == assignment.job.name}
        return bool(places) and bool(match.golden in (None, *places) or match.open_captures)

    selections = select_for_branch([listing], (), with_expired=True)
    return [each for selection in selections for each in selection.only(is_wanted).assignments]


def _may_give(job: Job, match: Match, wanted: CheckId) -> bool:
    """A job that was not read stands for all its results, and for its resume check."""
    is_its_place = wanted.place == match.artifact or bool(match.goldens_among([wanted.place]))
    return job.name == wanted.job and is_its_place
