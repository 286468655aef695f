"""Queue tasks for many machines, with procrastinate.

A job's `queueing_lock` lets only one entry wait for a task, and its `lock` lets only one run.

The tables are made once and never migrated, so `pyproject.toml` allows only versions of
procrastinate that share one schema.
"""

import asyncio
import logging
import math
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Status

from bot.errors import UsageError
from bot.server import tasks
from bot.server.tasks import Entry, Task
from bot.server.work import TaskRunner

log = logging.getLogger(__name__)
# The name and the arguments of a job are stored, so a later version must still read them.
JOB, QUEUE = "mrbot.task", "mrbot"
_SCHEMA_LOCK = 0x6D72626F74
_RETRY_AFTER = 2.0  # seconds, while the database is away
_COUNT_WITHIN = 1.0  # seconds that a scrape of `/metrics` waits for the database
# This moves up a task that is waiting already, perhaps behind a sweep or for a retry.
_HURRY = """
    UPDATE procrastinate_jobs SET priority = 1,
        scheduled_at = LEAST(scheduled_at, now() + make_interval(secs => %(delay)s))
    WHERE queueing_lock = %(key)s AND status = 'todo' AND (priority = 0 OR scheduled_at > now())
"""


def _connect(url: str) -> psycopg.Connection[Any]:
    return psycopg.connect(url, autocommit=True, connect_timeout=10)


def set_up(url: str) -> None:
    """Make the tables if there are none. Of processes that start at once, one does so."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise UsageError("--queue must be an address such as postgresql://mrbot@db/mrbot.")
    try:
        with _connect(url) as database, database.transaction():
            database.execute("SELECT pg_advisory_xact_lock(%s)", [_SCHEMA_LOCK])
            jobs_table = database.execute("SELECT to_regclass('procrastinate_jobs')").fetchone()
            if jobs_table == (None,):
                database.execute(procrastinate.schema.SchemaManager.get_schema())
    except psycopg.Error as error:
        # What the driver says of an address that it cannot parse may quote the password.
        said = str(error).partition("\n")[0]
        known = error.sqlstate or said.startswith("connection ")
        reason = said if known else "its address is malformed, or its host is unknown"
        raise UsageError(f"The database of --queue cannot be used: {reason}.") from None


def _job(app: procrastinate.App, entry: Entry) -> Any:
    return app.configure_task(
        JOB,
        queue=QUEUE,
        lock=entry.task.key,
        queueing_lock=entry.task.key,
        priority=1 if entry.urgent else 0,
        schedule_at=datetime.now(UTC) + timedelta(seconds=entry.delay) if entry.delay else None,
        task_kwargs=entry.task._asdict() | {"attempt": entry.attempt},
    )


def _entry(job: procrastinate.jobs.Job) -> Entry:
    given: Any = job.task_kwargs
    task = Task(given["kind"], given["project"], given["id"])
    return Entry(task, attempt=given["attempt"], urgent=job.priority > 0)


def _log_outage_briefly(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if isinstance(context.get("exception"), ConnectorException):
        log.warning("The database is away, so a job's end is not recorded yet.")
    else:
        loop.default_exception_handler(context)


class Sender:
    """`mrbot serve` puts tasks into the database with this."""

    def __init__(self, url: str) -> None:
        set_up(url)
        connector = procrastinate.SyncPsycopgConnector(
            conninfo=url, min_size=1, max_size=2, timeout=5
        )
        self._app = procrastinate.App(connector=connector).open()
        self._depth = math.nan
        self._counting = threading.Lock()

    def send(self, entry: Entry) -> list[Entry]:
        try:
            self._put(entry._replace(attempt=1))
        except ConnectorException:
            log.warning("The database is away, so %s waits here.", entry.task.key)
            return [entry._replace(delay=_RETRY_AFTER, attempt=entry.attempt + 1)]
        return []

    def _put(self, entry: Entry) -> None:
        try:
            _job(self._app, entry).defer()
        except AlreadyEnqueued:
            if entry.urgent:
                self._app.connector.execute_query(_HURRY, key=entry.task.key, delay=entry.delay)

    def depth(self) -> float:
        """One caller at a time asks the database, so scrapes cannot take up the web's threads."""
        if self._counting.acquire(blocking=False):
            counter = threading.Thread(target=self._count, daemon=True)
            counter.start()
            counter.join(_COUNT_WITHIN)
            if counter.is_alive():
                self._depth = math.nan
        return self._depth

    def _count(self) -> None:
        try:
            self._depth = sum(queue["todo"] for queue in self._app.job_manager.list_queues(QUEUE))
        except ConnectorException:
            self._depth = math.nan
        finally:
            self._counting.release()

    def close(self) -> None:
        self._app.close()


class Worker:
    """`mrbot worker` takes tasks with this. One that is silent for `lease` seconds is dead."""

    def __init__(self, url: str, work: TaskRunner, threads: int, lease: float) -> None:
        set_up(url)
        self._work = work
        self._threads = threads
        self._lease = lease
        self._pool = ThreadPoolExecutor(threads)
        self._id: int | None = None
        self._running: set[int | None] = set()
        connector = procrastinate.PsycopgConnector(conninfo=url, min_size=1, max_size=4, timeout=5)
        self._app = procrastinate.App(connector=connector)

        @self._app.task(name=JOB, queue=QUEUE, pass_context=True)
        async def run(context: procrastinate.JobContext, /, **_: Any) -> None:
            self._id = context.job.worker_id
            loop = asyncio.get_running_loop()
            self._running.add(context.job.id)
            try:
                more = await loop.run_in_executor(self._pool, self._work, _entry(context.job))
                for entry in more:
                    await self._put(entry)
            finally:
                self._running.discard(context.job.id)

    def run(self, stop_seconds: float) -> None:
        """Work until SIGTERM or SIGINT, and then until the tasks in hand are done."""
        with suppress(asyncio.CancelledError):
            asyncio.run(self._serve(stop_seconds))

    async def _serve(self, stop_seconds: float) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_outage_briefly)
        async with self._app.open_async():
            watch = asyncio.create_task(self._watch())
            working = asyncio.create_task(self._take_jobs())

            def stop() -> None:
                if not working.cancelling():  # a second signal must not cut the last tasks short
                    working.cancel()
                    self._work.stop_waiting()
                    tasks.leave_after(stop_seconds)

            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stop)
            log.info("Working on the queue.")
            try:
                await working
            finally:
                watch.cancel()

    async def _take_jobs(self) -> None:
        while True:
            with suppress(ConnectorException):
                await self._app.run_worker_async(
                    queues=[QUEUE],
                    concurrency=self._threads,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=0.5,
                    update_heartbeat_interval=self._lease / 4,
                    stalled_worker_timeout=10 * self._lease,
                )
            self._id = None  # the next start has another, and this one's jobs must count as stalled
            if (task := asyncio.current_task()) and task.cancelling():
                return
            log.warning("The database is away. Trying again.")
            await asyncio.sleep(_RETRY_AFTER)

    async def _put(self, entry: Entry) -> None:
        try:
            await _job(self._app, entry).defer_async()
        except AlreadyEnqueued:
            if entry.urgent:
                connector = self._app.connector
                await connector.execute_query_async(_HURRY, key=entry.task.key, delay=entry.delay)

    async def _watch(self) -> None:
        """Take up the jobs of dead workers, and ours that an outage left locked."""
        manager = self._app.job_manager
        suspects: set[int | None] = set()
        while True:
            with suppress(ConnectorException):
                idle = []
                if self._id:  # procrastinate's own heartbeat stops while the last tasks finish
                    await manager.update_heartbeat(self._id)
                    ours = await manager.list_jobs_async(status="doing", worker_id=self._id)
                    idle = [job for job in ours if job.id not in self._running]
                # A job that is seen idle only once may just be starting or ending.
                lost = [job for job in idle if job.id in suspects]
                suspects = {job.id for job in idle}
                stalled = await manager.get_stalled_jobs(
                    queue=QUEUE, seconds_since_heartbeat=self._lease
                )
                for job in (*lost, *stalled):
                    # Not `retry_job`: that fails when a newer event for the task is waiting.
                    await self._put(_entry(job))
                    await manager.finish_job(job, Status.FAILED, delete_job=True)
            await asyncio.sleep(self._lease / 4)
