"""Change some entries of a YAML text, and keep the rest of it with its comments. Pure."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from bot.text import one_line

Path = tuple[str | int, ...]
MARK = "# tune: "  # it tells the comments that the next tuning replaces
_MARKED = re.compile(rf"(?m)(^ *{MARK}.*\n)*")
_MARKED_ABOVE = re.compile(rf"(\n *{MARK}.*)+(?=\n *\Z)")


class Commented(NamedTuple):
    value: Any
    comments: Sequence[str]


class Prepended(NamedTuple):
    """These go before the items that a list has."""

    items: list[Any]


Edit = tuple[Path, Commented | Prepended]


def edited(text: str, edits: Sequence[Edit], header: Sequence[str]) -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    text = _MARKED.sub("", text, count=1).strip("\n") + "\n"
    if not yaml.safe_load(text):
        text = "".join(re.findall(r"(?m)^ *#.*\n", text)) + "version: 1\n"
    meant = yaml.safe_load(text)
    for path, value in edits:
        meant = _with(meant, path, value)
    try:
        for edit in edits:
            text = _spliced(text, *edit)
        is_right = yaml.safe_load(text) == _plain(meant)
    except yaml.YAMLError:
        is_right = False
    if not is_right:  # as when a changed entry has an anchor
        text = "\n".join(_block(meant)) + "\n"
        header = [*header, "The config's own comments and anchors could not be kept."]
    return "\n".join([*_comment(header), text])


def _with(node: Any, path: Path, value: Any) -> Any:
    """Return a copy of `node` that has the value at that path."""
    if not path:
        return [*value.items, *(node or [])] if isinstance(value, Prepended) else value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        return [_with(item, rest, value) if at == key else item for at, item in enumerate(node)]
    return (node or {}) | {key: _with((node or {}).get(key), rest, value)}


def _plain(node: Any) -> Any:
    if isinstance(node, Commented):
        return _plain(node.value)
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items()}
    return [_plain(item) for item in node] if isinstance(node, list) else node


def _spliced(text: str, path: Path, value: Commented | Prepended) -> str:
    """Go down as far as the text is in block style, and write that entry anew."""
    node: Any = yaml.compose(text, yaml.SafeLoader)
    content = yaml.safe_load(text)
    if not _is_block(node):
        return "\n".join(_block(_with(content, path, value))) + "\n"
    for depth, key in enumerate(path):
        rest = path[depth + 1 :]
        if isinstance(key, int):
            first = child = node.value[key]
        else:
            first, child = next((e for e in node.value if e[0].value == key), (None, None))
        if _is_block(child) and rest:
            node, content = child, content[key]
            continue
        if _is_block(child) and isinstance(value, Prepended):
            return _inserted(text, child.start_mark, _block(value.items))
        if isinstance(key, int):
            lines = _block(_with(content[key], rest, value))
        else:
            lines = _block({key: _with(content.get(key), rest, value)})
        if first is None:
            indent = _new_line_at(node.value[0][0].start_mark.column)
            end = text.index("\n", _end(node))
            return text[:end] + indent + indent.join(lines) + text[end:]
        indent = _new_line_at(first.start_mark.column)
        before = _MARKED_ABOVE.sub("", text[: first.start_mark.index])
        return before + indent.join(lines) + text[_end(child) :]
    return text


def _new_line_at(column: int) -> str:
    return "\n" + " " * column


def _inserted(text: str, first_item: Any, lines: list[str]) -> str:
    """Insert above the comments of a list's first item, which belong to that item."""
    above = text[: first_item.index - first_item.column].splitlines(keepends=True)
    while above[-1].lstrip().startswith("#"):
        above.pop()
    start = len("".join(above))
    indented = "".join(f"{' ' * first_item.column}{line}\n" for line in lines)
    return text[:start] + indented + text[start:]


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _end(node: Any) -> int:
    """A block's own end lies past the comments of whatever follows it."""
    if not _is_block(node):
        return int(node.end_mark.index)
    last = node.value[-1]
    return max(map(_end, last)) if isinstance(last, tuple) else _end(last)


def _comment(sentences: Sequence[str]) -> list[str]:
    lines = (textwrap.wrap(one_line(each), 88, break_on_hyphens=False) for each in sentences)
    return [MARK + one_line(line) for wrapped in lines for line in wrapped]


def _flow(value: Any) -> str:
    style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.safe_dump([value], width=math.inf, **style)).strip()[1:-1]


def _block(node: Any) -> list[str]:
    lines = []
    if isinstance(node, list):
        for item in node:
            first, *others = _block(item)
            lines += [f"- {first}", *(f"  {line}" for line in others)]
        return lines
    for key, value in node.items():
        if isinstance(value, Commented):
            lines += [*_comment(value.comments), f"{_flow(key)}: {_flow(value.value)}"]
        elif value and key in ("suites", "metrics") and not isinstance(value, str):
            lines += [f"{key}:", *(f"  {line}" for line in _block(value))]
        else:
            lines.append(f"{_flow(key)}: {_flow(_plain(value))}")
    return lines
