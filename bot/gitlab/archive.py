"""A job's artifacts. Members are read in place, and nothing is unpacked."""

import bisect
import posixpath
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Self

from bot.errors import ReadError
from bot.gitlab.connection import Connection
from bot.gitlab.remote_file import RemoteFile
from bot.gitlab.workers import LARGE, large_files
from bot.limits import MB
from bot.readers import Source, events

_BAD_ZIP = (
    zipfile.BadZipFile, zlib.error, struct.error,
    EOFError, OSError, RuntimeError, ValueError, OverflowError,
)  # fmt: skip
# A runner writes no others, and `zipfile` would unfold them with no bound on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP64_END = b"PK\x06\x06"
# The bytes that the first, the second and later requests may fetch on a guess, to each side.
_GUESSES = (0, MB, 16 * MB, 256 * MB)
_WIDEST_GAP = 128 * 1024  # of other members, that is fetched to spare one request


class Archive:
    names: Sequence[str]

    def __init__(self, connection: Connection, path: str, likely_size: int) -> None:
        self._limits = connection.limits
        self._turns = ExitStack()
        self._file = RemoteFile(connection, path, likely_size)
        try:
            self._refuse_many(self._stated_members())
            self._zip = zipfile.ZipFile(self._file)
            self._refuse_many(len(self._zip.infolist()))
            if any(name.count("/") > self._limits.depth for name in self._zip.namelist()):
                raise ReadError(f"A path in the archive {self._limits.explain('depth')}.")
        except BaseException as error:
            self._file.close()
            if not isinstance(error, _BAD_ZIP):
                raise
            if likely_size and self._file.size != likely_size:  # so it is not what the job uploaded
                raise connection.impostor("the request for a job's archive") from None
            raise ReadError(f"The archive is damaged ({error}). Run the job again.") from None
        files = (info for info in self._zip.infolist() if not info.is_dir())
        self._members = {info.filename.removeprefix("./"): info for info in files}
        self._in_order = sorted(self._zip.infolist(), key=lambda info: info.header_offset)
        self._offsets = [*(info.header_offset for info in self._in_order), self._zip.start_dir]
        self._asked: set[zipfile.ZipInfo] = set()
        self._requests = 0
        self.names = list(self._members)

    @property
    def by_range(self) -> bool:
        return self._file.by_range

    def _stated_members(self) -> int:
        """Only ZIP64 can hold very many, and says how many before its directory is read."""
        self._file.seek(max(0, self._file.size - 200))
        _, signature, record = self._file.read().rpartition(_ZIP64_END)
        return int.from_bytes(record[28:36], "little") if signature else 0

    def _refuse_many(self, members: int) -> None:
        if members > self._limits.members:
            raise ReadError(f"The archive {self._limits.explain('members')}.")

    def source(self, name: str) -> Source:
        info = self._members[name]
        if info.file_size <= MB or events.is_event_file(name):  # a larger one may be passed over
            self._asked.add(info)

        @contextmanager
        def opened() -> Iterator[IO[bytes]]:
            if info.compress_type not in _METHODS:
                raise ReadError(f"`{name}` is not compressed as a runner does it, with Deflate.")
            try:
                self._fetch(info)
                # Until the archive is closed, since what was read is then compared.
                if info.file_size > LARGE and not events.is_event_file(name):
                    self._turns.enter_context(large_files)
                with self._zip.open(info) as stream:
                    yield stream
            except _BAD_ZIP as error:
                raise ReadError(
                    f"`{name}` is damaged in the archive ({error}). Run the job again."
                ) from None

        return Source(name, info.file_size, opened)

    def _span(self, place: int) -> tuple[int, int]:
        return max(0, self._offsets[place]), self._offsets[place + 1]

    def _fetch(self, info: zipfile.ZipInfo) -> None:
        """Fetch a member, and in the same request the neighbours that are likely to be read."""
        place = bisect.bisect_right(self._offsets, info.header_offset, hi=len(self._in_order)) - 1
        if self._file.lacking(*self._span(place)):
            guess = _GUESSES[min(self._requests, len(_GUESSES) - 1)]
            self._requests += 1
            first = self._farthest(info, place, range(place - 1, -1, -1), guess)
            last = self._farthest(info, place, range(place + 1, len(self._in_order)), guess)
            self._file.hold(self._span(first)[0], self._span(last)[1])

    def _farthest(self, info: zipfile.ZipInfo, place: int, onward: range, guess: int) -> int:
        """Go from a member in one direction, and return the place of the last one worth having."""
        gap = whole = 0
        for other in onward:
            neighbour, (start, stop) = self._in_order[other], self._span(other)
            is_asked = neighbour in self._asked
            is_likely = is_asked or _looks_alike(info, neighbour)
            whole += stop - start
            guess -= 0 if is_asked else stop - start
            gap = 0 if is_likely else gap + stop - start
            if guess < 0 or gap > _WIDEST_GAP or whole > _GUESSES[-1]:
                break
            if not self._file.lacking(start, stop):
                break
            place = other if is_likely else place
        return place

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._turns.close()
        self._zip.close()
        self._file.close()


def _looks_alike(read: zipfile.ZipInfo, other: zipfile.ZipInfo) -> bool:
    """Another result has the same ending, and is not far larger, as a profiler's trace would be."""

    def kind(name: str) -> str:
        return "events" if events.is_event_file(name) else posixpath.splitext(name)[1]

    largest = 4 * read.compress_size + 16 * 1024
    return kind(read.filename) == kind(other.filename) and other.compress_size <= largest
