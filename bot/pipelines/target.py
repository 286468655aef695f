"""A merge request, and what only its target branch may decide."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.config import Config
from bot.errors import ConfigError, NotFound
from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.pipelines.commits import merge_parents
from bot.pipelines.part import WHOLE, Part

# The system notes of app/services/system_notes/merge_requests_service.rb.
_RETARGETED = re.compile(r"changed (automatically )?target branch |deleted the .* now targets the ")


@dataclass
class Target:
    project: Project
    mr: MergeRequest
    config: Config | None
    config_error: ConfigError | None = None
    part: Part = WHOLE

    @classmethod
    def of(cls, project: Project, mr: MergeRequest, part: Part = WHOLE) -> "Target":
        try:
            config = part.config_at(project, f"refs/heads/{mr.target_branch}")
        except ConfigError as error:
            return cls(project, mr, None, error, part)
        return cls(project, mr, config, None, part)

    @property
    def settings(self) -> Config:
        """These are the defaults if the target branch has no usable config."""
        return self.config or Config()


def head_of(project: Project, mr: MergeRequest) -> str | None:
    """Read the branch itself, since the merge request may not know of a push yet."""
    if mr.from_fork:
        return (project.merge_requests.get(mr.iid) or mr).sha
    branch = project.repository.branch(mr.source_branch)
    return branch.head if branch else mr.sha


def retargeted_at(notes: Sequence[Note]) -> datetime | None:
    times = [note.created_at for note in notes if note.system and _RETARGETED.match(note.body)]
    return max(times, default=None)


def predates_target(pipeline: Pipeline, notes: Sequence[Note]) -> bool:
    changed = retargeted_at(notes)
    return bool(changed and pipeline.created_at and pipeline.created_at < changed)


def merged_with_former_target(
    project: Project, mr: MergeRequest, pipeline: Pipeline, notes: Sequence[Note]
) -> bool:
    """The system note's words are not documented, so the commits are asked too."""
    if not pipeline.is_merged_result:
        return False
    if predates_target(pipeline, notes):
        return True
    if pipeline.on_train or pipeline.project_id != project.id:  # it builds on the cars before it
        return False
    merged_with = merge_parents(project, pipeline)[0]
    target = project.repository.branch(mr.target_branch)
    if target is None or target.head == merged_with:
        return False
    try:
        return project.repository.merge_base(target.head, merged_with) != merged_with
    except NotFound:  # they have no commit in common
        return True
