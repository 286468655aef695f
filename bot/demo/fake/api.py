"""Tokens, routing and paging. `routes` has what each address does."""

import re
import threading
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from bot.demo.fake import note_routes, routes  # noqa: F401  (importing adds its routes)
from bot.demo.fake.routes import Call, Refused
from bot.demo.fake.state import Project, User
from bot.demo.fake.wire import Request, Response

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
