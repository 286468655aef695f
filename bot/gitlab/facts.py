"""What GitLab says, as typed values."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Self

Json = dict[str, Any]
SCRATCH_PREFIX = "mrbot-rehearsal-"


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _milliseconds(time: datetime | None) -> int:
    return round(time.timestamp() * 1000) if time else 0


@dataclass(frozen=True, slots=True)
class User:
    id: int
    username: str
    name: str
    email: str = ""
    is_bot: bool = False  # known only of the token's own user

    @classmethod
    def parse(cls, data: Json) -> Self:
        email = data.get("commit_email") or data.get("email") or ""
        name = data.get("name") or data["username"]
        return cls(data["id"], data["username"], name, email, bool(data.get("bot")))


@dataclass(frozen=True, slots=True)
class Token:
    scopes: tuple[str, ...]
    expires: date | None

    @classmethod
    def parse(cls, data: Json) -> Self:
        expires = _time(data.get("expires_at"))
        return cls(tuple(data["scopes"]), expires.date() if expires else None)


@dataclass(frozen=True, slots=True)
class Pipeline:
    id: int
    project_id: int
    sha: str
    ref: str
    status: str
    is_child: bool
    updated_at: str
    url: str
    created_at: datetime | None = None
    source: str = "push"  # what started it, such as `schedule`, or `web` for "Run pipeline"

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(
            data["id"],
            data["project_id"],
            data["sha"],
            data["ref"],
            data["status"],
            data.get("source") == "parent_pipeline",
            data.get("updated_at") or "",
            data["web_url"],
            _time(data.get("created_at")),
            data.get("source") or "push",
        )

    @property
    def is_scheduled(self) -> bool:
        return self.source == "schedule"

    @property
    def is_branchs_own(self) -> bool:
        """One that somebody started by hand or by a trigger may be an experiment."""
        return self.source in ("push", "schedule")

    def is_child_in(self, project_id: int) -> bool:
        return self.is_child and self.project_id == project_id

    @property
    def updated_ms(self) -> int:
        return _milliseconds(_time(self.updated_at))

    @property
    def merge_request_iid(self) -> int | None:
        parts = self.ref.split("/")
        on_merge_request = len(parts) == 4 and parts[:2] == ["refs", "merge-requests"]
        return int(parts[2]) if on_merge_request and parts[2].isdecimal() else None

    @property
    def on_train(self) -> bool:
        return self.merge_request_iid is not None and self.ref.endswith("/train")

    @property
    def is_merged_result(self) -> bool:
        return self.merge_request_iid is not None and not self.ref.endswith("/head")


@dataclass(frozen=True, slots=True)
class Schedule:
    id: int
    description: str
    branch: str
    is_frequent: bool = False  # it is active, and runs more than once a day

    @classmethod
    def parse(cls, data: Json) -> Self:
        minute_and_hour = (data.get("cron") or "").split()[:2]
        is_daily = all(field.isdecimal() for field in minute_and_hour)
        branch = data["ref"].removeprefix("refs/heads/")
        is_frequent = bool(data.get("active")) and not is_daily
        return cls(data["id"], data["description"] or "", branch, is_frequent)


def _archive_size(job: Json) -> int | None:
    """Look in `artifacts` too, which goes on listing an archive that "keep latest" holds.

    `artifacts_file` is gone once the expiry has passed (lib/api/entities/ci/job.rb).
    """
    listed = (file for file in job.get("artifacts") or () if file.get("file_type") == "archive")
    archive = job.get("artifacts_file") or next(listed, None)
    if archive is None:
        return None
    return int(archive.get("size") or 0)


@dataclass(frozen=True, slots=True)
class Job:
    id: int
    name: str
    stage: str
    status: str
    url: str
    finished_at: datetime | None
    archive_size: int | None  # None if there is no archive
    archive_expires_at: datetime | None
    downstream: Pipeline | None
    triggers: tuple[str, ...]  # the trigger jobs above it, outermost first
    allow_failure: bool = False
    runner_tags: tuple[str, ...] = ()  # what a runner must have to take it
    earlier: tuple["Job", ...] = ()  # the attempts that it retries, oldest first
    runner: str | None = None  # the description of the one that ran it

    @classmethod
    def parse(cls, data: Json, triggers: tuple[str, ...]) -> Self:
        downstream = data.get("downstream_pipeline")
        return cls(
            id=data["id"],
            name=data["name"],
            stage=data["stage"] or "",
            status=data["status"],
            url=data["web_url"],
            finished_at=_time(data.get("finished_at")),
            archive_size=_archive_size(data),
            archive_expires_at=_time(data.get("artifacts_expire_at")),
            downstream=Pipeline.parse(downstream) if downstream else None,
            triggers=triggers,
            allow_failure=bool(data.get("allow_failure")),
            runner_tags=tuple(data.get("tag_list") or ()),
            runner=(data.get("runner") or {}).get("description"),
        )

    @property
    def finished_ms(self) -> int:
        return _milliseconds(self.finished_at)

    @property
    def is_past_expiry(self) -> bool:
        """Its archive may still be there, if "keep latest" holds it."""
        return self.archive_expires_at is not None and self.archive_expires_at < datetime.now(UTC)

    @property
    def key(self) -> tuple[str, ...]:
        """This is the same for the same job in every pipeline."""
        return (*self.triggers, self.stage, self.name)

    @property
    def has_result(self) -> bool:
        return self.status in ("success", "failed")

    @property
    def not_run(self) -> bool:
        return self.status in ("manual", "skipped")

    @property
    def ended(self) -> bool:
        return self.status in ("success", "failed", "canceled")

    @property
    def pending(self) -> bool:
        """A status that this version does not know counts as unfinished."""
        return not self.not_run and not self.ended


@dataclass(frozen=True, slots=True)
class MergeRequest:
    iid: int
    state: str
    source_branch: str
    target_branch: str
    source_project_id: int | None
    from_fork: bool
    sha: str | None  # None until GitLab has made the diff
    url: str
    activity: tuple[Any, ...]  # differs when it has been pushed to or commented on
    base_sha: str | None  # absent in lists, and until GitLab has made the diff
    title: str = ""
    author: str = ""  # a username

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(
            iid=data["iid"],
            state=data["state"],
            source_branch=data["source_branch"],
            target_branch=data["target_branch"],
            source_project_id=data["source_project_id"],
            from_fork=data["source_project_id"] != data["target_project_id"],
            sha=data.get("sha"),
            url=data["web_url"],
            activity=(data["updated_at"], data.get("sha"), data.get("user_notes_count")),
            base_sha=(data.get("diff_refs") or {}).get("base_sha"),
            title=data.get("title") or "",
            author=(data.get("author") or {}).get("username") or "",
        )

    @property
    def is_rehearsal(self) -> bool:
        return all(b.startswith(SCRATCH_PREFIX) for b in (self.source_branch, self.target_branch))


@dataclass(frozen=True, slots=True)
class Issue:
    iid: int
    is_open: bool
    author: User
    title: str
    description: str
    url: str
    updated_at: datetime
    has_notes: bool

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(
            iid=data["iid"],
            is_open=data["state"] == "opened",
            author=User.parse(data["author"]),
            title=data["title"],
            description=data["description"] or "",
            url=data["web_url"],
            updated_at=datetime.fromisoformat(data["updated_at"]),
            has_notes=data.get("user_notes_count") != 0,
        )


@dataclass(frozen=True, slots=True)
class Note:
    id: int
    thread: str
    author: User
    body: str
    created_at: datetime
    system: bool
    unresolved: bool = False  # its thread can block the merge

    @classmethod
    def parse(cls, data: Json, thread: str) -> Self:
        return cls(
            id=data["id"],
            thread=thread,
            author=User.parse(data["author"]),
            body=data["body"] or "",
            created_at=datetime.fromisoformat(data["created_at"]),
            system=data["system"],
            unresolved=bool(data.get("resolvable")) and not data.get("resolved"),
        )


@dataclass(frozen=True, slots=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    message: str
    url: str
    date: datetime | None = None  # when it was committed

    @classmethod
    def parse(cls, data: Json) -> Self:
        parents, date = tuple(data["parent_ids"] or ()), _time(data.get("committed_date"))
        return cls(data["id"], parents, data["message"], data["web_url"], date)


@dataclass(frozen=True, slots=True)
class Branch:
    head: str
    protected: bool
    can_push: bool  # of the token's user


@dataclass(frozen=True, slots=True)
class File:
    """A path in the repository. `problem` says why `data` is not its content."""

    data: bytes
    oid: str
    problem: str | None = None
    is_folder: bool = False


@dataclass(frozen=True, slots=True)
class Entry:
    """A name in a folder of the repository."""

    path: str
    oid: str
    mode: int

    @classmethod
    def parse(cls, path: str, oid: str, mode: str) -> Self:
        """REST writes a folder's mode as `040000`, and GraphQL as `40000`."""
        return cls(path, oid, int(mode, 8))

    @property
    def is_folder(self) -> bool:
        return self.mode == 0o040000

    @property
    def is_link(self) -> bool:
        return self.mode == 0o120000

    @property
    def is_submodule(self) -> bool:
        return self.mode == 0o160000
