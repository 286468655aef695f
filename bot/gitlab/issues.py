"""A project's issues."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from gitlab.v4.objects import Project as ProjectApi

from bot.errors import Forbidden
from bot.gitlab.connection import Connection, reads_answer
from bot.gitlab.conversation import Conversation
from bot.gitlab.facts import Issue

_PAGE = 100
TURNED_OFF = (
    "`watch` needs issues, which are turned off in this project or closed to the token's user."
    " Turn them on under Settings > General > Visibility, or take `watch` out of the config."
)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Forbidden:
        raise Forbidden(f"GitLab answered 403. {TURNED_OFF}", 403) from None


class Issues:
    def __init__(self, connection: Connection, api: ProjectApi) -> None:
        self._connection = connection
        self._manager = api.issues

    @reads_answer
    def newest(self, **filters: Any) -> list[Issue]:
        """List one page, open or closed. Do not filter by `search`, which is rate limited."""
        with _explained():
            listed = self._manager.list(iterator=True, order_by="updated_at", **filters)
        return [Issue.parse(issue.asdict()) for issue in islice(listed, _PAGE)]

    @reads_answer
    def create(self, title: str, description: str, label: str) -> Issue:
        """GitLab makes the label if the project lacks it."""
        settings = {"title": title, "description": description, "labels": label}
        with _explained():
            return Issue.parse(self._manager.create(settings).asdict())

    @reads_answer
    def describe(self, iid: int, description: str) -> None:
        self._manager.update(iid, {"description": description})

    @reads_answer
    def close(self, iid: int, description: str) -> None:
        self._manager.update(iid, {"description": description, "state_event": "close"})

    def conversation(self, iid: int) -> Conversation:
        return Conversation(self._connection, self._manager.get(iid, lazy=True))
