"""Carrying out a task, on either queue."""

import logging
import random
import time

from bot.errors import GitLabError, MrbotError
from bot.gitlab import Connection, Project
from bot.pipelines import find
from bot.pipelines.cache import RunCache
from bot.server.monitoring import JsonLines, Metrics
from bot.server.tasks import Entry, Task
from bot.visits.poller import visit

log = logging.getLogger(__name__)
GATHER = 0.5  # seconds in which a burst of events becomes one pass
TRIES = 8
COMMAND_TRIES = 3  # after which a command is told that GitLab is failing
_PROJECT_KEPT = 600  # seconds; a project may be renamed


class Passes:
    def __init__(self, connection: Connection, metrics: Metrics) -> None:
        self._connection, self._metrics, self._cache = connection, metrics, RunCache()
        self._projects: dict[int, tuple[float, Project]] = {}
        connection.observers.append(lambda *labels: metrics.requests.labels(*labels).inc())

    def __call__(self, entry: Entry) -> list[Entry]:
        """Never raises: a failure is logged, and tried again if that may help."""
        task, started, error = entry.task, time.monotonic(), None
        with JsonLines.gathering() as said:
            try:
                following = self._carry_out(entry)
            except Exception as failure:
                error, following = failure, _again(entry, failure)
        seconds = time.monotonic() - started
        self._metrics.seconds.labels(task.kind).observe(seconds)
        self._metrics.failures.labels(task.kind).inc(error is not None)
        bug = error and not isinstance(error, MrbotError)
        fields = task._asdict() | {
            "attempt": entry.attempt,
            "seconds": round(seconds, 3),
            "outcome": "done" if error is None else "retry" if following else "failed",
            "did": said,
            "error": error and (f"A bug in mrbot: {error!r}" if bug else str(error)),
        }
        trace = error if bug and log.isEnabledFor(logging.DEBUG) else None
        level = logging.ERROR if error else logging.INFO
        log.log(level, "pass", extra={"fields": fields}, exc_info=trace)
        return following

    def _carry_out(self, entry: Entry) -> list[Entry]:
        task, project = entry.task, self._project(entry.task.project)
        if task.kind == "merge_request":
            if mr := project.merge_requests.get(task.id):
                visit(project, mr, self._cache, last_try=entry.attempt >= COMMAND_TRIES)
            return []
        if task.kind == "sweep":
            found = [(project, mr) for mr in project.merge_requests.open()]
        else:
            pipeline = project.pipeline(task.id)
            if pipeline and project.upstream():  # elsewhere a child's own ref names the request
                pipeline = find.root_of(project, pipeline)
            found = find.merge_requests_of(project, pipeline) if pipeline else []
        # A fork's merge requests upstream belong to a project that may not be served.
        tasks = (Task("merge_request", project.id, mr.iid) for home, mr in found if home is project)
        return [Entry(following, GATHER, urgent=entry.urgent) for following in tasks]

    def _project(self, project_id: int) -> Project:
        made, project = self._projects.get(project_id, (0, None))
        if project is None or time.monotonic() - made > _PROJECT_KEPT:
            project = Project(self._connection, project_id)
            project.look_up()
            self._projects[project_id] = time.monotonic(), project
        return project


def _again(entry: Entry, failure: Exception) -> list[Entry]:
    """After the last try, the next sweep comes back to it."""
    lasting = isinstance(failure, MrbotError) and not (
        isinstance(failure, GitLabError) and failure.transient
    )
    if lasting or entry.attempt >= TRIES:
        return []
    delay = min(2.0 ** (entry.attempt - 1), 30) * random.uniform(0.75, 1.25)
    return [entry._replace(delay=delay, attempt=entry.attempt + 1)]
