"""The rule that a metric's name picks. The words that tell are in `words.toml`."""

import re
import tomllib
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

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
# A ratio of two times from one machine is steady enough to gate.
_SPEEDUP = _Family("a speedup", "speedup", {**_THROUGHPUT.keys, "gate": True})
_FAULTS = _Family("something that went wrong", "faults", {"direction": "lower"})
_FAMILIES = (  # the first wins
    _NEUTRAL, _LOSS, _ZEROS, _THROUGHPUT, _MEMORY, _TIME, _ERROR, _SCORE, _SPEEDUP, _FAULTS,
)  # fmt: skip

_COMPLEMENT = re.compile(r"(^|/)1 ?- ?[A-Za-z]")  # as in `1-ssim`
# `F1Score` and `BinaryAUROC` are two words each, but `mAP` and `GiB` are one.
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=AU[CR]|F1|R2|MAE|R?MSE)|(?=Score)")
# As in `timing_s/reward` and `stages_ms/loss`.
_TIMER = re.compile(r"(?i)(^|/)(timing[^/]*|timers?|times?|[^/]*_(ms|ns|seconds))/")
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
    before = "".join(f"(?<! {word} )" for word in entry.get("not_after", ()))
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
    gate = rule.gate and not is_only_shown(name)
    return replace(rule, unit=unit, floor=floor, bookkeeping=bookkeeping, gate=gate)


def full_name(name: str, row: str | None) -> str:
    """Put before a name the part of its row that says what it measures, as in `latency_ms/p99`."""
    if not row or (place := _place_of(name)) == "alone":
        return name
    parts = row.split("/")
    if _is_all("spreads", parts[-1]):
        return f"{name}/{parts[-1]}"
    for part in reversed(parts):
        if _tells(part, place):
            return f"{part}/{name}"
    return name


@lru_cache(maxsize=2**15)
def _place_of(name: str) -> Literal["alone", "figure", "member", "known"]:
    """Say how much a name leaves to its row: `count` nothing, `p99` all, and `decode` the kind."""
    if is_figure(name):
        return "figure"
    if _has("own_meaning", _words(name)):
        return "alone"
    return "member" if _family(name) is _UNKNOWN else "known"


@lru_cache(maxsize=2**15)
def _tells(part: str, place: str) -> bool:
    if place == "known":
        return bool(_TIMER.search(f"{part}/"))
    family, words = _family(part), _words(part)
    if family in (_UNKNOWN, _NEUTRAL, _CONFLICT):
        return False
    if place == "figure":
        return True
    # `peak_memory_mb` is a heading, but `time_series_model` only names what was run.
    rest = words[_last_end(family.words, words) :].split()
    return _unit_words().issuperset(rest)


@cache
def _unit_words() -> frozenset[str]:
    return frozenset(word for units in _table()["units"].values() for word in units)


def is_figure(name: str) -> bool:
    """Tell whether a name such as `avg` or `value` leaves it to its row to say what is measured."""
    return _is_all("figures", name)


@lru_cache(maxsize=2**15)
def _is_all(list_name: str, name: str) -> bool:
    return not _finder(list_name).sub("", _words(name)).strip() and bool(words_of(name))


def is_only_shown(name: str) -> bool:
    """A spread moves with its mean, and by chance."""
    words = _words(name)
    return _has("spreads", words) and not _has("doubtful_spreads", words)


def why_default(name: str) -> str:
    return f"from its name, which says {_family(name).noun}"


def is_megatrons(tag: str) -> bool:
    """Tell whether a run that logs this tag is one of Megatron-LM."""
    return tag == "lm loss" or tag.endswith(" vs samples")


@lru_cache(maxsize=2**12)
def is_gradient_norm(name: str) -> bool:
    return _has("gradient_norms", _words(name))


@lru_cache(maxsize=2**12)
def is_difference(name: str) -> bool:
    """What stands before `loss` only says which loss, as in the `diff_loss` of diffusion."""
    return _has("differences", f" {_words(name).rpartition(' loss ')[2]}")


def is_spread(name: str, row: str | None = None) -> bool:
    return _is_statistic("spreads", name, row)


def is_tail(name: str, row: str | None = None) -> bool:
    return _is_statistic("tails", name, row)


def _is_statistic(list_name: str, name: str, row: str | None) -> bool:
    """A table of statistics has them as rows."""
    return _has(list_name, _words(name)) or _is_all(list_name, (row or "").rpartition("/")[2])


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _CAMEL.sub(" ", name).lower())


@lru_cache(maxsize=2**12)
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


@lru_cache(maxsize=2**12)
def _family(name: str) -> _Family:
    words = _words(name)
    if _TIMER.search(name) and not _has("throughput", words) and not _has("memory", words):
        return _TIME
    subject = re.sub(f"(?<= ){_any_in('conditions')} $", "", words)
    if _first_family(subject) is not _UNKNOWN and not _has("reversing", words):
        words = subject
    family = _first_family(words)
    if family is _LOSS and _has("loss_timers", words) and _ends_as_timer(words):
        return _TIME
    if family in (_NEUTRAL, _ZEROS, _SPEEDUP, _UNKNOWN):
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
