"""Read Megatron-LM's standard output, for jobs that write no event file."""

import io
import math
import re
from collections.abc import Iterable, Iterator, MutableMapping
from typing import IO

from bot.model import Key, Metric, Run
from bot.model.defaults import EXTRA_TAG
from bot.model.packed import packed_if_in_order
from bot.readers.base import Edit, Format, ReadOptions, Wanted
from bot.readers.document import Document, decoded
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
_Place = tuple[MutableMapping[Key, float] | None, str | None]


def _reports(line: str) -> list[tuple[re.Match[str], int]]:
    """Return the start of each report and where it stops. Lines of ranks run into each other."""
    starts = list(_ITERATION.finditer(line))
    if "validation" in line or "[Rank" in line:
        starts += [*_VALIDATION.finditer(line), *_RANK.finditer(line)]
        starts.sort(key=re.Match.start)
    stops = [following.start() + 1 for following in starts[1:]]
    return list(zip(starts, [*stops, len(line)], strict=False))


def _metric(start: re.Match[str], field: str) -> Metric:
    name = field.strip()
    if start.re is _RANK:
        return Metric(name, shape="table", ranked=True, rule={"unit": "MB"})
    if start.re is _VALIDATION:
        split = "test" if "test" in (start[2] or "") else "validation"
        return Metric(f"{name.removesuffix(' value')} {split}")
    return Metric(name)


def _points(line: str) -> Iterator[tuple[Metric, Key, re.Match[str]]]:
    for start, stop in _reports(line):
        key = start[1] if start.re is _RANK else int(start[1])
        for field in _FIELD.finditer(line, start.end() - 1, stop):
            yield _metric(start, field[1]), key, field


class _Progress:
    """It follows the log, to tell whether training ran to its end with sound gradients."""

    def __init__(self) -> None:
        self.fields: dict[int, dict[str, float]] = {}  # those of `_HEALTH`, by step
        self.step = self.last = 0
        self.left_on_purpose = False

    def reach(self, step: int, last: int) -> dict[str, float]:
        """Return the place for the step's fields."""
        if step not in self.fields:  # otherwise it may be a slower rank's copy
            self.left_on_purpose = False
        self.step, self.last = step, last
        return self.fields.setdefault(step, {})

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


class _Log:
    def __init__(self, options: ReadOptions) -> None:
        self._run, self._progress = Run(selective=True), _Progress()
        self._wanted = options.wanted or Wanted(everything=True)
        # By a field's name as it is written: its points if it is wanted, and its name in `_HEALTH`.
        self._places: dict[str, _Place] = {}

    def read(self, lines: Iterable[str]) -> Run:
        for line in lines:
            if "iteration" in line:
                for start, stop in _reports(line):
                    fields = _FIELD.findall(line, start.end() - 1, stop)
                    if start.re is _ITERATION:
                        self._add_step(start, fields)
                    else:
                        self._add_other(start, fields)
            if ("exiting" in line or "is done" in line) and _ON_PURPOSE.search(line):
                self._progress.left_on_purpose = True
        self._progress.judge(self._run)
        for metric in self._run.metrics.values():
            if metric.shape == "series":
                metric.values = packed_if_in_order(metric.values)
        return self._run

    def _add_step(self, start: re.Match[str], fields: list[tuple[str, str]]) -> None:
        """A step that is logged twice is its later one."""
        step = int(start[1])
        health = self._progress.reach(step, int(start[2]))
        for field, text in fields:
            points, health_name = self._places.get(field) or self._place(
                _metric(start, field), field
            )
            if points is not None:
                points[step] = float(text)
            if health_name:
                health[health_name] = float(text)

    def _place(self, metric: Metric, field: str) -> _Place:
        points = self._points(metric)
        self._places[field] = points, metric.name if metric.name in _HEALTH else None
        return self._places[field]

    def _points(self, metric: Metric) -> MutableMapping[Key, float] | None:
        if self._wanted(metric.name):
            return self._run.add(metric).values
        self._run.left_out[metric.name] = EXTRA_TAG
        return None

    def _add_other(self, start: re.Match[str], fields: list[tuple[str, str]]) -> None:
        for field, text in fields:
            metric, value = _metric(start, field), float(text)
            if (points := self._points(metric)) is None:
                continue
            if metric.ranked:  # a rank's memory is its highest report
                points[start[1]] = max(value, points.get(start[1], -math.inf))
            else:
                points[int(start[1])] = value


def looks_like_log(text: str) -> bool:
    return bool(_ITERATION.search(text) or _RANK.search(text))


def read_stream(stream: IO[bytes], head: bytes, options: ReadOptions) -> Run:
    text = io.TextIOWrapper(stream, decoded(head).encoding, errors="replace")
    return _Log(options).read(iter(lambda: text.readline(_LONGEST_LINE), ""))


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
    lambda document, options: _Log(options).read(document.text.splitlines(keepends=True)),
    _write,
)
