"""Split text into a header and rows of cells. Each cell knows its place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from bot.errors import NoMetrics
from bot.model import default_rule
from bot.readers.document import Document
from bot.readers.tables.columns import is_rank
from bot.readers.values import NUMBER, STEP_NAMES, plain_name

LONGEST_NUMBER = 400
_DELIMITERS = ("\t", ";", ",", "|", " ")
_SAMPLE = 200  # lines that decide the delimiter
_NUMBERISH = re.compile(r"[-+\u2212]?[\d.,' \u00a0\u202f]*\d[\d.,]*(e[-+]?\d+)? ?%?", re.I)
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|average|mean):?")
_NUMBERED = re.compile(r"#\d+")
_RULER = re.compile(r":?-+:?")
_TWO_MARKDOWN_CELLS = re.compile(r"(?m)^\| *[^|\s][^|\n]*\| *[^|\s]")
_PASTED = re.compile(r"(?m)^\| *+([^|\r\n,;\t]*+[,;\t](?: *+[^| \r\n])*+) *\|[ |]*+(?=\r?$)")


class Cell(NamedTuple):
    text: str
    start: int  # of the text as written, quotes included
    end: int


class Line(NamedTuple):
    number: int
    cells: list[Cell]
    start: int
    end: int  # past the line's ending

    @property
    def filled(self) -> int:
        return sum(bool(cell.text) for cell in self.cells)

    @property
    def has_number(self) -> bool:
        return any(is_numberish(cell.text) for cell in self.cells)


@dataclass
class Grid:
    delimiter: str
    header: Line | None  # None for two bare columns
    rows: list[Line]
    ruler: Line | None = None  # of a markdown table
    lone_words: tuple[str, ...] = ()  # lines that hold one word and no number, and are no rows


def is_numberish(text: str) -> bool:
    return len(text) < LONGEST_NUMBER and bool(NUMBER.fullmatch(text) or _NUMBERISH.fullmatch(text))


def find_grid(document: Document) -> Grid:
    text = document.text
    _require_few_cells(document)
    pasted = _is_pasted(text)
    delimiter = _best_delimiter(text, pasted)
    grid = _arrange(list(_lines(text, delimiter, pasted)), delimiter) if delimiter else None
    if grid is None and _is_only_a_header(text):
        raise NoMetrics(
            f"`{document.name}` is empty: it has a header and no rows. Check that the job"
            " got as far as logging."
        )
    if grid is None:
        raise NoMetrics(
            f"`{document.name}` is in no format that mrbot knows: expected JSON, an event file,"
            " a log, or a table with a header and numbers."
        )
    if _ends_in_total(grid):
        grid.rows.pop()
    return grid


def _require_few_cells(document: Document) -> None:
    """Count before the delimiter is known, since finding it means splitting at each."""
    text, most = document.text, document.limits.cells
    if len(text) > most:
        marks = re.escape("".join(_delimiters(text)))
        gaps = re.finditer(rf" *+[\n{marks}] *| +", text)
        if next(islice(gaps, most, None), None):
            raise document.past_limit("cells")


def _delimiters(text: str) -> tuple[str, ...]:
    stated = re.match(r"sep=(.)\r?\n", text)
    return (stated[1],) if stated else _DELIMITERS


def _is_only_a_header(text: str) -> bool:
    """It has one line of names, perhaps with comments, a ruler or empty rows around it."""
    for delimiter in _delimiters(text):
        lines = [
            line
            for line in islice(_lines(text, delimiter, False), _SAMPLE)
            if line.filled and not all(_RULER.fullmatch(cell.text) for cell in line.cells)
        ]
        if len(lines) != 1:
            continue
        names = [cell.text for cell in lines[0].cells]
        if delimiter != " " and len(names) > 1:
            return True
        if plain_name(names[0]) in STEP_NAMES or (len(names) == 1 and _is_metric(names[0])):
            return True
    return False


def _is_metric(name: str) -> bool:
    return " " not in name and default_rule(name).kind != "other"


def _is_pasted(text: str) -> bool:
    """Tell whether a web page wrapped each line of the file in a table's one cell."""
    if len(_PASTED.findall(text[:100_000])) < 2:
        return False
    return not _TWO_MARKDOWN_CELLS.search(text)


def _best_delimiter(text: str, pasted: bool) -> str | None:
    best, best_score = None, 0.0
    for delimiter in _delimiters(text):
        sample = list(islice(_lines(text, delimiter, pasted), _SAMPLE))
        grid = _arrange(sample, delimiter)
        if grid and (score := _fit(grid)) > best_score:
            best, best_score = delimiter, score
    return best


def _ends_in_total(grid: Grid) -> bool:
    """A spreadsheet's sum is no step or rank, or it leaves blank a cell that names the rows."""
    *rows, last = grid.rows
    if not rows or not _TOTAL.fullmatch(last.cells[0].text):
        return False
    stepped = all(row.cells[0].text.isdecimal() for row in rows)
    ranked = grid.header is not None and any(is_rank(cell.text) for cell in grid.header.cells)
    return stepped or ranked or last.filled < min(row.filled for row in rows)


def _fit(grid: Grid) -> float:
    """Score how well the rows agree with the header. The first delimiter wins a tie."""
    width = len(grid.header.cells) if grid.header else 2
    fitting = [row for row in grid.rows if len(row.cells) == width and row.has_number]
    share = len(fitting) / len(grid.rows)
    if width == 1 and grid.header and re.match(r"\d+ ", grid.header.cells[0].text):
        return 0  # the first of two bare columns, not a name
    if grid.delimiter == " " or width == 1:  # prose splits at spaces too, so be strict
        return 0.2 if share == 1 and (width > 1 or grid.delimiter == "\t") else 0
    return 0.3 + share if share else 0


def _arrange(lines: list[Line], delimiter: str) -> Grid | None:
    """The header is the first line without numbers that is as wide as the rows under it."""
    rulers = [line for line in lines if all(_RULER.fullmatch(cell.text) for cell in line.cells)]
    ruled = {line.number for line in rulers}
    lines = [line for line in lines if line.filled and line.number not in ruled]
    widths = sorted(line.filled for line in lines if line.has_number)
    if not widths:
        return None
    width = widths[len(widths) // 2]
    for index, line in enumerate(lines[:_SAMPLE]):
        named = line.filled if line.cells[0].text else line.filled + 1  # an index needs no name
        least = max(width, 2) if len(line.cells) > 1 else width
        if not line.has_number and named >= least:
            below = lines[index + 1 :]
            if below and not below[0].has_number and below[0].filled >= line.filled:
                continue  # a title
            names = [cell.text for cell in line.cells]
            rows = [row for row in below if [cell.text for cell in row.cells] != names]
            lone = tuple(r.cells[0].text for r in rows if r.filled == 1 and not r.has_number)
            rows = [row for row in rows if row.filled > 1 or row.has_number]
            ruler = rulers[0] if rulers else None
            return Grid(delimiter, line, rows, ruler, lone) if rows else None
    rows = [line for line in lines if line.has_number]
    bare = all(len(row.cells) == 2 and row.cells[0].text.isdecimal() for row in rows[:2])
    titled = not lines[0].has_number and len(lines[0].cells) == 1
    if bare and titled and delimiter == "," and len(rows) > 1:  # or one column, of decimal commas
        bare = float(rows[0].cells[0].text) < float(rows[1].cells[0].text)
    return Grid(delimiter, None, rows) if bare else None


def _lines(text: str, delimiter: str, pasted: bool) -> Iterator[Line]:
    if pasted:
        for number, match in enumerate(re.finditer(r"[^\n]*\n|[^\n]+", text), 1):
            if inner := _PASTED.match(text, match.start()):
                cells, _ = _cells(text, inner.start(1), inner.end(1), delimiter)
                yield Line(number, cells, match.start(), match.end())
        return
    start, number, begun, stepped = 0, 1, False, False
    while start < len(text):
        cells, end = _cells(text, start, len(text), delimiter)
        end += 2 if text.startswith("\r\n", end) else 1
        if delimiter == "|" and len(cells) > 2 and not cells[0].text and not cells[-1].text:
            cells = cells[1:-1]
        names_a_row = not stepped and delimiter != " " and _NUMBERED.fullmatch(cells[0].text)
        if text.startswith("#", start) and not names_a_row:
            cells = [] if begun else _commented_header(text, start, end, delimiter)
        if cells and not text.startswith("sep=", start):
            line = Line(number, cells, start, min(end, len(text)))
            yield line
            if not begun:
                begun, first = line.has_number, cells[0].text
                stepped |= first.isdecimal() or plain_name(first) in STEP_NAMES
        number += max(1, text.count("\n", start, end))
        start = end


def _commented_header(text: str, start: int, end: int, delimiter: str) -> list[Cell]:
    """NumPy writes its header as `# step loss`. Any other comment gives no cells."""
    names, _ = _cells(text, start + 1, len(text), delimiter)
    below = Line(0, _cells(text, min(end, len(text)), len(text), delimiter)[0], end, end)
    fits = len(names) == len(below.cells) and below.has_number and not text.startswith("#", end)
    if fits and not names[0].text:  # a column named `#`, which numbers the rows
        return _cells(text, start, len(text), delimiter)[0]
    return names if fits and plain_name(names[0].text) in STEP_NAMES else []


def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    if delimiter == " ":
        return re.compile(r'[ \t]*("[^"\r\n]*"|[^ \t\r\n]*)(?:([ \t]+)(?=[^\s])|[ \t]*)')
    mark, pad = re.escape(delimiter), "[ ]*" if delimiter == "\t" else "[ \t]*"
    quoted = rf'"(?:[^"]|"")*+"(?={pad}(?:{mark}|[\r\n]|$))'
    return re.compile(rf"{pad}({quoted}|[^{mark}\r\n]*){pad}({mark})?")


_CELLS = {delimiter: _cell_pattern(delimiter) for delimiter in _DELIMITERS}


def _cells(text: str, at: int, stop: int, delimiter: str) -> tuple[list[Cell], int]:
    """The `csv` module does not say where a cell is, and a refresh must touch nothing else."""
    pattern, cells = _CELLS.get(delimiter) or _cell_pattern(delimiter), []
    while match := pattern.match(text, at, stop):
        raw = match[1].rstrip()
        quoted = len(raw) > 1 and raw[0] == raw[-1] == '"'
        value = raw[1:-1].replace('""', '"') if quoted else raw
        if delimiter == "|":
            value = value.strip("*`")
        cells.append(Cell(value.strip(), match.start(1), match.start(1) + len(raw)))
        at = match.end()
        if not match[2]:
            break
    return cells, at
