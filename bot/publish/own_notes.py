"""mrbot's own notes: known by author and hidden marker together, and never left in duplicate."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from bot.gitlab import Connection, Conversation, Note, Project, User

_DEVELOPER = 30
_MARKER = re.compile(r"<!-- mrbot:(\w+)((?: \w+=[\w.-]*)*) -->")


class Marked(NamedTuple):
    note: Note
    fields: dict[str, str]

    @property
    def text(self) -> str:
        return self.note.body.partition("\n")[2].strip()


def number(fields: Mapping[str, str], name: str) -> int:
    value = fields.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 20 else 0


def marked(kind: str, fields: Mapping[str, object], text: str) -> str:
    """The marker is the first line, so that no text inside a note can pass for one."""
    pairs = "".join(f" {name}={value}" for name, value in fields.items() if value)
    return f"<!-- mrbot:{kind}{pairs} -->\n\n{text.strip()}"


def fields_of(body: str, kind: str | None = None) -> dict[str, str] | None:
    """Return the fields of the text's marker, or None if it has none of that kind."""
    marker = _MARKER.match(body)
    if marker is None or kind not in (None, marker[1]):
        return None
    return dict(re.findall(r"(\w+)=(\S*)", marker[2]))


def by_anyone(notes: Iterable[Note], kind: str | None = None) -> list[Marked]:
    read = ((note, fields_of(note.body, kind)) for note in notes)
    return [Marked(note, fields) for note, fields in read if fields is not None]


def own(connection: Connection, notes: Iterable[Note], kind: str | None = None) -> list[Marked]:
    return [each for each in by_anyone(notes, kind) if is_own(connection, each)]


def is_own(connection: Connection, marked: Marked) -> bool:
    return marked.note.author.id == connection.me.id


def may_be_a_bot(project: Project, author: User) -> bool:
    """Tell whether the author's marker counts. It may be that of mrbot under a former token."""
    if author.id == project.connection.me.id:
        return True
    # The user of a revoked access token has no role any more, but is known by its name.
    if re.fullmatch(rf"(project_{project.id}|group_\d+)_bot\w*", author.username):
        return True
    return project.role(author.id) >= _DEVELOPER


def post_once(
    conversation: Conversation,
    body: str,
    thread: str | None,
    find: Callable[[list[Note]], list[Marked]],
) -> list[Marked]:
    """Return all such notes, since another bot may have posted too."""

    def post() -> list[Marked]:
        conversation.post(body, thread)
        return find(conversation.notes())

    return conversation.connection.write_once(lambda: find(conversation.notes()), post)


def keep_one(
    conversation: Conversation, notes: list[Marked], rank: Callable[[Marked], Any]
) -> None:
    """Every bot ranks alike, so they all keep the same note."""
    for duplicate in sorted(notes, key=rank)[1:]:
        if is_own(conversation.connection, duplicate):
            conversation.delete(duplicate.note)
