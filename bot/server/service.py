"""Run `mrbot serve`: choose the projects to serve, sweep them, and start and stop."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Sequence

from bot.errors import GitLabError
from bot.gitlab import Connection, Project
from bot.server import tasks, web
from bot.server.memory_queue import MemoryQueue
from bot.server.monitoring import Metrics
from bot.server.tasks import Entry, Task
from bot.server.web import Secret
from bot.server.work import GATHER, TaskRunner

log = logging.getLogger(__name__)
_LOOK_UP_AGAIN = 2.0  # seconds


class Service:
    """With no `projects`, it serves and sweeps each project that sends an event."""

    def __init__(self, connection: Connection, projects: Sequence[str], sweep_every: float) -> None:
        self.connection = connection
        self.metrics = Metrics()
        self.queue = MemoryQueue()
        self._names = projects
        self._sweep_every = sweep_every
        self._served: set[int] = set()
        self._known = not projects  # whether `_served` is complete
        self._early: set[Task] = set()  # those that came before it was
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._failure: GitLabError | None = None

    def accept(self, task: Task) -> bool:
        """Queue a task. Return False if its project is not served, or the service is stopping."""
        with self._lock:
            if not self._known:
                self._early.add(task)
                return True
            if self._stop.is_set() or (self._names and task.project not in self._served):
                return False
            self._served.add(task.project)
        self.queue.put(Entry(task, GATHER))
        return True

    def run(self, secret: Secret, host: str, port: int, threads: int, database: str | None) -> None:
        """Serve until SIGTERM or SIGINT, and then until the work in hand is done."""
        limits = self.connection.limits
        sender = runner = None
        app = web.application(secret, self.accept, self.metrics, limits)
        serve, address = web.listen(app, host, port, limits)
        if database:
            from bot.server.postgres_queue import Sender

            # Through memory first, so that no webhook waits for the database.
            sender = Sender(database)
            self.queue.start(sender.send, 1)
        else:
            runner = TaskRunner(self.connection, self.metrics)
            self.queue.start(runner, threads)
        self.metrics.depth.set_function(
            lambda: self.queue.depth() + (sender.depth() if sender else 0)
        )
        # So that a webhook waits little for a visit that computes, or for the garbage collector.
        sys.setswitchinterval(0.0002)
        gc.freeze()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stop.set())
        for loop in (serve, self._sweep):
            threading.Thread(target=loop, daemon=True).start()
        log.info("Listening on %s", address)
        if not self._names:
            log.warning("With no --project, a project is swept only once it has sent an event.")
        self._stop.wait()
        log.info("Finishing the work in hand.")
        tasks.leave_after(limits.stop_seconds)
        if runner:
            runner.stop_waiting()
        self.queue.close()
        if sender:
            sender.close()
        if self._failure:
            raise self._failure

    def _sweep(self) -> None:
        while not self._stop.is_set():
            succeeded = self._look_up_projects()
            if succeeded:
                break
            self._stop.wait(max(_LOOK_UP_AGAIN, self.connection.availability.seconds_left))
        while not self._stop.is_set():
            with self._lock:
                served = sorted(self._served)
            for project_id in served:
                self.queue.put(Entry(Task("sweep", project_id), urgent=False))
            self._stop.wait(self._sweep_every)

    def _look_up_projects(self) -> bool:
        """Return whether the ids are now known. A wrong token or name stops the service."""
        try:
            self.connection.log_in()
            ids = {Project(self.connection, name).id for name in self._names}
        except GitLabError as error:
            if error.transient:
                log.error("%s", error)
            else:
                self._failure = error
                self._stop.set()
            return False
        with self._lock:
            self._served |= ids
            self._known = True
        for task in self._early:
            self.accept(task)
        return True
