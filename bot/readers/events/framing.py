"""Find the records. Each is a length, its checksum, the payload, and its checksum."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import IO, Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from bot.limits import MB, Limits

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


HEADER, FOOTER = 12, 4
CHUNK = 2 * MB
_PADDING = bytes(16)  # so that whole words can be read at the end of a chunk
Array = NDArray[Any]


class Damaged(Exception):
    """The message says what was met, and at which byte."""


class CutOff(Exception):
    """The file ends inside a record."""


class Chunk(NamedTuple):
    data: bytes
    offset: int  # of `data` in the file
    starts: Array  # of the payloads
    lengths: Array


def starts_record(data: bytes, at: int = 0) -> bool:
    header = data[at : at + HEADER]
    return len(header) == HEADER and masked(header[:8]) == int.from_bytes(header[8:], "little")


def chunks(stream: IO[bytes], limits: Limits) -> Iterator[Chunk]:
    """Yield whole records, with the checksums of their lengths verified."""
    rest, offset, lacking = b"", 0, 0
    while more := stream.read(max(CHUNK, lacking)):
        size = len(rest) + len(more)
        data = b"".join((rest, more, _PADDING))
        starts, lengths, end = _chain(data, size)
        yield Chunk(data, offset, starts + HEADER, lengths)
        rest, offset, lacking = data[end:size], offset + end, 0
        if len(rest) >= HEADER:
            if not starts_record(rest):
                raise Damaged(f"has a bad checksum at byte {offset:,}")
            lacking = struct.unpack_from("<Q", rest)[0] + HEADER + FOOTER - len(rest)
            if lacking + len(rest) > limits.record_mb * MB:
                raise Damaged(f"has a record at byte {offset:,} that {limits.explain('record_mb')}")
    if rest:
        raise CutOff(f"is cut off inside the record at byte {offset:,}")


def _headers(data: bytes, size: int) -> tuple[Array, Array]:
    """Find every place that could start a record under 64 KB. Some may lie inside a payload."""
    zero = np.frombuffer(data, np.uint8, size) == 0
    two = zero[:-1] & zero[1:]
    places = np.flatnonzero(two[2:-4] & two[4:-2] & two[6:])
    heads = np.ndarray((len(data) - HEADER,), "V12", data, strides=(1,))[places].view("<u4")
    lengths = heads[0::3]
    real = np.flatnonzero(heads[2::3] == of_lengths().take(lengths))
    places, lengths = places[real], lengths[real].astype(np.int64)
    whole = places + lengths <= size - HEADER - FOOTER
    return places[whole], lengths[whole]


def _chain(data: bytes, size: int) -> tuple[Array, Array, int]:
    """Follow the records from the first byte, so that bytes inside a payload never count."""
    empty = np.zeros(0, np.int64)
    places, lengths = _headers(data, size) if size >= HEADER else (empty, empty)
    ends = places + lengths + HEADER + FOOTER
    # Mostly a candidate ends where the next begins, so whole stretches are taken at once.
    breaks = np.append(np.flatnonzero(ends[:-1] != places[1:]), len(places) - 1)
    chained_places, chained_lengths, at = [empty], [empty], 0
    while at + HEADER <= size:
        first = int(np.searchsorted(places, at))
        if first < len(places) and places[first] == at:
            last = int(breaks[np.searchsorted(breaks, first)])
            chained_places.append(places[first : last + 1])
            chained_lengths.append(lengths[first : last + 1])
            at = int(ends[last])
            continue
        [length] = struct.unpack_from("<Q", data, at)
        if not starts_record(data, at) or at + length + HEADER + FOOTER > size:
            break
        chained_places.append(np.array([at]))
        chained_lengths.append(np.array([length]))
        at += length + HEADER + FOOTER
    return np.concatenate(chained_places), np.concatenate(chained_lengths), at
