"""How a visit sees cheaply that the comment is still current."""

from collections.abc import Hashable, Sequence
from typing import Any

from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.judge.other_runs import Listed
from bot.pipelines.branch_runs import pipelines_up_to, states_of
from bot.pipelines.jobs import PipelineJobs, digest
from bot.pipelines.part import Part
from bot.pipelines.target import retargeted_at
from bot.publish.marker import Fingerprint

# What was read of the target branches: their configs, and digests of their goldens. A poller
# shares it for one round.
OfTargets = dict[tuple[str, Hashable], Any]


def digest_of(
    mr: MergeRequest, notes: Sequence[Note], pipelines: Sequence[Pipeline], part: Part
) -> str:
    states = sorted((pipeline.id, pipeline.status, pipeline.updated_ms) for pipeline in pipelines)
    return digest(mr.sha, mr.target_branch, retargeted_at(notes), states, config_digest(part))


def config_digest(part: Part) -> str | None:
    return digest(part.given_config.file.model_dump_json()) if part.given_config else None


def completed(begun: Fingerprint, listings: Sequence[PipelineJobs]) -> Fingerprint | None:
    """Return None while any job may still change. `begun` must be older than the listings."""
    if not all(listing.settled for listing in listings):
        return None
    parents = tuple(listing.pipeline.id for listing in listings if listing.children)
    updates = [child.updated_ms for listing in listings for child in listing.children]
    children_at = max([begun.children_at, *updates]) if parents else 0
    return begun._replace(parents=parents, children_at=children_at)


def children_updated_at(
    project: Project, fingerprint: Fingerprint, pipelines: Sequence[Pipeline]
) -> int:
    """A retry in a child leaves no sign on its parent."""
    parents = [pipeline for pipeline in pipelines if pipeline.id in fingerprint.parents]
    latest = fingerprint.children_at
    for project_id in {parent.project_id for parent in parents}:
        there = [parent for parent in parents if parent.project_id == project_id]
        for child in project.of(project_id).children_updated(there, fingerprint.children_at):
            latest = max(latest, child.updated_ms)
    return latest


def target_runs_hold(project: Project, branch: str, listed: Listed, shared: OfTargets) -> bool:
    key = branch, (listed.base, listed.most)
    if key not in shared:
        shared[key] = states_of(pipelines_up_to(project, branch, listed.base, listed.most))
    return bool(shared[key] == listed.digest)


def target_goldens(project: Project, branch: str, roots: tuple[str, ...], shared: OfTargets) -> str:
    """Return a digest that changes with anything in those folders, for one request."""
    if (branch, roots) not in shared:
        ref, repository = f"refs/heads/{branch}", project.repository
        entries = (
            repository.entries(ref, "") if "" in roots else repository.look_up(ref, list(roots))
        )
        shared[branch, roots] = digest(sorted((entry.path, entry.oid) for entry in entries))
    return str(shared[branch, roots])
