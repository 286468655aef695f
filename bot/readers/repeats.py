"""Tell a run that restarted from several series, such as ranks, that log the same steps."""

import re

import numpy as np

from bot.model.packed import Array, ascends

_EARLIER = re.compile(r"(?:^|/)earlier (\d+)$")


def series_in(steps: Array, numbers: Array) -> list[Array] | None:
    """Return the places of each series, or None if there is only one.

    The first series has each step's last number, the second the one before that, and so on.
    """
    if ascends(steps):
        return None
    order = steps.argsort(kind="stable")
    ordered = steps[order]
    later = np.empty(len(steps), np.int64)  # how often a point's step comes again
    later[order] = ordered.searchsorted(ordered, "right") - 1 - np.arange(len(steps))
    distinct, repeated = np.count_nonzero(later == 0), np.count_nonzero(later == 1)
    moves = np.diff(steps)
    take_turns = np.count_nonzero(moves <= 0) > 1 + distinct // 2
    hides_nan = (~np.isfinite(numbers[:-1]) & (moves == 0)).any()
    if not repeated or not (repeated == distinct or take_turns or hides_nan):
        return None
    return np.split(later.argsort(kind="stable"), np.bincount(later).cumsum()[:-1])


def row_of(row: str | None, index: int) -> str | None:
    """Name the row of the series with this index."""
    return "/".join(filter(None, [row, f"earlier {index}"])) if index else row


def split_row(row: str) -> tuple[str, int]:
    """Undo `row_of`."""
    match = _EARLIER.search(row)
    return (row[: match.start()], int(match[1])) if match else (row, 0)
