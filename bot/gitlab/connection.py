"""One GitLab and one token. Every failure leaves here as a `GitLabError`."""

import copy
import functools
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

import gitlab
import requests
import tenacity

from bot.errors import (
    Forbidden,
    GitLabError,
    NotFound,
    OverBudget,
    Refusal,
    TokenError,
    UsageError,
    is_transient,
)
from bot.gitlab import transport
from bot.gitlab.cache import Cache
from bot.gitlab.facts import Json, Token, User
from bot.limits import Limits
from bot.text import shorten

OLDEST_VERSION = (16, 11)
_CHECK_THE_ADDRESS = (
    "A proxy may be answering in its place. If it lasts, check MRBOT_URL or --url: it is the"
    " address of GitLab's start page."
)
_SURPRISES = (gitlab.GitlabParsingError, AttributeError, LookupError, TypeError, ValueError)

T = TypeVar("T")
P = ParamSpec("P")


def reads_answer(method: Callable[P, T]) -> Callable[P, T]:
    """Turn an answer that lacks what GitLab always sends into a `GitLabError`."""

    @functools.wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except _SURPRISES as error:
            raise GitLabError(
                f"The answer for `{method.__qualname__}` is not what GitLab sends"
                f" ({type(error).__name__}: {shorten(str(error), 80)}). {_CHECK_THE_ADDRESS}"
            ) from None

    return guarded


class _Client(gitlab.Gitlab):
    """Every manager's request passes here, each page of a list too. The session retries."""

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        super().__init__(
            connection.url,
            session=connection.session,
            timeout=connection.timeout,
            per_page=100,
            keep_base_url=True,
            user_agent="mrbot",
        )

    def http_request(self, verb: str, path: str, *args: Any, **kwargs: Any) -> requests.Response:
        address = path.removeprefix(self.api_url).removeprefix(self.url).partition("?")[0]
        with self._connection.explained(f"{verb.upper()} {address}"):
            response = super().http_request(verb, path, *args, **kwargs, obey_rate_limit=False)  # type: ignore[misc]
            if transport.is_web_page(response):
                response.close()
                raise gitlab.GitlabParsingError
        return response


class Connection:
    def __init__(
        self,
        url: str,
        token: str,
        *,
        token_variable: str = "MRBOT_TOKEN",
        ca_file: str | None = None,
        limits: Limits | None = None,
        sleep: Callable[[float], None] = time.sleep,
        timeout: float | None = None,
    ) -> None:
        self.url = _address(url)
        self.token_variable = token_variable
        self.limits = limits or Limits()
        self.sleep = sleep
        self.timeout = timeout or self.limits.request_seconds
        self.observers: list[Callable[[str, int], None]] = []
        self.cache = Cache()
        self.count = 0  # see `counted`
        self._me: User | None = None
        self._version: str | None = None
        self._token = token.strip()
        if not (self._token.isascii() and self._token.isprintable()) or " " in self._token:
            raise TokenError(f"{token_variable} is no token. {self._advice}")
        self.session = transport.Session(self.url, self._token)
        adapter = transport.RetryingAdapter(self.url, ca_file, sleep, self._observe)
        self.availability = adapter.availability
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, adapter)
        self.client: gitlab.Gitlab = _Client(self)

    def counted(self, most: int) -> "Connection":
        """Return a twin that counts its own requests, object storage aside, and stops at `most`."""
        twin = copy.copy(self)
        twin.count, twin.session = 0, transport.Session(self.url, self._token)
        twin.session.adapters = self.session.adapters
        authenticate, lock = twin.session.authenticate, threading.Lock()

        def count(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if str(request.url).startswith(f"{self.url}/api/"):
                with lock:
                    if twin.count >= most:
                        raise OverBudget(f"The look-up stops at {most} requests.")
                    twin.count += 1
            return authenticate(request)

        twin.session.auth = count  # the last step before a request is sent
        twin.client = _Client(twin)
        return twin

    def with_token(self, token: str, token_variable: str) -> "Connection":
        """Return a connection to the same GitLab as somebody else."""
        other = Connection(self.url, token, token_variable=token_variable, limits=self.limits)
        other.session.adapters, other.availability = self.session.adapters, self.availability
        return other

    def _observe(self, method: str, status: int) -> None:
        for observer in self.observers:
            observer(method, status)

    @property
    def _advice(self) -> str:
        wanted = "an access token with the scope api and the Developer role"
        return f"Set {self.token_variable} to {wanted}."

    @reads_answer
    def log_in(self) -> User:
        """Ask GitLab whose token it is. A wrong token raises `TokenError`."""
        self.client.auth()
        assert self.client.user
        self._me = User.parse(self.client.user.asdict())
        return self._me

    @property
    def me(self) -> User:
        return self._me or self.log_in()

    @reads_answer
    def token(self) -> Token | None:
        """Return None where GitLab does not describe the token, as for OAuth."""
        try:
            return Token.parse(self.client.personal_access_tokens.get("self").asdict())
        except GitLabError as error:
            if error.transient:
                raise
            return None

    @property
    def version(self) -> str:
        """It is such as `17.4.0-ee`, or `unknown` if GitLab does not say."""
        if self._version is None:
            self._version = str(self.client.version()[0])
        return self._version

    def is_at_least(self, version: tuple[int, int]) -> bool:
        """A server of unknown version counts as old, which only ever costs requests."""
        numbers = re.match(r"(\d+)\.(\d+)", self.version)
        return numbers is not None and (int(numbers[1]), int(numbers[2])) >= version

    def graphql(self, query: str, **variables: Any) -> Json | None:
        """Return None if the query fails, or if GraphQL is refused. The caller then uses REST."""
        body = {"query": query, "variables": variables}
        try:
            answer = self.client.http_post(f"{self.url}/api/graphql", post_data=body)
        except (GitLabError, gitlab.GitlabParsingError):
            return None
        if not isinstance(answer, dict) or answer.get("errors"):
            return None
        return answer.get("data")

    def stream(self, address: str, headers: dict[str, str]) -> requests.Response:
        """Start a download from a path of the API or from object storage, and follow no redirect.

        python-gitlab cannot do that, and would ask GitLab for a new signature for each range.
        """
        at_home = address.startswith("/")
        url = f"{self.url}/api/v4{address}" if at_home else address
        what = f"GET {address}" if at_home else f"a download from {urlsplit(address).hostname}"
        with self.explained(what):
            response = self.session.get(
                url, headers=headers, timeout=self.timeout, stream=True, allow_redirects=False
            )
            if response.status_code in (200, 206) and transport.is_web_page(response):
                response.close()
                raise gitlab.GitlabParsingError
        status = response.status_code
        if status < 400:
            return response
        if at_home:
            raise self._refusal(what, status, response.text)
        raise _error_of(status)(f"Object storage answered {status} to {what}.", status)

    def retrying(self, when: Callable[[BaseException], bool]) -> tenacity.Retrying:
        """Make a caller that tries again, after growing pauses, on the errors that `when` takes."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(when),
            stop=_has_had_its_tries,
            wait=lambda state: transport.backoff(state.attempt_number),
            sleep=self.sleep,
            reraise=True,
        )

    def write_once(self, find: Callable[[], T | None], write: Callable[[], T]) -> T:
        """Write, and after any failure look for the result: an answer may be lost on its way."""
        tries = 0

        def attempt() -> T:
            nonlocal tries
            tries += 1
            return (find() if tries > 1 else None) or write()

        try:
            return self.retrying(is_transient)(attempt)
        except (Refusal, GitLabError):
            if written := find():
                return written
            raise

    def download(self, what: str, fetch: Callable[[], T]) -> T:
        """Run `fetch` again if its body breaks off, which the transport does not see."""
        with self.explained(what):
            return self.retrying(lambda error: isinstance(error, transport.DROPPED))(fetch)

    def impostor(self, what: str) -> GitLabError:
        """Make the error for an answer that cannot have come from GitLab."""
        return GitLabError(f"{self.url} did not answer {what} as GitLab does. {_CHECK_THE_ADDRESS}")

    @contextmanager
    def explained(self, what: str) -> Iterator[None]:
        """The messages of requests hold whole URLs, signed ones too, so none is passed on."""
        try:
            yield
        except (gitlab.GitlabParsingError, gitlab.RedirectError):
            raise self.impostor(what) from None
        except gitlab.GitlabError as error:
            raise self._refusal(what, error.response_code or 0, str(error.error_message)) from None
        except requests.RequestException as error:
            if transport.is_untrusted(error):
                advice = "Set MRBOT_CA_FILE to the PEM file of the CA that signed it."
                raise GitLabError(
                    f"The certificate is not trusted at {self.url} ({what}). {advice}"
                ) from None
            cause = "the connection failed"
            if transport.is_overdue(error):
                cause = f"it timed out, and {self.limits.explain('request_seconds')}"
            raise GitLabError(f"{self.url} could not be reached for {what}: {cause}.") from None

    def _refusal(self, what: str, status: int, said: str) -> GitLabError:
        if status == 401:
            problem = "is wrong, expired or revoked, or is a job token"
            return TokenError(
                f"GitLab refused {self.token_variable}: it {problem}. {self._advice}", status
            )
        if status == 403 and "insufficient_scope" in said:
            return TokenError(
                f"{self.token_variable} lacks the scope for {what}. {self._advice}", status
            )
        message = f"GitLab answered {status} to {what}"
        if "<" not in said[:3]:  # a page of HTML says nothing useful
            message += f": {shorten(said.replace(self._token, '…').strip(), 300).rstrip('.')}"
        message += ". The token's user may lack the role for it." if status == 403 else "."
        return _error_of(status)(message, status)


def _has_had_its_tries(state: tenacity.RetryCallState) -> bool:
    assert state.outcome
    return state.attempt_number >= transport.tries_for(state.outcome.exception())


def _error_of(status: int) -> type[GitLabError]:
    return {403: Forbidden, 404: NotFound}.get(status, GitLabError)


def _address(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/api/v4")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in parts.netloc:
        raise UsageError(
            "MRBOT_URL or --url must be GitLab's address with no password in it,"
            " such as https://gitlab.example.com."
        )
    return url
