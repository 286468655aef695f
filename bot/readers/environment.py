"""Read a file that describes a run: `pip freeze`, `env`, or JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bot.readers.document import decoded

# A line of Base64 ends in `=` too, so a value must start with something else.
_LINE = re.compile(
    r"(?m)^(?:export |declare -x )?([A-Za-z_][\w.-]{0,99})(?:={1,3}| @ )([^=\r\n][^\r\n]*)"
)
_DEEPEST = 8


def entries(data: bytes) -> dict[str, str]:
    """Return each name's value. Lines of any other form are passed over."""
    text = str(decoded(data))
    try:
        return dict(_flattened(json.loads(text, parse_float=str, parse_int=str), ()))
    except (ValueError, RecursionError):
        return {name: value.strip().strip("\"'") for name, value in _LINE.findall(text)}


def _flattened(content: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if len(keys) > _DEEPEST or content is None:
        return
    if isinstance(content, dict):
        for key, value in content.items():
            yield from _flattened(value, (*keys, key))
    elif isinstance(content, list):
        for index, item in enumerate(content):
            if isinstance(item, dict) and {"name", "version"} <= item.keys():  # as `pip list` has
                yield from _flattened(item["version"], (*keys, str(item["name"])))
            elif isinstance(item, str) and (line := _LINE.fullmatch(item)):
                yield ".".join((*keys, line[1])), line[2]
            else:
                yield from _flattened(item, (*keys, str(index)))
    elif keys:
        yield ".".join(keys), content if isinstance(content, str) else json.dumps(content)
