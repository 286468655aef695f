"""The only place that knows python-gitlab and HTTP."""

from bot.gitlab.connection import Connection
from bot.gitlab.conversation import Conversation
from bot.gitlab.facts import Branch, Commit, File, Issue, Job, MergeRequest, Note, Pipeline, User
from bot.gitlab.project import Project

__all__ = [
    "Branch",
    "Commit",
    "Connection",
    "Conversation",
    "File",
    "Issue",
    "Job",
    "MergeRequest",
    "Note",
    "Pipeline",
    "Project",
    "User",
]
