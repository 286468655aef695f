"""Read Megatron-LM's standard output, for jobs that write no event file."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from typing import IO

from bot.model import Key, Metric, Run
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document, encoding_of
from bot.readers.values import NUMBER

_LONGEST_LINE = 2**20
_ITERATION = re.compile(r"iteration +(\d{1,18})/ *\d+ \|")
_VALIDATION = re.compile(r"validation loss at iteration (\d{1,18})( on [\w ]{1,40}?)? \|")
_RANK = re.compile(r"\[Rank (\d{1,9})\] \(after \d+ iterations\) memory \(MB\) (?=\|)")
# A second number after a slash is a running mean. A field ends at a bar, a colour or a rank.
_FIELD = re.compile(
    rf"\| *([^|:\x1b]{{1,80}}): *({NUMBER.pattern})(?:/[\d.]+)? *(?=[|\[\x1b\r\n])", re.I
)


def _points(line: str) -> Iterator[tuple[Metric, Key, re.Match[str]]]:
    """Lines of several ranks run into each other, so one line may hold several reports."""
    if "iteration" not in line:
        return
    starts = [m for pattern in (_ITERATION, _VALIDATION, _RANK) for m in pattern.finditer(line)]
    starts.sort(key=re.Match.start)
    stops = [*(following.start() + 1 for following in starts[1:]), len(line)]
    for start, stop in zip(starts, stops, strict=False):
        for field in _FIELD.finditer(line, start.end() - 1, stop):
            name = field[1].strip()
            if start.re is _RANK:
                yield Metric(name, shape="table", ranked=True, rule={"unit": "MB"}), start[1], field
            elif start.re is _VALIDATION:
                part = "test" if "test" in (start[2] or "") else "validation"
                yield Metric(f"{name.removesuffix(' value')} {part}"), int(start[1]), field
            else:
                yield Metric(name), int(start[1]), field


def _read_lines(lines: Iterable[str], options: ReadOptions) -> Run:
    run = Run(selective=True)
    for line in lines:
        for metric, key, field in _points(line):
            if options.wanted is None or options.wanted(metric.name):
                points, value = run.add(metric).values, float(field[2])
                # A rank's memory is its highest report; a step logged twice is its later one.
                points[key] = max(value, points.get(key, -math.inf)) if metric.ranked else value
    return run


def looks_like_log(text: str) -> bool:
    return bool(_ITERATION.search(text) or _RANK.search(text))


def read_stream(stream: IO[bytes], head: bytes, options: ReadOptions) -> Run:
    text = io.TextIOWrapper(stream, encoding_of(head)[1], errors="replace")
    return _read_lines(iter(lambda: text.readline(_LONGEST_LINE), ""), options)


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    """Numbers are replaced where they stand. A log cannot gain lines."""
    lines = document.text.splitlines(keepends=True)
    for index, line in enumerate(lines):
        for metric, key, field in reversed(list(_points(line))):
            new = edit.metrics.get(metric.name)
            if new and key not in new.values:
                line = line[: field.start()] + line[field.end() :]
            elif new and float(field[2]) != (value := new.values[key]):
                same_style = f"{value:.6E}" if "E" in field[2] else repr(value)
                text = same_style if float(same_style) == value else repr(value)
                line = line[: field.start(2)] + text + line[field.end(2) :]
        lines[index] = line
    return "".join(lines)


FORMAT = Format(
    "megatron-log",
    lambda document: not document.looks_like_json and looks_like_log(document.text),
    lambda document, options: _read_lines(document.text.splitlines(keepends=True), options),
    _write,
)
