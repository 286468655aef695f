"""Time `compare`, `--update` and `history` on long files: `python -m benchmarks.files [WORD...]`.

Only the rows whose name has one of the words are measured.
"""

import csv
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import long_files, measure
from bot.demo.fake import FakeGitLab
from tests.support import Team, training

_RUNS = 3
_MB = 2**20
Row = tuple[str, str]


def parse_csv(path: Path) -> object:
    with path.open(newline="") as file:
        rows = csv.reader(file)
        while len(next(rows)) < 2:  # a title comes before the header
            pass
        return [[float(cell) for cell in row] for row in rows]


def _parse_json(path: Path) -> object:
    return json.loads(path.read_bytes())


def _parse_lines(path: Path) -> object:
    with path.open() as file:
        return [json.loads(line) for line in file]


def _parse_log(path: Path) -> object:
    with path.open() as file:
        lines = ((field.partition(":") for field in line.split("|")[1:-1]) for line in file)
        return [{name: float(number) for name, _, number in fields} for fields in lines]


class Case(NamedTuple):
    name: str
    suffix: str
    text: Callable[[float], str]  # given a factor on the loss
    parse: Callable[[Path], object]
    updates: bool = False


_CASES = [
    Case("CSV, 200,000 steps", ".csv", long_files.csv, parse_csv, updates=True),
    Case("The same CSV under a title", ".csv", long_files.titled_csv, parse_csv),
    Case("Step-series JSON, 200,000 steps", ".json", long_files.step_series, _parse_json, True),
    Case("JSON Lines, 100,000 steps", ".jsonl", long_files.json_lines, _parse_lines, updates=True),
    Case("`trainer_state.json`, 100,000 steps", ".json", long_files.trainer_state, _parse_json),
    Case("Megatron's log, 100,000 steps", ".log", long_files.megatron_log, _parse_log),
    Case("CSV of 10,000 passing metrics and 20 steps", ".csv", long_files.wide_csv, parse_csv),
]


def _pair(folder: Path, suffix: str, text: Callable[[float], str]) -> tuple[Path, Path]:
    golden, run = folder / f"golden{suffix}", folder / f"run{suffix}"
    golden.write_text(text(1.0))
    run.write_text(text(1.0005))
    return golden, run


def _compare(golden: Path, run: Path, *options: str, runs: int = _RUNS) -> measure.Work:
    """Return the best of some runs, each with the golden as it was."""
    before, results = golden.read_bytes(), []
    warm_up = ["compare", *map(str, long_files.tiny_pair(golden.parent)), *options]
    for _ in range(runs):
        results.append(
            measure.command(run.parent, warm_up, ["compare", str(golden), str(run), *options])
        )
        if options and golden.read_bytes() == before:
            raise SystemExit(f"`--update` did not change {golden.name}.")
        golden.write_bytes(before)
    return min(results)


def _memory(work: measure.Work, *paths: Path) -> str:
    size = sum(path.stat().st_size for path in paths) / _MB
    return f"{work.megabytes:,.0f} MB for {size:,.0f} MB of files"


def _format(folder: Path, case: Case) -> Row:
    golden, run = _pair(folder, case.suffix, case.text)
    plain, work = measure.parsing(case.parse, golden, run), _compare(golden, run)
    measured = f"{work.seconds:.2f} s, {work.seconds / plain:.1f} times a plain parse"
    if case.updates:
        measured += f"; {_compare(golden, run, '--update', '--all').seconds:.2f} s with `--update`"
    return case.name, f"{measured}; {_memory(work, golden, run)}"


def _largest_csv(folder: Path) -> Iterator[Row]:
    golden, run = _pair(folder, ".csv", lambda loss: long_files.csv(loss, 3_700_000))
    yield "CSV at the size limit", _memory(_compare(golden, run, runs=1), golden, run)


def _history(folder: Path) -> Iterator[Row]:
    root = long_files.repository(folder / "history", files=900, versions=5000)
    warm_up = ["history", str(next(root.rglob("*.json")))]
    work = measure.command(folder, warm_up, ["history", str(root)])
    start = sum(os.times()[:4])
    for path in root.rglob("*.json"):
        _versions_one_by_one(path)
    one_by_one = sum(os.times()[:4]) - start
    measured = (
        f"{one_by_one / work.seconds:.1f}x as fast ({work.seconds:.1f} s against"
        f" {one_by_one:.0f} s); {work.printed / 1024:.0f} KB of output"
    )
    yield "`history`, 900 files and 5,000 versions", measured


def _versions_one_by_one(path: Path) -> None:
    log = ["git", "log", "--follow", "--raw", "--no-abbrev", "--format=", "--", path.name]
    for line in subprocess.check_output(log, cwd=path.parent, text=True).splitlines():
        blob = ["git", "cat-file", "blob", line.split()[3]]
        json.loads(subprocess.check_output(blob, cwd=path.parent))


def _many_goldens() -> Iterator[Row]:
    """The goldens are padded with spaces, so that only their loading counts."""
    peaks = {}
    with FakeGitLab() as gitlab:
        padded = (training() + " " * (60 * _MB)).encode()
        for jobs in (16, 32):
            runs = {f"train-{number}": training() for number in range(jobs)}
            team = Team(gitlab, {f"golden/{name}.json": padded for name in runs}, f"ml/of-{jobs}")
            command = ["-m", "bot", "run", "--pipeline", team.pipeline(runs).id]
            peaks[jobs] = measure.process(*command, environment=team.environment).megabytes
    measured = f"{peaks[16]:.0f} MB for the whole process; {peaks[32]:.0f} MB for 32"
    yield "16 padded goldens of 60 MB in one pipeline", measured


def _rows(folder: Path) -> Iterator[Row]:
    for case in _CASES:
        if measure.is_chosen(case.name):
            yield _format(folder, case)
    if measure.is_chosen("size limit"):
        yield from _largest_csv(folder)
    if measure.is_chosen("goldens"):
        yield from _many_goldens()
    if measure.is_chosen("history"):
        yield from _history(folder)


def main() -> None:
    print(measure.machine())
    with tempfile.TemporaryDirectory() as folder:
        measure.table(["Work", "Measured"], _rows(Path(folder)))


if __name__ == "__main__":
    main()
