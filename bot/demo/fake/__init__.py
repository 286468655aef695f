"""A GitLab on loopback that knows only what mrbot calls."""

from bot.demo.fake.server import DROP, FakeGitLab
from bot.demo.fake.state import Issue, Job, MergeRequest, Note, Pipeline, Project, User, zipped
from bot.demo.fake.wire import Request, Response

__all__ = [
    "DROP",
    "FakeGitLab",
    "Issue",
    "Job",
    "MergeRequest",
    "Note",
    "Pipeline",
    "Project",
    "Request",
    "Response",
    "User",
    "zipped",
]
