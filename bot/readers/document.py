"""Give a file's bytes as text and as JSON, however it was saved."""

import codecs
import copy
import json
import re
from functools import cached_property
from typing import Any

from pydantic_core import from_json

from bot.errors import NoMetrics, ReadError
from bot.limits import Limits
from bot.readers.json import json_edit

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]
_ABOVE_JSON = re.compile(r"(?:\s*+(?:#|//|```).*\n)++")  # comments, or a code fence
_OPENS_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|[-\d.eE+]+\s*(,|\]\s*$)|$)|"\s*[\[{])')


def encoding_of(head: bytes) -> tuple[bytes, str]:
    """Return the byte-order mark and the encoding."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return mark, encoding
    for encoding, high in (("utf-16-le", head[1:64:2]), ("utf-16-be", head[0:64:2])):
        if len(high) > 1 and not any(high) and head[:64].count(0) == len(high):
            return b"", encoding
    return b"", "utf-8"


class Document:
    def __init__(self, name: str, data: bytes, limits: Limits) -> None:
        self.name, self.limits = name, limits
        self._mark, self._encoding = encoding_of(data[:64])
        body = data[len(self._mark) :]
        try:
            self.text = body.decode(self._encoding)
        except UnicodeDecodeError:
            # Excel on Windows, or a log with stray bytes. Latin-1 gives every byte back.
            self._encoding = "latin-1"
            self.text = body.decode("latin-1")
        if "\0" in self.text[:4096]:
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
        return self._mark + text.encode(self._encoding)

    def part(self, path: str) -> "Document | None":
        """Return the JSON at a dotted path. Encoding that part's text gives the whole file."""
        if not self.looks_like_json or (self.is_json_lines and "\n" in self.text.strip()):
            return None
        whole = self.parse(self.text)
        entry = whole.get(path) if isinstance(whole, dict) else None
        if isinstance(entry, dict) and "start_step" in entry:  # a metric of a step series
            return None
        if (span := json_edit.span(self.text, path)) is None:
            return None
        start, end = span
        part = copy.copy(self)
        part.text = self.text[start:end]
        part.above, part.below = self.above + self.text[:start], self.text[end:] + self.below
        part.is_json_lines, part.first_record = False, None
        part.json = self.parse(part.text)
        return part

    def with_text(self, text: str) -> "Document":
        """Return a document of the same name that holds other text."""
        return Document(self.name, text.encode(), self.limits)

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
        numbered = enumerate(self.lines, 1)
        return [self.parse(line.rstrip(), number) for number, line in numbered if line.strip()]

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
