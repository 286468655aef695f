"""Serve the three routes. Nothing here waits for GitLab."""

import time
from collections.abc import Callable

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from waitress.server import create_server
from werkzeug.exceptions import RequestEntityTooLarge

from bot.errors import UsageError
from bot.limits import MB, Limits
from bot.server.monitoring import Metrics
from bot.server.tasks import Task
from bot.server.webhook import Malformed, Secret, task_of


def application(
    secret: Secret, accept: Callable[[Task], bool], metrics: Metrics, limits: Limits
) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = limits.webhook_mb * MB

    def answer(status: int, text: str) -> Response:
        metrics.webhooks.labels(status).inc()
        return Response(f"{text}\n", status, mimetype="text/plain")

    @app.post("/webhook")
    def webhook() -> Response:
        try:
            headers = request.headers
            if not secret.vouches(lambda n: headers.get(n, ""), request.get_data, time.time()):
                return answer(401, "The token or signature does not match MRBOT_WEBHOOK_SECRET.")
            task = task_of(request.get_data())
        except RequestEntityTooLarge:
            return answer(413, f"The body {limits.explain('webhook_mb')}.")
        except Malformed as problem:
            return answer(400, f"That is no GitLab webhook: {problem}.")
        if task is None:
            return answer(200, "Ignored.")
        queued = accept(task)
        return answer(202, "Queued.") if queued else answer(200, "Ignored.")

    @app.get("/healthz")
    def healthz() -> Response:
        return Response("ok\n", mimetype="text/plain")

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_LATEST)

    return app


def listen(app: Flask, host: str, port: int, limits: Limits) -> tuple[Callable[[], None], str]:
    """Open the port. Return a function that serves for ever, and the address."""
    try:
        # Past its own limit waitress hangs up mid-body, and the sender never sees why.
        server = create_server(
            app, host=host, port=port, max_request_body_size=4 * limits.webhook_mb * MB
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(
            f"Cannot listen on {host}:{port}: {reason}. Check --host and --port."
        ) from None
    return server.run, f"http://{host}:{getattr(server, 'effective_port', port)}"
