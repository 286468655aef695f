"""How the refresh that a report offers starts, and what it takes."""

import shlex
from typing import get_args

from bot.config.schema import RefreshConfig, RegressionsConfig, Role
from bot.model import Report
from bot.pipelines.standing import Standing
from bot.pipelines.target import Target
from bot.render.findings import add_findings
from bot.render.offers import Demands


def arguments(standing: Standing, name: str | None) -> list[str]:
    """Name the pipelines, so that a newer one cannot stand in for those that were read."""
    words = []
    for survey in standing.contributing:
        words += ["--pipeline", str(survey.pipeline.id)]
    return [*words, "--name", name] if name else words


def offer_locally(report: Report, standing: Standing, name: str | None, *where: str) -> None:
    report.command = shlex.join(["mrbot", "refresh", "--local", *arguments(standing, name), *where])
    add_findings(report)


def offer_in_a_comment(report: Report, standing: Standing, target: Target) -> None:
    """Where mrbot may not push, offer what works instead."""
    project, name = target.project, target.part.name
    if report.refreshable and not _may_push(target):
        where = ["--url", project.connection.url, "--project", project.full_path]
        offer_locally(report, standing, name, *where)
        return
    offer_as_a_command(report, standing, name, target.settings.refresh)


def offer_as_a_command(
    report: Report, standing: Standing, name: str | None, refresh: RefreshConfig
) -> None:
    report.command = shlex.join(["/refresh-golden", *arguments(standing, name)])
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
