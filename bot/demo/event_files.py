"""Write real TensorBoard event files."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from bot.readers.events.framing import masked

NAME = "events.out.tfevents.1700000000.node"


def record(**fields: Any) -> bytes:
    payload = Event(**{"wall_time": 1.7e9, **fields}).SerializeToString()
    length = struct.pack("<Q", len(payload))
    return b"".join(piece + struct.pack("<I", masked(piece)) for piece in (length, payload))


def scalar(tag: str, step: int, number: float) -> bytes:
    return record(step=step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=number)]))


def file_of(records: Iterable[bytes]) -> bytes:
    return record(file_version="brain.Event:2") + b"".join(records)


def of_series(series: Mapping[str, Mapping[int, float]]) -> bytes:
    """Return an event file with the points in order of step, as a training loop logs them."""
    points = [(tag, step, v) for tag, values in series.items() for step, v in values.items()]
    return file_of(scalar(*point) for point in sorted(points, key=lambda point: point[1]))
