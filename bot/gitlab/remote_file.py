"""A download as a seekable file, of which only the parts that are read get fetched."""

import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urljoin

import requests

from bot.errors import GitLabError, NoRoom
from bot.gitlab.connection import Connection

TAIL = 66 * 1024  # holds the end of any zip, and the directory of a small one


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoRoom(
            f"The archive cannot be stored in mrbot's temporary folder: {error.strerror}."
            " Make room there, or set TMPDIR to another folder."
        ) from None


class RemoteFile(io.RawIOBase):
    """The parts lie at their own offsets in a sparse temporary file."""

    def __init__(self, connection: Connection, path: str, likely_size: int) -> None:
        self._connection, self._path, self._url = connection, path, path
        with _storing():
            self._disk = tempfile.TemporaryFile()  # noqa: SIM115
        self._held: list[tuple[int, int]] = []
        self._at = self.size = 0
        self.by_range = False
        # Azure's storage knows no suffix ranges, so ask from an offset.
        for start in dict.fromkeys((max(0, likely_size - TAIL), 0)):
            try:
                self._fetch(start, None)
                return
            except GitLabError as error:
                if error.status != 416:  # which says that the file ends before `start`
                    self.close()
                    raise

    def hold(self, start: int, stop: int) -> None:
        """Fetch what is lacking of a span, in one request."""
        if lacking := self.lacking(start, stop):
            self._fetch(*lacking)

    def lacking(self, start: int, stop: int) -> tuple[int, int] | None:
        """Return the span without the ends of it that are held, or None if all of it is."""
        stop = min(stop, self.size)
        for first, end in sorted(self._held):
            start = end if first <= start < end else start
        for first, end in sorted(self._held, reverse=True):
            stop = first if first < stop <= end else stop
        return (start, stop) if start < stop else None

    def _fetch(self, start: int, stop: int | None) -> None:
        span = f"bytes={start}-{'' if stop is None else stop - 1}"

        def fetch() -> None:
            with self._get({"Range": span, "Accept-Encoding": "identity"}) as response:
                self._store(response, start, stop)

        self._connection.download("a job's archive", fetch)

    def _get(self, headers: dict[str, str]) -> requests.Response:
        """Redirects are followed here, so that the signed address serves the next range too."""
        remembered = self._url != self._path
        for _ in range(6):
            try:
                response = self._connection.stream(self._url, headers)
            except GitLabError as error:
                if self._url == self._path or error.status not in (400, 401, 403):
                    raise
                if not remembered:  # of a fresh signature, which is the storage's own fault
                    raise GitLabError(str(error)) from None
                self._url, remembered = self._path, False  # the signature has expired
                continue
            if not response.is_redirect:
                return response
            _ = response.content  # so that the connection is kept alive
            self._url = urljoin(response.url, response.headers["Location"])
        raise GitLabError("A job's archive redirects too often.", 310)

    def _store(self, response: requests.Response, start: int, stop: int | None) -> None:
        partial = None
        if response.status_code == 206:
            span = response.headers.get("Content-Range", "")
            partial = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", span)
            if not partial or int(partial[1]) != start:
                raise GitLabError("The archive's server sent another part than was asked for.")
        self.by_range = partial is not None
        with _storing():
            start = self._disk.seek(start if partial else 0)
        for chunk in response.iter_content(2**18):
            with _storing():
                self._disk.write(chunk)
                self._disk.flush()
        end = self._disk.tell()
        size = int(partial[2]) if partial else end
        if self._held and size != self.size:
            self._held.clear()  # it was written over
            raise self._connection.impostor("the request for a job's archive")
        self.size = size
        if end < min(stop or self.size, self.size):
            raise requests.ConnectionError
        self._held.append((start, end))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, self.size)[whence]
        if at < 0:
            raise OSError("seek before the start")
        self._at = at
        return at

    def read(self, size: int | None = -1) -> Any:
        stop = self.size if size is None or size < 0 else min(self.size, self._at + size)
        if stop <= self._at:
            return b""
        self.hold(self._at, stop)
        with _storing():
            self._disk.seek(self._at)
            data, self._at = self._disk.read(stop - self._at), stop
        return data

    def close(self) -> None:
        with suppress(OSError, AttributeError):  # it could not be written, or not even made
            self._disk.close()
        super().close()
