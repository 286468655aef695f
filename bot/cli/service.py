"""The commands that run as a service."""

import importlib.util

import click

from bot.cli import options
from bot.errors import GitLabError, UsageError

_PORT = click.IntRange(0, 65535)
_threads = click.option(
    "--threads", type=click.IntRange(1, 256), default=4, show_default=True, metavar="N",
    help="How many merge requests are worked on at once.",
)  # fmt: skip


def _database(queue: str | None) -> str | None:
    queue = queue or options.first_set("MRBOT_QUEUE")
    if queue and not importlib.util.find_spec("procrastinate"):
        raise UsageError(
            "--queue needs the extra `postgres`: pip install '.[postgres]' in a clone."
        )
    return queue


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 is every address.")
@click.option("--port", type=_PORT, default=8080, show_default=True, metavar="PORT")
@click.option(
    "--queue", metavar="URL",
    help="Leave the work to `mrbot worker`, through this PostgreSQL.  [default: MRBOT_QUEUE]",
)  # fmt: skip
@click.option(
    "--project", "projects", multiple=True,
    help="Serve and sweep only these; repeatable.  [default: MRBOT_PROJECT, split at commas]",
)  # fmt: skip
@click.option(
    "--sweep-interval", type=click.FloatRange(0.1), default=900, show_default=True,
    metavar="SECONDS", help="How often every open merge request is looked at.",
)  # fmt: skip
@_threads
@options.server
def serve(
    host: str,
    port: int,
    queue: str | None,
    projects: tuple[str, ...],
    sweep_interval: float,
    threads: int,
    url: str | None,
    ca_file: str | None,
) -> None:
    """Take GitLab's webhooks, keep comments current and answer commands."""
    from bot.server.monitoring import log_as_json
    from bot.server.service import Service
    from bot.server.web import Secret

    secret = Secret(options.first_set("MRBOT_WEBHOOK_SECRET"))
    named = (options.first_set("MRBOT_PROJECT", "CI_PROJECT_ID") or "").replace(",", " ").split()
    service = Service(options.connection(url, ca_file), projects or named, sweep_interval)
    log_as_json()
    service.run(secret, host, port, threads, _database(queue))


@click.command()
@click.option("--queue", metavar="URL", help="That of `mrbot serve`.  [default: MRBOT_QUEUE]")
@_threads
@click.option(
    "--lease", type=click.FloatRange(0.2), default=30, show_default=True, metavar="SECONDS",
    help="How long a worker may be silent before others take up its jobs.",
)  # fmt: skip
@click.option("--host", default="127.0.0.1", show_default=True, help="For --port.")
@click.option("--port", type=_PORT, metavar="PORT", help="Serve this worker's /metrics here.")
@options.server
def worker(
    queue: str | None,
    threads: int,
    lease: float,
    host: str,
    port: int | None,
    url: str | None,
    ca_file: str | None,
) -> None:
    """Do the work that `mrbot serve --queue` leaves in PostgreSQL."""
    if not (database := _database(queue)):
        raise UsageError("Which queue? Give --queue postgresql://..., or set MRBOT_QUEUE.")
    from prometheus_client import start_http_server

    from bot.server.monitoring import Metrics, log_as_json
    from bot.server.postgres_queue import Worker
    from bot.server.work import TaskRunner

    connection, metrics = options.connection(url, ca_file), Metrics()
    working = Worker(database, TaskRunner(connection, metrics), threads, lease)
    try:
        connection.log_in()  # with a wrong token it would take jobs only to lose them
    except GitLabError as error:
        if not error.transient:
            raise
    if port is not None:
        try:
            start_http_server(port, host, metrics.registry)
        except OSError as error:
            raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    log_as_json()
    working.run(connection.limits.stop_seconds)


COMMANDS = [serve, worker]
