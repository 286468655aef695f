"""Change some entries of a YAML text, and keep the rest of it with its comments. Pure."""

import io
import math
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.tokens import CommentToken

from bot.text import one_line

Key = str | int
Path = tuple[Key, ...]
MARK = "# tune: "  # it tells the comments that the next tuning replaces
_MARKED = rf"(?m)(?:^ *{MARK}.*\n)*"


class Commented(NamedTuple):
    value: Any
    comments: Sequence[str]


class Prepended(NamedTuple):
    """These go before the items that a list has."""

    items: list[Any]


Edit = tuple[Path, Commented | Prepended]


class _NoAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def edited(text: str, edits: Sequence[Edit], header: Sequence[str]) -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    text = re.sub(_MARKED, "", text, count=1).strip("\n") + "\n"
    if not yaml.safe_load(text):
        text = "".join(re.findall(r"(?m)^ *#.*\n", text)) + "version: 1\n"
    # Comments and anchors must never change what the result means.
    plain = _applied(yaml.dump(yaml.safe_load(text), Dumper=_NoAliases, sort_keys=False), edits)
    with suppress(YAMLError, yaml.YAMLError):
        if yaml.safe_load(kept := _applied(text, edits)) == yaml.safe_load(plain):
            return "\n".join([*_comment(header), kept])
    header = [*header, "The config's own comments and anchors could not be kept."]
    return "\n".join([*_comment(header), plain])


def _applied(text: str, edits: Sequence[Edit]) -> str:
    document = _Document(text)
    for path, value in edits:
        document.change(path, value)
    return document.text()


class _Document:
    """A rule stands as a numbered slot until the text is written, and its indent is known."""

    def __init__(self, text: str) -> None:
        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 10**9
        if not re.search(r"(?m)^- ", text):  # unless the config's own lists are flush
            self._yaml.indent(sequence=4, offset=2)
        self._root = self._yaml.load(text)
        self._aliases = set(re.findall(r"\*([^\s,\]}]+)", text))
        self._slots: list[Commented] = []

    def change(self, path: Path, value: Commented | Prepended) -> None:
        node, held = self._root, []
        for depth, key in enumerate(path, 1):
            node.fa.set_block_style()
            is_own = isinstance(key, int) or key in dict(node.non_merged_items())
            held.append((node, key, _take_comments_below(node, key if is_own else _last(node))))
            if depth == len(path) and isinstance(value, Commented):
                beside = _comments(node, key) if is_own else None
                node[self._node(key)] = self._node(value)
                node.ca.items.setdefault(key, [None] * 4)[2] = beside
            elif isinstance(key, str) and not node.get(key):
                node[key] = CommentedSeq() if key == "suites" else CommentedMap()
            elif not is_own or node[key].anchor.value in self._aliases:  # others share it
                node[key] = self._node(yaml.safe_load(self._dump(node))[key], block=True)
            if isinstance(key, int) and not _is_block(node[key]):
                # An item in braces has no line for the comment beside it once it is a block.
                if beside := _comments(node, key):
                    held.append((node, key, beside.value.lstrip("\n")))
                    node.ca.items[key][0] = None
                node[key] = CommentedMap(node[key].items())
            node = node[key]
        if isinstance(value, Prepended):
            node.fa.set_block_style()
            above = _take_comments_above(self._root, path[-1])
            for index, item in enumerate(value.items):
                node.insert(index, self._node(item, block=True))
            held.append((node, len(value.items) - 1, above))
        for holder, key, comments in reversed(held):
            _put_comments_below(holder, key, comments)

    def _node(self, value: Any, block: bool = False) -> Any:
        if isinstance(value, Commented):
            self._slots.append(value)
            return f"TUNE_SLOT_{len(self._slots) - 1}_"
        if block and isinstance(value, dict):
            return CommentedMap(
                (self._node(key), self._node(each, key == "metrics")) for key, each in value.items()
            )
        return self._yaml.load(_flow(value))

    def _dump(self, node: Any) -> str:
        self._yaml.dump(node, stream := io.StringIO())
        return stream.getvalue()

    def text(self) -> str:
        def filled(line: re.Match[str]) -> str:
            rule = self._slots[int(line["slot"])]
            lines = [*_comment(rule.comments), line["key"] + _flow(rule.value)]
            return "\n".join(line["indent"] + each for each in lines)

        slot = r"^(?P<indent> *)(?P<key>.*)TUNE_SLOT_(?P<slot>\d+)_"
        return re.sub(_MARKED + slot, filled, self._dump(self._root))


# ruamel.yaml ties the comments between two entries to the last value of the upper one.


def _last(node: Any) -> Any:
    if isinstance(node, list):
        return len(node) - 1
    return next(reversed(dict(node.non_merged_items())), None)


def _holder(node: Any, key: Any) -> tuple[Any, Any, int]:
    while key is not None and _is_block(node[key]) and not node[key].anchor.value:
        node, key = node[key], _last(node[key])
    return node.ca.items, key, 0 if isinstance(node, list) else 2


def _is_block(node: Any) -> bool:
    return isinstance(node, CommentedMap | CommentedSeq) and bool(node) and not node.fa.flow_style()


def _comments(node: Any, key: Any) -> Any:
    items, key, index = _holder(node, key)
    return items[key][index] if key in items else None


def _take_comments_below(node: Any, key: Any) -> str:
    if not (token := _comments(node, key)):
        return ""
    beside, _, below = token.value.partition("\n")
    token.value = f"{beside}\n"
    return str(below)


def _put_comments_below(node: Any, key: Any, comments: str) -> None:
    if comments:
        items, key, index = _holder(node, key)
        slot = items.setdefault(key, [None] * 4)
        slot[index] = slot[index] or CommentToken("\n", CommentMark(0))
        slot[index].value += comments


def _take_comments_above(node: Any, key: Key) -> str:
    """Take those between a list's key and its first item."""
    slot = node.ca.items.get(key) or [None] * 4
    above, slot[3], node[key].ca.comment = slot[3] or [], None, [None, None]
    return "".join(" " * token.column + token.value for token in above)


def _comment(sentences: Sequence[str]) -> list[str]:
    lines = (textwrap.wrap(one_line(each), 88, break_on_hyphens=False) for each in sentences)
    return [MARK + one_line(line) for wrapped in lines for line in wrapped]


def _flow(value: Any) -> str:
    """PyYAML spells each new value, since PyYAML reads it."""
    style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.safe_dump([value], width=math.inf, **style)).strip()[1:-1]
