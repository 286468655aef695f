"""What a rehearsal makes up in a real project: short-lived branches, and their pipelines."""

import json
import secrets
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any

from bot.errors import GitLabError, UsageError
from bot.gitlab import Commit, Job, MergeRequest, Pipeline, Project
from bot.gitlab.facts import SCRATCH_PREFIX
from bot.gitlab.merge_requests import MergeRequests
from bot.gitlab.repository import Repository
from bot.readers import Source

# GitLab reads it in a commit's message, and on a merged result in the merge request's title
# (lib/gitlab/ci/pipeline/chain/skip.rb).
SKIP_CI = "[skip ci]"
# A second lock. Deleting the file would not do, since Auto DevOps would take over.
_NO_PIPELINE = b"workflow: {rules: [{when: never}]}\nnever: {script: [exit 1]}\n"


class Scratch:
    """A source and a target branch, so that the merge request can reach no real branch."""

    def __init__(self, project: Project, subject: str = "Rehearse mrbot") -> None:
        name = f"{SCRATCH_PREFIX}{secrets.token_hex(4)}"
        self.project = project
        self.source, self.target = f"{name}-source", f"{name}-target"
        self._subject = subject
        self._heads: dict[str, str] = {}

    def start(self, files: Mapping[str, bytes]) -> Commit:
        """Make the target branch from the default branch, with `files` in it."""
        name = self.project.default_branch
        default = self.project.repository.branch(name) if name else None
        if default is None:
            raise UsageError("The repository is empty. Push a first commit, then try again.")
        ci_path = self.project.ci_config_path
        if "@" not in ci_path and "://" not in ci_path:  # else it lies in another project
            files = {**files, ci_path: _NO_PIPELINE}
        return self._commit(self.target, default.head, files)

    def push(self, files: Mapping[str, bytes]) -> Commit:
        """Commit to the source branch, which the first push makes."""
        return self._commit(
            self.source, self._heads.get(self.source) or self._heads[self.target], files
        )

    def _commit(self, branch: str, parent: str, files: Mapping[str, bytes]) -> Commit:
        repository = self.project.repository
        new = files.keys() - repository.files(parent, files).keys()
        message = f"{self._subject}\n\n{SKIP_CI}\n"
        commit = repository.create_commit(
            branch, parent, message, files, new, new_branch=branch not in self._heads
        )
        self._heads[branch] = commit.sha
        return commit

    def open(self) -> MergeRequest:
        title = f"Draft: mrbot's rehearsal {SKIP_CI}"
        description = "This has made-up numbers, and closes itself within a minute."
        return self.project.merge_requests.create(self.source, self.target, title, description)

    def clean_up(self) -> list[GitLabError]:
        """Go by name, since a write whose answer was lost may have worked. Return what failed."""
        errors = []
        with _uninterrupted():
            try:
                for mr in self.project.merge_requests.open(source_branch=self.source):
                    self.project.merge_requests.close(mr.iid)
            except GitLabError as error:
                errors.append(error)
            for branch in (self.source, self.target):
                try:
                    self.project.repository.delete_branch(branch)
                except GitLabError as error:
                    errors.append(error)
        return errors


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not leave a branch behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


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
