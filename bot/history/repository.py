"""Read every version of many files from the local git history, with a few git processes in all."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bot.errors import UsageError

_GIT = ("git", "--literal-pathspecs")
# As this branch saw it, a merge is one change. `--full-diff` shows where a renamed file came from.
_LOG = (
    *("log", "--first-parent", "-m", "--root", "--raw", "-z", "--no-abbrev", "--no-color"),
    *("--full-diff", "--no-follow", "--no-relative", "--no-show-signature", "-C", "-l3000"),
    "--format=%H %as %s",
)
# A remote's address, without the user and the token that it may hold. SSH has a port of its own.
_REMOTE = re.compile(
    r"(?:(?P<scheme>https?)://(?:.*@)?(?P<site>[\w.-]+(?::\d+)?)/"
    r"|(?:ssh://)?[\w.-]+@(?P<host>[\w.-]+)(?::\d+/|[:/]))"
    r"(?P<path>[\w./-]+?)(?:\.git)?/?"
)


class Commit(NamedTuple):
    """It is a commit that changed one file, with the id of the file's new content."""

    sha: str
    date: str
    subject: str
    blob: str


class _Change(NamedTuple):
    status: str
    old_path: str
    path: str
    blob: str


class Repository:
    """Names are relative to `folder`, and paths to the top of the repository."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        said = self._git("rev-parse", "--is-shallow-repository", "--show-cdup", "--show-prefix")
        shallow, up, self._prefix = os.fsdecode(said).removesuffix("\n").split("\n", 2)
        self._top, self.is_shallow = up or ".", shallow == "true"

    def tracked(self, within: str) -> list[str]:
        names = os.fsdecode(self._git("ls-files", "-z", "--", within)).split("\0")[:-1]
        return list(dict.fromkeys(names))

    def commit_url(self) -> str | None:
        """Return what goes before a commit's id in the address of its page, going by `origin`."""
        origin = self._git("config", "--default", "", "--get", "remote.origin.url")
        remote = _REMOTE.fullmatch(os.fsdecode(origin).strip())
        if remote is None:
            return None
        site = remote["site"] or remote["host"]
        page = "commit" if site == "github.com" else "-/commit"
        return f"{remote['scheme'] or 'https'}://{site}/{remote['path']}/{page}/"

    def commits(self, names: Sequence[str], within: str) -> dict[str, list[Commit]]:
        """List each file's commits, oldest first and through renames."""
        commits: dict[str, list[Commit]] = {name: [] for name in names}
        followed = {self._prefix + name: [commits[name]] for name in names}
        scope = self._prefix if within == "." else self._prefix + within
        pending = [("HEAD", [scope], followed)] if names else []
        while pending:
            start, scopes, followed = pending.pop()
            for sha, date, subject, changes in self._log(start, scopes):
                earlier = _follow(followed, changes, Commit(sha, date, subject, ""))
                outside = {p: earlier.pop(p) for p in list(earlier) if not _covers(scopes, p)}
                if outside:
                    pending.append((f"{sha}^", list(outside), outside))
                for path, lists in earlier.items():
                    followed.setdefault(path, []).extend(lists)
        return {name: newest_first[::-1] for name, newest_first in commits.items()}

    def _log(self, start: str, scopes: list[str]) -> Iterator[tuple[str, str, str, list[_Change]]]:
        paths = [scope or "." for scope in scopes]
        fields = iter(self._git("-C", self._top, *_LOG, start, "--", *paths).split(b"\0"))
        heading, changes = "", list[_Change]()
        for field in fields:
            text = field.decode(errors="replace").lstrip("\n")
            if text.startswith(":"):
                *_, blob, status = text.split()
                old_path = os.fsdecode(next(fields))
                path = os.fsdecode(next(fields)) if status[0] in "RC" else old_path
                changes.append(_Change(status[0], old_path, path, blob))
                continue
            if heading:
                sha, date, subject = heading.split(" ", 2)
                yield sha, date, subject, changes
            heading, changes = text, []

    @contextmanager
    def blobs(self) -> Iterator[Callable[[str], bytes]]:
        """Give a function that returns the content with an id."""
        command, pipe = [*_GIT, "cat-file", "--batch"], subprocess.PIPE
        with subprocess.Popen(command, cwd=self._folder, stdin=pipe, stdout=pipe) as git:

            def read(blob: str) -> bytes:
                assert git.stdin and git.stdout
                git.stdin.write(f"{blob}\n".encode())
                git.stdin.flush()
                header = git.stdout.readline().split()
                if len(header) != 3:
                    raise self._unreadable(f"the object {blob} is missing")
                return git.stdout.read(int(header[2]) + 1)[:-1]

            yield read

    def _git(self, *arguments: str) -> bytes:
        try:
            command = [*_GIT, *arguments]
            return subprocess.run(command, cwd=self._folder, capture_output=True, check=True).stdout
        except OSError:
            raise UsageError("`mrbot history` needs git. Install it.") from None
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
            raise self._unreadable(said) from None

    def _unreadable(self, why: str) -> UsageError:
        return UsageError(f"`{self._folder}` has no git history that can be read: {why}.")


_Followed = dict[str, list[list[Commit]]]  # by path, the commits of each file that once had it


def _follow(followed: _Followed, changes: list[_Change], commit: Commit) -> _Followed:
    """Note the commit for each file that it changed. Take out and return those that it renamed."""
    gone = {change.old_path for change in changes if change.status == "R"}
    earlier: _Followed = {}
    for change in changes:
        if change.path not in followed or change.status == "D":
            continue
        for commits in followed[change.path]:
            commits.append(commit._replace(blob=change.blob))
        if change.status in "RC":
            lists = followed.pop(change.path)
            if change.old_path in gone:  # before a mere copy, it was another test's golden
                earlier.setdefault(change.old_path, []).extend(lists)
    return earlier


def _covers(scopes: list[str], path: str) -> bool:
    folders = tuple(scope for scope in scopes if not scope or scope.endswith("/"))
    return path.startswith(folders) or path in scopes
