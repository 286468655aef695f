"""The commit's message. Its trailers let any bot finish the reply after a crash."""

import re
from collections.abc import Iterable

from bot.gitlab import Commit, User
from bot.model.outcome import Outcome
from bot.render import sections
from bot.render.escape import in_a_commit_message as inert
from bot.text import count, shorten

_MOST_LINES = 40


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
    summary = []
    for line in lines[:_MOST_LINES]:
        text = f"- {line.check.name}: {line.metric}: {line.values} {line.change}".strip()
        summary.append(inert(text).replace("→", "->"))
    if len(lines) > _MOST_LINES:
        summary.append(f"- and {len(lines) - _MOST_LINES:,} more")
    trailers = [
        f"Requested-by: {inert(requester.username)}",
        *([f"Refresh-reason: {inert(outcome.reason)}"] if outcome.reason else []),
        f"Refresh-command: {command}",
        *(f"Refresh-pipeline: {url}" for url in pipeline_urls),
        f"Refresh-head: {head}",
        *(f"Refresh-job: {inert(name)} <{url}>" for name, url in jobs),
        *(
            f"Refresh-skipped: {inert(name)} -- {inert(shorten(why, 400))}"
            for name, why in outcome.skipped
        ),
        *(f"Refresh-stale: {inert(path)}" for path in outcome.stale),
        *([f"Signed-off-by: {inert(signer.name)} <{signer.email}>"] if signer else []),
    ]
    subject = subject.replace("{files}", count(len(outcome.changes), "golden file"))
    return "\n\n".join(filter(None, [subject, "\n".join(summary), "\n".join(trailers)])) + "\n"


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
