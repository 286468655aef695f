"""Take the credentials out of a file's text before any format reads it.

Goldens, reports and error messages are all made from that text, so none can hold one.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from bot import cpu_budget, secrets
from bot.errors import ReadError
from bot.model import default_rule
from bot.readers.document import Document, spliced
from bot.readers.tables.grid import Grid

_Span = tuple[int, int, str]  # a start, an end, and the text to put between them
_JSON_TOKEN = re.compile(
    r'(?P<text>"(?:[^"\\\n]++|\\.)*+"?)(?P<colon>\s*+:\s*+(?P<whole>\d{6,}+(?![.eE]))?)?|[\[\]{}]'
)
_CELL = re.compile(r'"(?:[^"\n]++|"")*+"|[^,;|\t\r\n]++')
_WORD = re.compile(r"[A-Za-z][\w-]*+(?: (?i:key)\b)?")
_PAIR = re.compile(
    r"(?m)^([\w.-]++)([,;\t] ?)((?=[\d.]*+[^\d.\s])(?=[^\d\s]*+\d)[^\s,;]{8,}+)(?=\r?$)"
)
_NAMING = ("name", "key")  # as in `{"name": "HF_TOKEN", "value": ...}`
_HOLDING = ("value", "default")


def redacted(document: Document) -> Document:
    """Change a document that nothing has read yet."""
    if secrets.may_hold(document.text):
        if document.looks_like_json:
            document.text = _in_json(document.text)
        else:
            document.text = spliced(document.text, _named_cells(document))
            document.text = "".join(map(_in_lines, secrets.chunks(document.text)))
    document.above, document.below = secrets.hide(document.above), secrets.hide(document.below)
    return document


def _in_lines(text: str) -> str:
    """Go cell by cell, so that nothing that is hidden takes a neighbour with it."""
    if not secrets.may_hold(text):
        return text
    return _CELL.sub(lambda cell: _in_cell(cell[0]), _PAIR.sub(_in_pair, text))


def _in_pair(pair: re.Match[str]) -> str:
    """A line of a name and a value may be taken for the header, or stand under any header."""
    name, separator, value = pair.groups()
    return f"{name}{separator}{secrets.HIDDEN}" if secrets.is_credential(name, value) else pair[0]


def _in_cell(cell: str) -> str:
    if len(cell) < 8:
        return cell
    cpu_budget.check()
    if cell[0] == cell[-1] == '"':
        return f'"{secrets.hide(cell[1:-1])}"'
    return secrets.hide(cell)


def _named_cells(document: Document) -> Iterator[_Span]:
    """A cell is named by its column, or in `name, value` rows by the cell before it."""
    names = filter(secrets.may_name_one, (word[0] for word in _WORD.finditer(document.text)))
    if all(default_rule(name).kind != "other" for name in names):  # such as `token_accuracy`
        return
    try:
        grid = Grid(document)
    except ReadError:  # it is a log, or its reader will say what is wrong
        return
    columns, splitter = grid.names, grid.splitter
    for at, row in zip(grid.starts, grid.rows(), strict=True):
        before = ""
        for column, cell in zip(columns, row, strict=False):
            text = splitter.content(cell)
            name = before if column.lower() in _HOLDING and not text.isdecimal() else column
            if secrets.is_credential(name, text):
                yield at + len(cell) - len(cell.lstrip()), at + len(cell.rstrip()), secrets.HIDDEN
            at, before = at + len(cell) + len(splitter.glue), text


@dataclass(slots=True)
class _Level:
    """An object or a list that is open."""

    name: str = ""  # what its items, or its `value`, go by
    parent: str = ""  # the key that it stands under
    key: str | None = None
    flag: str = ""  # the item before, if it is such as `--api-key`
    hidden_keys: dict[str, int] = field(default_factory=dict)

    @property
    def next_name(self) -> str:
        if self.key is None:
            return self.flag or self.name
        return self.name if self.key in _HOLDING else self.key


def _in_json(text: str) -> str:
    return spliced(text, _json_spans(text))


def _json_spans(text: str) -> Iterator[_Span]:
    """Go by the text, so that all else stays as it was written, even in JSON that is damaged."""
    levels = [_Level()]
    keys: dict[str, tuple[str, str]] = {}  # as written: as read, and as shown
    for token in _JSON_TOKEN.finditer(text):
        level, written = levels[-1], token["text"]
        if written is None:
            if token[0] in "[{":
                cpu_budget.check()
                levels.append(_Level(level.next_name, parent=level.next_name))
            elif len(levels) > 1:
                levels.pop()
            continue
        if token["colon"]:
            if written not in keys:
                keys[written] = _decoded(written), secrets.hide(_decoded(written))
            old, new = keys[written]
            level.key = old
            if new != old:  # two rows must not become one
                count = level.hidden_keys[new] = level.hidden_keys.get(new, 0) + 1
                new += f" #{count}" if count > 1 else ""
        else:
            old = _decoded(written)
            is_secret = secrets.is_credential_under(level.parent, level.next_name, old)
            new = secrets.HIDDEN if is_secret else _shown(level.next_name, old)
            level.flag = old if old.startswith("-") and "=" not in old else ""
            if level.key in _NAMING:
                level.name = old
        if new != old:
            yield *token.span("text"), json.dumps(new, ensure_ascii=written.isascii())
        if token["whole"] and secrets.is_credential(level.key or "", token["whole"]):
            yield *token.span("whole"), json.dumps(secrets.HIDDEN)


def _shown(name: str, value: str) -> str:
    if value.lstrip().startswith(('{"', '["', "{\n", "[{")):  # JSON inside a string
        return secrets.HIDDEN if secrets.is_credential(name, value) else _in_json(value)
    return secrets.hide_value(name, value)


def _decoded(written: str) -> str:
    try:
        return str(json.loads(written)) if "\\" in written else written[1:].removesuffix('"')
    except ValueError:
        return written
