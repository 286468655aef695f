"""The metric that this project's own pipeline gives to mrbot."""

import json
import tempfile
import tracemalloc
from pathlib import Path

from benchmarks.data import FIVE, write_events
from bot import readers
from bot.disk import folders

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = write_events(Path(folder, "events.out.tfevents.1"), 100_000)
        tracemalloc.start()
        options = readers.ReadOptions(wanted=readers.Wanted(frozenset(FIVE)))
        readers.read([folders.source(path)], options)
        print(
            json.dumps({"reader_peak_memory_bytes": tracemalloc.get_traced_memory()[1]}, indent=2)
        )
