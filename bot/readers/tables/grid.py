"""Split text into a header and rows of cells.

A row is a span of the text. Its cells are split as they were written, padding and quotes included,
so that joining them gives the row back. The `csv` module drops both, and a refresh must keep them.
"""

import re
from array import array
from collections.abc import Iterator
from functools import cache, cached_property

from bot.errors import NoMetrics
from bot.model import default_rule
from bot.readers.document import Document
from bot.readers.tables.roles import is_rank
from bot.readers.values import NUMBER, STEP_NAMES, plain_name

LONGEST_NUMBER = 400
FORMULA = ("=", "+", "-", "@")  # a spreadsheet runs such a cell, unless an apostrophe comes first
_DELIMITERS = ("\t", ";", ",", "|", " ")
_SAMPLE = 200  # lines that decide the delimiter
_SAMPLE_SIZE = 2**18  # characters, past which a wide table has shown enough lines
_CLEAR_FIT = 0.3  # no split at spaces, or at a delimiter that is not there, scores as much
_NUMBERISH = re.compile(r"[-+\u2212]?[\d.,' \u00a0\u202f]*\d[\d.,]*(e[-+]?\d+)? ?%?", re.I)
_DIGITS = "[0-9]{1,20}"
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|average|mean):?")
_SETTING = re.compile(
    r"gpu|device|hardware|model(_name)?|status|dtype|precision|backend|commit|date|timestamp|host"
)
_TITLES = ("value", "result", "score")
_NUMBERED = re.compile(r"#\d+")
_RULER = re.compile(r":?-+:?")
_TWO_MARKDOWN_CELLS = re.compile(r"(?m)^\| *[^|\s][^|\n]*\| *[^|\s]")
_PASTED = re.compile(r"(?m)^\| *+([^|\r\n,;\t]*+[,;\t](?: *+[^| \r\n])*+) *\|[ |]*+(?=\r?$)")
_LINE = re.compile(r"[^\r\n]+")
_LINE_END = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")
_WORDS = re.compile(r'[ \t]*(?:"[^"]*"(?![^ \t])|[^ \t]+)')
Span = tuple[int, int]


class Splitter:
    """It cuts a text into lines, and lines into cells, at one delimiter."""

    def __init__(self, document: Document, delimiter: str, pasted: bool = False) -> None:
        self.document, self.text = document, document.text
        self.delimiter, self._pasted = delimiter, pasted
        self.glue = "" if delimiter == " " else delimiter  # such a cell has its spaces before it
        mark, pad = re.escape(delimiter), "[ ]*+" if delimiter == "\t" else "[ \t]*+"
        cell = rf'{pad}"(?:[^"]|"")*+"{pad}(?={mark}|[\r\n]|\Z)|[^{mark}\r\n]*+'
        self._cell = re.compile(rf"{mark}({cell})")
        self._line = _LINE
        if delimiter != " " and '"' in self.text:  # a line break between quotes ends no line
            self._line = re.compile(rf"(?=[^\r\n])(?:{cell})(?:{mark}(?:{cell}))*+")

    def spans(self, at: int = 0) -> Iterator[Span]:
        """Yield where each line's cells stand: within a markdown row's bars, and with no ending."""
        if self._pasted:
            return (match.span(1) for match in _PASTED.finditer(self.text, at))
        spans = map(re.Match.span, self._line.finditer(self.text, at))
        return map(self._inner, spans) if self.delimiter in "| " else spans

    def _inner(self, span: Span) -> Span:
        start, line = span[0], self.text[span[0] : span[1]]
        bare = line.rstrip(" \t")
        if self.delimiter == " ":
            return start, start + len(bare)
        if bare.lstrip(" \t").startswith("|") and bare.endswith("|") and bare.count("|") > 1:
            return start + bare.index("|") + 1, start + len(bare) - 1
        return span

    def split(self, line: str) -> list[str]:
        most = self.document.limits.cells
        if len(line) > most and line.count(self.delimiter) > most:
            raise self.document.past_limit("cells")
        if self.delimiter == " ":
            return _WORDS.findall(line) or [line]
        if '"' in line:
            return self._cell.findall(self.delimiter + line)
        return line.split(self.delimiter)

    def content(self, cell: str) -> str:
        """Return what a cell says, with no padding, quotes or emphasis."""
        text = cell.strip()
        if len(text) > 1 and text[0] == text[-1] == '"':
            text = text[1:-1].replace('""', '"')
        if text[:1] == "'" and text.startswith(FORMULA, 1):
            text = text[1:]
        return (text.strip("*`") if self.delimiter == "|" else text).strip()

    def starts_line(self, prefix: str, start: int) -> bool:
        is_first = start == 0 or self.text[start - 1] in "\r\n"
        return is_first and self.text.startswith(prefix, start)

    def whole_line(self, span: Span) -> Span:
        """Widen a span to its line, with the ending."""
        start = span[0]
        while start and self.text[start - 1] not in "\r\n":
            start -= 1
        rest = _LINE_END.match(self.text, span[1])
        return start, rest.end() if rest else span[1]

    def line_number(self, start: int) -> int:
        return self.text.count("\n", 0, start) + 1


class Line:
    def __init__(self, splitter: Splitter, span: Span) -> None:
        self.span, self._content = span, splitter.content
        self._written = splitter.split(splitter.text[span[0] : span[1]])
        self.width, self.first = len(self._written), self._content(self._written[0])
        self.has_number = any(map(is_numberish, map(self._content, self._written)))

    @cached_property
    def cells(self) -> list[str]:
        return list(map(self._content, self._written))

    @property
    def filled(self) -> int:
        return self.width - self.cells.count("")

    @property
    def is_ruler(self) -> bool:
        return not self.has_number and all(map(_RULER.fullmatch, self.cells))


class Head:
    """These are the first lines but for comments. They decide the delimiter and the header."""

    def __init__(self, splitter: Splitter) -> None:
        self.splitter, self._stepped = splitter, False
        self.lines: list[Line] = []
        begun = False
        for span in splitter.spans():
            if len(self.lines) == _SAMPLE or (
                begun and len(self.lines) > 9 and span[0] > _SAMPLE_SIZE
            ):
                break
            line = Line(splitter, span) if not self.is_comment(span) else None
            if line is None and not begun and splitter.text[span[0]] == "#":
                line = _commented_header(splitter, span)
            if line:
                self.lines.append(line)
            if line and not begun:
                begun = line.has_number
                self._stepped |= line.first.isdecimal() or plain_name(line.first) in STEP_NAMES
        self.ruler = next((line for line in self.lines if line.is_ruler), None)
        self.lines = [line for line in self.lines if line.filled and not line.is_ruler]
        self.header = _header(self.lines)
        if self.header and not self.ruler and _is_a_setting(self.header, self.lines):
            self.header = None
        # These are the names of the columns, if no header gives them and text names the rows.
        is_plain = splitter.delimiter in ",;\t" and self.header is None
        self.bare_names = _bare_names(self.lines) if is_plain else None

    def is_comment(self, span: Span) -> bool:
        splitter = self.splitter
        if not splitter.starts_line("#", span[0]):
            return splitter.starts_line("sep=", span[0])
        may_name_a_row = not self._stepped and splitter.delimiter != " "
        return not (may_name_a_row and _NUMBERED.fullmatch(Line(splitter, span).first))

    def is_row(self, line: Line) -> bool:
        if line.has_number or self.header is None:
            return line.has_number or (bool(self.bare_names) and line.filled > 1)
        return line.filled > 1 and not line.is_ruler and line.cells != self.header.cells

    def fit(self) -> float:
        """Score how well the rows agree with the header."""
        header, delimiter = self.header, self.splitter.delimiter
        below = self.lines[self.lines.index(header) + 1 :] if header else self.lines
        rows = list(filter(self.is_row, below))
        if self.bare_names:
            return 0.25
        if not rows or not (header or self._is_two_bare_columns(rows)):
            return 0
        width = header.width if header else 2
        share = sum(row.width == width and row.has_number for row in rows) / len(rows)
        if width == 1 and header and re.match(r"\d+ ", header.first):
            return 0  # the first of two bare columns, not a name
        if delimiter == " " or width == 1:  # prose splits at spaces too, so be strict
            return 0.2 if share == 1 and (width > 1 or delimiter == "\t") else 0
        return _CLEAR_FIT + share if share else 0

    def _is_two_bare_columns(self, rows: list[Line]) -> bool:
        if not all(row.width == 2 and row.first.isdecimal() for row in rows[:2]):
            return False
        titled = not self.lines[0].has_number and self.lines[0].width == 1
        if titled and self.splitter.delimiter == "," and len(rows) > 1:
            return float(rows[0].first) < float(rows[1].first)  # or one column, of decimal commas
        return True

    @property
    def is_only_a_header(self) -> bool:
        if len(self.lines) != 1:
            return False
        [line] = self.lines
        if line.width > 1 and self.splitter.delimiter != " ":
            return True
        is_metric = " " not in line.first and default_rule(line.first).kind != "other"
        return plain_name(line.first) in STEP_NAMES or (line.width == 1 and is_metric)


class Grid:
    """It knows where each row stands. With no header, it makes up the columns' names."""

    def __init__(self, document: Document) -> None:
        head = _best_head(document)
        self.splitter = splitter = head.splitter
        self.header, self.ruler = head.header, head.ruler
        self.names = head.header.cells if head.header else head.bare_names or ["step", "loss"]
        self.starts, self.ends = array("q"), array("q")
        self.lone_words: dict[str, None] = {}  # lines that hold one word, and are no rows
        text, mark = splitter.text, re.escape(splitter.delimiter)
        # Most rows start with a step or end in a number, and need no closer look.
        is_row = re.compile(rf'{_DIGITS}{mark}|(?!#|sep=)[^"]*{mark}{_DIGITS}(\.{_DIGITS})?$').match
        below = splitter.whole_line(self.header.span)[1] if self.header else 0
        for span in splitter.spans(below):
            if is_row(text, *span) or self._takes(head, span):
                self.starts.append(span[0])
                self.ends.append(span[1])
        if self._ends_in_total():
            del self.starts[-1], self.ends[-1]

    def _takes(self, head: Head, span: Span) -> bool:
        if head.is_comment(span):
            return False
        if head.is_row(line := Line(self.splitter, span)):
            return True
        if self.header and line.filled == 1 and not line.is_ruler:
            self.lone_words[line.first] = None
        return False

    def __len__(self) -> int:
        return len(self.starts)

    def span(self, row: int) -> Span:
        return self.starts[row], self.ends[row]

    def line_of(self, row: int) -> int:
        return self.splitter.line_number(self.starts[row])

    def rows(self, first: int = 0, stop: int | None = None) -> Iterator[list[str]]:
        """Yield the cells of each row, as they were written."""
        spans = map(slice, self.starts[first:stop], self.ends[first:stop])
        return map(self.splitter.split, map(self.splitter.text.__getitem__, spans))

    def _ends_in_total(self) -> bool:
        """A spreadsheet's sum is no step or rank, or it leaves blank a cell that names the rows."""
        if len(self) < 2 or not _TOTAL.fullmatch((last := self._line(-1)).first):
            return False
        above = range(len(self) - 1)
        if self.header and any(map(is_rank, self.header.cells)):
            return True
        stepped = all(self._line(row).first.isdecimal() for row in above)
        return stepped or all(last.filled < self._line(row).filled for row in above)

    def _line(self, row: int) -> Line:
        return Line(self.splitter, self.span(row))


def is_numberish(text: str) -> bool:
    return len(text) < LONGEST_NUMBER and bool(NUMBER.fullmatch(text) or _NUMBERISH.fullmatch(text))


def _best_head(document: Document) -> Head:
    """Try each delimiter. The first wins a tie."""
    stated, pasted = re.match(r"sep=(.)\r?\n", document.text), _is_pasted(document.text)
    delimiters = (stated[1],) if stated else _DELIMITERS

    @cache
    def head(delimiter: str) -> Head:
        return Head(Splitter(document, delimiter, pasted))

    likely = [head(d) for d in delimiters if d != " " and d in document.text]
    is_clear = any(each.fit() > _CLEAR_FIT for each in likely)
    heads = likely if is_clear else list(map(head, delimiters))
    best = max(heads, key=Head.fit)
    if best.fit():
        return best
    if any(head.is_only_a_header for head in heads):
        raise NoMetrics(
            f"`{document.name}` is empty: it has a header and no rows. Check that the job"
            " got as far as logging."
        )
    raise NoMetrics(
        f"`{document.name}` is in no format that mrbot knows: expected JSON, an event file,"
        " a log, or a table with a header and numbers."
    )


def _is_pasted(text: str) -> bool:
    """Tell whether a web page wrapped each line of the file in a table's one cell."""
    if len(_PASTED.findall(text[:100_000])) < 2:
        return False
    return not _TWO_MARKDOWN_CELLS.search(text)


def _header(lines: list[Line]) -> Line | None:
    """The header is the first line without numbers that is as wide as the rows under it."""
    widths = sorted(line.filled for line in lines if line.has_number)
    if not widths:
        return None
    width = widths[len(widths) // 2]
    for line, below in zip(lines, [*lines[1:], None], strict=True):
        named = line.filled if line.first else line.filled + 1  # an index needs no name
        least = max(width, 2) if line.width > 1 else width
        is_title = below and not below.has_number and below.filled >= line.filled
        names_values = "value" in map(plain_name, line.cells[1:])  # some of those may be text
        if not line.has_number and named >= least and (names_values or not is_title):
            return line
    return None


def _is_a_setting(first: Line, lines: list[Line]) -> bool:
    """Tell `gpu,A100` above `loss,2.0` from a header."""
    if first.width != 2 or not _SETTING.fullmatch(plain_name(first.first)):
        return False
    names = [line.first for line in lines if line.has_number]
    known = sum(default_rule(name).kind != "other" for name in names)
    is_title = default_rule(first.cells[1]).kind != "other" or first.cells[1].lower() in _TITLES
    return 2 * known > len(names) and not is_title


def _bare_names(lines: list[Line]) -> list[str] | None:
    """Make up a header for lines that each have the same number of names and then of numbers."""
    if len(lines) < 2 or len({line.width for line in lines}) > 1:
        return None
    if lines[0].width > 2 and not all(line.has_number for line in lines):
        return None
    shapes = {tuple(map(is_numberish, line.cells)) for line in lines if line.has_number}
    if len(shapes) != 1 or list(shape := shapes.pop()) != sorted(shape) or shape[0]:
        return None
    if any(len(cell.split()) > 3 for line in lines for cell in line.cells[:-1]):  # it is prose
        return None
    texts = [f"name {place}" for place in range(1, shape.count(False))]
    numbers = [f"value {place}" for place in range(2, shape.count(True) + 1)]
    return [*texts, "name", "value", *numbers]


def _commented_header(splitter: Splitter, span: Span) -> Line | None:
    """NumPy writes its header as `# step loss`. Any other comment is no line."""
    end = splitter.whole_line(span)[1]
    following = next(splitter.spans(end), None)
    if following is None or splitter.text[end] in "#\r\n":
        return None
    names, below = Line(splitter, (span[0] + 1, span[1])), Line(splitter, following)
    if names.width != below.width or not below.has_number:
        return None
    if not names.first:  # a column named `#`, which numbers the rows
        return Line(splitter, span)
    return names if plain_name(names.first) in STEP_NAMES else None
