"""What the fake GitLab holds, and the things that people and runners do to it."""

from __future__ import annotations

import io
import itertools
import secrets
import threading
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from bot.demo.fake.git import Changes, Commit, Repository

_ids = itertools.count(101)
_clock, _last_time = threading.Lock(), datetime.now(UTC)
ENDED = ("success", "failed", "canceled")


def next_id() -> int:
    return next(_ids)


def now() -> datetime:
    """GitLab tells times to the millisecond, and no two things here happen in the same one."""
    global _last_time
    with _clock:
        time = datetime.now(UTC)
        time = time.replace(microsecond=time.microsecond // 1000 * 1000)
        _last_time = max(time, _last_time + timedelta(milliseconds=1))
        return _last_time


def zipped(files: Mapping[str, bytes | str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@dataclass(eq=False)
class User:
    username: str
    role: int = 30  # in every project; 0 for a stranger
    scopes: tuple[str, ...] = ("api",)
    expires: date | None = None
    blocked: bool = False
    id: int = field(default_factory=next_id)
    token: str = field(default_factory=lambda: f"fake-{secrets.token_hex(10)}")
    is_bot: bool = False  # a project token's user, or a service account


@dataclass(eq=False)
class AccessToken:
    name: str
    user: User
    active: bool = True


@dataclass
class Variable:
    value: str | None  # None if it is hidden
    masked: bool = False
    protected: bool = False


@dataclass(eq=False)
class Job:
    pipeline: Pipeline = field(repr=False)
    name: str
    stage: str = "test"
    is_trigger: bool = False
    status: str = "running"
    archive: bytes | Path | None = field(default=None, repr=False)
    finished_at: datetime | None = None
    expired: bool = False
    held_as_latest: bool = False  # past its expiry, but it still downloads
    tags: tuple[str, ...] = ()
    allow_failure: bool = False
    child: Pipeline | None = None
    id: int = field(default_factory=next_id)
    runner: str | None = None

    def end(
        self, files: Mapping[str, bytes | str] | bytes | Path | None, status: str = "success"
    ) -> Job:
        """`files` are its artifacts, or the archive itself."""
        self.archive = zipped(files) if isinstance(files, Mapping) else files
        self.finished_at = now() if status in ENDED else None
        self.status, self.pipeline.updated_at = status, now()
        return self


@dataclass(eq=False)
class Pipeline:
    project: Project = field(repr=False)
    commit: Commit
    ref: str
    is_child: bool = False
    source: str = "push"
    schedule: str | None = None  # the description of the one that started it
    jobs: list[Job] = field(default_factory=list)
    statuses: list[tuple[str, str]] = field(default_factory=list)  # name, state
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    id: int = field(default_factory=next_id)

    def __post_init__(self) -> None:
        self.project.pipelines[self.id] = self

    @property
    def status(self) -> str:
        statuses = {job.status for job in self.jobs} - {"manual", "skipped"}
        return "running" if statuses - {*ENDED} else min(statuses, default="created")

    def start(self, name: str, stage: str = "test", *, is_trigger: bool = False) -> Job:
        """A name that is there already is retried."""
        job = Job(self, name, stage, is_trigger)
        self.project.jobs[job.id] = job
        self.jobs = [*(j for j in self.jobs if (j.name, j.stage) != (name, stage)), job]
        self.updated_at = now()
        return job

    def trigger(self, name: str) -> Pipeline:
        job = self.start(name, is_trigger=True).end(None)
        job.child = Pipeline(self.project, self.commit, self.ref, is_child=True)
        return job.child


@dataclass(eq=False)
class Note:
    author: User
    body: str
    thread: str = field(default_factory=lambda: secrets.token_hex(20))
    system: bool = False
    created_at: datetime = field(default_factory=now)
    emoji: list[str] = field(default_factory=list)
    resolved: bool = False
    id: int = field(default_factory=next_id)


@dataclass(eq=False, kw_only=True)
class Noted:
    """What merge requests and issues share."""

    notes: list[Note] = field(default_factory=list)
    updated_at: datetime = field(default_factory=now)

    def say(self, author: User, body: str, thread: str | None = None) -> Note:
        note = Note(author, body.replace("\r", "").rstrip())
        note.thread, self.updated_at = thread or note.thread, now()
        note.resolved = any(other.resolved for other in self.notes if other.thread == thread)
        self.notes.append(note)
        return note


@dataclass(eq=False)
class MergeRequest(Noted):
    project: Project = field(repr=False)
    source: Project = field(repr=False)
    branch: str
    iid: int
    title: str = ""
    state: str = "opened"
    target: str = "main"
    description: str = ""
    has_diff: bool = True  # until then, GitLab gives no `sha` and no `diff_refs`
    pipelines: list[Pipeline] = field(default_factory=list)
    merge_commit: Commit | None = field(default=None, repr=False)
    _last_head: Commit | None = field(default=None, repr=False)
    author: str = "developer"

    @property
    def head(self) -> Commit:
        """GitLab keeps the last one when the branch is deleted."""
        self._last_head = self.source.repository.branches.get(self.branch) or self._last_head
        assert self._last_head
        return self._last_head

    @property
    def base(self) -> Commit:
        return self.head.merge_base(self.project.repository.branches[self.target])

    def push(self, changes: Changes, message: str = "Change some files") -> Commit:
        return self.source.repository.push(self.branch, changes, message)

    def retarget(self, branch: str, by: User) -> None:
        """As in GitLab, this starts no pipeline."""
        self.say(by, f"changed target branch from `{self.target}` to `{branch}`").system = True
        self.target = branch

    def pipeline(self, kind: str = "head") -> Pipeline:
        """`kind` is `branch`, `head` (detached), `merge` or `train`."""
        commit, repository = self.head, self.project.repository
        if kind in ("merge", "train"):
            commit = repository.merged(repository.branches[self.target], commit)
        ref = self.branch if kind == "branch" else f"refs/merge-requests/{self.iid}/{kind}"
        self.pipelines.append(pipeline := Pipeline(self.source, commit, ref))
        return pipeline

    def merge(self) -> Commit:
        repository = self.project.repository
        self.merge_commit = repository.merged(repository.branches[self.target], self.head)
        repository.branches[self.target], self.state = self.merge_commit, "merged"
        return self.merge_commit


@dataclass(eq=False)
class Issue(Noted):
    project: Project = field(repr=False)
    iid: int
    author: User
    title: str
    description: str = ""
    labels: list[str] = field(default_factory=list)
    state: str = "opened"


@dataclass(eq=False)
class Project:
    path: str
    repository: Repository = field(default_factory=Repository, repr=False)
    upstream: Project | None = None
    merge_requests: dict[int, MergeRequest] = field(default_factory=dict, repr=False)
    issues: dict[int, Issue] = field(default_factory=dict, repr=False)
    pipelines: dict[int, Pipeline] = field(default_factory=dict, repr=False)
    jobs: dict[int, Job] = field(default_factory=dict, repr=False)
    former_path: str | None = None
    has_issues: bool = True
    subject_rule: str = ""  # a push rule: what a commit's message must match
    uploads: dict[str, bytes] = field(default_factory=dict, repr=False)
    access_tokens: list[AccessToken] = field(default_factory=list, repr=False)
    longest_token_days: int = 365  # 0 on a plan that has no project tokens
    variables: dict[str, Variable] = field(default_factory=dict, repr=False)
    settings: dict[str, object] = field(default_factory=dict)  # by their names in the API
    crons: dict[str, str] = field(default_factory=dict)  # by schedule; the others run nightly
    id: int = field(default_factory=next_id)

    def pipeline(self, branch: str = "main", source: str = "push") -> Pipeline:
        """Start a pipeline of a branch itself. A nightly's `source` is `schedule`."""
        return Pipeline(self, self.repository.branches[branch], branch, source=source)

    def open(
        self, changes: Changes | None = None, title: str = "", source: Project | None = None
    ) -> MergeRequest:
        """A merge request into `main`, from a new branch here or in the fork `source`."""
        iid = len(self.merge_requests) + 1
        mr = MergeRequest(self, source or self, f"feature/change-{iid}", iid, title)
        mr.push(changes or {"train.py": f"# change {iid}\n"}, title or "Change the model")
        return self.merge_requests.setdefault(iid, mr)
