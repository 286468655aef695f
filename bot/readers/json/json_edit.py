"""Turn JSON text into the text of a new value, keeping every byte that can stay."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

_NOT_SPACE = re.compile(r"\S")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_FIELD = re.compile(rf"({_STRING}\s*+:\s*+)({_STRING}|[^\s,}}]++)")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Style:
    indent: str | None = None
    newline: str = "\n"
    comma: str = ", "
    colon: str = ": "
    ascii: bool = True
    ending: str = ""

    @classmethod
    def of(cls, text: str) -> "Style":
        bare = re.sub(r'"(?:[^"\\]|\\.)*"', '""', text[:4096]).strip()
        indent = re.search(r"^[\[{] *\r?\n([ \t]*)\S", bare)
        colon = re.search(r" *: *", bare)
        return cls(
            indent=indent[1] if indent else None,
            newline="\r\n" if "\r\n" in text else "\n",
            comma="," if re.search(r",\S", bare) and ", " not in bare else ", ",
            colon=colon[0] if colon else ": ",
            ascii=text.isascii(),
            ending=text[len(text.rstrip()) :],
        )

    def dump(self, value: Any, margin: str | None = "") -> str:
        """`margin` is the indentation of the line that the value starts on; None for one line."""
        indent = None if margin is None else self.indent
        separators = (self.comma if indent is None else ",", self.colon)
        text = json.dumps(value, indent=indent, separators=separators, ensure_ascii=self.ascii)
        return text.replace("\n", self.newline + (margin or ""))


class _Member(NamedTuple):
    key: Any
    gap: str  # from the bracket or the member before
    head: str  # the key and its colon
    text: str
    value: Any


def rewrite(text: str, new: Any) -> str:
    old = json.loads(text.strip())
    return patched(text, old, new)


def patched(text: str, old: Any, new: Any) -> str:
    """`old` is what the text holds."""
    body = text.strip()
    if isinstance(old, str):  # JSON inside a JSON string
        changed = json.dumps(rewrite(old, new), ensure_ascii=text.isascii())
    else:
        changed = _renumbered(body, old, new) or _patch(body, old, new, Style.of(text), "")
    return text.replace(body, changed, 1)


def _renumbered(text: str, old: Any, new: Any) -> str | None:
    """Write a flat object in which only numbers change, as most do. Return None for any other."""
    if type(old) is not dict or type(new) is not dict or list(old) != list(new):
        return None
    if not {dict, list}.isdisjoint(map(type, old.values())):
        return None
    pieces = _FIELD.split(text)
    if len(pieces) != 3 * len(old) + 1:  # a key stands twice
        return None
    for index, (before, after) in enumerate(zip(old.values(), new.values(), strict=True)):
        if before is not after and before != after:
            if type(after) is not int and not (type(after) is float and math.isfinite(after)):
                return None
            pieces[3 * index + 2] = repr(after)
    return "".join(pieces)


def span(text: str, path: str) -> tuple[int, int] | None:
    """Find the object or list at a dotted path in valid JSON. A key may have dots of its own."""
    body = text.strip()
    if not body.startswith(("{", "[")):
        return None
    at = text.index(body)
    if not path:
        return at, at + len(body)
    if not body[1:-1].strip():
        return None
    at += 1
    for index, member in enumerate(_members(body)[0]):
        at += len(member.gap) + len(member.head)
        key = str(index) if member.key is None else member.key
        if f"{path}.".startswith(f"{key}.") and (inner := span(member.text, path[len(key) + 1 :])):
            return at + inner[0], at + inner[1]
        at += len(member.text)
    return None


def _patch(text: str, old: Any, new: Any, style: Style, margin: str | None) -> str:
    if old is new or old == new:
        return text
    if type(old) is not type(new) or not isinstance(new, dict | list) or not old or not new:
        return style.dump(new, margin)
    if renumbered := _renumbered(text, old, new):
        return renumbered
    members, tail = _members(text)
    opening = members[0].gap
    inner = opening.rpartition("\n")[2] if "\n" in opening else None
    usual = f",{opening}" if opening else style.comma
    between = members[1].gap if len(members) > 1 else usual
    pieces: list[str] = []
    for key, value, member in _matched(members, new):
        gap = member.gap if member and member is not members[0] else between
        if member:
            piece = member.head + _patch(member.text, member.value, value, style, inner)
        else:
            head = "" if key is None else style.dump(key) + style.colon
            piece = head + style.dump(value, inner)
        pieces.append((gap if pieces else opening) + piece)
    return text[0] + "".join(pieces) + tail


def _members(text: str) -> tuple[list[_Member], str]:
    """Return the members of a list or an object that has some, and what follows the last."""

    def skip(at: int) -> int:
        match = _NOT_SPACE.search(text, at)
        return match.start() if match else len(text)

    members, end, start = [], 1, skip(1)
    while True:
        key, value_start = None, start
        if text[0] == "{":
            key, after = _DECODER.raw_decode(text, start)
            value_start = skip(skip(after) + 1)
        value, stop = _DECODER.raw_decode(text, value_start)
        gap, head = text[end:start], text[start:value_start]
        members.append(_Member(key, gap, head, text[value_start:stop], value))
        end = stop
        if text[skip(stop)] != ",":
            return members, text[stop:]
        start = skip(skip(stop) + 1)


def _matched(members: list[_Member], new: Any) -> list[tuple[Any, Any, _Member | None]]:
    if isinstance(new, dict):
        by_key = {member.key: member for member in members}
        return [(key, value, by_key.get(key)) for key, value in new.items()]
    matched, spare, old = [], len(members) - len(new), iter(members)
    for value in new:
        member = next(old, None)
        while member and spare > 0 and isinstance(value, dict) and member.value != value:
            member, spare = next(old), spare - 1  # a record was removed
        matched.append((None, value, member))
    return matched
