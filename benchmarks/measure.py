"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak counts its parent's size at the fork, so a small process starts it and reports.
_WATCHED = (
    "import os, subprocess, sys, time; t = time.perf_counter();"
    "p = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
    "_, s, r = os.wait4(p.pid, 0); print(time.perf_counter() - t, r.ru_maxrss, s)"
)

# A small command first pays for every import, so that the second is measured without start-up.
_WARM = """
import json, os, re, sys
from bot.cli import mrbot

def run(arguments):
    try:
        mrbot(arguments)
    except SystemExit as end:
        assert not end.code, arguments
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    return sum(os.times()[:4]), int(peak) / 1024

idle = run(json.loads(sys.argv[1]))
print(end="\\0", flush=True)
busy = run(json.loads(sys.argv[2]))
print("\\0", busy[0] - idle[0], busy[1] - idle[1])
"""


class Work(NamedTuple):
    seconds: float  # of CPU, with those of child processes
    megabytes: float  # at the peak, above idle
    printed: int  # bytes


def command(folder: Path, warm_up: Sequence[str], arguments: Sequence[str]) -> Work:
    """Measure one command of mrbot, which must succeed."""
    whole = [sys.executable, "-c", _WARM, json.dumps(warm_up), json.dumps(arguments)]
    _, printed, figures = subprocess.check_output(whole, cwd=folder).split(b"\0")
    seconds, megabytes = map(float, figures.split())
    return Work(seconds, megabytes, len(printed))


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def process(*arguments: object, environment: Mapping[str, str] | None = None) -> Usage:
    """Of a whole Python process, which must succeed."""
    command = [sys.executable, "-c", _WATCHED, sys.executable, *map(str, arguments)]
    said = subprocess.check_output(command, env=os.environ | dict(environment or {})).split()
    if int(said[2]):
        raise SystemExit(f"It failed: {arguments}")
    return Usage(float(said[0]), int(said[1]) / 1024)


def fastest(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
