"""Serve the three routes, and turn a webhook into a task. Nothing here waits for GitLab."""

import base64
import binascii
import hmac
import json
import re
import time
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from waitress.server import create_server
from werkzeug.exceptions import RequestEntityTooLarge

from bot.errors import UsageError
from bot.limits import MB, Limits
from bot.server.monitoring import Metrics
from bot.server.tasks import Task

OLDEST = 300  # seconds; an older signature may be a replay
_SIGNING = "whsec_"


class Malformed(Exception):
    """The body is not what GitLab sends."""


class Secret:
    """The webhook's secret is either a token that GitLab sends, or a key that it signs with."""

    def __init__(self, text: str | None) -> None:
        if not text:
            raise UsageError(
                "There is no webhook secret. Set MRBOT_WEBHOOK_SECRET to the webhook's secret"
                " token or signing token; without one, anyone could set mrbot to work."
            )
        self._token = text.encode(errors="surrogateescape")
        self._key = b""
        if text.startswith(_SIGNING):
            try:
                self._key = base64.b64decode(text.removeprefix(_SIGNING) + "==")
            except (binascii.Error, ValueError):
                self._key = b""
            if not self._key:
                raise UsageError(
                    f"MRBOT_WEBHOOK_SECRET starts with {_SIGNING}, but the rest is not Base64."
                    " Copy the whole signing token."
                )

    def vouches(self, header: Callable[[str], str], body: Callable[[], bytes], now: float) -> bool:
        def raw(name: str) -> bytes:
            return header(name).encode("latin-1", "replace")

        if not self._key:
            return hmac.compare_digest(raw("X-Gitlab-Token"), self._token)
        sent = raw("webhook-timestamp")
        if not (sent.isdigit() and len(sent) < 20 and abs(now - int(sent)) <= OLDEST):
            return False
        digest = hmac.digest(self._key, b".".join((raw("webhook-id"), sent, body())), "sha256")
        wanted = b"v1," + base64.b64encode(digest)
        return any(hmac.compare_digest(given, wanted) for given in raw("webhook-signature").split())


def task_of(body: bytes) -> Task | None:
    """Return the task that an event calls for, or None if it is of no interest."""
    try:
        event = json.loads(body)
    except (ValueError, RecursionError):
        raise Malformed("the body is not JSON") from None
    if not isinstance(event, dict):
        raise Malformed("the body is not a JSON object")
    kind = event.get("object_kind")
    if kind == "build":
        return Task("pipeline", _id(event, "project_id"), _id(event, "pipeline_id"))
    if kind == "pipeline":
        return Task("pipeline", _id(event, "project", "id"), _id(event, "object_attributes", "id"))
    if kind == "note" and event.get("issue") and re.search(rb"(?i)refresh|golden", body):
        return Task("watch", _id(event, "project", "id"))
    if kind == "merge_request":
        iid_under = "object_attributes"
    elif kind == "note" and event.get("merge_request"):
        iid_under = "merge_request"
    else:
        return None
    return Task("merge_request", _id(event, "project", "id"), _id(event, iid_under, "iid"))


def _id(value: Any, *keys: str) -> int:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if type(value) is not int or not 0 < value < 2**63:
        raise Malformed(f"`{'.'.join(keys)}` is not an id")
    return value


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
