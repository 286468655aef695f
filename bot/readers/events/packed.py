"""Hold a long series in 16 bytes a point, where a dict takes over 100."""

from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from typing import Any

import numpy as np

from bot.readers.events.framing import Array

_SLICE = 2**14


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

    def packed(self) -> "Packed | None":
        """Return the points by step. Of a step that was logged twice, the later value stands."""
        if not self._parts:
            return None
        steps, numbers = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        self._parts = []
        if not (steps[:-1] < steps[1:]).all():
            steps, last = np.unique(steps[::-1], return_index=True)
            numbers = numbers[::-1][last]
        return Packed(steps, numbers)


class Packed(MutableMapping[int, float]):
    """Going through it needs only the arrays. Looking up a step makes it a dict."""

    def __init__(self, steps: Array, numbers: Array) -> None:
        self._steps, self._numbers = steps, numbers
        self._dict: dict[int, float] | None = None

    def _unpacked(self) -> dict[int, float]:
        if self._dict is None:
            self._dict = dict(self.items())
        return self._dict

    def __len__(self) -> int:
        return len(self._steps if self._dict is None else self._dict)

    def __iter__(self) -> Iterator[int]:
        return _each(self._steps) if self._dict is None else iter(self._dict)

    def items(self) -> ItemsView[int, float]:
        return _Items(self) if self._dict is None else self._dict.items()

    def values(self) -> ValuesView[float]:
        return self._unpacked().values()

    def __getitem__(self, step: int) -> float:
        return self._unpacked()[step]

    def __setitem__(self, step: int, number: float) -> None:
        self._unpacked()[step] = number

    def __delitem__(self, step: int) -> None:
        del self._unpacked()[step]


class _Items(ItemsView[int, float]):
    _mapping: Packed

    def __iter__(self) -> Iterator[tuple[int, float]]:
        return zip(_each(self._mapping._steps), _each(self._mapping._numbers), strict=True)


def _each(array: Array) -> Iterator[Any]:
    for start in range(0, len(array), _SLICE):
        yield from array[start : start + _SLICE].tolist()
