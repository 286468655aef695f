"""An operator sees Prometheus metrics, and a line of JSON for each task."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.depth = Gauge("mrbot_queue_depth", "Tasks that wait.", registry=registry)
        self.webhooks = Counter("mrbot_webhooks", "By answer.", ["status"], registry=registry)
        self.seconds = Histogram(
            "mrbot_pass_seconds",
            "How long a task took.",
            ["kind"],
            registry=registry,
            buckets=(0.1, 0.3, 1, 3, 10, 30, 100, 300),
        )
        self.failures = Counter("mrbot_failures", "Tasks that failed.", ["kind"], registry=registry)
        self.requests = Counter(
            "mrbot_gitlab_requests",
            "By answer; the status 0 is none.",
            ["method", "status"],
            registry=registry,
        )
        self.token_refused = Gauge(
            "mrbot_token_refused", "1 while GitLab refuses the token.", registry=registry
        )

    def observe(self, method: str, status: int) -> None:
        """Count an answer of GitLab. An outage says nothing about the token."""
        self.requests.labels(method, status).inc()
        if status == 401 or 200 <= status < 300:
            self.token_refused.set(status == 401)


class JsonLines(logging.StreamHandler):  # type: ignore[type-arg]
    """Write each record as a line of JSON. What a task logs is gathered into its one line."""

    _task = threading.local()

    @classmethod
    @contextmanager
    def gathering(cls) -> Iterator[list[str]]:
        said: list[str] = []
        cls._task.said = said
        try:
            yield said
        finally:
            del cls._task.said

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(self._task, "said"):
            self._task.said.append(record.getMessage())
        else:
            super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = logging.Formatter().formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}))


def log_as_json() -> None:
    logging.basicConfig(handlers=[JsonLines()], level=logging.ERROR, force=True)
    # It names the user and the host of the database in long tracebacks; mrbot says it in a line.
    logging.getLogger("procrastinate").setLevel(logging.CRITICAL)
