"""A metric's rule: the default that its name picks, and the layers of keys laid over it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

from bot import cpu_budget, patterns
from bot.model.defaults import default_rule, full_name, is_figure, is_only_shown
from bot.model.rule import Chooser, Rule, RuleKeys

Layer = Mapping[str, RuleKeys]  # by metric name or glob
_FORMAT = "the format"
_TOLERANCE = frozenset({"rtol", "atol", "rtol_better", "relative_to", "misses"})


class Setting(NamedTuple):
    """Some keys of a rule, and where they were set."""

    keys: RuleKeys
    origin: str
    chooser: Chooser = None


def loosely(name: str) -> str:
    """Names that differ only in case, padding or a closing colon mean the same metric."""
    return name.strip().rstrip(":").casefold()


def names_metric(pattern: str, name: str) -> bool:
    return pattern == name or patterns.matches(loosely(pattern), loosely(name))


@dataclass(frozen=True)
class Rules:
    """The rules for one check. From weakest to strongest: `preset`, the format's, `config`."""

    preset: tuple[Layer, ...] = ()
    config: tuple[Layer, ...] = ()
    over_format: tuple[Layer, ...] = ()  # the part of a preset that beats the format's rules
    adopts_format: bool = False  # the preset takes the format's rules as its own choice

    def for_metric(
        self, name: str, from_format: Mapping[str, Any] | None = None, row: str | None = None
    ) -> Rule:
        cpu_budget.check()
        keys, own = RuleKeys(), RuleKeys()
        tolerance_by: Chooser = "preset" if self.adopts_format else None
        gate_by = tolerance_by
        for setting in self._settings(name, from_format, row):
            keys.update(setting.keys)
            if setting.chooser == "config":
                own.update(setting.keys)
            if setting.chooser and _is_tolerance(setting.keys):
                tolerance_by = setting.chooser
            if setting.chooser and "gate" in setting.keys:
                gate_by = setting.chooser
        meant = name if _says_what_it_is(from_format) else full_name(name, row)
        rule = default_rule(meant)
        if not keys and not tolerance_by:
            return rule
        if tolerance_by and not rule.traits.is_speed and is_only_shown(meant):
            keys.setdefault("gate", True)  # somebody chose how far this spread may move
        rule = replace(rule, tolerance_by=tolerance_by, gate_by=gate_by, **keys)
        if ("min" in own or "max" in own) and "gate" not in own:
            rule = replace(rule, gate_bounds=True)
        if rule.floor and (rule.rtol == 0 or "atol" in own):  # the rule says what is small
            rule = replace(rule, floor=0.0)
        if not rule.traits.has_distance:  # whatever a glob's tolerance says
            rule = replace(rule, rtol=0.0, atol=0.0)
        return rule

    def row_matters(self, name: str, row: str) -> bool:
        """Tell whether the row gives a number another rule than its name does, `rows` aside."""
        if full_name(name, row) != name:
            return True
        return any(_matching_row(layer, name, row) for layer in self.config)

    def origins(self, name: str, from_format: Mapping[str, Any] | None = None) -> dict[str, str]:
        """Say where each key was last set. A key that is not here comes from the name's default."""
        settings = self._settings(name, from_format, None)
        return {key: setting.origin for setting in settings for key in setting.keys}

    def _settings(
        self, name: str, from_format: Mapping[str, Any] | None, row: str | None
    ) -> list[Setting]:
        settings = []
        for layer in self.preset:
            for pattern in _matching(layer, name):
                settings.append(Setting(layer[pattern], f"the preset's rule `{pattern}`", "preset"))
        if from_format:
            settings += _of_format(cast(RuleKeys, from_format), row)
        for layer in self.over_format:
            for pattern in _matching(layer, name):
                settings.append(Setting(layer[pattern], "the test's own config", "preset"))
        for layer in self.config:
            for pattern in (*_matching(layer, name), *_matching_row(layer, name, row)):
                settings.append(Setting(layer[pattern], f"the rule `{pattern}`", "config"))
        if row is None:
            return settings
        for_row = []
        for setting in settings:
            if setting.origin == _FORMAT:
                continue
            rows = setting.keys.get("rows", {})
            for pattern in _matching(rows, row):
                for_row.append(setting._replace(keys=rows[pattern]))
        return settings + for_row

    def named(self) -> Iterator[str]:
        """Give the names and globs that rules ask for. A bare `*` asks for nothing."""
        return iter(self._named)

    @cached_property
    def _named(self) -> list[str]:
        names = dict.fromkeys(name for layer in (*self.preset, *self.config) for name in layer)
        return [name for name in names if name != "*" and not self.for_metric(name).ignore]

    @property
    def of_preset(self) -> list[str]:
        """These are the names and globs that the preset asks for."""
        return [name for layer in self.preset for name in layer if name != "*"]

    @cached_property
    def ignores(self) -> bool:
        """Tell whether any rule of the project says what to ignore."""
        return any("ignore" in keys for layer in self.config for keys in layer.values())

    def aliases(self) -> dict[str, str]:
        """Give each metric's name in the run, where that differs."""
        rules = ((name, self.for_metric(name)) for name in self.named())
        return {name: rule.alias for name, rule in rules if rule.alias}


def names_in_row(name: str, row: str) -> list[str]:
    """List the names by which a rule reaches one number of a table."""
    names = [f"{name} [{row}]", f"{name}/{row}", f"{row}/{name}"]
    return [*row.split("/"), row, *names] if _is_named_by_row(name, row) else names


def reaches(pattern: str, name: str, row: str | None) -> bool:
    """Tell whether a rule of that name applies to a number by way of its row."""
    return bool(_matching_row({pattern: {}}, name, row))


def _is_named_by_row(name: str, row: str) -> bool:
    return is_figure(name) or full_name(name, row) != name


def _matching_row(layer: Layer, name: str, row: str | None) -> list[str]:
    """A glob looks at the row only where that says what is measured, and not what was run."""
    if not (layer and row):
        return []
    index = _index(tuple(layer))
    find = index.matching if _is_named_by_row(name, row) else index.spelling
    found = dict.fromkeys(pattern for each in names_in_row(name, row) for pattern in find(each))
    return [
        pattern for pattern in sorted(found, key=_strength) if pattern not in index.matching(name)
    ]


def _strength(pattern: str) -> tuple[bool, int]:
    return not patterns.is_glob(pattern), len(pattern)


def _says_what_it_is(from_format: Mapping[str, Any] | None) -> bool:
    return bool(from_format and from_format.keys() & {"kind", "direction", "rows"})


def _is_tolerance(keys: RuleKeys) -> bool:
    return not _TOLERANCE.isdisjoint(keys) or keys.get("two_sided") is False


def _of_format(keys: RuleKeys, row: str | None) -> list[Setting]:
    """A format names its rows exactly, and any rule of the project beats what it says of them."""
    return [Setting(keys, _FORMAT), Setting(keys.get("rows", {}).get(row or "", {}), _FORMAT)]


def _matching(layer: Layer, name: str) -> list[str]:
    return _index(tuple(layer)).matching(name) if layer else []


class _Index:
    """The names and globs of a layer. The jobs of a pipeline ask it about the same metrics."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._globs = [name for name in names if patterns.is_glob(name)]
        self._exact: dict[str, list[str]] = {}
        for name in names:
            self._exact.setdefault(loosely(name), []).append(name)
        self.matching = lru_cache(maxsize=2048)(self._matching)

    def spelling(self, name: str) -> list[str]:
        return self._exact.get(loosely(name), [])

    def _matching(self, name: str) -> list[str]:
        """List the patterns weakest first: a longer glob beats a shorter, an exact name both."""
        matching = [glob for glob in self._globs if names_metric(glob, name)]
        matching += [pattern for pattern in self.spelling(name) if pattern not in matching]
        return sorted(matching, key=lambda p: (p == name, *_strength(p)))


_index = lru_cache(maxsize=64)(_Index)
