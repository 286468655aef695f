"""A config over its preset, and the settings that it gives one test."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from bot import patterns
from bot.config import parse, suites, yaml_text
from bot.config.schema import ConfigFile, PerTestConfig, RuleConfig, Suite, fill_settings
from bot.config.suites import Match
from bot.errors import ConfigError
from bot.limits import Limits
from bot.model import RuleKeys, Rules
from bot.model.rules import Layer

OWN_JOBS = "mrbot*"


@dataclass(frozen=True)
class Settings:
    """How one test is read and judged."""

    rules: Rules = field(default_factory=Rules)
    rules_over_format: Rules = field(default_factory=Rules)  # for formats that bring their own
    format: str | None = None
    keys: tuple[str, ...] = ()
    prefix: str | None = None
    resume: bool = False
    skip: bool = False


class Config:
    def __init__(self, file: ConfigFile | None = None, limits: Limits | None = None) -> None:
        self.file = file or ConfigFile()
        self.limits = limits or Limits()
        self.preset = parse.preset(self.file.preset)
        self.suites = [*self.file.suites, *self.preset.suites]
        self.comment = self.file.comment
        self.refresh = self.file.refresh
        if "signoff" not in self.refresh.model_fields_set:
            self.refresh = self.refresh.model_copy(update={"signoff": self.preset.refresh.signoff})
        self._goldens = [(s, suites.golden_pattern(s)) for s in self.suites if s.golden]

    @classmethod
    def parse(cls, data: bytes, name: str, limits: Limits) -> "Config":
        return cls(parse.parse(data, name, limits), limits)

    def with_preset(self, name: str) -> "Config":
        parse.preset(name)
        return Config(self.file.model_copy(update={"preset": name}), self.limits)

    def match(self, job: str, stage: str, triggers: Sequence[str]) -> Match | None:
        if patterns.matches(OWN_JOBS, job):
            return None
        found = (suites.match_job(suite, job, stage, triggers) for suite in self.suites)
        return next(filter(None, found), None)

    def may_match_under(self, triggers: Sequence[str]) -> bool:
        """Whether a child pipeline of these trigger jobs could hold a job that a suite takes."""
        if patterns.matches(OWN_JOBS, triggers[-1]):
            return False
        return any(suites.match_triggers(suite, triggers) is not None for suite in self.suites)

    def names_trigger(self, triggers: Sequence[str]) -> bool:
        return any(
            s.bridges and suites.match_triggers(s, triggers) is not None for s in self.suites
        )

    def suites_of(self, golden: str) -> list[Suite]:
        """Those that give the path to some job."""
        return [suite for suite, pattern in self._goldens if pattern.fullmatch(golden)]

    @property
    def golden_roots(self) -> set[str]:
        """These are the deepest folders that hold all of a suite's goldens."""
        return {suites.golden_root(suite) for suite in self.suites if suite.golden}

    def suite_of_golden(self, path: str) -> Suite | None:
        return next(iter(self.suites_of(path)), None)

    def test_config_path(self, suite: Suite | None, golden: str | None) -> str | None:
        spec = self._test_config(suite)
        return posixpath.join(posixpath.dirname(golden), spec.file) if spec and golden else None

    def _test_config(self, suite: Suite | None) -> PerTestConfig | None:
        return (suite and suite.test_config) or self.file.test_config or self.preset.test_config

    def settings(
        self,
        suite: Suite | None = None,
        values: Mapping[str, str] | None = None,
        test_config: bytes | None = None,
    ) -> Settings:
        """`values` are a job's captures, and `test_config` is the file beside its golden."""
        preset, own = [_layer(self.preset.metrics)], [_layer(self.file.metrics)]
        if suite:
            from_preset = any(suite is other for other in self.preset.suites)
            (preset if from_preset else own).append(_layer(suite.metrics))
        over_format = Rules((), tuple(own))
        switches = {"resume": bool(suite and suite.resume), "skip": False}
        if spec := self._test_config(suite):
            presets = [self.preset.test_config, *(s.test_config for s in self.preset.suites)]
            layers = _from_test_config(spec, test_config, switches, self.limits)
            (preset if any(spec is other for other in presets) else own).extend(layers)
        tables = [table for table in (suite and suite.table, self.file.table) if table]
        prefix = next((table.prefix for table in tables if table.prefix), None)
        return Settings(
            Rules(tuple(preset), tuple(own)),
            over_format,
            format=suite.format if suite else None,
            keys=next((tuple(table.keys) for table in tables if table.keys), ()),
            prefix=patterns.fill(prefix, values) if prefix and values else None,
            **switches,
        )


def _layer(metrics: Mapping[str, RuleConfig]) -> Layer:
    return {name: rule.rule_keys() for name, rule in metrics.items()}


def _from_test_config(
    spec: PerTestConfig, data: bytes | None, switches: dict[str, bool], limits: Limits
) -> list[Layer]:
    content = yaml_text.load(data or b"", spec.file, limits) or {}
    if not isinstance(content, dict):
        raise ConfigError(f"`{spec.file}` must hold `key: value` pairs.")

    def lookup(dotted: str) -> Any:
        value: Any = content
        for key in dotted.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    layers: list[Layer] = []
    if spec.gate:
        names = lookup(spec.gate.key)
        if names is not None and not isinstance(names, list):
            raise ConfigError(f"`{spec.gate.key}` in `{spec.file}` must be a list of metrics.")
        gates: dict[str, RuleKeys] = {"*": {"gate": False}}
        for name in spec.gate.default if names is None else names:
            gates[str(name)] = {"gate": True, "required": data is not None}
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
