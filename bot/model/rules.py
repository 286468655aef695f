"""How a metric is judged: the defaults that its name picks, and the rules laid over them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from bot import patterns
from bot.model.kinds import TRAITS, Kind, Traits

RuleKeys = Mapping[str, Any]  # some of the fields of `Rule`
Layer = Mapping[str, RuleKeys]  # by metric name or glob


class Misses(NamedTuple):
    least: int = 0
    share: float = 0.0
    most: int | None = None

    def allowed(self, steps: int) -> int:
        """Never all of the steps, or the check could not fail."""
        by_share = steps * round(self.share * 10**9) // 10**9
        cap = steps if self.most is None else self.most
        return min(max(self.least, by_share), cap, steps - 1)


class Window(NamedTuple):
    first: int
    last: int
    if_ends_by: int | None = None
    or_next: int = 0


@dataclass(frozen=True, slots=True)
class Rule:
    rtol: float = 0.05
    atol: float = 0.0
    direction: Literal["lower", "higher", "none"] = "none"
    gate: bool = True
    reduce: Literal["steps", "max", "min", "mean", "median", "last"] = "steps"
    warmup: int | None = None
    misses: Misses = field(default_factory=Misses)
    min: float | None = None
    max: float | None = None
    required: bool = False
    ignore: bool = False
    alias: str | None = None
    unit: str | None = None
    two_sided: bool = False
    rtol_better: float | None = None
    relative_to: Literal["golden", "mean"] = "golden"
    window: tuple[Window, ...] = ()
    trim: tuple[int, int] = (0, 0)
    drift: RuleKeys | None = None
    gate_signal: bool = False
    gate_bounds: bool = False  # `min` and `max` gate, although the metric's default does not
    kind: Kind = "other"

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]


OTHER_AXIS = (" vs samples", " vs tokens")  # Megatron's second tags, whose `step` is no step
FIRST_STEADY_STEP = 5  # the steps before it compile and fill caches
_STEADY: RuleKeys = {"reduce": "median", "warmup": FIRST_STEADY_STEP, "rtol": 0.10, "gate": False}
# Matched in order against the name's words, in lower case and joined by spaces.
_DEFAULTS: list[tuple[str, RuleKeys]] = [
    (r"loss scale|(free|available) mem\w*|mem\w* (free|available)", {}),
    (r"loss|losses|ppl|perplexity|nll", {"kind": "loss", "direction": "lower"}),
    (r"num zeros", {"kind": "zeros", "rtol": 0.20}),
    (
        r"per (s|sec|second)|(tokens?|toks?|samples|images|it|req) (s|sec|second)|tps|qps|rps"
        r"|throughput|tflops?|mfu|bandwidth|gpu utilization",
        {"kind": "throughput", "direction": "higher", **_STEADY},
    ),
    (
        r"mem|memory|alloc|allocated|reserved|vram|rss",
        {"kind": "memory", "direction": "lower", "reduce": "max"},
    ),
    (
        r"time|timing|latency|runtime|elapsed|duration|ttft|tpot|ms|ns|seconds|secs? per|s it",
        {"kind": "time", "direction": "lower", **_STEADY},
    ),
    (r"accuracy|acc|reward|f1|bleu|auc|rouge\w*", {"kind": "score", "direction": "higher"}),
]
_UNITS = {
    "memory": {"bytes": "bytes", "mb": "MB", "mib": "MiB", "gb": "GB", "gib": "GiB"},
    "time": {"ns": "ns", "us": "us", "ms": "ms", "time info": "ms"}
    | dict.fromkeys(("s", "sec", "seconds", "iteration time", "runtime"), "s"),
}
# As MindSpeed-LLM, Megatron-Bridge and NeMo Automodel log them.
_KNOWN_UNITS = {
    "allocated memory": "MB",
    "max allocated memory": "MB",
    "alloc": "GB",
    "max_alloc": "GB",
    "mem": "GiB",
}


@lru_cache(maxsize=8192)
def default_rule(name: str) -> Rule:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()
    words = f" {' '.join(re.findall(r'[a-z0-9]+', spaced))} "
    for pattern, keys in _DEFAULTS:
        if re.search(f" (?:{pattern}) ", words):
            units = _UNITS.get(keys.get("kind", ""), {})
            unit = next((unit for word, unit in units.items() if f" {word} " in words), None)
            return Rule(**keys, unit=_KNOWN_UNITS.get(name, unit))
    return Rule()


def loosely(name: str) -> str:
    """Names that differ only in case, padding or a closing colon mean the same metric."""
    return name.strip().rstrip(":").casefold()


@dataclass(frozen=True)
class Rules:
    """The rules for one check, as layers: a later layer beats an earlier one."""

    preset: tuple[Layer, ...] = ()
    config: tuple[Layer, ...] = ()

    def for_metric(self, name: str, from_format: RuleKeys | None = None) -> Rule:
        keys: dict[str, Any] = {}
        for layer in self.preset:
            keys |= _lookup(layer, name)
        keys |= from_format or {}
        own: dict[str, Any] = {}
        for layer in self.config:
            own |= _lookup(layer, name)
        keys |= own
        if own.keys() & {"min", "max"} and "gate" not in own:
            keys["gate_bounds"] = True
        if keys.get("kind") == "tokens":  # ids have no distance, whatever a glob's tolerance says
            keys |= {"rtol": 0.0, "atol": 0.0}
        return replace(default_rule(name), **keys) if keys else default_rule(name)

    def named(self) -> Iterator[str]:
        """The names and globs that rules ask for. A bare `*` asks for nothing."""
        layers = (*self.preset, *self.config)
        for name in dict.fromkeys(name for layer in layers for name in layer):
            if name != "*" and not self.for_metric(name).ignore:
                yield name

    def aliases(self) -> dict[str, str]:
        """Each metric's name in the run, where that differs."""
        rules = ((name, self.for_metric(name)) for name in self.named())
        return {name: rule.alias for name, rule in rules if rule.alias}


def _lookup(layer: Layer, name: str) -> dict[str, Any]:
    """The longer glob beats the shorter, and an exact name beats both."""
    keys: dict[str, Any] = {}
    plain = loosely(name)
    for pattern in sorted(layer, key=lambda p: (p == name, not patterns.is_glob(p), len(p))):
        if pattern == name or patterns.matches(loosely(pattern), plain):
            keys |= layer[pattern]
    return keys
