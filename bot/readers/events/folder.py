"""Read the event files of one folder as one run."""

import posixpath
import re
import struct
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bot.model import Metric, Run
from bot.model.defaults import OTHER_AXIS
from bot.model.packed import Array, Packed, ascends
from bot.readers.base import ReadOptions, Source
from bot.readers.events import framing, message, writers
from bot.readers.events.decoding import Batch, Decoder, Points


class Collector:
    """A collector keeps one tag's points, in the order in which they were logged."""

    def __init__(self) -> None:
        self.float32 = False
        self._parts: list[tuple[Array, Array]] = []

    def add(self, steps: Array, numbers: Array, *, step_back_voids: bool) -> None:
        if len(steps) and step_back_voids:
            lowest_later = np.minimum.accumulate(steps[::-1])[::-1]
            self.void(int(lowest_later[0]))
            kept = np.append(steps[:-1] < lowest_later[1:], True)
            steps, numbers = steps[kept], numbers[kept]
        if len(steps):
            self._parts.append((steps, numbers))

    def void(self, first: int) -> None:
        kept = (
            (steps, numbers)
            if steps.max() < first
            else (steps[steps < first], numbers[steps < first])
            for steps, numbers in self._parts
        )
        self._parts = [part for part in kept if len(part[0])]

    def packed(self) -> Packed | None:
        """Return the points by step. Of a step that was logged twice, the later value stands."""
        if not self._parts:
            return None
        steps, numbers = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        self._parts = []
        if not ascends(steps):
            steps, last = np.unique(steps[::-1], return_index=True)
            numbers = numbers[::-1][last]
        return Packed(steps, numbers)


NAME = "tensorboard"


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
    decoder, plugins = Decoder(options.wanted), dict[str, str]()
    tags: dict[str, Collector] = {}
    logged_by = []
    for source in in_order(sources):
        version, writer = "", writers.Writer(source.name)
        logged_by.append(writer)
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
    run.unchecked += writers.overwritten(logged_by)
    for tag, collector in tags.items():
        if values := collector.packed():
            run.add(Metric(tag, values, float32=collector.float32))
    return run


def _merge(
    tags: dict[str, Collector], batch: Batch, plugins: dict[str, str], announces_restarts: bool
) -> None:
    for _, tag, plugin in sorted(batch.plugins):
        plugins.setdefault(tag, plugin)
    end = batch.damage[0] if batch.damage else np.inf
    scalars = {}
    for tag, parts in batch.points.items():
        if parts := [p for p in parts if (p.plugin or plugins[tag]) == message.SCALARS]:
            scalars[tag] = _joined(parts)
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
        start = stop


def _joined(parts: list[Points]) -> Points:
    places, steps, numbers = (np.concatenate([part[i] for part in parts]) for i in range(3))
    order = np.argsort(places, kind="stable")
    float32 = any(part.float32 for part in parts)
    return Points(places[order], steps[order], numbers[order], float32, message.SCALARS)
