"""How the refresh that a report offers starts."""

import shlex

from bot.pipelines.standing import Standing
from bot.pipelines.target import Target


def arguments(standing: Standing, name: str | None) -> list[str]:
    """Name the pipelines, so that a newer one cannot stand in for those that were read."""
    words = []
    for survey in standing.contributing:
        words += ["--pipeline", str(survey.pipeline.id)]
    return [*words, "--name", name] if name else words


def local_command(standing: Standing, name: str | None) -> str:
    return shlex.join(["mrbot", "refresh", "--local", *arguments(standing, name)])


def command_for(standing: Standing, target: Target) -> str:
    return shlex.join(["/refresh-golden", *arguments(standing, target.part.name)])
