"""The state, as the JSON of GitLab's API. Only the fields that mrbot reads are there."""

import difflib
from typing import Any

from bot.demo.fake.git import Commit
from bot.demo.fake.state import Issue, Job, MergeRequest, Note, Pipeline, Project, User
from bot.demo.fake.wire import Response

Json = dict[str, Any]


def user(user: User) -> Json:
    email = f"{user.username}@example.invalid"
    names = {"username": user.username, "name": user.username}
    return {"id": user.id, **names, "email": email, "bot": user.is_bot}


def project(project: Project) -> Json:
    origin = {"forked_from_project": {"id": project.upstream.id}} if project.upstream else {}
    return {
        "id": project.id,
        "path_with_namespace": project.path,
        "default_branch": "main",
        "issues_enabled": project.has_issues,
        **project.settings,
    } | origin


def pipeline(pipeline: Pipeline, site: str) -> Json:
    return {
        "id": pipeline.id,
        "project_id": pipeline.project.id,
        "sha": pipeline.commit.sha,
        "ref": pipeline.ref,
        "status": pipeline.status,
        "source": "parent_pipeline" if pipeline.is_child else pipeline.source,
        "created_at": pipeline.created_at.isoformat(),
        "updated_at": pipeline.updated_at.isoformat(),
        "web_url": f"{site}/{pipeline.project.path}/-/pipelines/{pipeline.id}",
    }


def job(job: Job, site: str) -> Json:
    finished = job.finished_at and job.finished_at.isoformat()
    past_expiry = job.expired or job.held_as_latest
    shown: Json = {
        "id": job.id,
        "name": job.name,
        "stage": job.stage,
        "status": job.status,
        "web_url": f"{site}/{job.pipeline.project.path}/-/jobs/{job.id}",
        "finished_at": finished,
        "tag_list": job.tags,
        "runner": job.runner and {"description": job.runner},
        "allow_failure": job.allow_failure,
        "artifacts": [{"file_type": "trace", "size": 1}],
        "artifacts_expire_at": finished if past_expiry else None,
        "downstream_pipeline": job.child and pipeline(job.child, site),
    }
    if job.archive is not None and not job.expired:
        size = Response(body=job.archive).size
        shown["artifacts"].append({"file_type": "archive", "size": size})
        if not past_expiry:
            shown["artifacts_file"] = {"size": size}
    return shown


def merge_request(mr: MergeRequest, site: str) -> Json:
    return {
        "iid": mr.iid,
        "state": mr.state,
        "source_branch": mr.branch,
        "target_branch": mr.target,
        "title": mr.title,
        "author": {"username": mr.author},
        "source_project_id": mr.source.id,
        "target_project_id": mr.project.id,
        "sha": mr.head.sha if mr.has_diff else None,
        "web_url": f"{site}/{mr.project.path}/-/merge_requests/{mr.iid}",
        "updated_at": mr.updated_at.isoformat(),
        "user_notes_count": len(mr.notes),
    }


def issue(issue: Issue, site: str) -> Json:
    return {
        "iid": issue.iid,
        "state": issue.state,
        "title": issue.title,
        "description": issue.description,
        "author": user(issue.author),
        "web_url": f"{site}/{issue.project.path}/-/issues/{issue.iid}",
        "updated_at": issue.updated_at.isoformat(),
        "user_notes_count": len(issue.notes),
    }


def note(note: Note, *, in_thread: bool = False) -> Json:
    return {
        "id": note.id,
        "author": user(note.author),
        "body": note.body,
        "system": note.system,
        "created_at": note.created_at.isoformat(),
        "resolvable": in_thread,
    } | ({"resolved": note.resolved} if in_thread else {})


def commit(commit: Commit, project: Project, site: str) -> Json:
    return {
        "id": commit.sha,
        "parent_ids": [parent.sha for parent in commit.parents],
        "message": commit.message,
        "committed_date": commit.date.isoformat(),
        "web_url": f"{site}/{project.path}/-/commit/{commit.sha}",
    }


def diffs(old: Commit, new: Commit) -> list[Json]:
    """A file counts as renamed if it is gone and a similar one is new."""
    changed = new.changed_since(old)
    added = [path for path in changed if path not in old.files]
    pairs = []
    for path in changed:
        if path in old.files and path not in new.files:
            moved = next((p for p in added if _similar(old.files[path], new.files[p])), path)
            added = [other for other in added if other != moved]
            pairs.append((path, moved))
        elif path in old.files:
            pairs.append((path, path))
    pairs += [(path, path) for path in added]
    return [{"old_path": before, "new_path": after} for before, after in sorted(pairs)]


def _similar(one: bytes, other: bytes) -> bool:
    return difflib.SequenceMatcher(None, one, other).quick_ratio() > 0.5
