"""Give a file's bytes as text and as JSON, however it was saved."""

import copy
import json
import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from charset_normalizer import CharsetMatch, from_bytes
from pydantic_core import from_json

from bot.errors import NoMetrics, ReadError
from bot.limits import Limits
from bot.readers.json import json_edit

# Of those that can read a file, the one with the lowest number does. Left to itself, the library
# takes some short UTF-8 files for Windows ones. Latin-1 reads a log with stray bytes.
_ENCODINGS = {"utf_8": 0, "cp1252": 1, "latin_1": 2} | dict.fromkeys(
    ["utf_16", "utf_16_le", "utf_16_be", "utf_32"], 3
)
_WITH_MARK = ("utf_8", "utf_32_le", "utf_32_be", "utf_16_le", "utf_16_be")
_CHUNK = 2**18  # characters
_ABOVE_JSON = re.compile(r"(?:\s*+(?:#|//|```).*\n)++")  # comments, or a code fence
_OPENS_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|[-\d.eE+]+\s*(,|\]\s*$)|$)|"\s*[\[{])')


def decoded(data: bytes) -> CharsetMatch:
    matches = from_bytes(
        data, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    return min(matches, key=lambda match: (_is_binary(str(match)), _ENCODINGS[match.encoding]))


def _is_binary(text: str) -> bool:
    return "\0" in text[:4096]


def spliced(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Replace spans of the text, each given in order as its start, its end and the new text."""
    pieces, at = [], 0
    for start, end, new in changes:
        pieces += [text[at:start], new]
        at = end
    return "".join(pieces) + text[at:]


class Document:
    def __init__(self, name: str, data: bytes, limits: Limits) -> None:
        self.name, self.limits = name, limits
        match = decoded(data)
        self.text, self._encoding, self._start = str(match), match.encoding, data[:4]
        if _is_binary(self.text):
            raise NoMetrics(f"`{name}` is neither text nor an event file.")
        self._old_mac = "\r" in self.text and "\n" not in self.text
        if self._old_mac:
            self.text = self.text.replace("\r", "\n")
        self.above = self.below = ""
        if (above := _ABOVE_JSON.match(self.text)) and _OPENS_JSON.match(self.text, above.end()):
            fence = self.text.rfind("```", above.end()) if "```" in above[0] else -1
            end = fence if fence > 0 else len(self.text)
            self.above, self.below = above[0], self.text[end:]
            self.text = self.text[above.end() : end]
        self.looks_like_json = bool(_OPENS_JSON.match(self.text))

    def encode(self, text: str) -> bytes:
        """Encode the text as this file was saved."""
        text = self.above + text + self.below
        if self._old_mac:
            text = text.replace("\n", "\r")
        for encoding in _WITH_MARK:  # Python would write the machine's byte order, not the file's
            if self._encoding in encoding and self._start.startswith("\ufeff".encode(encoding)):
                return f"\ufeff{text}".encode(encoding)
        return text.encode(self._encoding)

    def section(self, path: str) -> "Document | None":
        """Return the JSON at a dotted path. Encoding that section's text gives the whole file."""
        if not self.looks_like_json or (self.is_json_lines and "\n" in self.text.strip()):
            return None
        whole = self.parse(self.text)
        entry = whole.get(path) if isinstance(whole, dict) else None
        if isinstance(entry, dict) and "start_step" in entry:  # a metric of a step series
            return None
        if (span := json_edit.span(self.text, path)) is None:
            return None
        start, end = span
        section = copy.copy(self)
        section.text = self.text[start:end]
        section.above, section.below = self.above + self.text[:start], self.text[end:] + self.below
        section.is_json_lines, section.first_record = False, None
        section.json = self.parse(section.text)
        return section

    def require_few_values(self, text: str, marks: str = ",[{") -> None:
        """Each of `marks` starts a value, which takes far more room as an object than as text."""
        if len(text) > self.limits.values and sum(map(text.count, marks)) > self.limits.values:
            raise self.past_limit("values")

    def past_limit(self, name: str) -> ReadError:
        return ReadError(f"`{self.name}` {self.limits.explain(name)}.")

    def error(self, problem: str, line: int | None = None) -> ReadError:
        if not line:
            return ReadError(f"`{self.name}`: {problem}.")
        line += self.above.count("\n")
        return ReadError(f"`{self.name}`, line {line}: {problem}.")

    @cached_property
    def json(self) -> Any:
        """This is None if the file is some other text, JSON Lines included."""
        if not self.looks_like_json or self.is_json_lines:
            return None
        if self.first_record is not None:  # it is the only line
            return self._within_depth(self.first_record, self.text)
        value = self.parse(self.text)
        return self.parse(value) if isinstance(value, str) else value

    @cached_property
    def is_json_lines(self) -> bool:
        if self.first_record is None:
            return False
        return "\n" in self.text.strip() or isinstance(self.first_record.get("step"), int)

    @cached_property
    def lines(self) -> list[str]:
        return re.findall(r"[^\n]*\n|[^\n]+", self.text)

    @cached_property
    def records(self) -> list[Any]:
        """These are the values of JSON Lines."""
        self.require_few_values(self.text, ",[{\n")
        return list(self.each_record())

    def each_record(self) -> Iterator[Any]:
        """Yield the values of JSON Lines, holding only a chunk of the lines at a time."""
        text, start, number = self.text, 0, 1
        if "[" in text:  # a table keeps a list as it is
            self.require_few_values(text, ",[{\n")
        while start < len(text):
            end = text.find("\n", start + _CHUNK) + 1 or len(text)
            chunk, start = text[start:end], end
            self.require_few_values(chunk, ",[{\n")
            lines = chunk.split("\n")
            yield from self._parsed_lines(lines, number)
            number += len(lines) - 1

    def _parsed_lines(self, lines: list[str], first: int) -> list[Any]:
        filled = list(filter(str.strip, lines))
        try:
            records = list(map(from_json, filled))
        except (ValueError, TypeError):  # `parse` says what is wrong, and where
            numbered = enumerate(lines, first)
            return [self.parse(line.rstrip(), number) for number, line in numbered if line.strip()]
        for record, line in zip(records, filled, strict=True):
            if len(line) > 2 * self.limits.depth and line.count("{") + line.count("[") > 1:
                self._within_depth(record, line)
        return records

    @cached_property
    def first_record(self) -> dict[str, Any] | None:
        """This is the object on the first line, if that line is a whole one."""
        first = self.text.lstrip().partition("\n")[0].rstrip()
        if not first.startswith("{") or not first.endswith("}"):
            return None
        self.require_few_values(first)
        try:
            return dict(_loads(first))
        except (ValueError, RecursionError):
            return None

    def parse(self, text: str, first_line: int = 1) -> Any:
        self.require_few_values(text)
        try:
            value = _loads(text)
        except json.JSONDecodeError as error:
            cut = error.pos >= len(text.rstrip()) or "Unterminated" in error.msg
            problem = "the JSON is cut off" if cut else f"not JSON ({error.msg.lower()})"
            raise self.error(problem, first_line + error.lineno - 1) from None
        except ValueError:
            raise self.error("a number is too long", first_line) from None
        except RecursionError:
            raise self.past_limit("depth") from None
        return self._within_depth(value, text)

    def _within_depth(self, value: Any, text: str) -> Any:
        unseen = text.count("{") + text.count("[")  # at most so many objects and lists
        level = [value] if type(value) in (dict, list) else []
        for depth in range(1, self.limits.depth + 1):
            unseen -= len(level)
            if depth + unseen <= self.limits.depth:
                return value
            inner = (node.values() if isinstance(node, dict) else node for node in level)
            level = [item for items in inner for item in items if type(item) in (dict, list)]
            if not level:
                return value
        raise self.past_limit("depth")


def _loads(text: str) -> Any:
    """The standard library is slower. It words the errors, and makes every NaN the same object."""
    try:
        return from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        pass
    return json.loads(text)
