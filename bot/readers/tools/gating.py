"""The rules that the tools share, and how a project's own rule widens them."""

from bot.model import RuleKeys, default_rule
from bot.readers.base import ReadOptions

TIME: RuleKeys = {"kind": "time", "direction": "lower", "rtol": 0.10, "gate": True}
RATE: RuleKeys = {"kind": "throughput", "direction": "higher", "rtol": 0.10, "gate": True}
SHOWN: RuleKeys = {"gate": False}
ONLY_IF_NAMED = "it is read only if a rule names it"


def is_named(name: str, options: ReadOptions) -> bool:
    return options.wanted is not None and options.wanted.is_named(name)


def under_rules(name: str, keys: RuleKeys, options: ReadOptions) -> RuleKeys:
    """A metric that has a rule of its own gates as it would in any other file."""
    has_rule = options.wanted is not None and options.wanted.has_rule(name)
    if has_rule and default_rule(name).gate:
        return keys | {"gate": True}
    return keys
