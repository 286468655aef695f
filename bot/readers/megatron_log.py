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
_HEALTH = ("grad norm", "loss scale", "number of skipped iterations", "number of nan iterations")
_MOST_OVERFLOWS = 3  # in a row, at the end of a log
_ITERATION = re.compile(r"iteration +(\d{1,18})/ *(\d{1,18}) \|")
_VALIDATION = re.compile(r"validation loss at iteration (\d{1,18})( on [\w ]{1,40}?)? \|")
_RANK = re.compile(r"\[Rank (\d{1,9})\] \(after \d+ iterations\) memory \(MB\) (?=\|)")
_ON_PURPOSE = re.compile(
    r"exiting program (at iteration|after [\d.]+ minutes)|\[after training is done\]"
)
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


class _Progress:
    """It follows the log, to tell whether training ran to its end with sound gradients."""

    def __init__(self) -> None:
        self.fields: dict[int, dict[str, float]] = {}  # those of `_HEALTH`, by step
        self.step = self.last = 0
        self.left_on_purpose = False

    def follow(self, line: str) -> None:
        for report in _ITERATION.finditer(line):
            step = int(report[1])
            if step not in self.fields:  # otherwise it may be a slower rank's copy
                self.left_on_purpose = False
            self.fields.setdefault(step, {})
            self.step, self.last = step, int(report[2])
        if _ON_PURPOSE.search(line):
            self.left_on_purpose = True

    def judge(self, run: Run) -> None:
        if (step := self._first_bad_gradient()) is not None:
            run.broken.append(f"The gradients went NaN or infinite at step {step}.")
        interval = self.step - max((s for s in self.fields if s < self.step), default=0)
        if self.last - self.step > interval and not self.left_on_purpose:
            run.unfinished = f"The log stopped at step {self.step} of {self.last}. Run it again."
            run.broken.append(run.unfinished)

    def _first_bad_gradient(self) -> int | None:
        """With fp16, an overflow skips a step and lowers the loss scale. Then training goes on."""
        overflows: list[int] = []
        for step, fields in self.fields.items():
            norm = fields.get("grad norm", 0.0)
            if math.isfinite(norm) and not fields.get("number of nan iterations"):
                overflows.clear()
            elif fields.get("number of skipped iterations") or fields.get("loss scale", 1) > 1:
                overflows.append(step)
            else:
                return step
        never_recovered = len(overflows) >= _MOST_OVERFLOWS
        return overflows[0] if never_recovered else None


def _read_lines(lines: Iterable[str], options: ReadOptions) -> Run:
    run, progress = Run(selective=True), _Progress()
    for line in lines:
        if "iteration" in line or "exiting" in line or "training is done" in line:
            progress.follow(line)
        for metric, key, field in _points(line):
            value = float(field[2])
            if metric.name in _HEALTH and key in progress.fields:
                progress.fields[key][metric.name] = value
            if options.wanted is None or options.wanted(metric.name):
                points = run.add(metric).values
                # A rank's memory is its highest report; a step logged twice is its later one.
                points[key] = max(value, points.get(key, -math.inf)) if metric.ranked else value
    progress.judge(run)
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
