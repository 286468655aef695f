"""Threads that download side by side."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bot.limits import MB

LARGE = 8 * MB
# A thread holds it while it works on a file past `LARGE`. Parsing takes many times a file's size
# in memory, and is no faster in several threads.
large_files = threading.RLock()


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
