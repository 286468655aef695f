"""Tell where a file says that its run failed: a status, a flag, an exit code or an error."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from bot.model import Run, default_rule
from bot.readers import values
from bot.readers.values import plain_name
from bot.text import shorten

_STATUS = re.compile(
    r"(.*_)?(status|state|result|outcome|verdict|conclusion|correctness|check|validation)"
)
_PASSED = re.compile(
    r"pass(ed)?(_due_to_.*)?|ok(ay)?|success(ful)?|succeeded|completed?|finished|done|valid|correct"
)
_FAILED = re.compile(
    r"([a-z]+_){0,2}(?<!no_)(fail(ed|ure|s)?|[a-z]*error(ed)?|exception|oom(killed)?|out_of_memory"
    r"|time_?out|timed_out|crash(ed)?|killed|aborted|cancell?ed|diverged|invalid|incorrect"
    r"|mismatch|segfault|sig(kill|segv|term|abrt))(_.*)?"
)
# These have a word of failure, but deny it or name a measure.
_NO_FAILURE = re.compile(
    r"([a-z]+_){0,2}(no|without|zero|0)_(errors?|failures?|exceptions?)(_.*)?|(.*_)?error_rate"
    r"|(.*_)?(squared?|abs(olute)?|percentage|relative|log(arithmic)?|standard|max|top_?\d+)_error"
)
_SUCCESS_FLAG = re.compile(
    r"(.*_)?(passed|success(ful)?|succeeded|ok|(outputs?|results?)_match(es)?|within_tol(erance)?)"
    r"|pass"
)
# An option may have such a name too, so only a change from true to false tells.
_LIKELY_FLAG = re.compile(
    r"(.*_)?(pass(es)?|match(e[sd])?|correct(ness)?|valid|verified|converged|completed?|finished"
    r"|all_?close|equal|status|result)|(pass(ed|es)?|match(es)?)_.*"
)
_FAILURE_FLAG = re.compile(
    r"((is|has|had|was|run|job|test)_)?(failed|error(ed)?|oom|crashed|timed_out|diverged|aborted)"
    r"|(has|had)_nans?|nans?_(detected|found)"
)
_OPTION = re.compile(r"(exists?|missing)_ok|(.*_)?(on|if|until)_.*")
_OPTIONS = re.compile(
    r"(.*_)?(config(uration)?|cfg|(kw)?args|arguments|h?params|(hyper)?parameters|options|settings)"
)
_EPISODE = re.compile(r"(^|_)(episode|reward)")
_CHECKS = re.compile(r"(.*_)?(checks|tests|assertions|validations)")
_ERROR_TEXT = re.compile(r"(error|exception|failure)(s|_(message|msg|reason))?|traceback")
_MESSAGE = re.compile(r"(\d{3} )?\D.* .*|\D .*", re.S)  # and not a number with its unit
_NO_ERROR = frozenset({"", "none", "null", "nan", "no", "false", "na", "n_a", "no_error"})


@lru_cache(maxsize=2**12)
def is_failure_word(text: str) -> bool:
    plain = plain_name(text) if len(text) <= 200 else ""
    return bool(_FAILED.fullmatch(plain)) and not _NO_FAILURE.fullmatch(plain)


def is_success_word(text: str) -> bool:
    return len(text) <= 80 and bool(_PASSED.fullmatch(plain_name(text)))


@lru_cache(maxsize=2**12)
def may_tell(name: str) -> bool:
    """Tell whether a field of this name says how the run went."""
    kinds = (_STATUS, _SUCCESS_FLAG, _FAILURE_FLAG, _ERROR_TEXT)
    own = _own(name)
    return values.is_exit_code(name) or any(kind.fullmatch(own) for kind in kinds)


def _own(name: str) -> str:
    return plain_name(name.rpartition("/")[2])


def is_verdict(name: str, value: Any) -> bool:
    """A verdict names no row, since it is what may change."""
    if not isinstance(value, str | bool) or not may_be_judged(name):
        return False
    text = str(value)
    return text.lower() in ("true", "false") or is_success_word(text) or is_failure_word(text)


@lru_cache(maxsize=2**12)
def may_be_judged(name: str) -> bool:
    """A verdict may also stand under a metric's name, as `pass` does under `accuracy`."""
    return may_tell(name) or default_rule(name).kind != "other"


@lru_cache(maxsize=2**12)
def _is_option(name: str, row: str = "") -> bool:
    """An option says what was asked for, and not what happened."""
    above = map(plain_name, [*row.split("/"), *name.split("/")[:-1]])
    return any(map(_OPTIONS.fullmatch, above)) or bool(_OPTION.fullmatch(_own(name)))


def is_outcome_of_episode(name: str, beside: Iterable[str]) -> bool:
    """An agent that misses its goal in one episode is no failed run."""
    is_success = _own(name) in ("success", "is_success")
    return is_success and any(_EPISODE.search(plain_name(other)) for other in beside)


def says_failed(name: str, value: Any) -> bool:
    if value and values.is_exit_code(name):
        return any(map(values.number, value if isinstance(value, list) else [value]))
    if not isinstance(value, str | bool) or not may_be_judged(name) or _is_option(name):
        return False
    own, text = _own(name), str(value).strip().lower()
    if text in ("false", "no"):
        return bool(_SUCCESS_FLAG.fullmatch(own))
    if text in ("true", "yes"):
        return bool(_FAILURE_FLAG.fullmatch(own))
    if _ERROR_TEXT.fullmatch(own) and _MESSAGE.fullmatch(text[:200]):
        plain = plain_name(text[:200])
        return plain not in _NO_ERROR and not _NO_FAILURE.fullmatch(plain)
    return is_failure_word(text)


def turned_bad(name: str, old: str, new: str, row: str) -> bool:
    """Tell from a field's two texts that it was a success and is none now."""
    was_true = old.lower() in ("true", "yes")
    if not (was_true or is_success_word(old)) or _is_option(name, row):
        return False
    if new.lower() in ("true", "yes") or is_success_word(new):
        return False
    own, is_check = _own(name), bool(_CHECKS.fullmatch(_own(row)))
    if was_true:
        is_flag = is_check or _SUCCESS_FLAG.fullmatch(own) or _LIKELY_FLAG.fullmatch(own)
        return bool(is_flag) and not values.number(new)
    is_judged = may_tell(name) or (may_be_judged(name) and values.number(new) is None)
    return is_check or is_judged or is_failure_word(new)


def sentence(name: str, value: Any, row: str) -> str:
    if isinstance(value, list):
        value = next(filter(values.number, value))
    where = f" in `{row}`" if row else ""
    shown = shorten(" ".join(str(value).split()), 60)
    if not shown:
        return f"The run no longer says that it succeeded: `{name}` is blank{where}."
    return f"The run says that it failed: `{name}` is `{shown}`{where}."


def note(run: Run, name: str, value: Any, row: str = "") -> None:
    """Record the field if it says that the run failed."""
    for said in _messages(value) if _ERROR_TEXT.fullmatch(_own(name)) else [value]:
        if says_failed(name, said) and not _is_option(name, row):
            run.failures.setdefault((row, name), sentence(name, said, row))


def _messages(error: Any) -> list[Any]:
    """An error may be a text, an object with a message, or a list of either."""
    errors = error if isinstance(error, list) else [error]
    return [each.get("message") if isinstance(each, dict) else each for each in errors]
