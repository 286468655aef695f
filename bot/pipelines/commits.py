"""A merge request's pipelines, by the commit that they tested: for the comment, and a refresh."""

import logging
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from bot.errors import Forbidden, NotFound
from bot.gitlab import Pipeline, Project
from bot.gitlab.cache import Kind
from bot.pipelines.jobs import PipelineJobs, list_jobs
from bot.pipelines.part import Part

log = logging.getLogger(__name__)
MOST_PIPELINES = 50
# Finding a merged result's commit takes a request. After this many of other commits, the older
# ones are not searched for the head's.
_MOST_MISSES = 3


_PARENTS = Kind[tuple[str, ...]](10_000)
_WITHOUT_MATCHING_JOBS = Kind[PipelineJobs](5_000)


def merge_parents(project: Project, pipeline: Pipeline) -> tuple[str, ...]:
    """For a merged result these are the target's commit and the source's."""
    return project.cache.get(
        _PARENTS, pipeline.sha, lambda: project.repository.commit(pipeline.sha).parents
    )


def source_commit(project: Project, pipeline: Pipeline) -> str:
    """Return the commit of the source branch that was tested, or else the pipeline's own."""
    if not pipeline.is_merged_result:
        return pipeline.sha
    parents = merge_parents(project, pipeline)
    return parents[1] if len(parents) == 2 else pipeline.sha


class MergeRequestPipelines:
    """It asks GitLab about a pipeline only when that is needed, and only once."""

    def __init__(
        self,
        project: Project,
        pipelines: Sequence[Pipeline],
        head: str | None,
        part: Part,
        listing: Sequence[PipelineJobs] = (),
    ) -> None:
        by_id = {p.id: p for p in (*pipelines, *(each.pipeline for each in listing))}
        self.pipelines = sorted(by_id.values(), key=lambda pipeline: pipeline.id, reverse=True)
        self._project, self._head, self._part = project, head, part
        self._listings: dict[int, PipelineJobs | None] = {
            each.pipeline.id: each for each in listing
        }

    def by_commit(self) -> Iterator[tuple[str, list[PipelineJobs]]]:
        """Yield the head first, even if it has no pipeline, and then the others, newest first."""
        if self._head:
            yield self._head, self.of_commit(self._head)
        for commit in self.commits():
            if commit != self._head:
                yield commit, self.of_commit(commit)

    def commits(self) -> Iterator[str]:
        """Yield those that were tested, newest first. That lists no jobs."""
        seen = set()
        for pipeline in self.pipelines[:MOST_PIPELINES]:
            if (commit := self.commit_of(pipeline)) and commit not in seen:
                seen.add(commit)
                yield commit

    def of_commit(self, commit: str) -> list[PipelineJobs]:
        recent = self.pipelines[:MOST_PIPELINES]
        if commit != self._head:
            recent = list(dropwhile(lambda pipeline: self.commit_of(pipeline) != commit, recent))
        return self._tested(commit, recent)

    def _tested(self, commit: str, pipelines: list[Pipeline]) -> list[PipelineJobs]:
        listings, misses = [], 0
        for pipeline in pipelines:
            if pipeline.is_merged_result and misses >= _MOST_MISSES:
                continue
            if self.commit_of(pipeline) == commit:
                listings.append(self.listing(pipeline))
            elif pipeline.is_merged_result:
                misses += 1
        return [each for each in listings if each]

    def commit_of(self, pipeline: Pipeline) -> str | None:
        """Return None if the pipeline ran in a fork that the token cannot read."""
        try:
            commit = source_commit(self._project.of(pipeline.project_id), pipeline)
        except (Forbidden, NotFound):
            if pipeline.project_id == self._project.id:
                raise
            return None
        if not pipeline.on_train or commit != pipeline.sha:
            return commit
        # A train's commit may be squashed. It holds what the pipeline before it tested.
        earlier = (p for p in self.pipelines if p.id < pipeline.id and not p.on_train)
        before = next(earlier, None)
        return self.commit_of(before) if before else self._head

    def listing(self, pipeline: Pipeline) -> PipelineJobs | None:
        if pipeline.id not in self._listings:
            self._listings[pipeline.id] = self._listing(pipeline)
        return self._listings[pipeline.id]

    def _listing(self, pipeline: Pipeline) -> PipelineJobs | None:
        cache, key = self._project.cache, (pipeline, self._part)
        listing: PipelineJobs | None = cache.recall(_WITHOUT_MATCHING_JOBS, key)
        if listing:
            return listing
        try:
            listing = list_jobs(self._project, pipeline, self._part)
        except (Forbidden, NotFound):
            if pipeline.project_id == self._project.id:
                raise
            log.info("Pipeline %d ran in a fork that the token cannot read.", pipeline.id)
            return None
        # A child can change without its parent.
        if listing.settled and not (listing.matched or listing.triggers or listing.relevant):
            cache.keep(_WITHOUT_MATCHING_JOBS, key, listing)
        return listing
