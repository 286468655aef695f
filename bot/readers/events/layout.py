"""Scalar events of one length mostly differ only in time, step, tag and number.

A `Layout` says where those four lie, so that thousands of events are decoded as arrays.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bot.readers.events import message
from bot.readers.events.framing import Array

Fields = dict[int, slice]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _fields(data: bytes, span: slice) -> Fields:
    """Find where each field of a message lies. A repeated field gives no layout."""
    fields, at = {}, span.start
    while at < span.stop:
        key, start = _varint(data, at)
        if key & 7 == 2:
            length, start = _varint(data, start)
            at = start + length
        else:
            at = _varint(data, start)[1] if key & 7 == 0 else start + {1: 8, 5: 4}[key & 7]
        if key >> 3 in fields:
            raise KeyError(key)
        fields[key >> 3] = slice(start, at)
    return fields


@dataclass(frozen=True)
class Layout:
    step: slice
    tag: slice
    number: slice
    plugin: str
    mask: Array  # 64-bit words: the bits that must equal `fixed`
    fixed: Array
    tag_mask: Array

    @classmethod
    def learn(cls, payload: bytes) -> "Layout | None":
        """Learn from an event that holds one float32 or float64, and nothing else."""
        event = message.decode(payload)
        if event is None or len(event.values) != 1 or event.values[0].number is None:
            return None
        try:
            top = _fields(payload, slice(0, len(payload)))
            value = _fields(payload, _fields(payload, top[5])[1])
            tensor = _fields(payload, value[8]) if 8 in value else {}
            [number] = [tensor[n] for n in (4, 5, 6) if n in tensor] if tensor else [value[2]]
            tag = value[1]
        except (KeyError, IndexError, ValueError):
            return None
        first, size = event.values[0], number.stop - number.start
        is_float = (
            first.float32 if size == 4 else size == 8 and payload[tensor.get(1, tag)] == b"\2"
        )
        if (
            not is_float
            or top.keys() - {1, 2, 5}
            or (2 in value) == (8 in value)
            or not payload[tag]
        ):
            return None
        width, step = -(-len(payload) // 8) * 8, top.get(2, slice(0, 0))
        mask, tag_mask = np.zeros(width, np.uint8), np.zeros(width, np.uint8)
        mask[: len(payload)] = tag_mask[tag] = 0xFF
        mask[top.get(1, slice(0, 0))] = mask[tag] = mask[number] = 0
        mask[step] = 0x80  # a varint keeps its length
        fixed = np.frombuffer(payload.ljust(width, b"\0"), np.uint8) & mask
        words = (array.view(np.uint64)[:, None] for array in (mask, fixed, tag_mask))
        return cls(step, tag, number, first.plugin, *words)

    @property
    def float32(self) -> bool:
        return bool(self.number.stop - self.number.start == 4)

    def fits(self, words: Array) -> Array:
        """`words` has one column for each event."""
        return np.asarray(((words & self.mask) == self.fixed).all(axis=0))

    def by_tag(self, words: Array) -> Iterator[tuple[bytes, Array]]:
        """Yield each tag, with the indexes of its events."""
        used = slice(self.tag.start // 8, -(-self.tag.stop // 8))
        tags = words[used] & self.tag_mask[used]
        digest = np.zeros(tags.shape[1], np.uint64)
        for word in tags:
            digest = (digest ^ word) * np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(32)
        # A radix sort on the top 16 bits of a hash brings equal tags together. Neighbours are
        # compared in full, so a collision only splits a tag into more groups.
        order = np.argsort((digest >> np.uint64(48)).astype(np.uint16), kind="stable")
        tags = tags.take(order, axis=1)
        edges = np.flatnonzero((tags[:, 1:] != tags[:, :-1]).any(axis=0)) + 1
        bounds = [0, *edges.tolist(), len(order)]
        skip, length = self.tag.start % 8, self.tag.stop - self.tag.start
        for start, stop in pairwise(bounds):
            yield tags[:, start].tobytes()[skip : skip + length], order[start:stop]

    def steps(self, rows: Array) -> Array:
        steps = np.zeros(len(rows), np.uint64)
        for index, column in enumerate(range(self.step.start, self.step.stop)):
            steps |= (rows[:, column] & 0x7F).astype(np.uint64) << np.uint64(7 * index)
        return steps.view(np.int64)

    def numbers(self, rows: Array) -> Array:
        packed = np.ascontiguousarray(rows[:, self.number])
        with np.errstate(invalid="ignore"):
            return packed.view("<f4" if self.float32 else "<f8")[:, 0].astype(float)
