"""The results that stand for one commit: of each job, the newest across its pipelines. Pure."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.config import Config, Match
from bot.gitlab import Job
from bot.pipelines.survey import Survey, digest


class Assignment(NamedTuple):
    """One job under one suite. It gives a check for each result that the suite finds in it."""

    survey: Survey
    job: Job
    match: Match
    job_label: str  # the job's name, with as much more as makes it unique
    shares_job: bool  # other suites take the job too

    def name_of(self, match: Match) -> str:
        """Name the check of one result, given the match with its parts filled in."""
        words = [match.values[part] for part in self.match.open_parts if part in match.values]
        if self.shares_job:
            words = [posixpath.splitext(match.golden or match.artifact)[0].rpartition("/")[2]]
            siblings = (other for job, other in self.survey.matched if job is self.job)
            if _stems_repeat(siblings):
                words = [f"{match.artifact} → {match.golden}"]
        return f"{self.job_label} [{', '.join(words)}]" if words else self.job_label


def _stems_repeat(matches: Iterable[Match]) -> bool:
    """Tell whether the goldens' file names may be too few to tell a job's results apart."""
    paths = [match.golden for match in matches]
    stems = {posixpath.splitext(posixpath.basename(path))[0] for path in paths if path}
    return len(stems) < len(paths)


class Trigger(NamedTuple):
    """A trigger job that could hold matching jobs, and does not."""

    survey: Survey
    job: Job
    label: str


@dataclass
class Standing:
    commit: str  # of the source branch
    surveys: list[Survey]  # newest first
    assignments: list[Assignment]
    childless: list[Trigger]

    @classmethod
    def of(cls, commit: str, surveys: Sequence[Survey]) -> "Standing":
        ordered = sorted(surveys, key=lambda survey: survey.pipeline.id, reverse=True)
        # A result of the head alone says nothing of one of a merge that brought in other code.
        of_merge = [job for s in ordered if s.tested_more for job, _ in s.matched]
        of_head = [job for s in ordered if not s.tested_more for job, _ in s.matched]
        best = _newest(of_merge) | _newest(of_head)
        matched = [(s, job, m) for s in ordered for job, m in s.matched if job.id in best]
        # Results from under a trigger answer for it in every pipeline, until it starts again.
        answered = {job.triggers[:depth] for _, job, _ in matched for depth in (1, 2, 3)}
        best = _newest([job for survey in ordered for job in survey.childless])
        triggers = [
            (survey, job)
            for survey in ordered
            for job in survey.childless
            if job.id in best and (job.pending or (*job.triggers, job.name) not in answered)
        ]
        labels = _labels([*(job for _, job, _ in matched), *(job for _, job in triggers)])
        both = {job.key for job in of_merge} & {job.key for job in of_head}
        labels |= {
            job.id: f"{labels[job.id]} (merged)"
            for job in of_merge
            if job.id in labels and job.key in both
        }
        suites = Counter(job.id for _, job, _ in matched)
        return cls(
            commit,
            ordered,
            [Assignment(s, job, m, labels[job.id], suites[job.id] > 1) for s, job, m in matched],
            [Trigger(survey, job, labels[job.id]) for survey, job in triggers],
        )

    def under(self, config: Config) -> "Standing":
        return Standing.of(self.commit, [survey.under(config) for survey in self.surveys])

    @property
    def ran(self) -> list[Assignment]:
        return [assignment for assignment in self.assignments if not assignment.job.not_run]

    @property
    def contributing(self) -> list[Survey]:
        """These have a result that stands. If none has, it is the newest alone."""
        used = [assignment.survey for assignment in self.ran]
        return [survey for survey in self.surveys if survey in used] or self.surveys[:1]

    @property
    def newest(self) -> Survey:
        return self.contributing[0]

    @property
    def config(self) -> Config | None:
        return self.newest.config

    @property
    def results_digest(self) -> str:
        return digest([survey.results_digest for survey in self.surveys])


def _newest(jobs: list[Job]) -> set[int]:
    """Give the id of each job's newest run. One that was cancelled or never ran hides no result."""
    best: dict[tuple[str, ...], Job] = {}
    for job in sorted(
        jobs, key=lambda job: (job.has_result or job.pending, not job.not_run, job.id)
    ):
        best[job.key] = job
    return {job.id for job in best.values()}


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
