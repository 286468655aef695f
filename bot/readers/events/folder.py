"""Read the event files of one folder as one run."""

import posixpath
import re
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.model import Metric, Run, Unchecked
from bot.model.defaults import OTHER_AXIS
from bot.model.packed import Array, Packed, ascends
from bot.readers.base import ReadOptions, Source
from bot.readers.events import framing, message
from bot.readers.events.decoding import Batch, Decoder, Points
from bot.readers.events.tags import Choice

NAME = "tensorboard"
# After the time come the host, and in newer files the process and a count.
_FILE_NAME = re.compile(r"tfevents\.(\d{1,18})\.(.+?)(?:\.(\d+)\.\d+)?(?:\.v2)?$")
_LAUNCH_SECONDS = 60  # the hosts of one job open their files within this time
_SPAWN_SECONDS = 2  # and the processes of one host within this, which no restart manages
_SEVERAL_A_STEP = (
    "has several numbers at a step, and only the last is compared; log each under a tag or a step"
    " of its own, or give it the rule `ignore: true`"
)


class Collector:
    """A collector keeps one tag's points, in the order in which they were logged."""

    def __init__(self) -> None:
        self.float32 = False
        self.replaced = 0  # how many numbers were followed at once by another for the same step
        self.last: tuple[Array, Array] | None = None  # the latest point, unless a restart followed
        self._pieces: list[tuple[Array, Array]] = []

    def add(self, steps: Array, numbers: Array, *, step_back_voids: bool) -> None:
        if len(steps):
            numbers = self._with_repeats_settled(steps, numbers)
            self.last = steps[-1:].copy(), numbers[-1:].copy()
        if len(steps) and step_back_voids:
            lowest_later = np.minimum.accumulate(steps[::-1])[::-1]
            self.void(int(lowest_later[0]))
            kept = np.append(steps[:-1] < lowest_later[1:], True)
            steps, numbers = steps[kept], numbers[kept]
        if len(steps):
            self._pieces.append((steps, numbers))

    def _with_repeats_settled(self, steps: Array, numbers: Array) -> Array:
        """A step that is logged twice in a row is no restart, so a NaN at it stands."""
        length = len(steps)
        if self.last and self.last[0][0] == steps[0]:
            steps, numbers = np.append(self.last[0], steps), np.append(self.last[1], numbers)
        repeats = steps[1:] == steps[:-1]
        if repeats.any():
            self.replaced += int((repeats & (numbers[1:] != numbers[:-1])).sum())
            ends, bad = np.flatnonzero(np.append(~repeats, True)), ~np.isfinite(numbers)
            numbers = numbers.copy()
            numbers[ends[ends.searchsorted(np.flatnonzero(bad))]] = numbers[bad]
        return numbers[-length:]

    def void(self, first: int) -> None:
        kept = (
            (steps, numbers)
            if steps.max() < first
            else (steps[steps < first], numbers[steps < first])
            for steps, numbers in self._pieces
        )
        self._pieces = [piece for piece in kept if len(piece[0])]

    def packed(self) -> Packed | None:
        """Return the points by step. Of a step that was logged twice, the later value stands."""
        if not self._pieces:
            return None
        steps, numbers = (np.concatenate(column) for column in zip(*self._pieces, strict=True))
        self._pieces = []
        if not ascends(steps):
            steps, last = np.unique(steps[::-1], return_index=True)
            numbers = numbers[::-1][last]
        return Packed(steps, numbers)


@dataclass
class Writer:
    """A writer is the process behind one event file."""

    name: str
    first_steps: dict[str, int] = field(default_factory=dict)  # by tag
    non_finite: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # one point a tag
    last_time: float = 0.0

    def __post_init__(self) -> None:
        match = _FILE_NAME.search(posixpath.basename(self.name))
        self.started = int(match[1]) if match else 0
        self.host = match[2] if match else ""
        self.process = match[3] if match else ""

    def saw(self, chunk: framing.Chunk, batch: Batch) -> None:
        for tag, pieces in batch.points.items():
            if tag not in self.first_steps:
                self.first_steps[tag] = min(int(piece.steps.min()) for piece in pieces)
            for piece in pieces:
                if len(bad := np.flatnonzero(~np.isfinite(piece.numbers))[:1]):
                    self.non_finite.setdefault(tag, (piece.steps[bad], piece.numbers[bad]))
        if len(chunk.starts) and chunk.data[at := int(chunk.starts[-1])] == 9:  # the time's key
            [self.last_time] = struct.unpack_from("<d", chunk.data, at + 1)

    def ran_beside(self, later: "Writer") -> bool:
        if not self.first_steps.items() & later.first_steps.items():
            return False  # the later one logs other tags, or goes on from a checkpoint
        overlap = later.started + 1 < self.last_time
        if self.host != later.host:
            return overlap or later.started - self.started <= _LAUNCH_SECONDS
        at_once = later.started - self.started <= _SPAWN_SECONDS
        return (overlap or at_once) and self.process != later.process


def _name_rivals(writers: Sequence[Writer], tags: dict[str, Collector], run: Run) -> None:
    """Name the event files that were written side by side, and put their NaNs back."""
    for index, writer in enumerate(writers):
        if rival := next(filter(writer.ran_beside, writers[:index:-1]), None):
            reason = (
                f"was written at the same time as `{posixpath.basename(rival.name)}`, whose numbers"
                " replace its own. Log from one rank, or give each a folder"
            )
            run.unchecked.append(Unchecked("file", writer.name, reason))
            for tag in writer.non_finite.keys() & tags.keys():
                tags[tag].add(*writer.non_finite[tag], step_back_voids=False)


def is_event_file(name: str) -> bool:
    return "tfevents" in posixpath.basename(name) and not name.endswith(".profile-empty")


def in_order(sources: Sequence[Source]) -> list[Source]:
    """Sort by the time in the name, then by the first event's, then by name."""

    def started(source: Source) -> int:
        match = re.search(r"tfevents\.(\d{1,18})", posixpath.basename(source.name))
        return int(match[1]) if match else 0

    def first_event(source: Source) -> float:
        with source.open() as stream:
            head = stream.read(framing.HEADER + 9)[framing.HEADER :]
        return struct.unpack("<d", head[1:])[0] if len(head) == 9 and head[0] == 9 else 0.0

    ties = Counter(map(started, sources))

    def order(source: Source) -> tuple[int, float, str]:
        is_tied = ties[started(source)] > 1  # only then is the file opened
        return started(source), first_event(source) if is_tied else 0.0, source.name

    return sorted(sources, key=order)


def read(sources: Sequence[Source], options: ReadOptions) -> Run:
    name = sources[0].name
    where = name if len(sources) == 1 else posixpath.dirname(name) or "."
    run = Run(format=NAME, source=where, selective=True)
    choice = Choice(options.wanted)
    decoder, plugins = Decoder(choice.keeps), dict[str, str]()
    tags: dict[str, Collector] = {}
    logged_by = []
    for source in in_order(sources):
        version, writer = "", Writer(source.name)
        logged_by.append(writer)
        for collector in tags.values():
            collector.last = None
        try:
            with source.open() as stream:
                for chunk in framing.chunks(stream, options.limits):
                    batch = decoder.decode(chunk)
                    writer.saw(chunk, batch)
                    version = version or batch.version
                    _merge(tags, batch, plugins, announces_restarts=version >= "brain.Event:2")
                    if batch.damage:
                        raise framing.Damaged(batch.damage[1])
        except framing.Damaged as what:
            run.damage.append(f"`{source.name}` {what}.")
        except framing.CutOff as what:
            run.cut_off.append(f"`{source.name}` {what}, as when a job is killed.")
    _name_rivals(logged_by, tags, run)
    for tag in sorted(decoder.passed_over):
        choice.leave_out(run, tag)
    for tag, collector in tags.items():
        if not choice.keeps(tag):  # it came before the run turned out to be Megatron-LM's
            choice.leave_out(run, tag)
        elif values := collector.packed():
            run.add(Metric(tag, values, float32=collector.float32))
            if 2 * collector.replaced > max(len(values), 2):  # a closing summary repeats one step
                run.unchecked.append(Unchecked("steps", tag, _SEVERAL_A_STEP))
    return run


def _merge(
    tags: dict[str, Collector], batch: Batch, plugins: dict[str, str], announces_restarts: bool
) -> None:
    for _, tag, plugin in sorted(batch.plugins):
        plugins.setdefault(tag, plugin)
    end = batch.damage[0] if batch.damage else np.inf
    scalars = {}
    for tag, pieces in batch.points.items():
        if pieces := [p for p in pieces if (p.plugin or plugins[tag]) == message.SCALARS]:
            scalars[tag] = _joined(pieces)
    for tag in sorted(scalars, key=lambda tag: scalars[tag].places[0]):
        tags.setdefault(tag, Collector()).float32 |= scalars[tag].float32
    start = 0.0
    restarts = sorted((place, step) for place, step in batch.restarts if place < end)
    for stop, restart_step in [*restarts, (end, None)]:
        for tag, points in scalars.items():
            inside = slice(*np.searchsorted(points.places, [start, stop]))
            # Before version 2, a step back is the only sign of a restart.
            new = points.steps[inside], points.numbers[inside]
            tags[tag].add(*new, step_back_voids=not announces_restarts)
        if restart_step is not None:
            for tag, collector in tags.items():
                if not tag.endswith(OTHER_AXIS):  # a restart's step says nothing of those
                    collector.void(restart_step)
                    collector.last = None
        start = stop


def _joined(pieces: list[Points]) -> Points:
    places, steps, numbers = (np.concatenate([piece[i] for piece in pieces]) for i in range(3))
    order = np.argsort(places, kind="stable")
    float32 = any(piece.float32 for piece in pieces)
    return Points(places[order], steps[order], numbers[order], float32, message.SCALARS)
