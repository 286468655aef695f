"""Files, branches and commits. mrbot keeps no clone."""

import base64
import hashlib
import io
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from gitlab.v4.objects import Project as ProjectApi

from bot.errors import NotFound
from bot.gitlab.connection import Connection, reads_answer
from bot.gitlab.facts import Branch, Commit, Entry, File, Json
from bot.gitlab.lazy_files import Blob, LazyFiles
from bot.gitlab.workers import workers
from bot.limits import MB

# Each path adds to a query's complexity, which may not pass 250, and a page holds 100
# (app/graphql/resolvers/blobs_resolver.rb).
_BATCH = 80
_BLOBS = """query($project: ID!, $ref: String!, $paths: [String!]!) {
  project(fullPath: $project) { repository { blobs(ref: $ref, paths: $paths) {
    nodes { path oid mode rawSize %s } pageInfo { hasNextPage }
  } } }
}"""
_PARALLEL = 4
# A page, JSON or nothing, each of which could pass for a config or a template.
_LIKE_A_PROXY = re.compile(rb'(\xef\xbb\xbf)?\s*(<|\{\s*["}]|null\s*$|$)')
_MANY_FOLDERS = 8  # that differ, past which one deep listing is cheaper than one for each


class Difference(NamedTuple):
    """The paths of the files that differ between two commits."""

    added: set[str]
    removed: set[str]
    edited: set[str]

    @property
    def paths(self) -> set[str]:
        return self.added | self.removed | self.edited


class Repository:
    def __init__(
        self, connection: Connection, api: ProjectApi, full_path: Callable[[], str]
    ) -> None:
        self._connection = connection
        self._api = api
        self._full_path = full_path

    def read(self, ref: str, path: str, most: int) -> bytes | None:
        """Read one file, cut a little past `most` bytes. Return None if there is no such file."""
        data = self.download(ref, path, most)
        if data is not None and _LIKE_A_PROXY.match(data):
            self.confirm(ref, path, data, most)
        return data

    def confirm(self, ref: str, path: str, data: bytes, most: int) -> None:
        """Raise if what `read` gave is not the file, but what a proxy sent in its place."""
        if len(data) > most:  # it is cut, so its id says nothing
            return
        if not any(_is_content(data, entry.oid) for entry in self.look_up(ref, [path])):
            raise self._connection.impostor(f"the request for `{path}`")

    def download(self, ref: str, path: str, most: int) -> bytes | None:
        """Do as `read` does, in one request, where a proxy's page in its place does no harm."""

        def fetch() -> bytes:
            data = io.BytesIO()
            for chunk in self._api.files.raw(
                path, ref, streamed=True, chunk_size=MB, iterator=True
            ):
                data.write(chunk)
                if data.tell() > most:
                    break
            return data.getvalue()

        try:
            return self._connection.download(f"the file `{path}`", fetch)
        except NotFound as error:
            # A branch may be deleted, but a commit that is not found is no proof of anything.
            if _is_about_the_ref(error) and not ref.startswith("refs/"):
                raise
            return None

    def files(self, sha: str, paths: Iterable[str]) -> LazyFiles:
        """Find those of `paths` that exist. Small ones come in bulk, the rest when asked for."""
        wanted = list(dict.fromkeys(paths))
        batches = [wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH)]
        lazy_files = LazyFiles(lambda blob: self._fetched(sha, blob))

        def stock(batch: list[str]) -> None:
            # GitLab caps a batch at 20 MB, but not one path, which is therefore streamed.
            in_bulk = len(batch) > 1 and lazy_files.has_room
            blobs = self._blobs(sha, batch, "rawTextBlob") if in_bulk else None
            if blobs is None:
                blobs = [(blob, "") for blob in self._without_text(sha, batch)]
            for blob, text in blobs:
                lazy_files.add(blob, self._at_hand(blob, text))

        with workers(_PARALLEL) as pool:
            for stocking in [pool.submit(stock, batch) for batch in batches]:
                stocking.result()
        return lazy_files

    def look_up(self, ref: str, paths: list[str]) -> list[Entry]:
        """Find the files and folders at a few paths, without their content."""
        return [blob.entry for blob in self._without_text(ref, paths)]

    def _without_text(self, ref: str, paths: list[str]) -> list[Blob]:
        if (blobs := self._blobs(ref, paths, "")) is not None:
            return [blob for blob, _ in blobs]
        folders = {posixpath.dirname(path) for path in paths}
        entries = (entry for folder in folders for entry in self.entries(ref, folder))
        return [Blob(entry, None) for entry in entries if entry.path in paths]

    def _blobs(self, sha: str, paths: list[str], content: str) -> list[tuple[Blob, str]] | None:
        """Return each path's blob and text, or None if the answer is a surprise.

        Folders and submodules come back too, with no text; only a missing path is left out
        (lib/gitlab/gitaly_client/blobs_stitcher.rb).
        """
        variables = {"project": self._full_path(), "ref": sha, "paths": paths}
        data = self._connection.graphql(_BLOBS % content, **variables)
        if data is None:
            return None
        try:
            page = data["project"]["repository"]["blobs"]
            blobs = [(Blob.parse(node), node.get("rawTextBlob") or "") for node in page["nodes"]]
            whole = not page["pageInfo"]["hasNextPage"]
        except (LookupError, TypeError, ValueError):
            return None
        as_asked = all(blob.entry.path in paths and blob.entry.oid for blob, _ in blobs)
        return blobs if whole and as_asked else None

    def _at_hand(self, blob: Blob, text: str) -> File | None:
        """Return None if it takes a download."""
        entry = blob.entry
        path, oid = entry.path, entry.oid
        if entry.is_folder:
            return File(b"", oid, f"`{path}` is a folder, not a file.", is_folder=True)
        if entry.is_submodule:
            return File(b"", oid, f"`{path}` is a submodule, not a file.")
        if entry.is_link:
            return File(b"", oid, f"`{path}` is a symbolic link. Make it a regular file.")
        data = text.encode(errors="replace")
        if too_large := self._too_large(entry, blob.size or len(data)):
            return too_large
        # GraphQL carries text, so other encodings arrive changed. The blob's id shows it.
        return File(data, oid) if _is_content(data, oid) else None

    def _fetched(self, sha: str, blob: Blob) -> File:
        path, oid = blob.entry.path, blob.entry.oid
        data = self.download(sha, path, self._connection.limits.file_mb * MB)
        if data is None:
            return File(b"", oid, f"`{path}` is not a regular file.")
        if too_large := self._too_large(blob.entry, len(data)):
            return too_large
        if not _is_content(data, oid):
            raise self._connection.impostor(f"the request for `{path}`")
        return File(data, oid)

    def _too_large(self, entry: Entry, size: int) -> File | None:
        limits = self._connection.limits
        if size <= limits.file_mb * MB:
            return None
        return File(b"", entry.oid, f"`{entry.path}` {limits.explain('file_mb')}.")

    @reads_answer
    def entries(
        self, sha: str, folder: str, *, recursive: bool = False, most: int | None = None
    ) -> list[Entry]:
        """List a folder. A missing one gives an empty list or 404, by version."""
        # By offset, each page loads the whole tree. But early in version 16, the link to the next
        # page by keyset was wrong (lib/gitlab/pagination/gitaly_keyset_pager.rb).
        paging: Json = {"per_page": 100}
        if self._connection.is_at_least((17, 0)):
            paging["pagination"] = "keyset"
        try:
            listed = self._api.repository_tree(folder, sha, recursive, iterator=True, **paging)
            entries = (Entry.parse(entry["path"], entry["id"], entry["mode"]) for entry in listed)
            if recursive:  # folders come first, and must not use up `most`
                entries = (entry for entry in entries if not entry.is_folder)
            return list(islice(entries, most))
        except NotFound as error:
            if not folder or _is_about_the_ref(error):
                raise
            return []

    def all_paths(self, sha: str, most: int) -> list[str]:
        return [entry.path for entry in self.entries(sha, "", recursive=True, most=most)]

    def difference(
        self, old_sha: str, new_sha: str, looks_in: Callable[[str], bool] = lambda folder: True
    ) -> Difference:
        """Compare the ids in two commits' trees, since every diff that GitLab offers may be cut.

        Only folders whose ids differ are opened, and of those only the ones that `looks_in` takes.
        """
        difference = Difference(set(), set(), set())

        def both(folder: str, *, recursive: bool) -> tuple[dict[str, Entry], dict[str, Entry]]:
            old, new = (
                self.entries(sha, folder, recursive=recursive) for sha in (old_sha, new_sha)
            )
            return {entry.path: entry for entry in old}, {entry.path: entry for entry in new}

        folders = [] if old_sha == new_sha else [""]
        while folders:
            folder = folders.pop()
            old, new = both(folder, recursive=False)
            differing = {
                entry.path for entry in {*old.values()} ^ {*new.values()} if entry.is_folder
            }
            inner = sorted(filter(looks_in, differing))
            if folder and len(inner) > _MANY_FOLDERS:
                old, new = both(folder, recursive=True)
            else:
                folders += inner
            before = {path: entry for path, entry in old.items() if not entry.is_folder}
            after = {path: entry for path, entry in new.items() if not entry.is_folder}
            difference.added.update(after.keys() - before.keys())
            difference.removed.update(before.keys() - after.keys())
            difference.edited.update(
                p for p in before.keys() & after.keys() if before[p] != after[p]
            )
        return difference

    @reads_answer
    def branch(self, name: str) -> Branch | None:
        try:
            branch = self._api.branches.get(name).asdict()
        except NotFound:
            return None
        return Branch(branch["commit"]["id"], branch["protected"], branch["can_push"])

    def delete_branch(self, name: str) -> None:
        with suppress(NotFound):  # the first answer may have been lost
            self._api.branches.delete(name)

    @reads_answer
    def commit(self, sha: str) -> Commit:
        return Commit.parse(self._api.commits.get(sha).asdict())

    @reads_answer
    def recent_commits(self, ref: str, most: int = 100) -> list[Commit]:
        """Follow first parents, newest first. `ref` may be a range such as `A..B`."""
        listed = self._api.commits.list(iterator=True, ref_name=ref, first_parent=True)
        return [Commit.parse(commit.asdict()) for commit in islice(listed, most)]

    @reads_answer
    def commits_of(self, ref: str, path: str, most: int) -> list[Commit]:
        """List the commits that changed a file, newest first. A merge is one change.

        Some servers follow a rename, so the oldest may lack the path (app/models/repository.rb).
        """
        # python-gitlab would take an argument `path` for the address of the request.
        query = {"ref_name": ref, "path": path, "first_parent": True}
        listed = self._api.commits.list(iterator=True, query_parameters=query, per_page=most)
        return [Commit.parse(commit.asdict()) for commit in islice(listed, most)]

    @reads_answer
    def merge_base(self, *shas: str) -> str:
        """Give ids: GitLab splits a name at its commas (comma_separated_to_array.rb)."""
        commit: Json = self._api.repository_merge_base(list(shas))  # type: ignore[assignment]
        return str(commit["id"])

    @reads_answer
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
        """Commit `files`, of which the paths in `new` do not exist at `head`.

        GitLab takes no expected head, only a guard for each file: `update` with `last_commit_id`
        fails if the file changed since `head`, and `create` fails if the path has appeared
        (app/services/files/multi_service.rb). With `new_branch`, it fails if the branch exists.
        """
        actions = []
        for path, data in files.items():
            content = base64.b64encode(data).decode()
            action = {"file_path": path, "encoding": "base64", "content": content}
            if path in new:
                actions.append(action | {"action": "create"})
            else:
                actions.append(action | {"action": "update", "last_commit_id": head})
        commit: Json = {"branch": branch, "commit_message": message, "actions": actions}
        if new_branch:
            commit["start_sha"] = head
        return Commit.parse(self._api.commits.create(commit).asdict())


def _is_about_the_ref(error: NotFound) -> bool:
    """Only the words tell this from a missing path (lib/api/files.rb, lib/api/repositories.rb)."""
    return any(f"404 {what} Not Found" in str(error) for what in ("Commit", "Tree", "Project"))


def _is_content(data: bytes, oid: str) -> bool:
    """Tell whether git gives these bytes that id."""
    algorithm = "sha1" if len(oid) == 40 else "sha256"
    digest = hashlib.new(algorithm, b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest() == oid
