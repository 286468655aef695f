"""The rule that a metric's name picks. The words that tell are in `words.toml`."""

import re
import tomllib
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from bot.model.rule import Rule, RuleKeys

OTHER_AXIS = (" vs samples", " vs tokens")  # Megatron's second tags, whose `step` is no step
EXTRA_TAG = "it is compared only if the golden or a rule names it"
FIRST_STEADY_STEP = 5  # the steps before it compile and fill caches
MEMORY_FLOOR = 64 * 1024  # bytes; a few pages come and go between any two runs
_STEADY: RuleKeys = {"reduce": "median", "warmup": FIRST_STEADY_STEP, "rtol": 0.10, "gate": False}


class _Family(NamedTuple):
    noun: str
    words: str  # the name of its list in `words.toml`
    keys: RuleKeys


_NEUTRAL = _Family("no score", "neutral", {})
_LOSS = _Family("a loss", "loss", {"kind": "loss", "direction": "lower"})
_ZEROS = _Family("a count of zeros", "zeros", {"kind": "zeros", "rtol": 0.20})
_THROUGHPUT = _Family(
    "a throughput", "throughput", {"kind": "throughput", "direction": "higher", **_STEADY}
)
_MEMORY = _Family("memory", "memory", {"kind": "memory", "direction": "lower", "reduce": "max"})
_TIME = _Family("a time", "time", {"kind": "time", "direction": "lower", **_STEADY})
_ERROR = _Family("an error", "error", {"kind": "score", "direction": "lower"})
_SCORE = _Family("a score", "score", {"kind": "score", "direction": "higher"})
_CONFLICT = _Family("words that conflict", "", {"kind": "score", "direction": "none"})
_UNKNOWN = _Family("nothing that mrbot knows", "", {})
_FAMILIES = (_NEUTRAL, _LOSS, _ZEROS, _THROUGHPUT, _MEMORY, _TIME, _ERROR, _SCORE)  # first wins

_COMPLEMENT = re.compile(r"(^|/)1 ?- ?[A-Za-z]")  # as in `1-ssim`
# `F1Score` and `BinaryAUROC` are two words each, but `mAP` and `GiB` are one.
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=AU[CR]|F1|R2|MAE|R?MSE)|(?=Score)")
_TIMER = re.compile(r"(?i)(^|/)(timing[^/]*|timers?|time)/")  # as in `timing_s/reward`
_HF_MEMORY = re.compile(r"_mem_[cg]pu(_(alloc|peaked)_delta)?$")  # Hugging Face's, in bytes
_WILDCARDS = {"#": r"\d+", "?": r"\d", "*": r"\w*"}


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))


@cache
def _any_in(list_name: str) -> str:
    return _any_of(_table()[list_name])


def _any_of(entries: list[Any]) -> str:
    return f"(?:{'|'.join(map(_expression, entries))})"


def _expression(entry: Any) -> str:
    """Translate one entry of `words.toml`, whose top lists the forms."""
    if isinstance(entry, str):
        return "".join(_WILDCARDS.get(each) or re.escape(each) for each in entry)
    if isinstance(entry, list):
        return "".join(_any_of(each if isinstance(each, list) else [each]) for each in entry)
    if "like" in entry:
        return _any_in(entry["like"])
    before = "".join(f"(?<!{word} )" for word in entry.get("not_after", ()))
    after = "".join(f"(?! {word})" for word in entry.get("not_before", ()))
    return before + _expression(entry["word"]) + after + ("(?= $)" if entry.get("last") else "")


@lru_cache(maxsize=2**15)
def default_rule(name: str) -> Rule:
    rule, words = Rule(**_family(name).keys), _words(name)
    units = _table()["units"].get(rule.kind, {})
    unit = next((unit for word, unit in units.items() if f" {word} " in words), None)
    if rule.kind == "memory" and _HF_MEMORY.search(name):
        unit = "bytes"
    floor = MEMORY_FLOOR if unit == "bytes" else 0.0
    bookkeeping = name.endswith("model_preparation_time")  # Hugging Face's, of about 1 ms
    unit = _table()["unit_of_name"].get(name, unit)
    return replace(rule, unit=unit, floor=floor, bookkeeping=bookkeeping)


def why_default(name: str) -> str:
    return f"from its name, which says {_family(name).noun}"


def is_megatrons(tag: str) -> bool:
    """Tell whether a run that logs this tag is one of Megatron-LM."""
    return tag == "lm loss" or tag.endswith(" vs samples")


def is_gradient_norm(name: str) -> bool:
    return _has("gradient_norms", _words(name))


def is_difference(name: str) -> bool:
    """What stands before `loss` only says which loss, as in the `diff_loss` of diffusion."""
    return _has("differences", f" {_words(name).rpartition(' loss ')[2]}")


def is_spread(name: str, row: str | None = None) -> bool:
    return _is_statistic("spreads", name, row)


def is_tail(name: str, row: str | None = None) -> bool:
    return _is_statistic("tails", name, row)


def _is_statistic(list_name: str, name: str, row: str | None) -> bool:
    """A table of statistics has them as rows."""
    last = _words((row or "").rpartition("/")[2])
    return _has(list_name, _words(name)) or bool(re.fullmatch(f" {_any_in(list_name)} ", last))


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _CAMEL.sub(" ", name).lower())


def _words(name: str) -> str:
    return f" {' '.join(words_of(name))} "


@cache
def _finder(list_name: str) -> re.Pattern[str]:
    return re.compile(f"(?<= ){_any_in(list_name)}(?= )")


def _has(list_name: str, words: str) -> bool:
    return _finder(list_name).search(words) is not None


def _last_end(list_name: str, words: str) -> int:
    """Return where the last of that list's words ends in the name, or 0 if there is none."""
    return max((found.end() for found in _finder(list_name).finditer(words)), default=0)


def _family(name: str) -> _Family:
    words = _words(name)
    if _TIMER.search(name) and not _has("throughput", words) and not _has("memory", words):
        return _TIME
    subject = re.sub(f"(?<= ){_any_in('conditions')} $", "", words)
    if _first_family(subject) is not _UNKNOWN and not _has("reversing", words):
        words = subject
    family = _first_family(words)
    if family in (_NEUTRAL, _ZEROS, _UNKNOWN):
        return family
    return _CONFLICT if _COMPLEMENT.search(name) or _conflicts(family, words) else family


def _first_family(words: str) -> _Family:
    return next((each for each in _FAMILIES if _has(each.words, words)), _UNKNOWN)


def _conflicts(family: _Family, words: str) -> bool:
    def follows(list_name: str) -> bool:
        return _last_end(list_name, words) > _last_end(family.words, words)

    if _has("reversing", words):
        return True
    if family is _LOSS:  # a `dice_loss` is a loss, but `losses/accuracy` is none
        return follows("sure_scores")
    if family is _ERROR:
        return _has("score", re.sub(r"top ?\d+", "", words))
    if family is _SCORE:
        rest = words.replace("explained variance", "")
        return _has("reversing_score", rest) or follows("after_score")
    if family is _MEMORY and _has("reversing_memory", words):
        return True
    if family is _THROUGHPUT and (_has("reversing_throughput", words) or follows("memory")):
        return True
    if words.startswith(" time to "):
        return False
    if family is _TIME and (follows("after_time") or _is_score_in_time(words)):
        return True
    # The last word says what is measured: `reward_time` is a time, and `ms_ssim` is none.
    own = _last_end(family.words, words.removesuffix("over time "))
    return _last_end("error_or_score", words) > own


def _is_score_in_time(words: str) -> bool:
    """Tell `mae_seconds` and `accuracy/time_qa` from a timer such as `accuracy_eval_time`."""
    if end := _last_end("error", words):
        return not words[end:].startswith(" time ") or not _ends_as_timer(words)
    return _has("sure_scores", words) and not _ends_as_timer(words)


def _ends_as_timer(words: str) -> bool:
    before = "".join(f"(?<! {word})" for word in _table()["no_timer_after"])
    return bool(re.search(f"{before} {_any_in('timers')}( {_any_in('timer_endings')})* $", words))
