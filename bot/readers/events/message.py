"""Decode one event with tensorboard's protobuf, which covers every case."""

from typing import Any, NamedTuple

import numpy as np

# By tensorboard's `DataType`: how the number is packed, and the field that may list it instead.
_TYPES = {
    1: ("<f4", "float_val"), 2: ("<f8", "double_val"), 3: ("<i4", "int_val"),
    4: ("u1", "int_val"), 5: ("<i2", "int_val"), 6: ("i1", "int_val"), 9: ("<i8", "int64_val"),
    10: ("?", "bool_val"), 14: ("<u2", "half_val"), 17: ("<u2", "int_val"),
    19: ("<u2", "half_val"), 22: ("<u4", "uint32_val"), 23: ("<u8", "uint64_val"),
}  # fmt: skip
_FLOAT32, _BFLOAT16, _FLOAT16 = 1, 14, 19
SCALARS = "scalars"


class Value(NamedTuple):
    tag: str
    plugin: str  # empty when only the tag's first event names it
    number: float | None
    float32: bool = False


class Event(NamedTuple):
    step: int
    values: list[Value]
    version: str = ""
    restart: bool = False


def decode(payload: bytes) -> Event | None:
    """Return None if the bytes are no event."""
    from tensorboard.compat.proto.event_pb2 import Event as Message
    from tensorboard.compat.proto.event_pb2 import SessionLog

    try:
        event = Message.FromString(payload)
    except Exception:  # protobuf's own error type differs between its implementations
        return None
    restart = event.HasField("session_log") and event.session_log.status == SessionLog.START
    values = [_value(value) for value in event.summary.value]
    return Event(event.step, values, event.file_version, restart)


def _value(value: Any) -> Value:
    kind, plugin = value.WhichOneof("value"), value.metadata.plugin_data.plugin_name
    if kind == "simple_value":
        return Value(value.tag, SCALARS, value.simple_value, True)
    if kind != "tensor":
        return Value(value.tag, plugin, None)
    tensor = value.tensor
    return Value(value.tag or value.node_name, plugin, _number(tensor), tensor.dtype == _FLOAT32)


def _number(tensor: Any) -> float | None:
    if tensor.dtype not in _TYPES or any(dim.size != 1 for dim in tensor.tensor_shape.dim):
        return None
    layout, field = _TYPES[tensor.dtype]
    content, listed = tensor.tensor_content, getattr(tensor, field)
    if len(content) == np.dtype(layout).itemsize:
        number = np.frombuffer(content, layout)[0].item()
    elif len(listed) == 1 and not content:
        number = listed[0]
    else:
        return None
    if tensor.dtype == _FLOAT16:
        return float(np.array(number & 0xFFFF, np.uint16).view(np.float16))
    if tensor.dtype == _BFLOAT16:
        return float(np.array((number & 0xFFFF) << 16, np.uint32).view(np.float32))
    return float(number)
