"""Threads that download side by side."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bot.limits import MB

_M_ARENA_MAX = -8  # from malloc.h
LARGE = 8 * MB
# A thread holds it while it works on a file past `LARGE`. Parsing takes many times a file's size
# in memory, and is no faster in several threads.
large_files = threading.RLock()


def share_one_heap() -> None:
    """glibc gives each thread a heap, and each would keep the room that its largest file took."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Work that has not started is dropped at the end, and Ctrl-C waits for none that has."""
    pool, interrupted = ThreadPoolExecutor(count), False
    try:
        yield pool
    except (KeyboardInterrupt, GeneratorExit):
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)
