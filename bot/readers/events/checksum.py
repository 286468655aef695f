"""Compute the masked CRC32C of TFRecord files."""

from functools import cache
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

_DELTA = 0xA282EAD8
# The checksum of any bytes that are followed by their own checksum.
_RESIDUE = 0x48674BC7


def masked(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return int(((crc >> 15 | crc << 17) + _DELTA) & 0xFFFFFFFF)


@cache
def of_lengths() -> NDArray[np.uint32]:
    """Return the checksum of each length under 64 KB. A CRC is linear, so two bytes give all."""
    low, high = (
        np.array(
            [google_crc32c.value((n << shift).to_bytes(8, "little")) for n in range(256)], "u4"
        )
        for shift in (0, 8)
    )
    crc: NDArray[Any] = (high[:, None] ^ low ^ low[0]).ravel()
    return np.asarray((crc >> np.uint32(15) | crc << np.uint32(17)) + np.uint32(_DELTA))


def all_sound(records: NDArray[np.uint8]) -> bool:
    """Check rows of a payload (4 bytes or more) and its masked checksum, in one call.

    After a sound row the CRC's state is always the same. Folding that state into the start of
    the next row resets it, so the rows chain, and the whole has the checksum of a single one.
    """
    rows = records.copy()
    stored: NDArray[Any] = rows[:, -4:].view("<u4")
    turned = stored - np.uint32(_DELTA)
    stored[:] = turned << np.uint32(15) | turned >> np.uint32(17)
    rows[1:, :4].view("<u4")[:] ^= np.uint32(_RESIDUE)
    return bool(google_crc32c.value(rows.tobytes()) == _RESIDUE)
