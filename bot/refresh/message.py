"""The commit's message. Its trailers let any bot finish the reply after a crash."""

import re
from collections.abc import Iterable

from bot.gitlab import Commit, User
from bot.model.outcome import Outcome
from bot.render import sections
from bot.render.escape import in_a_commit_message as inert
from bot.text import count, shorten

_MOST_LINES = 40
# The bytes that each list may take. GitLab puts the whole message into a variable of each job,
# and Linux starts no program with one of over 128 KiB.
_SUMMARY, _JOBS, _SKIPPED, _STALE = 10_000, 15_000, 45_000, 15_000


def write(
    outcome: Outcome,
    *,
    requester: User,
    command: str,
    pipeline_urls: Iterable[str],
    head: str,
    jobs: Iterable[tuple[str, str]],
    subject: str,
    signer: User | None,
) -> str:
    lines = sections.changed_lines(outcome.changes)
    changes = (
        f"{line.check.name}: {line.metric}: {line.values} {line.change}".strip()
        for line in lines[:_MOST_LINES]
    )
    summary = _first((f"- {inert(text)}".replace("→", "->") for text in changes), _SUMMARY)
    if len(lines) > len(summary):
        summary.append(f"- and {len(lines) - len(summary):,} more")
    of_jobs = [f"{inert(name)} <{url}>" for name, url in jobs]
    skips = [f"{inert(name)} -- {inert(shorten(why, 400))}" for name, why in outcome.skipped]
    trailers = [
        f"Requested-by: {inert(requester.username)}",
        *([f"Refresh-reason: {inert(shorten(outcome.reason, 1000))}"] if outcome.reason else []),
        f"Refresh-command: {command}",
        *(f"Refresh-pipeline: {url}" for url in pipeline_urls),
        f"Refresh-head: {head}",
        *_list("job", of_jobs, _JOBS),
        *_list("skipped", skips, _SKIPPED, " -- the commit's message had no room for their names"),
        *_list("stale", [inert(path) for path in outcome.stale], _STALE),
        *([f"Signed-off-by: {inert(signer.name)} <{signer.email}>"] if signer else []),
    ]
    subject = subject.replace("{files}", count(len(outcome.changes), "golden file"))
    return "\n\n".join(filter(None, [subject, "\n".join(summary), "\n".join(trailers)])) + "\n"


def _first(lines: Iterable[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            break
        kept.append(line)
    return kept


def _list(name: str, values: list[str], room: int, of_the_rest: str = "") -> list[str]:
    lines = _first((f"Refresh-{name}: {value}" for value in values), room)
    if rest := len(values) - len(lines):
        lines.append(f"Refresh-{name}: and {rest:,} more{of_the_rest}")
    return lines


def trailers(commit: Commit, name: str) -> list[str]:
    return re.findall(rf"(?m)^Refresh-{name}: (.*)$", commit.message)


def is_for(commit: Commit, command: str) -> bool:
    """Go by the end of the address, which stays when a project or a GitLab is renamed."""
    return any(
        url.rpartition("/-/")[2] == command.rpartition("/-/")[2]
        for url in trailers(commit, "command")
    )


def skipped(commit: Commit) -> list[tuple[str, str]]:
    return [
        (name, why) for name, _, why in (t.partition(" -- ") for t in trailers(commit, "skipped"))
    ]
