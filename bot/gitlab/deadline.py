"""A deadline for an answer as a whole. A socket's own timeout starts again with every byte."""

import http.client
import io
import socket
import time
from functools import cache
from typing import Any

SLOWEST = 10_000  # bytes a second; each such amount that arrives adds a second to the deadline


class _Paced(io.RawIOBase):
    """Only the time spent waiting for bytes counts, and not what the reader does between them."""

    def __init__(self, sock: socket.socket, stream: Any) -> None:
        self._socket, self._stream = sock, stream
        self._patience = self._left = sock.gettimeout() or 0.0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._socket.fileno()

    def readinto(self, buffer: Any) -> int:
        if self._left <= 0:
            raise TimeoutError
        self._socket.settimeout(min(self._left, self._patience))
        started = time.monotonic()
        size: int = self._stream.readinto(buffer)
        self._left += size / SLOWEST - (time.monotonic() - started)
        # A fast start buys little time for a dribble after it.
        self._left = min(self._left, 2 * self._patience)
        return size

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        if sock.gettimeout():
            self.fp = io.BufferedReader(_Paced(sock, self.fp.detach()))


@cache
def with_deadline(connection: type[Any]) -> type[Any]:
    """Make a class of connections whose timeout covers an answer's headers and body together."""
    if connection.response_class is _Response:
        return connection
    return type(connection.__name__, (connection,), {"response_class": _Response})
