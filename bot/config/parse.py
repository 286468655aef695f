"""Config text -> `ConfigFile`, with errors that name the line and the nearest key."""

import difflib
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

from pydantic import ValidationError

from bot.config import schema, size, yaml_text
from bot.errors import ConfigError, UsageError
from bot.limits import Limits
from bot.text import listed

PRESETS = ("default", "megatron", "megatron-2025-01")
_SECTIONS: dict[str, type[schema.Model]] = {
    "suites": schema.Suite,
    "table": schema.TableConfig,
    "test_config": schema.PerTestConfig,
    "cases": schema.Case,
    "gate": schema.GateList,
    "refresh": schema.RefreshConfig,
    "regressions": schema.RegressionsConfig,
    "comment": schema.CommentConfig,
    "baseline": schema.BaselineConfig,
    "watch": schema.WatchConfig,
    "misses": schema.MissesConfig,
    "window": schema.WindowConfig,
    "drift": schema.Tolerance,
    "metrics": schema.RuleConfig,
    "rows": schema.RuleConfig,
}


def parse(data: bytes, name: str, limits: Limits) -> schema.ConfigFile:
    content = yaml_text.load(data, name, limits)
    yaml_text.refuse_repeated_keys(data, name)
    size.check_lists(content, name, limits)
    try:
        file = schema.ConfigFile.model_validate(content)
    except ValidationError as failure:
        # A misspelt key also makes the right one missing; the misspelling is the news.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        line = yaml_text.line_of(data, error["loc"])
        raise ConfigError(f"`{name}`, line {line}: {_explain(error)}.") from None
    size.check_job_globs(file, name, limits)
    return file


def _explain(error: Mapping[str, Any]) -> str:
    words = [word for word in error["loc"] if isinstance(word, str)]
    key = words[-1] if words else "the config"
    if error["type"] == "extra_forbidden":
        sections = [_SECTIONS[word] for word in words[:-1] if word in _SECTIONS]
        known = list((sections[-1] if sections else schema.ConfigFile).model_fields)
        [nearest] = difflib.get_close_matches(key.lower(), known, 1, 0)
        return (
            f"unknown key `{key}`. The nearest is `{nearest}`; here there are {listed(known, 30)}"
        )
    if error["type"] == "missing":
        return f"`{key}` is missing"
    if error["type"] in ("model_type", "dict_type"):
        return f"`{key}` must hold `key: value` pairs"
    message = error["msg"].removeprefix("Value error, ")
    given = error["input"]
    quoted = "" if isinstance(given, dict | list) else f" (it is `{given}`)"
    return f"`{key}`: {message[0].lower()}{message[1:]}{quoted}"


def preset_text(name: str) -> str:
    if name not in PRESETS:
        raise UsageError(f"There is no preset `{name}`. There are {listed(PRESETS)}.")
    return resources.files("bot.presets").joinpath(f"{name}.yml").read_text("utf-8")


@cache
def preset(name: str) -> schema.ConfigFile:
    return parse(preset_text(name).encode(), f"preset {name}", Limits())


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | (
        schema.ConfigFile.model_json_schema()
    )
