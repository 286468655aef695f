"""Read the output of nccl-tests. Each message size is a row."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.model import Metric, Row, RuleKeys, Run
from bot.readers import omissions, values
from bot.readers.base import Format, ReadOptions
from bot.readers.document import Document
from bot.readers.tools import gating
from bot.readers.tools.results import numbered

_HEADER = re.compile(r"#\s+(size\s+count\s+type\s(?=.*\btime\s).*\balgbw\s+busbw\b.*)")
_LAUNCHER = re.compile(r"\s*(\[\d+,\d+\]<stdout>:|\d+:(?=\s))")  # mpirun's or srun's prefix
_TEST = re.compile(r"# Collective test starting: (\w+)")
_SWEEP = re.compile(r"maxBytes (\d{1,18}) step: (\d{1,9})\(factor\)")
_OUT_OF_BOUNDS = re.compile(r"# Out of bounds values : [1-9]")
_READABLE_BANDWIDTH = 1.0  # GB/s; under it, two decimals are too coarse to gate on
_RULES: dict[str, RuleKeys] = {
    "time": gating.TIME | {"gate": False, "unit": "us"},
    "busbw": gating.RATE | {"gate": False, "unit": "GB/s"},
}


class _Line(NamedTuple):
    test: str
    cells: dict[str, str]  # by column; the second of a name is `in-place time`


def _lines(document: Document) -> Iterator[_Line]:
    test, names = "", list[str]()
    for number, raw in enumerate(document.text.splitlines(), 1):
        launcher = _LAUNCHER.match(raw)
        text = raw[launcher.end() :] if launcher else raw
        words = text.split()
        if starting := _TEST.search(text):
            test = starting[1]
        elif header := _HEADER.search(text):
            plain = header[1].split()
            names = [f"in-place {n}" if n in plain[:i] else n for i, n in enumerate(plain)]
        elif names and len(words) > 2 and words[0].isdecimal() and words[1].isdecimal():
            # Older versions leave `redop` blank for a collective that reduces nothing.
            has_redop = len(words) > 3 and values.number(words[3]) is None
            row_names = [name for name in names if name != "redop" or has_redop]
            cells = dict(zip(row_names, words, strict=False))
            numbers = [cells.get(name) for name in names if name.endswith(("time", "busbw"))]
            if len(cells) < len(row_names) or None in map(values.number, numbers):
                raise document.error(
                    "the row is cut off or mixed with other output."
                    " Set `NCCL_DEBUG_FILE` if NCCL logs into it",
                    number,
                )
            if int(words[0]) > 0:
                yield _Line(test, cells)


def _labels(lines: list[_Line]) -> list[str]:
    """A row is named by its size, and by whatever else differs within the file."""
    traits = [(line.test, line.cells["type"], line.cells.get("redop", "")) for line in lines]
    varying = [index for index in range(3) if len({own[index] for own in traits}) > 1]
    return numbered(
        "/".join([*(own[index] for index in varying), line.cells["size"]])
        for line, own in zip(lines, traits, strict=True)
    )


def _read(document: Document, options: ReadOptions) -> Run:
    lines = list(_lines(document))
    if not lines:
        raise document.error("nccl-tests printed no result. See the job's log")
    run = Run(own_rules=True)
    for label, (_, cells) in zip(_labels(lines), lines, strict=True):
        for name, cell in cells.items():
            rule = _RULES.get(name.removeprefix("in-place "))
            number = values.number(cell)
            if number is not None and (rule or gating.is_named(name, options)):
                rule = gating.under_rules(name, rule or {}, options)
                run.add(Metric(name, shape="table", rule=rule)).values[label] = number
            else:
                omissions.leave_out(run, name, gating.ONLY_IF_NAMED)
        gated = "busbw" if float(cells["busbw"]) >= _READABLE_BANDWIDTH else "time"
        wrong = any(values.number(cells[name]) for name in cells if name.endswith("#wrong"))
        invalid = "the collective gave wrong values" if wrong else None
        run.rows[label] = Row(cells, invalid=invalid, gated=frozenset([gated]))
    run.broken += _problems(document.text, int(lines[-1].cells["size"]))
    return run


def _problems(text: str, last_size: int) -> Iterator[str]:
    if _OUT_OF_BOUNDS.search(text):
        yield "nccl-tests found values that are out of bounds."
    sweeps = list(_SWEEP.finditer(text))
    if sweeps and "Avg bus bandwidth" not in text[sweeps[-1].end() :]:
        largest, factor = map(int, sweeps[-1].groups())
        if last_size * factor <= largest:
            yield f"The test stopped at {last_size:,} of {largest:,} bytes. Run it again."


def _detect(document: Document) -> bool:
    text = document.text
    return not document.looks_like_json and "busbw" in text and bool(_HEADER.search(text))


FORMAT = Format("nccl-tests", _detect, _read)
