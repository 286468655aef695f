"""Bounds on how much a config lists, since each job and each metric is matched against it all."""

from collections.abc import Iterable
from typing import Any

from bot.config.schema import ConfigFile
from bot.errors import ConfigError
from bot.limits import Limits
from bot.text import listed


def check_lists(content: Any, name: str, limits: Limits, key: object = None) -> None:
    """`content` is parsed YAML, and `key` is the one that it stands under."""
    if isinstance(content, str) and len(content) > limits.text_characters:
        raise ConfigError(f"`{name}`: {listed([content])} {limits.explain('text_characters')}.")
    if isinstance(content, list | dict) and len(content) > limits.entries:
        where = "the top level" if key is None else listed([key])
        raise ConfigError(f"`{name}`: {where} {limits.explain('entries')}.")
    if isinstance(content, list):
        for entry in content:
            check_lists(entry, name, limits, key)
    elif isinstance(content, dict):
        for inner, value in content.items():
            check_lists(inner, name, limits)
            check_lists(value, name, limits, inner)


def check_job_globs(file: ConfigFile, name: str, limits: Limits) -> None:
    lists: Iterable[list[str] | None] = (
        globs for suite in file.suites for globs in (suite.jobs, suite.bridges, suite.exclude)
    )
    if sum(len(globs or ()) for globs in lists) > limits.globs:
        raise ConfigError(
            f"`{name}`: the sum of `jobs`, `bridges` and `exclude` {limits.explain('globs')}."
        )
