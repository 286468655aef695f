"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

MOST_CPU = 150  # seconds, after which a process is killed
# A child's peak counts its parent's size at the fork, so a small process starts it and reports.
_WATCHED = (
    "import os, resource, subprocess, sys, time; t = time.perf_counter();"
    f"resource.setrlimit(resource.RLIMIT_CPU, ({MOST_CPU}, {MOST_CPU}));"
    "p = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
    "_, s, r = os.wait4(p.pid, 0);"
    "print(time.perf_counter() - t, r.ru_utime + r.ru_stime, r.ru_maxrss, s >> 8 or -s)"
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
    seconds: float  # on the clock
    cpu: float  # seconds
    megabytes: float
    code: int

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s of CPU, {self.megabytes:,.0f} MB"


def process(
    *arguments: object,
    environment: Mapping[str, str] | None = None,
    codes: Container[int] = (0,),
    folder: Path | None = None,
) -> Usage:
    """Measure a whole Python process, which must exit with one of `codes`."""
    command = [sys.executable, "-c", _WATCHED, sys.executable, *map(str, arguments)]
    variables = os.environ | dict(environment or {})
    said = subprocess.check_output(command, env=variables, cwd=folder).split()
    if int(said[3]) not in codes and float(said[1]) > MOST_CPU - 1:
        raise TimeoutError(f"not done after {MOST_CPU} s of CPU")
    if int(said[3]) not in codes:
        raise SystemExit(f"It exited with {int(said[3])}: {arguments}")
    return Usage(float(said[0]), float(said[1]), int(said[2]) / 1024, int(said[3]))


def parsing(parse: Callable[[Path], object], *paths: Path) -> float:
    """Return the CPU time to parse the files, at its best of three."""
    return sum(fastest(partial(parse, path), 3, time.process_time) for path in paths)


def is_chosen(name: str) -> bool:
    """Words on the command line choose what is measured."""
    return not sys.argv[1:] or any(word.lower() in name.lower() for word in sys.argv[1:])


def fastest(
    work: Callable[[], object], runs: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    times = []
    for _ in range(runs):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
