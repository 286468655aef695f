"""Scheduled pipelines of a watched branch that should have compared something, and did not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from bot.config import Config, Match
from bot.errors import Forbidden, NotFound, ReadError
from bot.gitlab import Job, Pipeline, Project
from bot.judge.check import Evidence, Subject
from bot.model.watch import Began
from bot.pipelines.account import without_results
from bot.pipelines.artifacts import Artifacts
from bot.pipelines.branch_runs import list_jobs_of
from bot.pipelines.find import POLL_SCHEDULE
from bot.pipelines.goldens import goldens_at
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.part import Part
from bot.pipelines.select import select_one
from bot.pipelines.watched import RECENT, still_wanted
from bot.text import listed

KEY_START = "gap"  # no digest starts so, which tells a gap from a check's failure in a marker
_UNKNOWN = KEY_START  # the key for pipelines whose schedule GitLab does not name


class Gap(NamedTuple):
    """It lasts until its schedule has a pipeline without one."""

    key: str  # the same for every pipeline of the schedule
    listing: PipelineJobs
    problems: list[Evidence]
    began: Began

    @property
    def ended_ms(self) -> int:
        ends = (job.finished_ms for job in (*self.listing.jobs, *self.listing.triggers))
        return max(ends, default=0) or self.listing.pipeline.updated_ms


@dataclass
class Schedules:
    project: Project
    branch: str
    part: Part
    head: str
    config: Config | None  # at the head, unless it is broken there
    recent: Sequence[PipelineJobs]  # newest first
    known: Mapping[str, Began]  # the failures that the issue has
    shown: Sequence[int]  # and their pipelines

    def gaps(self) -> list[Gap]:
        scheduled = [each for each in self.recent if each.pipeline.is_scheduled]
        if all(_compared(each) and not _stopped(each) and not each.waiting for each in scheduled):
            return []
        gaps, named = [], set[int]()
        for key, pipelines in self._pipelines():
            named.update(pipeline.id for pipeline in pipelines)
            if key:
                gaps.append(self._gap(key, map(self._listing, pipelines)))
        # A schedule that was deleted runs no more, so any later nightly answers for it.
        others = (each for each in scheduled if each.pipeline.id not in named or _compared(each))
        gap = self._gap(_UNKNOWN, others)
        if gap and gap.listing.pipeline.id not in named:
            gaps.append(gap)
        return list(filter(None, gaps))

    def _pipelines(self) -> Iterator[tuple[str | None, list[Pipeline]]]:
        """Yield each schedule's key, which mrbot's own lacks, and its newest pipelines."""
        with suppress(Forbidden, NotFound):
            for schedule in self.project.schedules():
                if schedule.branch == self.branch:
                    key = f"{KEY_START}{schedule.id}"
                    its = self.project.pipelines_of_schedule(schedule, RECENT)
                    own = [each for each in its if each.ref == self.branch and not each.is_child]
                    yield None if schedule.description == POLL_SCHEDULE else key, own

    def _listing(self, pipeline: Pipeline) -> PipelineJobs:
        at_hand = (each for each in self.recent if each.pipeline.id == pipeline.id)
        return next(at_hand, None) or list_jobs_of(self.project, [pipeline], self.part)[0]

    def _gap(self, key: str, listings: Iterable[PipelineJobs]) -> Gap | None:
        """Judge a schedule's newest pipeline that ended, by what its earlier ones compared."""
        listings, began = iter(listings), self.known.get(key)
        for newest in listings:
            if _has_ended(newest):
                if key != _UNKNOWN or _looks_like_tests(newest, self.recent):
                    break
            elif began and newest.pipeline.id in self.shown:
                problem = "It was run again, and has not come to its end."
                return Gap(key, newest, [_of_pipeline(newest, problem)], began)
        else:
            return None
        if _compared(newest) and not _stopped(newest):
            return None
        good, first_bad, ran_without = None, newest, False
        for each in filter(_has_ended, chain(listings, self._last_good(began))):
            if _compared(each) and not _stopped(each):
                good = each
                break
            if _compared(each):  # in part, which still tells what the schedule is for
                good = good or each
            if key != _UNKNOWN or _looks_like_tests(each, self.recent):
                first_bad = each
                ran_without = ran_without or not _stopped(each)
        if ran_without and not (good or _compared(newest)):
            return None  # it is for something else, such as docs
        problems = self._problems(newest, good)
        last_good = good.pipeline.id if good and good.pipeline.id < first_bad.pipeline.id else 0
        began = began or Began(last_good, first_bad.pipeline.id)
        return Gap(key, newest, problems, began) if problems else None

    def _last_good(self, began: Began | None) -> Iterator[PipelineJobs]:
        """A gap may last for longer than the list of its schedule reaches back."""
        if began and began.last_good and (pipeline := self.project.pipeline(began.last_good)):
            yield self._listing(pipeline)

    def _problems(self, listing: PipelineJobs, good: PipelineJobs | None) -> list[Evidence]:
        selection = select_one(listing)
        if self.config:
            selection = still_wanted(selection, self.project, self.head, self.config)
        before = _compared(good) if good else []
        nothing = not _compared(listing)

        def held_tests(trigger: Job) -> bool:
            above = (*trigger.triggers, trigger.name)
            if listing.config and listing.config.names_trigger(above):
                return True
            return any(nothing or job.triggers[: len(above)] == above for job, _ in before)

        triggers = [t for t in selection.childless if held_tests(t.job)]
        of_config, never_ran = without_results(replace(selection, childless=triggers))
        if problems := [*of_config, *never_ran]:
            return problems
        lost = [job.name for job, match in before if nothing and self._is_wanted(job, match)]
        if not (good and lost):
            return []
        problem = (
            f"It compared nothing, but pipeline {good.pipeline.id} compared"
            f" {listed(dict.fromkeys(lost), 5)}. If a job was renamed, change its suite or move its"
            " golden. If it is gone, delete its golden."
        )
        return [_of_pipeline(listing, problem)]

    def _is_wanted(self, job: Job, match: Match) -> bool:
        if self.config is None:
            return True
        if match.suite.golden is None:
            return bool(self.config.matches(job.name, job.stage, job.triggers))
        return bool(match.goldens_among(goldens_at(self.project, self.head, self.config)))


def _of_pipeline(listing: PipelineJobs, problem: str) -> Evidence:
    pipeline = listing.pipeline
    return Evidence(Subject(f"pipeline {pipeline.id}", url=pipeline.url), error=problem)


def _has_ended(listing: PipelineJobs) -> bool:
    """One that somebody cancelled says nothing."""
    status = listing.pipeline.status
    has_begun = listing.jobs or listing.triggers or listing.config_error or status == "failed"
    return bool(has_begun) and not listing.waiting and status != "canceled"


def _compared(listing: PipelineJobs) -> list[tuple[Job, Match]]:
    """List the jobs that ran and have something to be compared with."""
    ran = [(job, match) for job, match in listing.matched if job.has_result]
    if not ran or listing.config is None:
        return []
    goldens = set(goldens_at(listing.project, listing.pipeline.sha, listing.config))
    return [(job, m) for job, m in ran if m.suite.golden is None or m.goldens_among(goldens)]


def _stopped(listing: PipelineJobs) -> bool:
    """Tell whether a failure may have kept a suite's job from running."""
    failed = any(trigger.status == "failed" for trigger in listing.childless)
    return bool(listing.config_error or listing.stopped or failed)


def _looks_like_tests(listing: PipelineJobs, recent: Sequence[PipelineJobs]) -> bool:
    """Without its schedule, only its jobs tell what it is for. A renamed one has results."""
    if _stopped(listing) or _compared(listing) or not (listing.jobs or listing.triggers):
        return True
    matches = {match.artifact: match for each in recent for _, match in each.matched}
    for job in listing.jobs:
        with closing(Artifacts(listing.project, job, ())) as artifacts, suppress(ReadError):
            if any(map(artifacts.captures, matches.values())):
                return True
    return False
