"""Tell where a file says that its run failed: a status, a flag, an exit code or an error."""

import re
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
    r"|mismatch|segfault)(_.*)?"
)
_SUCCESS_FLAG = re.compile(
    r"(.*_)?(passed|success(ful)?|succeeded|ok|(outputs?|results?)_match(es)?)|pass"
)
# An option may have such a name too, so only a change from true to false tells.
_LIKELY_FLAG = re.compile(
    r"(.*_)?(pass(es)?|match(e[sd])?|correct(ness)?|valid|verified|converged|completed?|finished"
    r"|all_?close|equal|status|result)|(pass(ed|es)?|match(es)?)_.*"
)
_FAILURE_FLAG = re.compile(
    r"((is|has|had|was|run|job|test)_)?(failed|error(ed)?|oom|crashed|timed_out|diverged|aborted)"
)
_ERROR_TEXT = re.compile(r"(error|exception|failure)(_(message|msg|reason))?|traceback")
_NO_ERROR = frozenset({"", "none", "null", "nan", "no", "false", "na", "n_a", "no_error"})


@lru_cache(maxsize=2**12)
def is_failure_word(text: str) -> bool:
    return len(text) <= 200 and bool(_FAILED.fullmatch(plain_name(text)))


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


def says_failed(name: str, value: Any) -> bool:
    if value and values.is_exit_code(name):
        return any(map(values.number, value if isinstance(value, list) else [value]))
    if not isinstance(value, str | bool) or not may_be_judged(name):
        return False
    own, text = _own(name), str(value).strip().lower()
    if text in ("false", "no"):
        return bool(_SUCCESS_FLAG.fullmatch(own))
    if text in ("true", "yes"):
        return bool(_FAILURE_FLAG.fullmatch(own))
    if _ERROR_TEXT.fullmatch(own) and " " in text and plain_name(text) not in _NO_ERROR:
        return not text[0].isdigit()
    return is_failure_word(text)


def turned_bad(name: str, old: str, new: str) -> bool:
    """Tell from a setting's two texts that it was a success and is none now."""
    if old.lower() in ("true", "yes"):
        return new.lower() in ("false", "no") and bool(_LIKELY_FLAG.fullmatch(_own(name)))
    if not is_success_word(old) or is_success_word(new):
        return False
    return is_failure_word(new) or (bool(new) and may_be_judged(name))


def sentence(name: str, value: Any, row: str) -> str:
    if isinstance(value, list):
        value = next(filter(values.number, value))
    where = f" in `{row}`" if row else ""
    shown = shorten(" ".join(str(value).split()), 60)
    return f"The run says that it failed: `{name}` is `{shown}`{where}."


def note(run: Run, name: str, value: Any, row: str = "") -> None:
    """Record the field if it says that the run failed."""
    if says_failed(name, value):
        run.failures.setdefault((row, name), sentence(name, value, row))
