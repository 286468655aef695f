"""Standard output and error that never fail, so that printing cannot stop the work."""

import io
import os
import sys
from typing import Any, TextIO


class Outlet(io.FileIO):
    """After a write has failed, it drops the rest."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


def shield() -> Outlet | None:
    """Replace both streams. Return the outlet of standard output, if it has one."""
    sys.stdout, outlet = _shielded(sys.stdout, sys.__stdout__)
    sys.stderr, _ = _shielded(sys.stderr, sys.__stderr__)
    return outlet


def _shielded(stream: Any, original: Any) -> tuple[TextIO, Outlet | None]:
    if stream is None:  # it was closed before the start
        return io.TextIOWrapper(Outlet(os.devnull, "w"), errors="ignore"), None
    if stream is not original or stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream, None
    outlet = Outlet(stream.fileno(), "w", closefd=False)
    by_line = stream.line_buffering or stream.write_through
    text = io.TextIOWrapper(
        io.BufferedWriter(outlet), stream.encoding, "backslashreplace", line_buffering=by_line
    )
    return text, outlet
