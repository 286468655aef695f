"""Config text -> `ConfigFile`, bounded in size, with errors that name the line and the key."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any

import yaml
from pydantic import ValidationError

from bot.config import schema
from bot.config.schema import ConfigFile
from bot.errors import ConfigError, UsageError
from bot.limits import MB, Limits
from bot.text import listed

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load(data: bytes, name: str, limits: Limits) -> Any:
    if len(data) > limits.config_mb * MB:
        raise ConfigError(f"`{name}` {limits.explain('config_mb')}.")
    try:
        _check_size(data, name, limits)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Indent with spaces, and put quotes around a value that starts with * or {."
        if "\u00a0".encode() in data:
            advice = "It has a no-break space, as after copying from a page. Retype its spaces."
        raise ConfigError(f"`{name}`{line}: not YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError) as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"`{name}` is not YAML in UTF-8: {reason}.") from None


def _check_size(data: bytes, name: str, limits: Limits) -> None:
    """Measure the text with its aliases expanded, without expanding them."""
    total = 0
    anchored: dict[str, int] = {}
    nesting: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            # An anchor that has not ended yet holds itself.
            endless = any(anchor == event.anchor for anchor, _ in nesting)
            total += limits.config_mb * MB + 1 if endless else anchored.get(event.anchor or "", 0)
        elif isinstance(event, yaml.ScalarEvent):
            total += len(event.value) + 1
            anchored[event.anchor or ""] = len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            nesting.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = nesting.pop()
            anchored[anchor or ""] = total - start
        if isinstance(event, yaml.ScalarEvent) and _is_long_number(event, limits):
            raise ConfigError(f"`{name}`: a number {limits.explain('text_characters')}.")
        if total > limits.config_mb * MB:
            raise ConfigError(f"`{name}`, its aliases expanded, {limits.explain('config_mb')}.")
        if len(nesting) > limits.depth:
            raise ConfigError(f"`{name}` {limits.explain('depth')}.")


def _is_long_number(event: yaml.ScalarEvent, limits: Limits) -> bool:
    """YAML reads `1:1:1:...` in base 60, which takes quadratic time."""
    if len(event.value) <= limits.text_characters:
        return False
    return bool(event.tag or re.fullmatch(r"[-+]?[0-9][\w:.]*", event.value))


def line_of(data: bytes, path: Sequence[str | int]) -> int:
    """The line of the deepest key of `path` that exists."""
    node, line = yaml.compose(data, _Loader), 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == str(step):
                    node, line = value, key.start_mark.line
                    break
        elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1


def refuse_repeated_keys(data: bytes, name: str) -> None:
    """YAML lets the later key win in silence, which would drop a rule."""
    nodes = [yaml.compose(data, _Loader)]
    while nodes:
        node = nodes.pop()
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if key.value != "<<" and str(key.value) in seen:
                    where = f"`{name}`, line {key.start_mark.line + 1}"
                    raise ConfigError(f"{where}: `{key.value}` is set twice. Merge the two.")
                seen.add(str(key.value))
                nodes.append(value)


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
    content = load(data, name, limits)
    refuse_repeated_keys(data, name)
    check_lists(content, name, limits)
    try:
        file = schema.ConfigFile.model_validate(content)
    except ValidationError as failure:
        # A misspelt key also makes the right one missing; the misspelling is the news.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        line = line_of(data, error["loc"])
        raise ConfigError(f"`{name}`, line {line}: {_explain(error)}.") from None
    check_job_globs(file, name, limits)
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
