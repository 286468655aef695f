"""The settings that a config, its preset and a test's own file give one test."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from bot import patterns
from bot.config import parse
from bot.config.schema import ConfigFile, PerTestConfig, RuleConfig, Suite, fill_settings
from bot.errors import ConfigError
from bot.limits import Limits
from bot.model import RuleKeys, Rules
from bot.model.rules import Layer


@dataclass(frozen=True)
class Settings:
    """How one test is read and judged."""

    rules: Rules = field(default_factory=Rules)
    rules_over_format: Rules = field(default_factory=Rules)  # for formats that bring their own
    format: str | None = None
    select: str | None = None
    keys: tuple[str, ...] = ()
    prefix: str | None = None
    resume: bool = False
    skip: bool = False
    of_test: Mapping[str, str] = field(default_factory=dict)  # all that the test's own file sets


def test_config_of(
    file: ConfigFile, preset: ConfigFile, suite: Suite | None
) -> PerTestConfig | None:
    return (suite and suite.test_config) or file.test_config or preset.test_config


def settings_of(
    file: ConfigFile,
    preset: ConfigFile,
    suite: Suite | None,
    values: Mapping[str, str] | None,
    test_config: bytes | None,
    limits: Limits,
) -> Settings:
    below, own = [_layer(preset.metrics)], [_layer(file.metrics)]
    if suite:
        from_preset = any(suite is other for other in preset.suites)
        (below if from_preset else own).append(_layer(suite.metrics))
    over_format = Rules((), tuple(own), adopts_format=bool(preset.metrics))
    switches = {"resume": bool(suite and suite.resume), "skip": False}
    of_test: dict[str, str] = {}
    if spec := test_config_of(file, preset, suite):
        presets = [preset.test_config, *(s.test_config for s in preset.suites)]
        content = parse.load(test_config or b"", spec.file, limits) or {}
        if not isinstance(content, dict):
            raise ConfigError(f"`{spec.file}` must hold `key: value` pairs.")
        if spec.gate:
            parse.check_lists(_lookup(content, spec.gate.key), spec.file, limits, spec.gate.key)
        of_test = _flattened(content)
        layers = _from_test_config(spec, content, test_config is not None, switches)
        if any(spec is other for other in presets):
            below += layers
            over_format = replace(over_format, over_format=_listed_gates(spec, content))
        else:
            own += layers
    tables = [table for table in (suite and suite.table, file.table) if table]
    prefix = next((table.prefix for table in tables if table.prefix), None)
    return Settings(
        Rules(tuple(below), tuple(own)),
        over_format,
        format=suite.format if suite else None,
        select=suite.select if suite else None,
        keys=next((tuple(table.keys) for table in tables if table.keys), ()),
        prefix=patterns.fill(prefix, values) if prefix and values else None,
        of_test=of_test,
        **switches,
    )


def _layer(metrics: Mapping[str, RuleConfig]) -> Layer:
    return {name: rule.rule_keys() for name, rule in metrics.items()}


def _flattened(content: Mapping[Any, Any], above: str = "") -> dict[str, str]:
    """Name each setting by its dotted path. A flag such as `--seed` is clear without one."""
    settings: dict[str, str] = {}
    for key, value in content.items():
        name = str(key) if str(key).startswith("--") else f"{above}{key}"
        settings |= _flattened(value, f"{name}.") if isinstance(value, dict) else {name: str(value)}
    return settings


def _lookup(content: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _listed_gates(spec: PerTestConfig, content: dict[str, Any]) -> tuple[Layer, ...]:
    """A format that knows what gates gives way to a test's own list, but not to the default."""
    names = _lookup(content, spec.gate.key) if spec.gate else None
    if names is None:
        return ()
    gates: dict[str, RuleKeys] = {"*": {"gate": False}}
    for name in names:
        gates[str(name)] = {"gate": True}
    return (gates,)


def _from_test_config(
    spec: PerTestConfig, content: dict[str, Any], exists: bool, switches: dict[str, bool]
) -> list[Layer]:
    lookup = partial(_lookup, content)
    layers: list[Layer] = []
    if spec.gate:
        names = lookup(spec.gate.key)
        if names is not None and not isinstance(names, list):
            raise ConfigError(f"`{spec.gate.key}` in `{spec.file}` must be a list of metrics.")
        gates: dict[str, RuleKeys] = {"*": {"gate": False}}
        for name in spec.gate.default if names is None else names:
            gates[str(name)] = {"gate": True, "required": exists}
        layers.append(gates)
    for case in spec.cases:
        if any(_holds(lookup(key), wanted) for key, wanted in case.when.items()):
            switches |= case.model_dump(include={"resume", "skip"}, exclude_none=True)
            filled = fill_settings(case.metrics, lookup)
            try:
                layers.append(_layer({n: RuleConfig.model_validate(r) for n, r in filled.items()}))
            except ValidationError as failure:
                keys, reason = ", ".join(case.when), failure.errors()[0]["msg"].lower()
                raise ConfigError(f"`{keys}` in `{spec.file}`: {reason}.") from None
    return layers


def _holds(value: Any, wanted: Any) -> bool:
    """Compared as text, since people write both 1 and "1"."""
    choices = wanted if isinstance(wanted, list) else [wanted]
    globs = (str(choice).lower() for choice in choices)
    return value is not None and patterns.matches_any(globs, str(value).lower())
