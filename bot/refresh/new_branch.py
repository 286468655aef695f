"""A refresh of a branch's own pipeline, which ends in a merge request to that branch."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from bot.config import Config
from bot.errors import ConfigError, GitLabError, NotFound, Refusal, TokenError
from bot.gitlab import Commit, MergeRequest, Pipeline, Project
from bot.model.outcome import Outcome
from bot.pipelines.jobs import list_jobs
from bot.pipelines.part import Part
from bot.pipelines.select import select_one
from bot.refresh import commit, guards, message
from bot.refresh.guards import Asker
from bot.refresh.prepare import prepare
from bot.refresh.syntax import Request
from bot.render import escape, markdown

log = logging.getLogger(__name__)


@dataclass
class Proposal:
    """A pipeline has one branch and one merge request, whoever asks and however often."""

    project: Project
    pipeline: Pipeline
    part: Part

    @property
    def _branch(self) -> str:
        return "-".join(filter(None, [f"mrbot/refresh-{self.pipeline.id}", self.part.name]))

    def refresh(self, request: Request, asker: Asker, why_unseen: commit.WhyNot) -> Outcome:
        """Raise `Refusal` if nothing may be committed."""
        head = self._head()
        config = self._config_at(head)
        settings = config or Config()
        guards.check_role(self.project, settings, asker.user)
        if made := self._commit_for(asker):
            return self._with_merge_request(self._outcome_of(made), made)
        selection = select_one(list_jobs(self.project, self.pipeline, self.part))
        prepared = prepare(selection, request, asker.asked_at, self.part, None)
        new = commit.apply_guards(prepared, self.project, config, head, asker, why_unseen)
        if own_head := self._own_head():  # the commit goes on top of an earlier refresh
            head = own_head.sha
            self._drop_what_it_holds(prepared.plan.files, head)
            new = commit.keep_what_may_be_written(prepared, self.project, config, head)
        outcome, files = prepared.outcome(), prepared.plan.files
        if request.dry_run:
            return outcome
        if not files:
            return self._point_to_earlier(outcome, own_head)
        text = commit.message_for(prepared, outcome, asker, head, settings)
        find = partial(self._commit_for, asker)
        with self._explained(request):
            made = commit.commit_once(
                self.project, self._branch, head, text, files, new, find, new_branch=not own_head
            )
        log.info("Committed %s to %s.", made.sha[:8], self._branch)
        return self._with_merge_request(commit.committed(self.project, made, outcome), made)

    @contextmanager
    def _explained(self, request: Request) -> Iterator[None]:
        """If GitLab refuses the commit, say how to make it by hand."""
        try:
            yield
        except GitLabError as error:
            if error.transient or isinstance(error, TokenError):
                raise
            reason = commit.why_refused(error)
            raise guards.cannot_push(reason, self.project, [self.pipeline.id], request) from None

    def _head(self) -> str:
        """Return the head of the branch that the pipeline ran on, which may have moved on."""
        pipeline, repository = self.pipeline, self.project.repository
        if pipeline.merge_request_iid or pipeline.project_id != self.project.id:
            raise Refusal(
                f"Pipeline {pipeline.id} is a merge request's. Refresh there, without `--open-mr`."
            )
        branch = repository.branch(pipeline.ref)
        if branch is None:
            raise Refusal(
                f"Pipeline {pipeline.id} ran on `{pipeline.ref}`, which is no branch now."
            )
        try:
            is_in_branch = repository.merge_base(branch.head, pipeline.sha) == pipeline.sha
        except NotFound:
            is_in_branch = False
        if not is_in_branch:
            raise Refusal(
                f"Pipeline {pipeline.id} tested `{pipeline.sha[:8]}`, which `{pipeline.ref}` no"
                " longer holds. Run a new pipeline, then ask again."
            )
        return branch.head

    def _config_at(self, head: str) -> Config | None:
        """Who may write where is the repository's to say, whatever config the bot was given."""
        try:
            return Part(self.part.name).config_at(self.project, head)
        except ConfigError as error:
            raise Refusal(f"The config, which says who may refresh, is broken: {error}") from None

    def _commits(self) -> list[Commit]:
        return self.project.repository.recent_commits(f"refs/heads/{self._branch}", 20)

    def _commit_for(self, asker: Asker) -> Commit | None:
        return next((c for c in self._commits() if message.is_for(c, asker.command)), None)

    def _outcome_of(self, made: Commit) -> Outcome:
        return commit.outcome_of(self.project, made, self.pipeline.ref)

    def _merge_requests(self) -> list[MergeRequest]:
        listed = self.project.merge_requests.from_branch(self._branch)
        return [mr for mr in listed if mr.target_branch == self.pipeline.ref]

    def _own_head(self) -> Commit | None:
        """Return the head of the branch that an earlier refresh of this pipeline made."""
        branch, name = self.project.repository.branch(self._branch), f"`{self._branch}`"
        if branch is None:
            return None
        head, states = self.project.repository.commit(branch.head), self._merge_requests()
        if branch.protected:
            raise Refusal(
                f"The branch {name} is protected, and mrbot lends nobody its right to push."
            )
        if states and all(mr.state != "opened" for mr in states):
            raise Refusal(
                f"The merge request of this pipeline, {states[0].url}, is {states[0].state}. To"
                f" start again, delete its branch {name}."
            )
        pipelines = message.trailers(head, "pipeline")
        if not states and not any(url.endswith(f"/{self.pipeline.id}") for url in pipelines):
            raise Refusal(f"There is a branch {name} that mrbot did not make. Delete or rename it.")
        return head

    def _drop_what_it_holds(self, files: dict[str, bytes], head: str) -> None:
        for path, file in self.project.repository.files(head, files).items():
            if file.data == files[path]:
                del files[path]

    def _point_to_earlier(self, outcome: Outcome, own_head: Commit | None) -> Outcome:
        earlier = [mr for mr in self._merge_requests() if mr.state != "closed"]
        if own_head and not earlier:  # a bot was killed between the commit and the merge request
            return self._with_merge_request(self._outcome_of(own_head), own_head)
        outcome.merge_request_url = earlier[0].url if earlier else None
        return outcome

    def _with_merge_request(self, outcome: Outcome, made: Commit) -> Outcome:
        subject = made.message.partition("\n")[0]
        title = escape.in_a_title(f"{subject} from pipeline {self.pipeline.id}")
        description = escape.in_a_description(markdown.reply(outcome))

        def existing() -> MergeRequest | None:
            return next((mr for mr in self._merge_requests() if mr.state == "opened"), None)

        def create() -> MergeRequest:
            branches = self._branch, self.pipeline.ref
            return self.project.merge_requests.create(*branches, title, description)

        try:
            mr = existing() or self.project.connection.write_once(existing, create)
        except GitLabError as error:
            if error.transient or isinstance(error, TokenError):
                raise
            remark = f"The commit is on `{self._branch}`, but open its merge request yourself."
            return replace(outcome, remarks=[f"{remark} {error}", *outcome.remarks])
        return replace(outcome, merge_request_url=mr.url)
