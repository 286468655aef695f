"""The rule that a metric's name picks."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from bot.model.rule import Rule, RuleKeys

OTHER_AXIS = (" vs samples", " vs tokens")  # Megatron's second tags, whose `step` is no step
FIRST_STEADY_STEP = 5  # the steps before it compile and fill caches
MEMORY_FLOOR = 64 * 1024  # bytes; a few pages come and go between any two runs
_STEADY: RuleKeys = {"reduce": "median", "warmup": FIRST_STEADY_STEP, "rtol": 0.10, "gate": False}


class _Family(NamedTuple):
    noun: str
    words: str  # matched against the name's words, in lower case and joined by spaces
    keys: RuleKeys


_NEUTRAL = _Family("no score", r"loss scale|(free|available) mem\w*|mem\w* (free|available)", {})
_LOSS = _Family("a loss", r"loss|losses|ppl|perplexity|nll", {"kind": "loss", "direction": "lower"})
_ZEROS = _Family("a count of zeros", r"num zeros", {"kind": "zeros", "rtol": 0.20})
_THROUGHPUT = _Family(
    "a throughput",
    r"per (s|sec|second)|(tokens?|toks?|samples|images|it|req) (s|sec|second)|tps|qps|rps"
    r"|throughput|tflops?|mfu|bandwidth|gpu utilization",
    {"kind": "throughput", "direction": "higher", **_STEADY},
)
_MEMORY = _Family(
    "memory",
    r"mem|memory|alloc|allocated|reserved|vram|rss",
    {"kind": "memory", "direction": "lower", "reduce": "max"},
)
_TIME = _Family(
    "a time",
    r"time|timing|latency|runtime|elapsed|duration|ttft|tpot|ms|ns|seconds|secs? per|s it",
    {"kind": "time", "direction": "lower", **_STEADY},
)
_ERROR = _Family(
    "an error",
    r"wer|cer|mse|mae|rmse|mape|fid|lpips|bpb|bits per byte|(error|err) rate"
    r"|(top ?\d+|train|val|valid|validation|eval|test|squared|absolute|abs) (error|err)"
    r"|(error|err) ?(top ?)?\d+",
    {"kind": "score", "direction": "lower"},
)
_SCORE = _Family(
    "a score",
    r"accuracy|acc\d*|rewards?|f1|bleu|auc|auroc|auprc|rouge\w*|top ?[15]|ap\d\d"
    r"|(?<!device )(?<!count )(?<!label )(?<!index )(?<!id )map\d*"
    r"|m?iou|dice|(?<!mixed )precision|recall|exact match|pass (at )?(\d+|k)|psnr|ssim|ndcg|mrr",
    {"kind": "score", "direction": "higher"},
)
_CONFLICT = _Family("words that conflict", "", {"kind": "score", "direction": "none"})
_UNKNOWN = _Family("nothing that mrbot knows", "", {})
_FAMILIES = (_NEUTRAL, _LOSS, _ZEROS, _THROUGHPUT, _MEMORY, _TIME, _ERROR, _SCORE)  # first wins

# With one of these words, more may be better where less was, or the other way round.
_REVERSING = r"drop|degradation|decrease|reduction|improvement|saved|savings?|speedup|headroom"
_REVERSING_MEMORY = r"free|available|avail|remaining|unused"
_REVERSING_SCORE = r"gap|diff|delta|std|stddev|stderr|var|variance|penalty|error|err"
_TIMER = re.compile(r"(?i)(^|/)(timing[^/]*|timers?|time)/")  # as in `timing_s/reward`
_HF_MEMORY = re.compile(r"_mem_[cg]pu(_(alloc|peaked)_delta)?$")  # Hugging Face's, in bytes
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


@lru_cache(maxsize=2**15)
def default_rule(name: str) -> Rule:
    rule, words = Rule(**_family(name).keys), _words(name)
    units = _UNITS.get(rule.kind, {})
    unit = next((unit for word, unit in units.items() if f" {word} " in words), None)
    if rule.kind == "memory" and _HF_MEMORY.search(name):
        unit = "bytes"
    floor = MEMORY_FLOOR if unit == "bytes" else 0.0
    return replace(rule, unit=_KNOWN_UNITS.get(name, unit), floor=floor)


def why_default(name: str) -> str:
    return f"from its name, which says {_family(name).noun}"


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()
    return re.findall(r"[a-z0-9]+", spaced)


def _words(name: str) -> str:
    return f" {' '.join(words_of(name))} "


def _last_end(pattern: str, words: str) -> int:
    """Return where the last of these words ends in the name, or 0 if there is none."""
    return max((m.end() for m in re.finditer(f"(?<= )(?:{pattern})(?= )", words)), default=0)


def _family(name: str) -> _Family:
    if _TIMER.search(name) and not _last_end(f"{_THROUGHPUT.words}|{_MEMORY.words}", _words(name)):
        return _TIME
    words = _words(name)
    family = next((each for each in _FAMILIES if _last_end(each.words, words)), _UNKNOWN)
    if family in (_NEUTRAL, _ZEROS, _UNKNOWN):
        return family
    return _CONFLICT if _conflicts(family, words) else family


def _conflicts(family: _Family, words: str) -> bool:
    def has(pattern: str, text: str = words) -> bool:
        return _last_end(pattern, text) > 0

    if has(_REVERSING):
        return True
    if family is _LOSS:  # a `dice_loss` is a loss, but `losses/accuracy` is none
        return _last_end("accuracy|acc", words) > _last_end(_LOSS.words, words)
    if family is _ERROR:
        return has(_SCORE.words, re.sub(r"top ?\d+", "", words))
    if family is _SCORE:
        return has(_REVERSING_SCORE)
    if family is _MEMORY and has(_REVERSING_MEMORY):
        return True
    if words.startswith(" time to "):
        return False
    # The last word says what is measured: `reward_time` is a time, and `ms_ssim` is none.
    own = _last_end(family.words, words.removesuffix("over time "))
    return _last_end(f"{_ERROR.words}|{_SCORE.words}", words) > own
