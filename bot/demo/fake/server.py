"""The fake GitLab itself: tokens, routing, paging, its object storage, and faults on demand."""

import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, urlencode

from bot.demo.fake import note_routes, routes, settings_routes  # noqa: F401  (they add routes)
from bot.demo.fake.git import Changes, Repository
from bot.demo.fake.routes import Call, Refused
from bot.demo.fake.state import Project, User
from bot.demo.fake.wire import Listener, Request, Response

_IN_PROJECT = re.compile(r"/api/v4/projects/([^/]+)(.*)")


@dataclass
class Site:
    url: str = ""
    storage_url: str = ""
    users: list[User] = field(default_factory=list)
    projects: list[Project] = field(default_factory=list)
    honours_range: bool = True
    version: tuple[int, int] = (18, 4)
    diff_limit: int = 1000  # files
    lock: threading.RLock = field(default_factory=threading.RLock)

    def answer(self, request: Request) -> Response:
        try:
            answer = self._routed(request)
        except Refused as refusal:
            status, message = refusal.args
            return Response.of({"message": message}, status)
        if isinstance(answer, list):
            return self._page(request, answer)
        if not isinstance(answer, Response):
            return Response.of(answer, 201 if request.method == "POST" else 200)
        if not request.path.endswith("/artifacts"):
            return answer
        if self.storage_url:
            job = request.path.split("/")[-2]
            return Response(302, headers={"Location": f"{self.storage_url}/storage/{job}?sig=x"})
        return self._download(request, answer)

    def stored(self, request: Request) -> Response:
        job = int(request.path.rpartition("/")[2])
        archive = next(p.jobs[job].archive for p in self.projects if job in p.jobs)
        return self._download(request, Response(body=archive or b""))

    def _download(self, request: Request, whole: Response) -> Response:
        return whole.ranged(request.headers.get("Range", "")) if self.honours_range else whole

    def _routed(self, request: Request) -> object:
        token = request.headers.get("PRIVATE-TOKEN")
        user = next((user for user in self.users if user.token == token), None)
        if user is None:
            raise Refused(401, "401 Unauthorized")
        graphql = request.path == "/api/graphql"
        if request.method != "GET" and not graphql and "api" not in user.scopes:
            raise Refused(403, "insufficient_scope")
        inside = _IN_PROJECT.fullmatch(request.path)
        name = request.json["variables"]["project"] if graphql else inside and unquote(inside[1])
        if moved := next((p for p in self.projects if name and name == p.former_path), None):
            return self._moved(request, f"{moved.id}{inside[2] if inside else ''}")
        project = next((p for p in self.projects if name in (p.path, str(p.id))), None)
        if name and not (project and user.role):
            raise Refused(404, "404 Project Not Found")
        call = Call(
            request,
            user,
            project or Project(""),
            self.users,
            self.url,
            self.version,
            self.diff_limit,
        )
        path = f"/:project{inside[2]}" if inside else request.path.removeprefix("/api/v4")
        for pattern, handler in routes.ROUTES:
            if address := pattern.fullmatch(f"{request.method} {path}"):
                return handler(call, *map(unquote, address.groups()))
        raise Refused(404, "404 Not Found")

    def _moved(self, request: Request, address: str) -> Response:
        if request.method != "GET":
            raise Refused(405, "Non GET methods are not allowed for moved projects")
        location = f"{self.url}/api/v4/projects/{address}?{urlencode(request.query)}"
        return Response(301, headers={"Location": location})

    def _page(self, request: Request, items: list[object]) -> Response:
        page, size = int(request.get("page", "1")), min(int(request.get("per_page", "20")), 100)
        response = Response.of(items[(page - 1) * size : page * size])
        if page * size < len(items):
            query = urlencode(dict(request.query) | {"page": str(page + 1)})
            response.headers["Link"] = f'<{self.url}{request.path}?{query}>; rel="next"'
        return response


DROP = 0  # as a status: close the connection without an answer
Action = Callable[[Request], object]  # a `Response` replaces GitLab's own


@dataclass
class _Hook:
    pattern: str
    action: Action
    times: float
    after: bool


class FakeGitLab:
    def __init__(self, prefix: str = "", tls: ssl.SSLContext | None = None) -> None:
        self.site = Site()
        self.bot = self.user("mrbot")
        self.requests: list[Request] = []
        self._prefix, self._hooks, self._hooks_lock = prefix, list[_Hook](), threading.Lock()
        self.listeners = Listener(self._answer, tls), Listener(self._from_storage, tls)
        self.url = self.site.url = self.listeners[0].url + prefix

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for listener in self.listeners:
            listener.close()

    def user(self, username: str, **facts: Any) -> User:
        self.site.users.append(user := User(username, **facts))
        return user

    def project(self, path: str, files: Changes) -> Project:
        self.site.projects.append(project := Project(path))
        project.repository.push("main", files, "Start the project")
        return project

    def fork(self, upstream: Project, path: str) -> Project:
        repository = Repository(upstream.repository.commits, dict(upstream.repository.branches))
        self.site.projects.append(fork := Project(path, repository, upstream))
        return fork

    def use_object_storage(self) -> None:
        self.site.storage_url = self.listeners[1].url

    def environment(self, project: Project) -> dict[str, str]:
        return {"MRBOT_URL": self.url, "MRBOT_TOKEN": self.bot.token, "MRBOT_PROJECT": project.path}

    def on(self, pattern: str, action: Action, times: float = 1, *, after: bool = False) -> None:
        """Act before GitLab does, or after. `pattern` is searched for in `METHOD /path`."""
        self._hooks.append(_Hook(pattern, action, times, after))

    def fail(self, pattern: str, status: int, times: float = 1, *, after: bool = False) -> None:
        """With `after`, the request is carried out and only its answer is lost."""
        self.on(pattern, lambda _: Response(status, b"<h1>Oops</h1>"), times, after=after)

    def seen(self, pattern: str) -> list[Request]:
        return [r for r in self.requests if re.search(pattern, f"{r.method} {r.path}")]

    def _hooked(self, request: Request, *, after: bool) -> Response | None:
        for hook in [hook for hook in self._hooks if hook.after == after]:
            with self._hooks_lock:
                due = hook.times > 0 and re.search(hook.pattern, f"{request.method} {request.path}")
                hook.times -= bool(due)
            if due and isinstance(response := hook.action(request), Response):
                return response
        return None

    def _through_hooks(self, request: Request, answer: Callable[[Request], Response]) -> Response:
        self.requests.append(request)
        if response := self._hooked(request, after=False):
            return response
        with self.site.lock:
            response = answer(request)
        return self._hooked(request, after=True) or response

    def _answer(self, request: Request) -> Response:
        if not request.path.startswith(f"{self._prefix}/"):
            return Response(404, b"<h1>Not found</h1>")
        request.path = request.path.removeprefix(self._prefix)
        return self._through_hooks(request, self.site.answer)

    def _from_storage(self, request: Request) -> Response:
        return self._through_hooks(request, self.site.stored)
