"""HTTP that waits when told to, retries what is safe to repeat, and keeps the token at home."""

import http.client
import io
import logging
import random
import socket
import ssl
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ReadTimeoutError
from urllib3.util import create_urllib3_context

from bot.errors import UsageError
from bot.gitlab.availability import Availability

SLOWEST = 10_000  # bytes a second; each such amount that arrives adds a second to the deadline


class _Paced(io.RawIOBase):
    """Only the time spent waiting for bytes counts, and not what the reader does between them."""

    def __init__(self, sock: socket.socket, stream: Any) -> None:
        self._socket, self._stream = sock, stream
        self._patience = self._left = sock.gettimeout() or 0.0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._socket.fileno()

    def readinto(self, buffer: Any) -> int:
        if self._left <= 0:
            raise TimeoutError
        self._socket.settimeout(min(self._left, self._patience))
        started = time.monotonic()
        size: int = self._stream.readinto(buffer)
        self._left += size / SLOWEST - (time.monotonic() - started)
        # A fast start buys little time for a dribble after it.
        self._left = min(self._left, 2 * self._patience)
        return size

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        if sock.gettimeout():
            self.fp = io.BufferedReader(_Paced(sock, self.fp.detach()))


@cache
def with_deadline(connection: type[Any]) -> type[Any]:
    """Make a class of connections whose timeout covers an answer's headers and body together."""
    if connection.response_class is _Response:
        return connection
    return type(connection.__name__, (connection,), {"response_class": _Response})


log = logging.getLogger(__name__)
PARALLEL = 12  # requests at a time, for one report
TRIES, THROTTLED_TRIES, LONGEST_WAIT = 5, 8, 120.0
SLOW_TRIES = 2  # of a request that misses its deadline
_LIMITS_WINDOW = 60.0  # seconds; most of GitLab's rate limits count by the minute
_WORTH_SAYING = 5.0  # seconds of waiting
_WEB_PAGES = ("text/html", "application/xhtml")
DROPPED = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


def backoff(attempt: int) -> float:
    return 0.25 * 2.0**attempt * random.uniform(0.75, 1.25)


class RetryingAdapter(HTTPAdapter):
    def __init__(
        self,
        home: str,
        ca_file: str | None,
        sleep: Callable[[float], None],
        observe: Callable[[str, int], None],
    ) -> None:
        self.availability = Availability()
        self._home, self._sleep, self._observe = home, sleep, observe
        self._quiet_until = 0.0
        self._context = _trusting(ca_file) if ca_file else None
        super().__init__(pool_maxsize=8 * PARALLEL)

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        if self._context:
            pool["ssl_context"] = self._context
        return host, pool

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = with_deadline(pool.ConnectionCls)
        return pool

    def send(
        self, request: requests.PreparedRequest, *args: Any, **kwargs: Any
    ) -> requests.Response:
        # A POST that got no answer may have been carried out. Its caller must look first.
        repeatable = request.method != "POST" or request.path_url.endswith("/api/graphql")
        if read := getattr(request.body, "read", None):  # an upload's stream can be sent only once
            request.body = read()
        token = request.headers.get("PRIVATE-TOKEN")  # object storage gets none
        failures = throttled = 0

        def is_worth_another(status: int, tries: int) -> bool:
            """The probe goes before the last try, so a GitLab that is just back serves that try."""
            if not repeatable or failures >= tries:
                return False
            if not token or failures < tries - 1:
                return True
            probe = partial(self._serves, token, *args, **kwargs)
            return not self.availability.is_down(probe, status)

        while True:
            if (pause := self._quiet_until - time.monotonic()) > 0:
                self._sleep(pause)
            self.availability.require()
            try:
                response = self._send_once(request, *args, **kwargs)
            except DROPPED as error:
                failures += 1
                if is_untrusted(error) or not is_worth_another(0, tries_for(error)):
                    raise
                self._sleep(backoff(failures - 1))
                continue
            status, wait = response.status_code, _retry_after(response)
            if status != 429 and status < 500:
                return response
            throttled, failures = throttled + (status == 429), failures + (status != 429)
            if throttled == THROTTLED_TRIES or (wait or 0) > LONGEST_WAIT:
                if token:
                    self.availability.pause(max(wait or 0, _LIMITS_WINDOW), status)
                    self.availability.require()
                return response
            if status == 429:  # the limit is the token's, so every thread holds back
                self._hold_back(backoff(throttled - 1) if wait is None else wait)
            elif is_worth_another(status, TRIES):
                wait = backoff(failures - 1) if wait is None else wait
                if wait >= _WORTH_SAYING:
                    log.warning("GitLab answered %d. Waiting %.0f s.", status, wait)
                self._sleep(wait)
            else:
                return response

    def _send_once(
        self, request: requests.PreparedRequest, *args: Any, **kwargs: Any
    ) -> requests.Response:
        try:
            response = super().send(request, *args, **kwargs)
            if not kwargs.get("stream") or not response.ok:
                _ = response.content
        except DROPPED:
            self._observe(request.method or "", 0)
            raise
        self._observe(request.method or "", response.status_code)
        return response

    def _serves(self, token: str, *args: Any, **kwargs: Any) -> bool:
        """Ask for what no visit can do without, so that one broken route is no outage."""
        headers = {"PRIVATE-TOKEN": token, "User-Agent": "mrbot"}
        request = requests.Request("GET", f"{self._home}/api/v4/user", headers).prepare()
        try:
            with self._send_once(request, *args, **kwargs) as response:
                return response.status_code < 500
        except requests.RequestException:
            return False

    def _hold_back(self, wait: float) -> None:
        """Threads that meet the limit together log it once."""
        now = time.monotonic()
        earlier, self._quiet_until = self._quiet_until, max(self._quiet_until, now + wait)
        if now + wait >= max(earlier, now) + _WORTH_SAYING:
            log.warning("GitLab's rate limit is reached (429). Waiting %.0f s.", wait)


def is_overdue(error: BaseException) -> bool:
    """For a body, requests wraps the timeout in a `ConnectionError`."""
    wrapped = error.args[0] if error.args else None
    return isinstance(error, requests.Timeout) or isinstance(wrapped, ReadTimeoutError)


def tries_for(error: BaseException | None) -> int:
    return SLOW_TRIES if error and is_overdue(error) else TRIES


def is_untrusted(error: BaseException) -> bool:
    return isinstance(error, requests.exceptions.SSLError) and "CERTIFICATE_VERIFY" in str(error)


def _retry_after(response: requests.Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    if text.isdecimal():
        return float(text)
    try:
        return max(0.0, (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return None


def _trusting(ca_file: str) -> ssl.SSLContext:
    """The private CA beside the public ones, since object storage may be in a public cloud."""
    context = create_urllib3_context()
    context.load_verify_locations(requests.utils.DEFAULT_CA_BUNDLE_PATH)
    try:
        context.load_verify_locations(ca_file)
    except OSError:
        raise UsageError(
            f"`{ca_file}` cannot be read as PEM certificates. Check MRBOT_CA_FILE or --ca-file."
        ) from None
    return context


def is_web_page(response: requests.Response) -> bool:
    """Tell a proxy's page from GitLab's answer.

    GitLab serves even an HTML file as plain text (`send_git_blob` in lib/api/helpers.rb, and
    Workhorse's `SafeContentHeaders`).
    """
    return response.headers.get("Content-Type", "").lower().startswith(_WEB_PAGES)


class Session(requests.Session):
    """The one place that adds the token: to requests for GitLab itself, and to no others."""

    def __init__(self, home: str, token: str) -> None:
        super().__init__()
        self._home, self._token = home, token
        self.auth = self.authenticate

    def authenticate(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.should_strip_auth(self._home, request.url):  # type: ignore[no-untyped-call]
            request.headers.pop("PRIVATE-TOKEN", None)
        else:
            request.headers["PRIVATE-TOKEN"] = self._token
        return request

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Decide again after a redirect, where requests would drop only `Authorization`."""
        self.authenticate(prepared_request)
