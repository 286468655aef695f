"""How the refresh that a report offers starts, and what it takes."""

import shlex
from typing import get_args

from bot.config.schema import RefreshConfig, RegressionsConfig, Role
from bot.judge.commands import Demands
from bot.judge.findings import add_findings
from bot.model import Report
from bot.pipelines.select import Selection
from bot.pipelines.target import Target


def arguments(selection: Selection, name: str | None) -> list[str]:
    """Name the pipelines, so that a newer one cannot stand in for those that were read."""
    words = []
    for listing in selection.contributing:
        words += ["--pipeline", str(listing.pipeline.id)]
    return [*words, "--name", name] if name else words


def offer_locally(report: Report, selection: Selection, name: str | None, *where: str) -> None:
    report.command = shlex.join(
        ["mrbot", "refresh", "--local", *arguments(selection, name), *where]
    )
    add_findings(report)


def offer_in_a_comment(report: Report, selection: Selection, target: Target) -> None:
    """Where mrbot may not push, offer what works instead."""
    project, name = target.project, target.part.name
    if report.refreshable and not _may_push(target):
        where = ["--url", project.connection.url, "--project", project.full_path]
        offer_locally(report, selection, name, *where)
        return
    offer_as_a_command(report, selection, name, target.settings.refresh)


def offer_as_a_command(
    report: Report, selection: Selection, name: str | None, refresh: RefreshConfig
) -> None:
    report.command = shlex.join(["/refresh-golden", *arguments(selection, name)])
    add_findings(report, _demands(refresh))


def _demands(refresh: RefreshConfig) -> Demands:
    higher = max(refresh.role, refresh.regressions.role, key=get_args(Role).index)
    of_regressions = RegressionsConfig(role=higher, reason=refresh.regressions.reason)
    return Demands(RegressionsConfig(role=refresh.role).demands, of_regressions.demands)


def _may_push(target: Target) -> bool:
    if target.mr.from_fork:
        return False
    branch = target.project.repository.branch(target.mr.source_branch)
    return branch is None or not branch.protected
