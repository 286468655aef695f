"""Time `compare`, `--update` and `history` on long files: `python -m benchmarks.files [WORD...]`.

Only the rows whose name has one of the words are measured.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import long_files, measure
from bot.demo.fake import FakeGitLab
from tests.support import Team, training

_RUNS = 3
_MB = 2**20
Row = tuple[str, str, str, str]


def _parse_csv(path: Path) -> object:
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
    compare_target: float
    update_target: float | None = None


_CASES = [
    Case("CSV, 200,000 steps", ".csv", long_files.csv, _parse_csv, 4, 10),
    Case("The same CSV under a title", ".csv", long_files.titled_csv, _parse_csv, 4),
    Case("Step-series JSON, 200,000 steps", ".json", long_files.step_series, _parse_json, 2.5, 8),
    Case("JSON Lines, 100,000 steps", ".jsonl", long_files.json_lines, _parse_lines, 3, 8),
    Case("`trainer_state.json`, 100,000 steps", ".json", long_files.trainer_state, _parse_json, 3),
    Case("Megatron's log, 100,000 steps", ".log", long_files.megatron_log, _parse_log, 5),
    Case("CSV of 10,000 metrics and 20 steps", ".csv", long_files.wide_csv, _parse_csv, 100),
]


def _met(is_met: bool) -> str:
    return "yes" if is_met else "no"


def _pair(folder: Path, suffix: str, text: Callable[[float], str]) -> tuple[Path, Path]:
    golden, run = folder / f"golden{suffix}", folder / f"run{suffix}"
    golden.write_text(text(1.0))
    run.write_text(text(1.0005))
    return golden, run


def _parsing(parse: Callable[[Path], object], *paths: Path) -> float:
    times = []
    for _ in range(_RUNS):
        start = time.process_time()
        for path in paths:
            parse(path)
        times.append(time.process_time() - start)
    return min(times)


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


def _times(name: str, target: float, seconds: float, plain: float) -> Row:
    measured = f"{seconds / plain:.1f}x ({seconds:.2f} s against {plain:.2f} s)"
    return name, f"{target}x", measured, _met(seconds <= target * plain)


def _memory(name: str, work: measure.Work, *paths: Path) -> Row:
    size = sum(path.stat().st_size for path in paths) / _MB
    bound = 12 * size + 100
    measured = f"{work.megabytes:,.0f} MB for {size:,.0f} MB of files"
    return name, f"{bound:,.0f} MB", measured, _met(work.megabytes <= bound)


def _formats(folder: Path, case: Case) -> Iterator[Row]:
    golden, run = _pair(folder, case.suffix, case.text)
    plain, work = _parsing(case.parse, golden, run), _compare(golden, run)
    yield _times(case.name, case.compare_target, work.seconds, plain)
    if case.update_target:
        update = _compare(golden, run, "--update", "--all")
        yield _times("The same with `--update`", case.update_target, update.seconds, plain)
    yield _memory("The comparison's peak memory", work, golden, run)
    if case.text is long_files.wide_csv:
        quarter = _compare(*_pair(folder, ".csv", lambda loss: long_files.wide_csv(loss, 2500)))
        growth = work.seconds / quarter.seconds
        yield (
            "The same against 2,500 metrics",
            "linear (at most 5x)",
            f"{growth:.1f}x",
            _met(growth <= 5),
        )


def _largest_csv(folder: Path) -> Iterator[Row]:
    golden, run = _pair(folder, ".csv", lambda loss: long_files.csv(loss, 3_700_000))
    yield _memory("Peak memory, CSV at the size limit", _compare(golden, run, runs=1), golden, run)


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
    name = "`history`, 900 files and 5,000 versions"
    yield name, "10x as fast as git file by file", measured, _met(one_by_one >= 10 * work.seconds)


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
    name = "Peak memory, 16 padded goldens of 60 MB in one pipeline"
    yield name, "bounded (at most 1.5x for 32)", measured, _met(peaks[32] <= 1.5 * peaks[16])


def _rows(folder: Path, words: list[str]) -> Iterator[Row]:
    def chosen(name: str) -> bool:
        return not words or any(word.lower() in name.lower() for word in words)

    for case in _CASES:
        if chosen(case.name):
            yield from _formats(folder, case)
    if chosen("size limit"):
        yield from _largest_csv(folder)
    if chosen("goldens"):
        yield from _many_goldens()
    if chosen("history"):
        yield from _history(folder)


def main() -> None:
    print(measure.machine())
    with tempfile.TemporaryDirectory() as folder:
        measure.table(["Work", "Target", "Measured", "Met"], _rows(Path(folder), sys.argv[1:]))


if __name__ == "__main__":
    main()
