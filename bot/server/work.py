"""Carry out a task, from either queue."""

import logging
import random
import threading
import time

from bot.errors import GitLabError, MrbotError, shortage
from bot.gitlab import Connection, MergeRequest, Pipeline, Project
from bot.pipelines import find
from bot.pipelines.part import WHOLE
from bot.server.monitoring import JsonLines, Metrics
from bot.server.tasks import Entry, Task
from bot.visits.merge_request import visit
from bot.visits.watch import visit_watched

log = logging.getLogger(__name__)
GATHER = 0.5  # seconds in which a burst of events becomes one visit
TRIES = 8
COMMAND_TRIES = 3  # after which a command is told that GitLab is failing
_PROJECT_KEPT = 600  # seconds; a project may be renamed


class TaskRunner:
    def __init__(self, connection: Connection, metrics: Metrics) -> None:
        self._connection = connection
        self._metrics = metrics
        connection.cache.keeps_runs = True
        self._projects: dict[int, tuple[float, Project]] = {}
        self._stopping = threading.Event()
        connection.observers.append(metrics.observe)

    def stop_waiting(self) -> None:
        """The process is about to end, so no task waits any longer for GitLab to come back."""
        self._stopping.set()

    def __call__(self, entry: Entry) -> list[Entry]:
        """Carry out a task, and return the entries that follow from it.

        This never raises. A failure is logged, and tried again if that may help.
        """
        availability = self._connection.availability
        while availability.outage():
            if self._stopping.wait(availability.seconds_left):
                return [entry._replace(attempt=entry.attempt + 1)]
        started, outages = time.monotonic(), availability.outages
        error = None
        with JsonLines.gathering() as said:
            try:
                following = self._carry_out(entry)
                outcome = "done"
            except Exception as failure:
                error = failure
                met_an_outage = availability.outages != outages
                following = [_later(entry, failure)] if met_an_outage else _again(entry, failure)
                outcome = "retry" if following else "failed"
        seconds = time.monotonic() - started
        self._metrics.seconds.labels(entry.task.kind).observe(seconds)
        # Adding 0 makes the counter appear before the first failure.
        self._metrics.failures.labels(entry.task.kind).inc(0 if error is None else 1)
        _log(entry, seconds, outcome, said, error)
        return following

    def _carry_out(self, entry: Entry) -> list[Entry]:
        task, project = entry.task, self._project(entry.task.project)
        last_try = entry.attempt >= COMMAND_TRIES
        if task.kind == "merge_request":
            if mr := project.merge_requests.get(task.id):
                visit(project, mr, last_try=last_try)
            return []
        if task.kind == "watch":
            failures = dict(visit_watched(project, WHOLE, last_try=last_try))
            if failures:  # one that another try may mend goes first
                raise max(failures.values(), key=_may_go_away)
            return []
        if task.kind == "sweep":
            merge_requests, of_a_branch = project.merge_requests.open(), True
        else:
            pipeline = project.pipeline(task.id)
            merge_requests = _merge_requests_of(project, pipeline) if pipeline else []
            of_a_branch = pipeline is not None and pipeline.merge_request_iid is None
        tasks = [Task("merge_request", project.id, mr.iid) for mr in merge_requests]
        if of_a_branch:
            tasks.append(Task("watch", project.id))
        return [Entry(each, delay=GATHER, urgent=entry.urgent) for each in tasks]

    def _project(self, project_id: int) -> Project:
        looked_up_at, project = self._projects.get(project_id, (0, None))
        if project is None or time.monotonic() - looked_up_at > _PROJECT_KEPT:
            project = Project(self._connection, project_id)
            project.look_up()
            self._projects[project_id] = time.monotonic(), project
        return project


def _merge_requests_of(project: Project, pipeline: Pipeline) -> list[MergeRequest]:
    if project.upstream():  # outside a fork, a child's own ref names the request
        pipeline = find.root_of(project, pipeline)
    # A fork's merge requests upstream belong to a project that may not be served.
    return [mr for owner, mr in find.merge_requests_of(project, pipeline) if owner is project]


def _log(
    entry: Entry, seconds: float, outcome: str, said: list[str], error: Exception | None
) -> None:
    """Write the task's one line. Operators rely on its fields, and on its message, "pass"."""
    trace = None
    if error is None:
        reason = None
    elif isinstance(error, MrbotError):
        reason = str(error)
    else:
        reason = shortage(error) or f"A bug in mrbot: {error!r}"
        if log.isEnabledFor(logging.DEBUG):
            trace = error
    fields = entry.task._asdict() | {
        "attempt": entry.attempt,
        "seconds": round(seconds, 3),
        "outcome": outcome,
        "did": said,
        "error": reason,
    }
    level = logging.INFO if error is None else logging.ERROR
    log.log(level, "pass", extra={"fields": fields}, exc_info=trace)


def _later(entry: Entry, failure: Exception) -> Entry:
    """A try that met an outage does not count, however long that lasts.

    One that met a rate limit goes last, or it could bring on a pause before any other task runs.
    """
    is_limited = isinstance(failure, GitLabError) and failure.status == 429
    return entry._replace(urgent=entry.urgent and not is_limited)


def _again(entry: Entry, failure: Exception) -> list[Entry]:
    """Return the next try, if there is to be one. After the last, the next sweep comes back."""
    if not _may_go_away(failure) or entry.attempt >= TRIES:
        return []
    delay = min(2.0 ** (entry.attempt - 1), 30) * random.uniform(0.75, 1.25)
    return [entry._replace(delay=delay, attempt=entry.attempt + 1)]


def _may_go_away(failure: Exception) -> bool:
    if isinstance(failure, GitLabError):
        return failure.transient
    return not isinstance(failure, MrbotError)
