"""A repository in memory. Each commit holds all of its files."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

Changes = Mapping[str, bytes | str | None]  # None deletes


class Symlink(bytes):
    """The content is the link's target."""


class Submodule(bytes):
    """The content stands for the commit that it points to."""


class Entry(NamedTuple):
    mode: str
    type: str
    oid: str


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple["Commit", ...] = field(repr=False)
    message: str
    files: dict[str, bytes] = field(repr=False)
    date: datetime = field(repr=False)

    @cached_property
    def tree(self) -> dict[str, Entry]:
        """Every file and folder by its path. A folder's id changes with anything inside it."""
        entries: dict[str, Entry] = {}
        contents: dict[str, list[str]] = {}
        for path, data in sorted(self.files.items()):
            if isinstance(data, Submodule):
                entries[path] = Entry("160000", "commit", blob_id(data))
            else:
                mode = "120000" if isinstance(data, Symlink) else "100644"
                entries[path] = Entry(mode, "blob", blob_id(data))
            for folder in PurePosixPath(path).parents[:-1]:
                contents.setdefault(str(folder), []).append(f"{path} {entries[path].oid}")
        folders = {
            path: Entry("040000", "tree", _sha1(repr(inside).encode()))
            for path, inside in contents.items()
        }
        return folders | entries

    def line(self) -> Iterator["Commit"]:
        """Itself, and then each first parent."""
        commit = self
        yield commit
        while commit.parents:
            yield (commit := commit.parents[0])

    def changed_since(self, old: "Commit") -> list[str]:
        paths = sorted({*self.files, *old.files})
        return [path for path in paths if self.files.get(path) != old.files.get(path)]

    def changes(self, path: str) -> bool:
        return self.files.get(path) != (self.parents[0].files.get(path) if self.parents else None)

    def merge_base(self, other: "Commit") -> "Commit":
        theirs = {commit.sha for commit in other.line()}
        return next(commit for commit in self.line() if commit.sha in theirs)


@dataclass
class Repository:
    commits: dict[str, Commit] = field(default_factory=dict)  # shared with its forks
    branches: dict[str, Commit] = field(default_factory=dict)
    protected: set[str] = field(default_factory=lambda: {"main"})
    clock: datetime | None = None  # the date of new commits, if it is not now

    def at(self, ref: str) -> Commit | None:
        return self.branches.get(ref.removeprefix("refs/heads/")) or self.commits.get(ref)

    def push(self, branch: str, changes: Changes, message: str = "Change some files") -> Commit:
        """A new branch starts from `main`."""
        parent = self.branches.get(branch) or self.branches.get("main")
        self.branches[branch] = self._commit((parent,) if parent else (), changes, message)
        return self.branches[branch]

    def merged(self, target: Commit, source: Commit) -> Commit:
        """On no branch, as for a merged-result pipeline."""
        paths = source.changed_since(source.merge_base(target))
        return self._commit((target, source), {p: source.files.get(p) for p in paths}, "Merge")

    def _commit(self, parents: tuple[Commit, ...], changes: Changes, message: str) -> Commit:
        merged: Changes = {**(parents[0].files if parents else {}), **changes}
        files = {
            p: d.encode() if isinstance(d, str) else d for p, d in merged.items() if d is not None
        }
        sha = _sha1(f"{len(self.commits)} {message}".encode())
        date = self.clock or datetime.now(UTC)
        return self.commits.setdefault(sha, Commit(sha, parents, message, files, date))


def blob_id(data: bytes) -> str:
    return _sha1(b"blob %d\0" % len(data) + data)


def _sha1(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()
