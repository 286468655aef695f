"""Gather a tag's points from the chunks of its event files."""

import numpy as np

from bot.model.packed import Array, Packed, ascends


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
