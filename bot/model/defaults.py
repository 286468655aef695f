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
    r"per (s|sec|second|ms|ns)|time fps|(tokens?|toks?|samples|images|it|req) (s|sec|second)"
    r"|tps|qps|rps|throughput|tflops?|mfu|bandwidth|gpu utilization",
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
    r"wer|cer|eer|n?r?mse|r?msle|mae|s?mape|fid|lpips|bpb|bits per byte|brier|edit distance"
    r"|m?logloss|cross ?entropy|(error|err|failure|false positive|false negative) rate"
    r"|(top ?\d+|train|val|valid|validation|eval|test|squared|absolute|abs|percentage|relative"
    r"|logarithmic|classification|calibration|reconstruction) (error|err)"
    r"|(error|err) ?(top ?)?\d+",
    {"kind": "score", "direction": "lower"},
)
# These are never the name of a loss's term, as `dice` is, or of a model, as `reward` is.
_PLAIN_SCORES = (
    r"accuracy|[am]acc|f1|f1?score|f score|fbeta|(roc)?auc|auroc|auprc?|aucpr|m ?iou|recall|psnr"
    r"|(sacre)?bleu\d?|rouge\w*|chrf|meteor|bertscore|ndcg\d*|mrr"
    r"|r2 score|explained variance|mcc|matthews|pearsonr?|spearmanr?|specificity"
)
_SCORE = _Family(
    "a score",
    rf"{_PLAIN_SCORES}|(?<!grad )acc\d*(?! steps| grad)|rewards?|top ?[15]|ap\d\d|prec ?[15]"
    r"|(?<!device )(?<!count )(?<!label )(?<!index )(?<!id )map\d*(?! size| entropy)"
    r"|iou|io u|jaccard|m?dice|(?<!mixed )precision|exact ?match|pass (at )?(\d+|k)|ssim"
    r"|(success|win|pass) rate|ep rew|episod(e|ic) return"
    r"|(ap|em|r2|top ?(3|10))(?= $)",  # too short to tell, unless they end the name
    {"kind": "score", "direction": "higher"},
)
_CONFLICT = _Family("words that conflict", "", {"kind": "score", "direction": "none"})
_UNKNOWN = _Family("nothing that mrbot knows", "", {})
_FAMILIES = (_NEUTRAL, _LOSS, _ZEROS, _THROUGHPUT, _MEMORY, _TIME, _ERROR, _SCORE)  # first wins

# With one of these words, more may be better where less was, or the other way round.
_REVERSING = (
    r"drop|degradation|decrease|reduction|improvement|saved|savings?|speedup|headroom"
    r"|neg|negative(?! rate)|minus|inverse"
)
_REVERSING_MEMORY = r"free|available|avail|remaining|unused|left|margin|efficiency|bw|per [mg]i?b"
_REVERSING_THROUGHPUT = r"errors?|failures?|timeouts|drops|cost"
_REVERSING_SCORE = r"gap|diff|delta|std|stddev|stderr|var|variance|penalty|error|err"
# These reverse only what they follow: `regression_accuracy` is a score.
_AFTER_SCORE = (
    r"regression|decline|decay|deficit|lost|forgetting|miss|misses|mismatch|failures?|errors"
    r"|distance|regret|kl|l2|cost|hacking|rejected|overflow"
)
_AFTER_TIME = r"score|gain|attainment"
_COMPLEMENT = re.compile(r"(^|/)1 ?- ?[A-Za-z]")  # as in `1-ssim`
_EFFORT = r"(steps|epochs|iterations|samples|tokens) to"
_ENDS_AS_TIMER = re.compile(
    r"(?<! real)(?<! vs)(?<! over) (time|timing|latency|runtime|elapsed|duration|ms|ns|seconds)"
    r"( (s|secs?|us|mean|avg|median|min|max|total|p?\d+|per \w+))* $"
)
# `F1Score` and `BinaryAUROC` are two words each, but `mAP` and `GiB` are one.
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=AU[CR]|F1|R2|MAE|R?MSE)|(?=Score)")
_CONDITION = re.compile(r"(?<= )at ((best|max|min|peak) \w+|\d+ (qps|rps|ms)|latency) $")
_TIMER = re.compile(r"(?i)(^|/)(timing[^/]*|timers?|time)/")  # as in `timing_s/reward`
_HF_MEMORY = re.compile(r"_mem_[cg]pu(_(alloc|peaked)_delta)?$")  # Hugging Face's, in bytes
_DIFFERENCES = frozenset(
    {"delta", "diff", "difference", "change", "growth", "increase", "gap", "leak", "leaked"}
    | {"advantage", "advantages"}
)
_SPREAD = re.compile(
    r" (std|stdev|stddev|stderr|iqr|jitter|(?<!explained )variance|standard (deviation|error)) "
    r"| (sem|mad|cv|var) $"
)
_TAIL = re.compile(
    r" (p9\d+|p100|9\d(th)?( \d+)? (percentile|pct)|(?<!at )max|maximum|worst|slowest) "
)
_UNITS = {
    "memory": {"kb": "KB", "kib": "KiB", "mb": "MB", "mib": "MiB", "gb": "GB", "gib": "GiB"}
    | dict.fromkeys(("kilo bytes", "k bytes"), "KB")
    | dict.fromkeys(("mega bytes", "m bytes"), "MB")
    | dict.fromkeys(("giga bytes", "g bytes"), "GB")
    | {"bytes": "bytes"},  # last, since it has a floor that would hide any change in GB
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
    bookkeeping = name.endswith("model_preparation_time")  # Hugging Face's, of about 1 ms
    return replace(rule, unit=_KNOWN_UNITS.get(name, unit), floor=floor, bookkeeping=bookkeeping)


def why_default(name: str) -> str:
    return f"from its name, which says {_family(name).noun}"


def is_difference(name: str) -> bool:
    """What stands before `loss` only says which loss, as in the `diff_loss` of diffusion."""
    return not _DIFFERENCES.isdisjoint(_words(name).rpartition(" loss ")[2].split())


def is_spread(name: str, row: str | None = None) -> bool:
    return bool(_SPREAD.search(_words(name)) or _SPREAD.fullmatch(_last_of(row)))


def is_tail(name: str, row: str | None = None) -> bool:
    return bool(_TAIL.search(_words(name)) or _TAIL.fullmatch(_last_of(row)))


def _last_of(row: str | None) -> str:
    """A table of statistics has them as rows."""
    return _words((row or "").rpartition("/")[2])


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _CAMEL.sub(" ", name).lower())


def _words(name: str) -> str:
    return f" {' '.join(words_of(name))} "


def _last_end(pattern: str, words: str) -> int:
    """Return where the last of these words ends in the name, or 0 if there is none."""
    return max((m.end() for m in re.finditer(f"(?<= )(?:{pattern})(?= )", words)), default=0)


def _family(name: str) -> _Family:
    if _TIMER.search(name) and not _last_end(f"{_THROUGHPUT.words}|{_MEMORY.words}", _words(name)):
        return _TIME
    words = _words(name)
    subject = _CONDITION.sub("", words)
    if _first_family(subject) is not _UNKNOWN and not _last_end(_REVERSING, words):
        words = subject  # `latency_at_100_qps` is a latency
    family = _first_family(words)
    if family in (_NEUTRAL, _ZEROS, _UNKNOWN):
        return family
    return _CONFLICT if _COMPLEMENT.search(name) or _conflicts(family, words) else family


def _first_family(words: str) -> _Family:
    return next((each for each in _FAMILIES if _last_end(each.words, words)), _UNKNOWN)


def _conflicts(family: _Family, words: str) -> bool:
    def has(pattern: str, text: str = words) -> bool:
        return _last_end(pattern, text) > 0

    def follows(pattern: str) -> bool:
        return _last_end(pattern, words) > _last_end(family.words, words)

    if has(_REVERSING):
        return True
    if family is _LOSS:  # a `dice_loss` is a loss, but `losses/accuracy` is none
        return follows(f"{_PLAIN_SCORES}|acc")
    if family is _ERROR:
        return has(_SCORE.words, re.sub(r"top ?\d+", "", words))
    if family is _SCORE:
        rest = words.replace("explained variance", "")
        return has(f"{_REVERSING_SCORE}|{_EFFORT}", rest) or follows(_AFTER_SCORE)
    if family is _MEMORY and has(f"{_REVERSING_MEMORY}|{_PLAIN_SCORES}"):
        return True
    if family is _THROUGHPUT and (has(_REVERSING_THROUGHPUT) or follows(_MEMORY.words)):
        return True
    if words.startswith(" time to "):
        return False
    if family is _TIME and (follows(_AFTER_TIME) or _is_score_in_time(words)):
        return True
    # The last word says what is measured: `reward_time` is a time, and `ms_ssim` is none.
    own = _last_end(family.words, words.removesuffix("over time "))
    return _last_end(f"{_ERROR.words}|{_SCORE.words}", words) > own


def _is_score_in_time(words: str) -> bool:
    """Tell `mae_seconds` and `accuracy/time_qa` from a timer such as `accuracy_eval_time`."""
    if end := _last_end(_ERROR.words, words):
        return not words[end:].startswith(" time ") or not _ENDS_AS_TIMER.search(words)
    return _last_end(f"{_PLAIN_SCORES}|acc", words) > 0 and not _ENDS_AS_TIMER.search(words)
