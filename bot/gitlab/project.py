"""A project: its pipelines, jobs, members and uploads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from gitlab.base import RESTObject
from gitlab.v4.objects import Project as ProjectApi

from bot.errors import GitLabError, NotFound
from bot.gitlab.archive import Archive
from bot.gitlab.cache import Cache
from bot.gitlab.ci_settings import CiSettings
from bot.gitlab.connection import Connection, reads_answer
from bot.gitlab.facts import Job, Json, Pipeline, Schedule
from bot.gitlab.issues import Issues
from bot.gitlab.merge_requests import MergeRequests
from bot.gitlab.repository import Repository

_PAGE = 100
_MOST_OF_A_SCHEDULE = 2000
_LISTS_CHILDREN_FROM = (17, 0)  # doc/api/pipelines.md


class Project:
    def __init__(self, connection: Connection, name: str | int) -> None:
        self.connection = connection
        self.name = str(name).strip("/")
        self._info: Json | None = None
        self._lazy_api: ProjectApi | None = None

    @reads_answer
    def look_up(self) -> Json:
        """Read the project once, so that a wrong name or token gets a message of its own."""
        if self._info is not None:
            return self._info
        try:
            info = self.connection.client.projects.get(self.name).asdict()
        except NotFound:
            raise NotFound(
                f"The token sees no project `{self.name}` at {self.connection.url}."
                f" Check MRBOT_PROJECT or --project, and that {self.connection.token_variable}"
                " belongs to a member and has the scope api.",
                404,
            ) from None
        self._info = info | {"id": int(info["id"]), "path": info["path_with_namespace"]}
        return self._info

    @property
    def id(self) -> int:
        return int(self.look_up()["id"])

    @property
    def cache(self) -> Cache:
        return self.connection.cache

    @property
    def full_path(self) -> str:
        return str(self.look_up()["path"])

    @property
    def default_branch(self) -> str | None:
        """An empty repository has none."""
        return self.look_up().get("default_branch")

    @property
    def ci_config_path(self) -> str:
        return self.look_up().get("ci_config_path") or ".gitlab-ci.yml"

    @property
    def uses_auto_devops(self) -> bool:
        return bool(self.look_up().get("auto_devops_enabled"))

    @property
    def pipelines_must_succeed(self) -> bool:
        return bool(self.look_up().get("only_allow_merge_if_pipeline_succeeds"))

    @property
    def _api(self) -> ProjectApi:
        """Go by the id: a renamed project's old path reads, but gives 405 to every write."""
        if self._lazy_api is None:
            project_id = int(self.name) if self.name.isdecimal() else self.id
            self._lazy_api = self.connection.client.projects.get(project_id, lazy=True)
        return self._lazy_api

    @property
    def repository(self) -> Repository:
        return Repository(self.connection, self._api, lambda: self.full_path)

    @property
    def merge_requests(self) -> MergeRequests:
        return MergeRequests(self.connection, self._api, self.repository)

    @property
    def issues(self) -> Issues:
        return Issues(self.connection, self._api)

    @property
    def ci_settings(self) -> CiSettings:
        return CiSettings(self._api)

    def has_issues(self) -> bool:
        """Ask anew, since a poller must notice when they are turned on."""
        return Project(self.connection, self.id).look_up().get("issues_enabled") is not False

    def of(self, project_id: int) -> "Project":
        """Return this project, or the fork that a pipeline ran in."""
        return self if project_id == self.id else Project(self.connection, project_id)

    def counted(self, most: int) -> "Project":
        """Return this project on a connection that counts its requests, and stops at `most`."""
        twin = Project(self.connection.counted(most), self.name)
        twin._info = self._info
        return twin

    def upstream(self) -> "Project | None":
        origin = self.look_up().get("forked_from_project")
        return self.of(origin["id"]) if origin else None

    @reads_answer
    def pipeline(self, pipeline_id: int) -> Pipeline | None:
        try:
            return Pipeline.parse(self._api.pipelines.get(pipeline_id).asdict())
        except NotFound:
            return None

    @reads_answer
    def pipelines(self, most: int | None = None, **filters: Any) -> list[Pipeline]:
        """List them newest first. Children are listed only with `source="parent_pipeline"`."""
        listed = self._api.pipelines.list(iterator=True, **filters)
        return [Pipeline.parse(pipeline.asdict()) for pipeline in islice(listed, most)]

    @reads_answer
    def schedules(self) -> list[Schedule]:
        listed = self._api.pipelineschedules.list(iterator=True)
        return [Schedule.parse(schedule.asdict()) for schedule in listed]

    @reads_answer
    def pipelines_of_schedule(self, schedule: Schedule, most: int) -> list[Pipeline]:
        """List them newest first. Older versions ignore `sort`, and start with the oldest."""
        manager = self._api.pipelineschedules.get(schedule.id, lazy=True).pipelines
        listed = (Pipeline.parse(p.asdict()) for p in manager.list(iterator=True, sort="desc"))
        pipelines = list(islice(listed, max(most, 2)))
        if len(pipelines) > 1 and pipelines[0].id < pipelines[1].id:
            pipelines += islice(listed, _MOST_OF_A_SCHEDULE)
        return sorted(pipelines, key=lambda pipeline: pipeline.id, reverse=True)[:most]

    @property
    def lists_children(self) -> bool:
        return self.connection.is_at_least(_LISTS_CHILDREN_FROM)

    def children_updated(self, parents: Sequence[Pipeline], since_ms: int) -> list[Pipeline]:
        """List what changed below `parents` since then: from 17.0, nearly always in one request.

        Other children of the same commit and ref may be listed too.
        """
        if not self.lists_children:
            children = [child for parent in parents for child in self.descendants(parent)]
        else:
            children = self._listed_children({(p.sha, p.ref) for p in parents}, since_ms)
        return [child for child in children if child.updated_ms > since_ms]

    def _listed_children(self, places: set[tuple[str, str]], since_ms: int) -> list[Pipeline]:
        since = datetime.fromtimestamp(since_ms / 1000, UTC).isoformat()
        filters: Json = {"source": "parent_pipeline", "updated_after": since}
        if len(places) > 1:
            page = self.pipelines(_PAGE, **filters)
            if len(page) < _PAGE:
                return [child for child in page if (child.sha, child.ref) in places]
        return [c for sha, ref in places for c in self.pipelines(sha=sha, ref=ref, **filters)]

    def descendants(self, pipeline: Pipeline) -> list[Pipeline]:
        """Walk down the trigger jobs, which takes a request for each pipeline."""
        below = []
        for trigger in self.triggers(pipeline):
            child = trigger.downstream
            if child and child.is_child_in(pipeline.project_id):
                below += [child, *self.descendants(child)]
        return below

    @reads_answer
    def jobs(self, pipeline: Pipeline, above: tuple[str, ...] = ()) -> list[Job]:
        # With old attempts left out, a retry between two pages would be on neither.
        manager = self._api.pipelines.get(pipeline.id, lazy=True).jobs
        return _newest_attempts(manager.list(iterator=True, include_retried="true"), above)

    @reads_answer
    def triggers(self, pipeline: Pipeline, above: tuple[str, ...] = ()) -> list[Job]:
        """A token that may not see jobs gets 403 here, but an empty list from `jobs`.

        See app/finders/ci/jobs_finder.rb. So ask for these before you trust an empty `jobs`.
        """
        manager = self._api.pipelines.get(pipeline.id, lazy=True).bridges
        return _newest_attempts(manager.list(iterator=True), above)

    @reads_answer
    def retry(self, job: Job) -> None:
        self._api.jobs.get(job.id, lazy=True).retry()

    def archive(self, job: Job) -> Archive:
        path = f"{self._api.jobs.path}/{job.id}/artifacts"
        return Archive(self.connection, path, job.archive_size or 0)

    @reads_answer
    def role(self, user_id: int) -> int:
        """Return the access level, inherited membership included. A stranger has 0."""
        try:
            member = self._api.members_all.get(user_id).asdict()
        except NotFound:
            return 0
        active = all(member.get(key, "active") == "active" for key in ("state", "membership_state"))
        return int(member["access_level"]) if active else 0

    @reads_answer
    def upload(self, name: str, png: bytes) -> str:
        """Return the link to put in markdown."""
        return str(self._api.upload(name, filedata=png)["url"])

    @reads_answer
    def status(self, pipeline: Pipeline, name: str) -> str | None:
        manager = self._api.commits.get(pipeline.sha, lazy=True).statuses
        listed = manager.list(iterator=True, name=name, ref=pipeline.ref, pipeline_id=pipeline.id)
        # Older versions ignore the filter `pipeline_id` (lib/api/commit_statuses.rb).
        statuses = (status.asdict() for status in listed)
        ours = [status for status in statuses if status.get("pipeline_id") == pipeline.id]
        return str(max(ours, key=lambda status: status["id"])["status"]) if ours else None

    @reads_answer
    def set_status(self, pipeline: Pipeline, name: str, state: str, text: str, url: str) -> None:
        manager = self._api.commits.get(pipeline.sha, lazy=True).statuses
        status = {
            "name": name,
            "state": state,
            "description": text[:255],
            "target_url": url if len(url) <= 255 else None,
            "pipeline_id": pipeline.id,
            "ref": pipeline.ref,
        }
        self.connection.retrying(_is_conflict)(manager.create, status)


def _is_conflict(error: BaseException) -> bool:
    """Another status is being written (app/services/ci/create_commit_status_service.rb)."""
    return isinstance(error, GitLabError) and error.status == 409


def _newest_attempts(listed: Iterable[RESTObject], above: tuple[str, ...]) -> list[Job]:
    by_id = {job.id: job for job in (Job.parse(each.asdict(), above) for each in listed)}
    attempts: dict[tuple[str, str], list[Job]] = {}
    for _, job in sorted(by_id.items()):
        attempts.setdefault((job.stage, job.name), []).append(job)
    return [replace(jobs[-1], earlier=tuple(jobs[:-1])) for jobs in attempts.values()]
