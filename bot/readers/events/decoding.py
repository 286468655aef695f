"""Turn a chunk of records into scalars and restarts, and verify every checksum."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bot import secrets
from bot.readers.events import framing, message
from bot.readers.events.framing import FOOTER, HEADER, Array, Chunk
from bot.readers.events.layout import Layout

_FEWEST_FOR_ARRAYS = 8
_SCALAR_LENGTHS = range(8, 1024)
_MOST_TRIES = 12  # at finding a layout among the events of one length


class Points(NamedTuple):
    places: Array  # in the chunk, which gives their order
    steps: Array
    numbers: Array
    float32: bool
    plugin: str


@dataclass
class Batch:
    points: dict[str, list[Points]] = field(default_factory=lambda: defaultdict(list))
    restarts: list[tuple[int, int]] = field(default_factory=list)  # place, step
    plugins: list[tuple[int, str, str]] = field(default_factory=list)  # place, tag, plugin
    version: str = ""
    damage: tuple[int, str] | None = None  # the first bad place, and what is wrong there

    def damaged(self, chunk: Chunk, place: int, what: str) -> None:
        if self.damage is None or place < self.damage[0]:
            self.damage = place, f"has {what} at byte {chunk.offset + place - HEADER:,}"


class Decoder:
    def __init__(self, wanted: Callable[[str], bool]) -> None:
        self._wanted = wanted
        self._tags: dict[bytes, tuple[str, bool]] = {}
        self.passed_over: set[str] = set()  # the tags of scalars that were not wanted
        self._layouts: dict[int, list[Layout]] = defaultdict(list)

    def _tag(self, raw: bytes, is_scalar: bool) -> str | None:
        """Return the tag as text, or None if it is not wanted."""
        if raw not in self._tags:
            tag = secrets.hide(raw.decode(errors="replace"))
            self._tags[raw] = tag, self._wanted(tag)
        tag, is_wanted = self._tags[raw]
        if is_scalar and not is_wanted:
            self.passed_over.add(tag)
        return tag if is_wanted else None

    def decode(self, chunk: Chunk) -> Batch:
        batch = Batch()
        lengths = np.minimum(chunk.lengths, _SCALAR_LENGTHS.stop).astype(np.uint16)
        order = np.argsort(lengths, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
            if len(group) >= _FEWEST_FOR_ARRAYS and int(lengths[group[0]]) in _SCALAR_LENGTHS:
                group = group[self._as_arrays(chunk, group, batch)]
            self._one_by_one(chunk, group, batch)
        return batch

    def _as_arrays(self, chunk: Chunk, group: Array, batch: Batch) -> Array:
        """Decode the events that fit a layout. Return a mask of those that are left."""
        places, length = chunk.starts[group], int(chunk.lengths[group[0]])
        data, width = np.frombuffer(chunk.data, np.uint8), -(-length // 8) * 8
        rows = sliding_window_view(data, width + 8)[places]
        left = np.ones(len(places), bool)
        if not framing.all_sound(rows[:, : length + FOOTER]):
            return left
        words = np.ascontiguousarray(rows.view(np.uint64)[:, :-1].T)
        layouts, untried = self._layouts[length], left.copy()
        for attempt in range(_MOST_TRIES):
            if attempt < len(layouts):
                layout = layouts[attempt]
            else:
                first = int(untried.argmax())
                untried[first] = False
                if (learnt := Layout.learn(rows[first, :length].tobytes())) is None:
                    continue
                layout = learnt
                layouts.append(layout)
            fitting = np.flatnonzero(layout.fits(words) & left)
            if len(fitting):
                some = words if len(fitting) == len(places) else words.take(fitting, axis=1)
                for raw, indexes in layout.by_tag(some):
                    if (tag := self._tag(raw, layout.plugin == message.SCALARS)) is not None:
                        chosen = fitting[indexes]
                        steps, numbers = layout.steps(rows[chosen]), layout.numbers(rows[chosen])
                        points = Points(
                            places[chosen], steps, numbers, layout.float32, layout.plugin
                        )
                        batch.points[tag].append(points)
                        batch.plugins.append((int(places[chosen[0]]), tag, layout.plugin))
                left[fitting] = untried[fitting] = False
            if not untried.any():
                break
        return left

    def _one_by_one(self, chunk: Chunk, group: Array, batch: Batch) -> None:
        by_tag: dict[tuple[str, bool, str], list[tuple[int, int, float]]] = defaultdict(list)
        spans = zip(chunk.starts[group].tolist(), chunk.lengths[group].tolist(), strict=True)
        for place, length in spans:
            payload, end = chunk.data[place : place + length], place + length
            if framing.masked(payload) != int.from_bytes(chunk.data[end : end + FOOTER], "little"):
                batch.damaged(chunk, place, "a bad checksum")
                break
            if (event := message.decode(payload)) is None:
                batch.damaged(chunk, place, "a record that is no event")
                break
            batch.version = event.version or batch.version
            if event.restart:
                batch.restarts.append((place, event.step))
            for value in event.values:
                if (
                    tag := self._tag(value.tag.encode(), value.plugin == message.SCALARS)
                ) is not None:
                    batch.plugins.append((place, tag, value.plugin))
                    if value.number is not None:
                        point = (place, event.step, value.number)
                        by_tag[tag, value.float32, value.plugin].append(point)
        for (tag, float32, plugin), points in by_tag.items():
            places, steps, numbers = (np.array(column) for column in zip(*points, strict=True))
            batch.points[tag].append(Points(places, steps, numbers, float32, plugin))
