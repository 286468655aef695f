"""Files of one commit, of which only so many are held in memory."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Self

from bot.gitlab.facts import Entry, File, Json
from bot.gitlab.workers import LARGE
from bot.limits import MB

ROOM = 48 * MB


class Blob(NamedTuple):
    entry: Entry
    size: int | None  # only GraphQL tells it

    @classmethod
    def parse(cls, node: Json) -> Self:
        size = node.get("rawSize")
        entry = Entry.parse(node["path"], node["oid"], node["mode"])
        return cls(entry, None if size is None else int(size))


class LazyFiles(Mapping[str, File]):
    """A file that it does not hold is downloaded when asked for, so that can raise."""

    def __init__(self, fetch: Callable[[Blob], File]) -> None:
        self._fetch, self._room = fetch, ROOM
        self._blobs: dict[str, Blob] = {}
        self._held: dict[str, File] = {}
        self._lock = threading.Lock()
        self._fetching: dict[str, threading.Lock] = {}  # many jobs may share one golden

    @property
    def has_room(self) -> bool:
        return self._room > LARGE

    def add(self, blob: Blob, file: File | None) -> None:
        path = blob.entry.path
        self._blobs[path], self._fetching[path] = blob, threading.Lock()
        if file:
            self._hold(path, file)

    def _hold(self, path: str, file: File) -> None:
        with self._lock:
            if len(file.data) <= self._room:
                self._held[path] = file
                self._room -= len(file.data)

    def is_large(self, path: str | None) -> bool:
        blob = self._blobs.get(path or "")
        return blob is not None and (blob.size or 0) > LARGE

    def __getitem__(self, path: str) -> File:
        with self._fetching[path]:
            file = self._held.get(path)
            if file is None:
                file = self._fetch(self._blobs[path])
                self._hold(path, file)
            return file

    def __contains__(self, path: object) -> bool:
        return path in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._blobs))

    def __len__(self) -> int:
        return len(self._blobs)
