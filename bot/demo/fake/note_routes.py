"""The addresses of issues, and of the notes of issues and merge requests."""

from bot.demo.fake import entities
from bot.demo.fake.entities import Json
from bot.demo.fake.routes import Call, Refused, or_404, route
from bot.demo.fake.state import Issue, Note, Noted, now


@route("GET /:project/issues")
def _issues(call: Call) -> list[Json]:
    get = call.request.get
    return [
        entities.issue(issue, call.url)
        for issue in sorted(call.project.issues.values(), key=lambda i: i.updated_at, reverse=True)
        if get("labels") in ("", *issue.labels) and get("author_id") in ("", str(issue.author.id))
    ]


@route("POST /:project/issues")
def _open_issue(call: Call) -> Json:
    if not call.project.has_issues:
        raise Refused(403, "403 Forbidden")
    body, issues = call.request.json, call.project.issues
    issue = Issue(
        call.project, len(issues) + 1, call.user, body["title"], body["description"].strip()
    )
    issue.labels = body["labels"].split(",")
    issues[issue.iid] = issue
    return entities.issue(issue, call.url)


@route("PUT /:project/issues/*")
def _change_issue(call: Call, iid: str) -> Json:
    issue, body = or_404(call.project.issues.get(int(iid))), call.request.json
    issue.description, issue.updated_at = body["description"].strip(), now()
    if body.get("state_event") == "close":
        issue.state = "closed"
    return entities.issue(issue, call.url)


def _by_thread(noted: Noted) -> dict[str, list[Note]]:
    threads: dict[str, list[Note]] = {}
    for note in noted.notes:
        threads.setdefault(note.thread, []).append(note)
    return threads


@route("GET /:project/(merge_requests|issues)/*/discussions")
def _threads(call: Call, kind: str, iid: str) -> list[Json]:
    """A comment becomes a thread, and so can be resolved, with its first reply."""
    resolvable = kind == "merge_requests"
    return [
        {
            "id": thread,
            "notes": [
                entities.note(note, in_thread=resolvable and len(notes) > 1) for note in notes
            ],
        }
        for thread, notes in _by_thread(call.noted(kind, iid)).items()
    ]


@route("PUT /:project/(merge_requests|issues)/*/discussions/*")
def _resolve(call: Call, kind: str, iid: str, thread: str) -> Json:
    notes = or_404(_by_thread(call.noted(kind, iid)).get(thread))
    if len(notes) == 1 or call.user.role < 30:
        raise Refused(403, "403 Forbidden")
    for note in notes:
        note.resolved = call.request.json["resolved"]
    return {"id": thread}


def _text(call: Call) -> str:
    if len(body := str(call.request.json["body"])) > 1_000_000:
        raise Refused(400, "Note is too long (maximum is 1000000 characters)")
    return body.replace("\r", "").rstrip()


@route("POST /:project/(merge_requests|issues)/*/notes")
@route("POST /:project/(merge_requests|issues)/*/discussions/*/notes")
def _post(call: Call, kind: str, iid: str, thread: str | None = None) -> Json:
    return entities.note(call.noted(kind, iid).say(call.user, _text(call), thread))


@route("(PUT|DELETE) /:project/(merge_requests|issues)/*/notes/*")
def _change(call: Call, method: str, kind: str, iid: str, note_id: str) -> Json:
    noted, note = call.noted(kind, iid), call.note(kind, iid, note_id)
    if note.author is not call.user:
        raise Refused(403, "403 Forbidden")
    if method == "PUT":
        note.body = _text(call)
    else:
        noted.notes.remove(note)
    return entities.note(note)


@route("GET /:project/(merge_requests|issues)/*/notes/*/award_emoji")
def _reactions(call: Call, kind: str, iid: str, note_id: str) -> list[Json]:
    return [{"name": name} for name in call.note(kind, iid, note_id).emoji]


@route("POST /:project/(merge_requests|issues)/*/notes/*/award_emoji")
def _react(call: Call, kind: str, iid: str, note_id: str) -> Json:
    note, name = call.note(kind, iid, note_id), call.request.json["name"]
    if name in note.emoji:
        raise Refused(404, "Name has already been taken")
    note.emoji.append(name)
    return {}
