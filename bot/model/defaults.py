"""The rule that a metric's name picks."""

import re
from dataclasses import replace
from functools import lru_cache

from bot.model.rule import Rule, RuleKeys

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


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()
    return re.findall(r"[a-z0-9]+", spaced)


@lru_cache(maxsize=8192)
def default_rule(name: str) -> Rule:
    words = f" {' '.join(words_of(name))} "
    for pattern, keys in _DEFAULTS:
        if re.search(f" (?:{pattern}) ", words):
            units = _UNITS.get(keys.get("kind", ""), {})
            unit = next((unit for word, unit in units.items() if f" {word} " in words), None)
            return replace(Rule(**keys), unit=_KNOWN_UNITS.get(name, unit))
    return Rule()
