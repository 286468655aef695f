"""The part of a repository that a report is about, and where its config comes from."""

import re
from dataclasses import dataclass

from bot.config import CONFIG_PATH, Config
from bot.errors import ConfigError, UsageError
from bot.gitlab import Project
from bot.limits import MB


@dataclass(frozen=True)
class Part:
    """With no name it is the whole repository. A named one has its own comment and status."""

    name: str | None = None
    given_config: Config | None = None  # in place of the repository's
    answers_commands: bool = False  # this process does, so they are judged by `given_config` too

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(
            r"[A-Za-z0-9][\w-]{0,39}", self.name, re.ASCII
        ):
            raise UsageError("`--name` takes up to 40 letters, digits, `-` and `_`.")

    @property
    def config_paths(self) -> list[str]:
        """The first of these that exists is its config."""
        return [f".mrbot/{self.name}.yml", CONFIG_PATH] if self.name else [CONFIG_PATH]

    def config_at(self, project: Project, ref: str) -> Config | None:
        if self.given_config:
            return self.given_config
        limits = project.connection.limits
        for path in self.config_paths:
            data = project.repository.read(ref, path, limits.config_mb * MB)
            if data is not None:
                try:
                    return Config.parse(data, path, limits)
                except ConfigError:
                    project.repository.confirm(ref, path, data, limits.config_mb * MB)
                    raise
        return None


WHOLE = Part()
