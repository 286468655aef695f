"""mrbot's own notes: known by author and hidden marker together, and never left in duplicate."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from bot.errors import GitLabError
from bot.gitlab import Note, Project
from bot.gitlab.transport import TRIES, backoff

_MARKER = re.compile(r"<!-- mrbot:(\w+)((?: \w+=[\w.-]*)*) -->")


class Marked(NamedTuple):
    note: Note
    fields: dict[str, str]

    @property
    def text(self) -> str:
        return self.note.body.partition("\n")[2].strip()

    def number(self, name: str) -> int:
        value = self.fields.get(name, "")
        return int(value) if value.isdecimal() and len(value) < 20 else 0


def marked(kind: str, fields: Mapping[str, object], text: str) -> str:
    """The marker is the first line, so that no text inside a note can pass for one."""
    pairs = "".join(f" {name}={value}" for name, value in fields.items() if value)
    return f"<!-- mrbot:{kind}{pairs} -->\n\n{text.strip()}"


def by_anyone(notes: Iterable[Note], kind: str | None = None) -> list[Marked]:
    markers = ((note, _MARKER.match(note.body)) for note in notes)
    return [
        Marked(note, dict(re.findall(r"(\w+)=(\S*)", marker[2])))
        for note, marker in markers
        if marker and kind in (None, marker[1])
    ]


def own(project: Project, notes: Iterable[Note], kind: str | None = None) -> list[Marked]:
    return [found for found in by_anyone(notes, kind) if is_own(project, found)]


def is_own(project: Project, found: Marked) -> bool:
    return found.note.author.id == project.connection.me.id


def post_once(
    project: Project,
    iid: int,
    body: str,
    thread: str | None,
    find: Callable[[list[Note]], list[Marked]],
) -> list[Marked]:
    """Post, then look again: the answer may have been lost, or another bot may have posted too."""
    api = project.merge_requests.conversation(iid)
    for attempt in range(1, TRIES + 1):
        try:
            api.post(body, thread)
            return find(api.notes())
        except GitLabError as error:
            if not error.transient:
                raise
            project.connection.sleep(backoff(attempt))
            if found := find(api.notes()):
                return found
            if attempt == TRIES:
                raise
    return []


def keep_one(
    project: Project, iid: int, notes: list[Marked], rank: Callable[[Marked], Any]
) -> None:
    """Every bot ranks alike, so they all keep the same note."""
    for duplicate in sorted(notes, key=rank)[1:]:
        if is_own(project, duplicate):
            project.merge_requests.conversation(iid).delete(duplicate.note)
