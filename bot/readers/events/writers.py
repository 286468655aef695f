"""Tell event files that were written side by side from those of a restart."""

import posixpath
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bot.model import Unchecked
from bot.readers.events.decoding import Batch
from bot.readers.events.framing import Chunk

# After the time come the host, and in newer files the process and a count.
_NAME = re.compile(r"tfevents\.(\d{1,18})\.(.+?)(?:\.(\d+)\.\d+)?(?:\.v2)?$")
_LAUNCH_SECONDS = 60  # the hosts of one job open their files within this time


@dataclass
class Writer:
    """A writer is the process behind one event file."""

    name: str
    first_steps: dict[str, int] = field(default_factory=dict)  # by tag
    last_time: float = 0.0

    def __post_init__(self) -> None:
        parts = _NAME.search(posixpath.basename(self.name))
        self.started = int(parts[1]) if parts else 0
        self.host = parts[2] if parts else ""
        self.process = parts[3] if parts else ""

    def saw(self, chunk: Chunk, batch: Batch) -> None:
        for tag, parts in batch.points.items():
            if tag not in self.first_steps:
                self.first_steps[tag] = min(int(part.steps.min()) for part in parts)
        if len(chunk.starts) and chunk.data[at := int(chunk.starts[-1])] == 9:  # the time's key
            [self.last_time] = struct.unpack_from("<d", chunk.data, at + 1)

    def ran_beside(self, later: "Writer") -> bool:
        if not self.first_steps.items() & later.first_steps.items():
            return False  # the later one logs other tags, or goes on from a checkpoint
        overlap = later.started + 1 < self.last_time
        if self.host != later.host:
            return overlap or later.started - self.started <= _LAUNCH_SECONDS
        return overlap and self.process != later.process


def overwritten(writers: Sequence[Writer]) -> Iterator[Unchecked]:
    for index, writer in enumerate(writers):
        if rival := next(filter(writer.ran_beside, writers[:index:-1]), None):
            reason = (
                f"was written at the same time as `{posixpath.basename(rival.name)}`, whose numbers"
                " replace its own. Log from one rank, or give each a folder"
            )
            yield Unchecked("file", writer.name, reason)
