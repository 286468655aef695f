"""A real project with made-up pipelines, so that a rehearsal needs no runner."""

import json
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any

from bot.gitlab import Commit, Job, Pipeline, Project
from bot.gitlab.merge_requests import MergeRequests
from bot.gitlab.repository import Repository
from bot.readers import Source
from bot.setup.scratch import SKIP_CI

JOB, ARTIFACT = "rehearsal", "metrics.json"


def metrics(scale: float) -> bytes:
    loss = {step: round(scale * (10 - step / 10), 4) for step in range(1, 21)}
    entry = {"start_step": 1, "end_step": 20, "step_interval": 1, "values": loss}
    return json.dumps({"loss": entry}).encode()


class _Archive:
    names = (ARTIFACT,)

    def __init__(self, data: bytes) -> None:
        self._data = data

    def source(self, name: str) -> Source:
        return Source.of(name, self._data)


class _SkippingCi(Repository):
    def create_commit(
        self,
        branch: str,
        head: str,
        message: str,
        files: Mapping[str, bytes],
        new: Collection[str],
        *,
        new_branch: bool = False,
    ) -> Commit:
        subject, _, rest = message.partition("\n")
        message = f"{subject}\n\n{SKIP_CI}\n{rest}"
        return super().create_commit(branch, head, message, files, new, new_branch=new_branch)


class _WithMadeUpPipelines(MergeRequests):
    made_up: list[Pipeline]

    def pipelines(self, iid: int) -> list[Pipeline]:
        return self.made_up[::-1]


class MadeUpPipelines(Project):
    """Only what is read of pipelines is made up. Every other request goes to GitLab."""

    def __init__(self, project: Project) -> None:
        super().__init__(project.connection, project.id)
        self._pipelines: list[Pipeline] = []
        self._results: dict[int, bytes] = {}
        # Before every note, even if this machine's clock is ahead of GitLab's.
        self._started = datetime.now(UTC) - timedelta(days=1)

    def add_pipeline(self, sha: str, branch: str, results: bytes, url: str) -> Pipeline:
        number = len(self._pipelines) + 1
        self._pipelines.append(Pipeline(number, self.id, sha, branch, "success", False, "", url))
        self._results[number] = results
        return self._pipelines[-1]

    @property
    def repository(self) -> Repository:
        return _SkippingCi(self.connection, self._api, lambda: self.full_path)

    @property
    def merge_requests(self) -> MergeRequests:
        merge_requests = _WithMadeUpPipelines(self.connection, self._api, self.repository)
        merge_requests.made_up = self._pipelines
        return merge_requests

    def pipeline(self, pipeline_id: int) -> Pipeline | None:
        return next((pipeline for pipeline in self._pipelines if pipeline.id == pipeline_id), None)

    def pipelines(self, most: int | None = None, **filters: Any) -> list[Pipeline]:
        return []

    def triggers(self, pipeline: Pipeline, above: tuple[str, ...] = ()) -> list[Job]:
        return []

    def jobs(self, pipeline: Pipeline, above: tuple[str, ...] = ()) -> list[Job]:
        ended = self._started + timedelta(minutes=pipeline.id)
        return [Job(pipeline.id, JOB, "test", "success", pipeline.url, ended, 1, None, None, ())]

    def archive(self, job: Job) -> Any:
        return nullcontext(_Archive(self._results[job.id]))
