"""What each address of the API does. A list is paged by the caller."""

import base64
import email
import itertools
import operator
import posixpath
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from bot.demo.fake import entities
from bot.demo.fake.entities import Json
from bot.demo.fake.git import Commit
from bot.demo.fake.state import ENDED, MergeRequest, Note, Noted, Pipeline, Project, User, now
from bot.demo.fake.wire import Request, Response

Handler = Callable[..., object]
ROUTES: list[tuple[re.Pattern[str], Handler]] = []
T = TypeVar("T")
H = TypeVar("H", bound=Handler)


class Refused(Exception):
    """A status, and GitLab's message."""


def or_404(thing: T | None, what: str = "") -> T:
    if thing is None:
        raise Refused(404, f"404 {what} Not Found" if what else "404 Not Found")
    return thing


@dataclass
class Call:
    request: Request
    user: User
    project: Project
    users: list[User]
    url: str
    version: tuple[int, int]
    diff_limit: int

    def mr(self, iid: str) -> MergeRequest:
        return or_404(self.project.merge_requests.get(int(iid)))

    def noted(self, kind: str, iid: str) -> Noted:
        return or_404(self.project.issues.get(int(iid))) if kind == "issues" else self.mr(iid)

    def note(self, kind: str, iid: str, note_id: str) -> Note:
        return or_404(next((n for n in self.noted(kind, iid).notes if n.id == int(note_id)), None))

    def pipeline(self, pipeline_id: str | int) -> Pipeline:
        return or_404(self.project.pipelines.get(int(pipeline_id)))

    def commit(self, ref: str) -> Commit:
        return or_404(self.project.repository.at(ref), "Commit")

    def may_push(self, branch: str) -> bool:
        return self.user.role >= (40 if branch in self.project.repository.protected else 30)


def route(address: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        ROUTES.append((re.compile(address.replace("*", "([^/]+)")), handler))
        return handler

    return register


@route("GET /user")
def _me(call: Call) -> Json:
    return entities.user(call.user)


@route("GET /version")
def _version(call: Call) -> Json:
    return {"version": "{}.{}.0-ee".format(*call.version), "revision": "0"}


@route("GET /personal_access_tokens/self")
def _token(call: Call) -> Json:
    expires = call.user.expires
    return {"scopes": call.user.scopes, "expires_at": expires and expires.isoformat()}


@route("GET /:project")
def _project(call: Call) -> Json:
    return entities.project(call.project)


@route("GET /:project/members/all/*")
def _member(call: Call, user_id: str) -> Json:
    member = or_404(next((u for u in call.users if u.id == int(user_id) and u.role), None))
    return {"access_level": member.role, "state": "blocked" if member.blocked else "active"}


@route("POST /:project/uploads")
def _upload(call: Call) -> Json:
    head = f"Content-Type: {call.request.headers['Content-Type']}\r\n\r\n".encode()
    upload: Any = [*email.message_from_bytes(head + call.request.body).walk()][1]
    url = f"/uploads/{secrets.token_hex(16)}/{upload.get_filename()}"
    call.project.uploads[url] = upload.get_payload(decode=True)
    return {"url": url}


@route("GET /:project/pipelines")
def _pipelines(call: Call) -> list[Json]:
    get = call.request.get
    since, order = get("updated_after"), operator.attrgetter(get("order_by", "id"))
    return [
        entities.pipeline(pipeline, call.url)
        for pipeline in sorted(call.project.pipelines.values(), key=order, reverse=True)
        if pipeline.is_child == (get("source") == "parent_pipeline")
        and (call.version >= (17, 0) or not pipeline.is_child)
        and get("source") in ("", "parent_pipeline", pipeline.source)
        and get("sha") in ("", pipeline.commit.sha)
        and get("ref") in ("", pipeline.ref)
        and (not since or pipeline.updated_at > datetime.fromisoformat(since))
    ]


def _schedules(project: Project) -> list[tuple[str, str]]:
    pipelines = list(project.pipelines.values())
    return list(dict.fromkeys((p.schedule, p.ref) for p in pipelines if p.schedule))


@route("GET /:project/pipeline_schedules")
def _list_schedules(call: Call) -> list[Json]:
    return [
        {
            "id": number,
            "description": description,
            "ref": f"refs/heads/{branch}",
            "cron": call.project.crons.get(description, "0 2 * * *"),
            "active": True,
        }
        for number, (description, branch) in enumerate(_schedules(call.project))
    ]


@route("GET /:project/pipeline_schedules/*/pipelines")
def _of_schedule(call: Call, number: str) -> list[Json]:
    """The oldest come first, and only recent versions know `sort`."""
    schedule = _schedules(call.project)[int(number)]
    its = [p for p in list(call.project.pipelines.values()) if (p.schedule, p.ref) == schedule]
    if call.request.get("sort") == "desc" and call.version >= (18, 0):
        its.reverse()
    return [entities.pipeline(pipeline, call.url) for pipeline in its]


@route("GET /:project/pipelines/*")
def _pipeline(call: Call, pipeline_id: str) -> Json:
    return entities.pipeline(call.pipeline(pipeline_id), call.url)


@route("GET /:project/pipelines/*/(jobs|bridges)")
def _jobs(call: Call, pipeline_id: str, kind: str) -> list[Json]:
    pipeline = call.pipeline(pipeline_id)
    every = (job for job in list(call.project.jobs.values()) if job.pipeline is pipeline)
    jobs = reversed(list(every) if call.request.get("include_retried") else pipeline.jobs)
    return [entities.job(job, call.url) for job in jobs if job.is_trigger == (kind == "bridges")]


@route("POST /:project/jobs/*/retry")
def _retry(call: Call, job_id: str) -> Json:
    job = or_404(call.project.jobs.get(int(job_id)))
    if job not in job.pipeline.jobs or job.status not in ENDED:
        raise Refused(403, "403 Forbidden - Job is not retryable")
    return entities.job(job.pipeline.start(job.name, job.stage), call.url)


@route("GET /:project/jobs/*/artifacts")
def _artifacts(call: Call, job_id: str) -> Response:
    job = or_404(call.project.jobs.get(int(job_id)))
    return Response(body=or_404(None if job.expired else job.archive))


@route("GET /:project/repository/commits/*/statuses")
def _statuses(call: Call, sha: str) -> list[Json]:
    pipeline = call.pipeline(call.request.get("pipeline_id"))
    return [
        {"id": number, "status": state, "pipeline_id": pipeline.id}
        for number, (name, state) in enumerate(pipeline.statuses)
        if name == call.request.get("name")
    ]


@route("POST /:project/statuses/*")
def _set_status(call: Call, sha: str) -> Json:
    body = call.request.json
    pipeline = call.pipeline(body["pipeline_id"])
    if dict(pipeline.statuses).get(body["name"]) == body["state"] == "pending":
        raise Refused(400, "Cannot transition status via :enqueue from :pending")
    pipeline.statuses.append((body["name"], body["state"]))
    pipeline.updated_at = now()
    return {}


@route("GET /:project/merge_requests")
def _merge_requests(call: Call) -> list[Json]:
    get = call.request.get
    return [
        entities.merge_request(mr, call.url)
        for mr in list(call.project.merge_requests.values())
        if get("state") in ("", mr.state) and get("source_branch") in ("", mr.branch)
    ]


@route("GET /:project/merge_requests/*")
def _merge_request(call: Call, iid: str) -> Json:
    mr = call.mr(iid)
    diff_refs = {"base_sha": mr.base.sha} if mr.has_diff else None
    return entities.merge_request(mr, call.url) | {"diff_refs": diff_refs}


@route("POST /:project/merge_requests")
def _open(call: Call) -> Json:
    body, project = call.request.json, call.project
    source, target = body["source_branch"], body["target_branch"]
    if not {source, target} <= project.repository.branches.keys():
        raise Refused(400, "The branch does not exist")
    others = project.merge_requests.values()
    if any((mr.branch, mr.target, mr.state) == (source, target, "opened") for mr in others):
        raise Refused(409, "Another open merge request already exists for this source branch")
    mr = MergeRequest(project, project, source, len(others) + 1, body["title"], target=target)
    mr.description = body.get("description", "")
    project.merge_requests[mr.iid] = mr
    return _merge_request(call, str(mr.iid))


@route("PUT /:project/merge_requests/*")
def _close(call: Call, iid: str) -> Json:
    if call.request.json.get("state_event") == "close":
        call.mr(iid).state = "closed"
    return _merge_request(call, iid)


@route("GET /:project/merge_requests/*/commits")
def _its_commits(call: Call, iid: str) -> list[Json]:
    mr = call.mr(iid)
    own = itertools.takewhile(lambda commit: commit is not mr.base, mr.head.line())
    return [entities.commit(commit, call.project, call.url) for commit in own]


@route("GET /:project/merge_requests/*/pipelines")
def _its_pipelines(call: Call, iid: str) -> list[Json]:
    mr = call.mr(iid)
    ordered = sorted(mr.pipelines, key=lambda pipeline: (pipeline.ref == mr.branch, -pipeline.id))
    return [entities.pipeline(pipeline, call.url) for pipeline in ordered]


@route("GET /:project/merge_requests/*/diffs")
def _its_diffs(call: Call, iid: str) -> list[Json]:
    if int(call.request.get("per_page", "20")) > 30:
        raise Refused(500, "500 Internal Server Error")
    return entities.diffs(call.mr(iid).base, call.mr(iid).head)[: call.diff_limit]


@route("GET /:project/repository/files/*/raw")
def _file(call: Call, path: str) -> Response:
    return Response(body=or_404(call.commit(call.request.get("ref")).files.get(path), "File"))


@route("GET /:project/repository/tree")
def _tree(call: Call) -> list[Json]:
    get = call.request.get
    tree, folder = call.commit(get("ref")).tree, get("path")
    if folder and (folder not in tree or tree[folder].type != "tree"):
        raise Refused(404, "404 invalid revision or path Not Found")
    if get("recursive").lower() == "true":
        paths = [path for path in tree if not folder or path.startswith(f"{folder}/")]
    else:
        paths = [path for path in tree if posixpath.dirname(path) == folder]
    return [
        {"path": path, "id": tree[path].oid, "type": tree[path].type, "mode": tree[path].mode}
        for path in paths
    ]


@route("POST /api/graphql")
def _blobs(call: Call) -> Response:
    """Folders and submodules come back too, with no text."""
    query, variables = call.request.json["query"], call.request.json["variables"]
    commit, nodes = call.commit(variables["ref"]), []
    for path in variables["paths"]:
        if entry := commit.tree.get(path):
            node = {"path": path, "oid": entry.oid, "mode": entry.mode.lstrip("0")}
            data = commit.files[path] if entry.type == "blob" else b""
            node["rawSize"] = str(len(data))
            if "rawTextBlob" in query:
                node["rawTextBlob"] = data.decode(errors="replace")
            nodes.append(node)
    too_much = len(nodes) > 1 and sum(int(node["rawSize"]) for node in nodes) > 20 * 2**20
    if too_much and "rawTextBlob" in query:
        return Response.of({"errors": [{"message": "Max blobs size limit exceeded"}]})
    blobs = {"nodes": nodes[:100], "pageInfo": {"hasNextPage": len(nodes) > 100}}
    return Response.of({"data": {"project": {"repository": {"blobs": blobs}}}})


@route("GET /:project/repository/merge_base")
def _merge_base(call: Call) -> Json:
    one, other = (call.commit(ref) for name, ref in call.request.query if name == "refs[]")
    return entities.commit(one.merge_base(other), call.project, call.url)


@route("DELETE /:project/repository/branches/*")
def _delete_branch(call: Call, name: str) -> Response:
    if name in call.project.repository.protected:
        raise Refused(403, "403 Forbidden")
    or_404(call.project.repository.branches.pop(name, None))
    return Response(204)


@route("GET /:project/repository/branches/*")
def _branch(call: Call, name: str) -> Json:
    repository = call.project.repository
    head = {"id": or_404(repository.branches.get(name)).sha}
    protected = name in repository.protected
    return {"commit": head, "protected": protected, "can_push": call.may_push(name)}


@route("GET /:project/repository/commits")
def _commits(call: Call) -> list[Json]:
    """An unknown ref gives an empty list."""
    since, _, until = call.request.get("ref_name").rpartition("..")
    newest, oldest = call.project.repository.at(until), call.project.repository.at(since)
    known = {commit.sha for commit in oldest.line()} if oldest else set()
    line = [commit for commit in newest.line() if commit.sha not in known] if newest else []
    if path := call.request.get("path"):
        line = [commit for commit in line if commit.changes(path)]
    return [entities.commit(commit, call.project, call.url) for commit in line]


@route("GET /:project/repository/commits/*/merge_requests")
def _holding(call: Call, sha: str) -> list[Json]:
    commit, merge_requests = call.commit(sha), list(call.project.merge_requests.values())
    holding = (mr for mr in merge_requests if commit is mr.merge_commit or commit is mr.head)
    return [entities.merge_request(mr, call.url) for mr in holding]


@route("GET /:project/repository/commits/*")
def _commit(call: Call, sha: str) -> Json:
    return entities.commit(call.commit(sha), call.project, call.url)


@route("POST /:project/repository/commits")
def _create_commit(call: Call) -> Json:
    """As in GitLab, there is no expected head, and `last_commit_id` guards only its own file."""
    body, repository = call.request.json, call.project.repository
    if "start_sha" in body and body["branch"] in repository.branches:
        raise Refused(400, f"A branch called '{body['branch']}' already exists")
    if not re.search(call.project.subject_rule, body["commit_message"]):
        raise Refused(400, "Commit message does not follow the pattern")
    head, changes = call.commit(body.get("start_sha") or body["branch"]), {}
    if not call.may_push(body["branch"]):
        raise Refused(403, "403 Forbidden - You are not allowed to push into this branch")
    for action in body["actions"]:
        path, seen = action["file_path"], repository.at(action.get("last_commit_id", ""))
        if (action["action"] == "create") == (path in head.files):
            state = "already exists" if path in head.files else "doesn't exist"
            raise Refused(400, f"A file with this name {state}")
        if seen and seen.files.get(path) != head.files.get(path):
            raise Refused(400, f"The file has changed since you started editing it: {path}")
        changes[path] = base64.b64decode(action["content"])
    repository.branches[body["branch"]] = head
    commit = repository.push(body["branch"], changes, body["commit_message"])
    return entities.commit(commit, call.project, call.url)
