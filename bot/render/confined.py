"""Call a function in a process of its own, which has bounds on time and memory.

Jinja's sandbox bounds neither, and nothing can stop a thread that computes `9 ** 9 ** 9`.
"""

import json
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bot.errors import ConfigError
from bot.limits import MB, Limits
from bot.text import shorten

_PATIENCE = 10  # times the limit on CPU time, by the clock, for a busy machine
_OUT_OF_MEMORY = 90  # an exit code


def call(function: Callable[[], str], limits: Limits) -> str:
    """`function` must be fit for pickling. Whatever stops it becomes a `ConfigError`."""
    bounds = str(limits.template_seconds), str(limits.template_mb)
    overdue = ConfigError(f"its time {limits.explain('template_seconds')}")
    try:
        # `-P` leaves out the working directory, which may be a merge request's checkout.
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, *bounds],
            input=pickle.dumps(function),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            timeout=_PATIENCE * (limits.template_seconds + 1),
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise overdue from None
    if child.returncode < 0:
        raise overdue
    if child.returncode == _OUT_OF_MEMORY:
        raise ConfigError(f"its memory {limits.explain('template_mb')}")
    if child.returncode:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ConfigError(f"its process failed: {shorten(last_line, 300)}")
    answer = json.loads(child.stdout)
    if "error" in answer:
        raise ConfigError(answer["error"])
    return str(answer["text"])


def _confine(seconds: int, megabytes: int) -> None:
    """Both are on top of what starting took. Only Linux tells how much memory that was."""
    if sys.platform == "win32":
        return
    import resource

    bounds = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_CPU: math.ceil(time.process_time()) + seconds,
    }
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        bounds[resource.RLIMIT_AS] = pages * resource.getpagesize() + megabytes * MB
    for kind, most in bounds.items():
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))


def _answer() -> None:
    function = pickle.load(sys.stdin.buffer)
    _confine(*map(int, sys.argv[1:]))
    try:
        answer = {"text": function()}
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    except ConfigError as error:
        answer = {"error": str(error)}
    except Exception as error:
        answer = {"error": shorten(f"{type(error).__name__}: {error}", 500)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _answer()
