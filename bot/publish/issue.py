"""The one issue of a watched branch, and the marker in which it keeps its state."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from bot.gitlab import Issue, Note, Project
from bot.model.watch import Began
from bot.pipelines.jobs import digest
from bot.publish import own_notes

LABEL = "mrbot"


@dataclass(frozen=True)
class IssueMarker:
    branch: str  # a digest, since a branch's name may hold anything
    name: str | None = None  # of the part of a monorepo
    seen: str = ""  # a digest of the jobs whose results counted
    until: int = 0  # when the last of them ended, in milliseconds
    shown_until: int = 0  # the same for the text that the oldest waiting command saw
    pipelines: tuple[int, ...] = ()  # those with a failure
    jobs: tuple[int, ...] = ()  # those that fail
    began: Mapping[str, Began] = field(default_factory=dict)  # by the key of each failure

    @classmethod
    def first(cls, branch: str, name: str | None) -> Self:
        return cls(digest(branch), name)

    @classmethod
    def read(cls, fields: Mapping[str, str]) -> Self:
        def numbers(name: str) -> tuple[int, ...]:
            return tuple(map(int, re.findall(r"\d{1,18}", fields.get(name, ""))))

        began = re.findall(r"(\w+)-(\d{1,18})-(\d{1,18})", fields.get("began", ""))
        return cls(
            fields.get("branch", ""),
            fields.get("name"),
            fields.get("seen", ""),
            own_notes.number(fields, "until"),
            own_notes.number(fields, "offered"),
            numbers("pipelines"),
            numbers("jobs"),
            {key: Began(int(good), int(bad)) for key, good, bad in began},
        )

    def blank(self, until: int = 0) -> "IssueMarker":
        return IssueMarker(self.branch, self.name, until=until)

    def over(self, text: str) -> str:
        fields = {
            "branch": self.branch,
            "name": self.name,
            "seen": self.seen,
            "until": self.until,
            "offered": self.shown_until,
            "pipelines": ".".join(map(str, self.pipelines)),
            "jobs": ".".join(map(str, self.jobs)),
            "began": ".".join(f"{key}-{good}-{bad}" for key, (good, bad) in self.began.items()),
        }
        return own_notes.marked("watch", fields, text)


class OpenedIssue(NamedTuple):
    issue: Issue
    marker: IssueMarker

    @property
    def text(self) -> str:
        return self.issue.description.partition("\n")[2].strip()


def find(project: Project, wanted: IssueMarker, title: str) -> OpenedIssue | None:
    """Return the branch's open issue, or else its last one. Close any duplicate."""
    # By author if someone took the label off, and by label if the token has been replaced.
    listed = [
        *project.issues.newest(author_id=project.connection.me.id),
        *project.issues.newest(labels=LABEL),
    ]
    kept = []
    for _, issue in sorted({issue.iid: issue for issue in listed}.items()):
        marker = IssueMarker.read(own_notes.fields_of(issue.description, "watch") or {})
        is_about_it = (marker.branch, marker.name) == (wanted.branch, wanted.name)
        lost_its_marker = not marker.branch and issue.is_open and issue.title == title  # in an edit
        if (is_about_it or lost_its_marker) and own_notes.may_be_a_bot(project, issue.author):
            kept.append(OpenedIssue(issue, marker if is_about_it else wanted.blank()))
    still_open = [each for each in kept if each.issue.is_open]
    for duplicate in still_open[1:]:
        project.issues.close(duplicate.issue.iid, f"The same as {still_open[0].issue.url}")
    if still_open:
        return still_open[0]
    return max(kept, key=lambda each: each.marker.until, default=None)


def open_once(project: Project, title: str, marker: IssueMarker, text: str) -> OpenedIssue | None:
    """Look afterwards too, since another bot may be at work."""

    def opened() -> OpenedIssue | None:
        kept = find(project, marker, title)
        return kept if kept and kept.issue.is_open else None

    def create() -> OpenedIssue | None:
        project.issues.create(title, marker.over(text), LABEL)
        return opened()

    return opened() or project.connection.write_once(opened, create)


def announce(project: Project, issue: Issue, key: str, text: str) -> None:
    """Add a note, since an edit notifies nobody. The same `key` is announced only once."""
    conversation = project.issues.conversation(issue.iid)

    def same(notes: list[Note]) -> list[own_notes.Marked]:
        news = own_notes.own(project.connection, notes, "news")
        return [each for each in news if each.fields.get("key") == key]

    posted = same(conversation.notes())
    if not posted:
        body = own_notes.marked("news", {"key": key}, text)
        posted = own_notes.post_once(conversation, body, None, same)
    own_notes.keep_one(conversation, posted, lambda each: each.note.id)
