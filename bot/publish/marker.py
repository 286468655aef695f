"""What a comment is about. Its hidden first line is all the state that mrbot keeps."""

from dataclasses import dataclass, fields, replace
from typing import Any

from bot.gitlab import Pipeline, Project
from bot.pipelines.reporting import Reported
from bot.pipelines.survey import Survey, digest
from bot.publish.own_notes import Marked


@dataclass(frozen=True)
class Marker:
    pipeline: int
    newest: int  # the id of the newest job
    ended: int  # how many jobs had ended
    results: str = ""  # of the matching jobs; empty if the report should be made again
    jobs: str = ""  # of all jobs
    stamp: str = ""  # of the pipeline and its children; empty until every job has ended
    status: str = ""  # the commit status that goes with the report
    commit: str = ""  # the tested one
    verdict: str = ""  # or `empty`, with no check at all; or `old`, a pass that the branch has left
    until: int = 0  # when the last job shown ended; 0 if no refresh is on offer
    since: int = 0  # the newest note at the time when `until` last moved
    before: int = 0  # `until`, for that note and older ones

    @classmethod
    def of(cls, reported: Reported, stamp: str, status: str) -> "Marker":
        survey, report = reported.survey, reported.report
        marker = cls(
            survey.pipeline.id,
            *survey.progress,
            status=status,
            commit=report.pipeline.sha if report.pipeline else "",
            verdict=report.verdict if report.checks else "empty",
            until=max(job.finished_ms for job, _ in survey.matched) if report.refreshable else 0,
        )
        return marker.current_for(survey, stamp) if reported.complete else marker

    def current_for(self, survey: Survey, stamp: str) -> "Marker":
        newest, ended = survey.progress
        return replace(
            self,
            newest=newest,
            ended=ended,
            results=survey.results_digest,
            jobs=survey.jobs_digest,
            stamp=stamp if survey.settled and not survey.own_config else "",
        )

    def after(self, stored: "Marker", newest_note: int) -> "Marker":
        """Remember what the authors of the notes so far were offered."""
        if stored.commit != self.commit:
            return self
        if stored.until != self.until:
            return replace(self, since=newest_note, before=stored.until)
        return replace(self, since=stored.since, before=stored.before)

    def offered_until(self, note: int) -> int:
        return self.before if note <= self.since else self.until

    @classmethod
    def read(cls, comment: Marked) -> "Marker":
        values: dict[str, Any] = {
            f.name: comment.number(f.name) if f.type is int else comment.fields.get(f.name, "")
            for f in fields(cls)
        }
        return cls(**values)

    def beats(self, other: "Marker") -> bool:
        """The later wins; but of two pipelines of one commit, the one that has any results."""
        twins = self.commit == other.commit and self.pipeline != other.pipeline
        if twins and (self.verdict == "empty") != (other.verdict == "empty"):
            return other.verdict == "empty"
        mine, theirs = ((m.pipeline, m.newest, m.ended) for m in (self, other))
        return mine > theirs


def stamp_of(home: Project, pipeline: Pipeline) -> str:
    """One request that shows whether a finished pipeline was touched. Take it before its jobs."""
    children = home.children(pipeline)
    return digest(sorted((p.id, p.status, p.updated_at) for p in (pipeline, *children)))
