"""Hold a long series in 16 bytes a point, where a dict takes over 100.

The functions take any mapping from steps to numbers, and need no loop over one that is packed.
"""

from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_SLICE = 2**14
_WORTH_PACKING = 200


class Packed(MutableMapping[int, float]):
    """Its steps ascend. The arrays may be shared and never change: a write makes it a dict."""

    def __init__(self, steps: Array, numbers: Array) -> None:
        self._steps, self._numbers = steps, numbers
        self._dict: dict[int, float] | None = None

    def _unpacked(self) -> dict[int, float]:
        if self._dict is None:
            self._dict = dict(self.items())
        return self._dict

    def __repr__(self) -> str:
        return f"Packed({dict(self.items())})"

    def __len__(self) -> int:
        return len(self._steps if self._dict is None else self._dict)

    def __iter__(self) -> Iterator[int]:
        return _each(self._steps) if self._dict is None else iter(self._dict)

    def items(self) -> ItemsView[int, float]:
        return _Items(self) if self._dict is None else self._dict.items()

    def values(self) -> ValuesView[float]:
        return _Values(self) if self._dict is None else self._dict.values()

    def __getitem__(self, step: int) -> float:
        if self._dict is not None:
            return self._dict[step]
        if isinstance(step, int | float | np.number):
            index = self._steps.searchsorted(step)
            if index < len(self._steps) and self._steps.item(index) == step:
                return float(self._numbers.item(index))
        raise KeyError(step)

    def __setitem__(self, step: int, number: float) -> None:
        self._unpacked()[step] = number

    def __delitem__(self, step: int) -> None:
        del self._unpacked()[step]


class _Items(ItemsView[int, float]):
    _mapping: Packed

    def __iter__(self) -> Iterator[tuple[int, float]]:
        return zip(self._mapping, self._mapping.values(), strict=True)


class _Values(ValuesView[float]):
    _mapping: Packed

    def __iter__(self) -> Iterator[float]:
        packed = self._mapping
        return _each(packed._numbers) if packed._dict is None else iter(packed._dict.values())


def _each(array: Array) -> Iterator[Any]:
    for start in range(0, len(array), _SLICE):
        yield from array[start : start + _SLICE].tolist()


def arrays(series: Mapping[int, Any]) -> tuple[Array, Array]:
    """Return the steps in ascending order, and their numbers. Neither may be written to."""
    if isinstance(series, Packed) and series._dict is None:
        return series._steps, series._numbers.astype(float, copy=False)
    steps = np.fromiter(series, np.int64, len(series))
    order = steps.argsort(kind="stable")
    return steps[order], np.fromiter(series.values(), float, len(steps))[order]


def series_of(steps: Array, numbers: Array) -> MutableMapping[Any, float]:
    """Of a repeated step, the later number stands."""
    if len(steps) and ascends(steps):
        return Packed(steps, numbers)
    return packed_if_in_order(dict(zip(steps.tolist(), numbers.tolist(), strict=True)))


def packed_if_in_order(series: MutableMapping[Any, float]) -> MutableMapping[Any, float]:
    """Return the series itself if it is short, or if its keys are no ascending steps."""
    if len(series) < _WORTH_PACKING or set(map(type, series)) != {int}:
        return series
    steps = np.fromiter(series, np.int64, len(series))
    return Packed(steps, numbers_of(series)) if ascends(steps) else series


def numbers_of(values: Mapping[Any, float]) -> Array:
    """Return the numbers of a series or a table."""
    if isinstance(values, Packed):
        return arrays(values)[1]
    return np.fromiter(values.values(), float, len(values))


def last_step(series: Mapping[int, float]) -> int:
    return int(arrays(series)[0][-1]) if isinstance(series, Packed) else max(series)


def ascends(steps: Array) -> bool:
    return bool((steps[:-1] < steps[1:]).all())


def same_steps(one: Array, other: Array) -> bool:
    return len(one) == len(other) and bool((one == other).all())


def look_up(series: Mapping[int, float], steps: Array) -> tuple[Array, Array]:
    """Return which of `steps` the series has, and its number at each, or NaN."""
    own, numbers = arrays(series)
    if same_steps(own, steps):
        return np.ones(len(steps), bool), numbers
    if not len(own):
        return np.zeros(len(steps), bool), np.full(len(steps), np.nan)
    places = np.minimum(own.searchsorted(steps), len(own) - 1)
    logged = own[places] == steps
    return logged, np.where(logged, numbers[places], np.nan)


def has_keys_of(values: Mapping[Any, float], other: Mapping[Any, float]) -> bool:
    """Tell whether `values` has every step or row that `other` has."""
    if isinstance(values, Packed) and isinstance(other, Packed):
        return bool(look_up(values, arrays(other)[0])[0].all())
    return other.keys() <= values.keys()
