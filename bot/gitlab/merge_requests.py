"""A project's merge requests."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gitlab.v4.objects import Project as ProjectApi
from gitlab.v4.objects import ProjectMergeRequest

from bot.errors import NotFound
from bot.gitlab.connection import Connection, reads_answer
from bot.gitlab.conversation import Conversation
from bot.gitlab.facts import Commit, Json, MergeRequest, Pipeline
from bot.gitlab.repository import Repository

# A larger page gives 500 (lib/gitlab/diff/file_collection/paginated_merge_request_diff.rb).
_DIFFS_A_PAGE = 30


class MergeRequests:
    def __init__(self, connection: Connection, api: ProjectApi, repository: Repository) -> None:
        self._connection = connection
        self._manager = api.mergerequests
        self._commits = api.commits
        self._repository = repository

    def _api(self, iid: int) -> ProjectMergeRequest:
        return self._manager.get(iid, lazy=True)

    def _parse(self, data: Json) -> MergeRequest:
        """GitLab makes the diff in the background. Until then only the branch knows the head."""
        mr = MergeRequest.parse(data)
        if mr.sha or mr.from_fork:
            return mr
        branch = self._repository.branch(mr.source_branch)
        return replace(mr, sha=branch.head) if branch else mr

    @reads_answer
    def get(self, iid: int) -> MergeRequest | None:
        try:
            return self._parse(self._manager.get(iid).asdict())
        except NotFound:
            return None

    @reads_answer
    def open(self, **filters: Any) -> list[MergeRequest]:
        listed = self._manager.list(state="opened", iterator=True, **filters)
        return [self._parse(mr.asdict()) for mr in listed]

    def open_with_current_notes(self) -> list[MergeRequest]:
        """GitLab caches the list, and a second note within a minute leaves the cache as it is.

        Asking for the labels' details goes past it (lib/api/merge_requests.rb).
        """
        return self.open(with_labels_details="true")

    @reads_answer
    def from_branch(self, branch: str) -> list[MergeRequest]:
        """List them in any state, newest first. A fork's branch of that name is another."""
        listed = self._manager.list(source_branch=branch, iterator=True)
        own = (mr for each in listed if not (mr := MergeRequest.parse(each.asdict())).from_fork)
        return sorted(own, key=lambda mr: mr.iid, reverse=True)

    @reads_answer
    def that_merged(self, sha: str, branch: str) -> list[MergeRequest]:
        """GitLab lists all that hold the commit, open ones too (lib/api/commits.rb)."""
        listed = self._commits.get(sha, lazy=True).merge_requests(per_page=100, get_all=False)
        holding = (MergeRequest.parse(data) for data in listed)
        return [mr for mr in holding if (mr.state, mr.target_branch) == ("merged", branch)]

    def base_of(self, mr: MergeRequest, head: str) -> str:
        """Return the commit of the target branch that `head` builds on."""
        if mr.base_sha and head == mr.sha:
            return mr.base_sha
        target = self._repository.branch(mr.target_branch)
        if target is None:
            raise NotFound(f"The target branch `{mr.target_branch}` is gone.", 404)
        return self._repository.merge_base(target.head, head)

    @reads_answer
    def create(self, source: str, target: str, title: str, description: str) -> MergeRequest:
        settings = {
            "source_branch": source,
            "target_branch": target,
            "title": title,
            "description": description,
            "remove_source_branch": True,
        }
        return self._parse(self._manager.create(settings).asdict())

    @reads_answer
    def close(self, iid: int) -> None:
        self._manager.update(iid, {"state_event": "close"})

    @reads_answer
    def pipelines(self, iid: int) -> list[Pipeline]:
        """List them newest first. GitLab puts merge request pipelines before branch pipelines."""
        listed = self._api(iid).pipelines.list(iterator=True)
        pipelines = (Pipeline.parse(pipeline.asdict()) for pipeline in listed)
        return sorted((p for p in pipelines if not p.is_child), key=lambda p: p.id, reverse=True)

    @reads_answer
    def commits(self, iid: int) -> list[Commit]:
        return [Commit.parse(commit.asdict()) for commit in self._api(iid).commits(per_page=100)]

    @reads_answer
    def renames(self, iid: int, removed: Collection[str]) -> dict[str, str]:
        """Find the new path of each of `removed` that git takes for renamed.

        This is only a hint: GitLab cuts the list at 1,000 files or 50,000 lines, and does not say
        so (app/models/merge_request_diff.rb). python-gitlab's `diffs` is another list.
        """
        renamed, unseen = {}, set(removed)
        path = f"{self._manager.path}/{iid}/diffs"
        for diff in self._connection.client.http_list(path, iterator=True, per_page=_DIFFS_A_PAGE):
            if diff["old_path"] in unseen and diff["new_path"] != diff["old_path"]:
                renamed[diff["old_path"]] = diff["new_path"]
            unseen.discard(diff["old_path"])
            if not unseen:
                break
        return renamed

    def conversation(self, iid: int) -> Conversation:
        return Conversation(self._connection, self._api(iid))
