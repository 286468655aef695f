"""Why the results of a commit no longer tell of the merge."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from bot.errors import NotFound
from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.pipelines.commits import merge_parents
from bot.pipelines.goldens import changed_between
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.select import Selection
from bot.pipelines.target import merged_with_former_target, predates_target
from bot.text import listed


class Staleness(NamedTuple):
    reasons: list[str]
    voids_a_pass: bool  # what was compared is not what would be merged


def moved_on(head: str) -> str:
    return f"The branch has moved on to `{head[:8]}`, of which nothing has been compared."


def staleness(
    project: Project, mr: MergeRequest, notes: Sequence[Note], selection: Selection
) -> Staleness:
    pipelines = [listing.pipeline for listing in selection.contributing]
    target = f"`{mr.target_branch}`"
    if any(merged_with_former_target(project, mr, each, notes) for each in pipelines):
        reason = f"It tested a merge with a former target, not with {target}. Run a new pipeline."
        return Staleness([reason], voids_a_pass=True)
    by_pipeline = changed_on_target(project, mr, selection)
    if changed := sorted(set().union(*by_pipeline.values())):
        reason = (
            f"Since it was tested, {target} has changed {listed(changed, 3)}. Run a new pipeline."
        )
        return Staleness([reason], voids_a_pass=True)
    if all(predates_target(pipeline, notes) for pipeline in pipelines):
        reason = f"The target branch became {target} after it was tested. Run a new pipeline."
        return Staleness([reason], voids_a_pass=False)
    return Staleness([], voids_a_pass=False)


def watched_roots(project: Project, selection: Selection) -> tuple[str, ...]:
    """Only a merged result was compared with the target branch's goldens."""
    merged = [s for s in selection.contributing if _is_merge_here(project, s.pipeline)]
    return tuple(sorted({root for s in merged if s.config for root in s.config.golden_roots}))


def _is_merge_here(project: Project, pipeline: Pipeline) -> bool:
    return pipeline.is_merged_result and pipeline.project_id == project.id


def changed_on_target(
    project: Project, mr: MergeRequest, selection: Selection
) -> dict[PipelineJobs, set[str]]:
    """List the goldens that each merged result was compared with, and the target has changed."""
    roots = set(watched_roots(project, selection))
    target = project.repository.branch(mr.target_branch) if roots else None
    if target is None:
        return {}
    changed: dict[PipelineJobs, set[str]] = {}
    for listing in selection.contributing:
        if not _is_merge_here(project, listing.pipeline):
            continue
        merged_with = merge_parents(project, listing.pipeline)[0]
        paths = changed_between(project, merged_with, target.head, roots)
        if paths and listing.pipeline.on_train:  # what the cars ahead change is not there yet
            with suppress(NotFound):
                base = project.repository.merge_base(merged_with, target.head)
                paths &= changed_between(project, base, target.head, roots)
        matches = (each.match for each in selection.ran if each.listing is listing)
        changed[listing] = {path for match in matches for path in match.goldens_among(paths)}
    return changed
