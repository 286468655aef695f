"""Read MLflow's SQLite store, `mlflow.db`, from a copy in memory."""

import math
import sqlite3
import sys
from contextlib import closing
from itertools import count, groupby
from operator import itemgetter

from bot.errors import NoMetrics, ReadError
from bot.limits import MB
from bot.model import Run
from bot.readers.base import ReadOptions, Source
from bot.readers.tools import mlflow

_TABLES = """
    select count(*) from sqlite_master
    where name in ('runs', 'metrics') and type = 'table' and sql like 'create table%'
"""
_RUNS = """
    select cast(run_uuid as text), cast(coalesce(name, '') as text), cast(status as text) from runs
    where lifecycle_stage is not 'deleted' and run_uuid in (select run_uuid from metrics)
    order by start_time
"""
_POINTS = """
    select cast(coalesce(key, '') as text), cast(coalesce(step, 0) as integer),
        case when not is_nan then cast(value as real) end
    from metrics where run_uuid = ? order by key, timestamp, rowid
"""
_STEPS_A_BYTE = 100  # of SQLite's machine; a sound file takes about one


def read(source: Source, options: ReadOptions) -> Run:
    if source.size > options.limits.file_mb * MB:
        raise ReadError(f"`{source.name}` {options.limits.explain('file_mb')}.")
    with source.open() as stream:
        data = bytearray(stream.read(source.size))
    data[18:20] = b"\1\1"  # a database in memory cannot have a write-ahead log
    try:
        with closing(sqlite3.connect(":memory:")) as store:
            store.deserialize(data)
            _confine(store, len(data))
            if store.execute(_TABLES).fetchone() != (2,):
                raise NoMetrics(f"`{source.name}` is a database, but not MLflow's.")
            return _run(store, source.name, options)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise ReadError(
            f"`{source.name}` cannot be read as MLflow's store: {error}. Run the job again."
        ) from None


def _confine(store: sqlite3.Connection, size: int) -> None:
    """A job wrote the file, and a database can hold expressions of its own."""
    store.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MB)
    thousands = count()
    store.set_progress_handler(lambda: next(thousands) * 1000 > size * _STEPS_A_BYTE, 1000)
    for pragma in ("trusted_schema = off", "cell_size_check = on", "query_only = on"):
        store.execute(f"pragma {pragma}")


def _run(store: sqlite3.Connection, path: str, options: ReadOptions) -> Run:
    run, runs = Run(format=mlflow.NAME, source=path), store.execute(_RUNS).fetchall()
    prefixes = mlflow.prefixes({uuid: name for uuid, name, _ in runs})
    for uuid, _, status in runs:
        for name, rows in groupby(store.execute(_POINTS, [uuid]), itemgetter(0)):
            if mlflow.is_read(run, prefixes[uuid], name, options):
                points = [(step, _number(value)) for _, step, value in rows]
                mlflow.add(run, prefixes[uuid], name, points)
        mlflow.note_ending(run, status)
    return run


def _number(value: float | None) -> float:
    """The store keeps NaN as a flag, and infinity as the largest float."""
    if value is None:
        return math.nan
    return value * math.inf if abs(value) == sys.float_info.max else value
