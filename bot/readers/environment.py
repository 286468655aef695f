"""Read a file that describes a run: `pip freeze`, `env`, or JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bot import secrets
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


def _pair_in(item: dict[str, Any]) -> tuple[Any, Any] | None:
    """Find a name and its value, as `pip list` and Kubernetes write them."""
    pairs = ("name", "version"), ("name", "value"), ("key", "value")
    return next(((item[n], item[v]) for n, v in pairs if n in item and v in item), None)


def _flattened(content: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if len(keys) > _DEEPEST or content is None:
        return
    if isinstance(content, dict):
        for key, value in content.items():
            yield from _flattened(value, (*keys, key))
    elif isinstance(content, list):
        for index, item in enumerate(content):
            before = content[index - 1] if index else None
            if isinstance(before, str) and secrets.may_name_one(before):  # as after `--password`
                yield from _flattened(item, (*keys, before))
            elif isinstance(item, dict) and (pair := _pair_in(item)):
                yield from _flattened(pair[1], (*keys, str(pair[0])))
            elif isinstance(item, str) and (line := _LINE.fullmatch(item)):
                yield ".".join((*keys, line[1])), line[2]
            else:
                yield from _flattened(item, (*keys, str(index)))
    elif keys:
        yield ".".join(keys), content if isinstance(content, str) else json.dumps(content)
