"""YAML from people we do not trust: bounded, and with lines for error messages."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from bot.errors import ConfigError
from bot.limits import MB, Limits

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load(data: bytes, name: str, limits: Limits) -> Any:
    if len(data) > limits.config_mb * MB:
        raise ConfigError(f"`{name}` {limits.explain('config_mb')}.")
    try:
        _check_size(data, name, limits)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Indent with spaces, and put quotes around a value that starts with * or {."
        if "\u00a0".encode() in data:
            advice = "It has a no-break space, as after copying from a page. Retype its spaces."
        raise ConfigError(f"`{name}`{line}: not YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError) as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"`{name}` is not YAML in UTF-8: {reason}.") from None


def _check_size(data: bytes, name: str, limits: Limits) -> None:
    """Measure the text with its aliases expanded, without expanding them."""
    total = 0
    anchored: dict[str, int] = {}
    nesting: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            # An anchor that has not ended yet holds itself.
            endless = any(anchor == event.anchor for anchor, _ in nesting)
            total += limits.config_mb * MB + 1 if endless else anchored.get(event.anchor or "", 0)
        elif isinstance(event, yaml.ScalarEvent):
            total += len(event.value) + 1
            anchored[event.anchor or ""] = len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            nesting.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = nesting.pop()
            anchored[anchor or ""] = total - start
        if isinstance(event, yaml.ScalarEvent) and _is_long_number(event, limits):
            raise ConfigError(f"`{name}`: a number {limits.explain('text_characters')}.")
        if total > limits.config_mb * MB:
            raise ConfigError(f"`{name}`, its aliases expanded, {limits.explain('config_mb')}.")
        if len(nesting) > limits.depth:
            raise ConfigError(f"`{name}` {limits.explain('depth')}.")


def _is_long_number(event: yaml.ScalarEvent, limits: Limits) -> bool:
    """YAML reads `1:1:1:...` in base 60, which takes quadratic time."""
    if len(event.value) <= limits.text_characters:
        return False
    return bool(event.tag or re.fullmatch(r"[-+]?[0-9][\w:.]*", event.value))


def line_of(data: bytes, path: Sequence[str | int]) -> int:
    """The line of the deepest key of `path` that exists."""
    node, line = yaml.compose(data, _Loader), 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == str(step):
                    node, line = value, key.start_mark.line
                    break
        elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1


def refuse_repeated_keys(data: bytes, name: str) -> None:
    """YAML lets the later key win in silence, which would drop a rule."""
    nodes = [yaml.compose(data, _Loader)]
    while nodes:
        node = nodes.pop()
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if key.value != "<<" and str(key.value) in seen:
                    where = f"`{name}`, line {key.start_mark.line + 1}"
                    raise ConfigError(f"{where}: `{key.value}` is set twice. Merge the two.")
                seen.add(str(key.value))
                nodes.append(value)
