"""What else changed between two runs of a job: its runner, its libraries and its variables."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot import secrets
from bot.model import Check, Finding
from bot.model.report import Difference
from bot.text import count, shorten

RUNNER = "runner"
NOT_SHOWN, CHANGED = "(not shown)", "(changed)"
_MOST_NAMED = 3
_OF_GITLAB = re.compile(r"(^|\.)(CI|GITLAB)_")
# These two are matched with a name's words, joined by `_`.
_OF_ONE_JOB = re.compile(
    r"(^|_)(host(name)?|node(list|name)?|pod|container|(uu|gu|pp?|u|job|proc|local)?id"
    r"|path|(tmp|work)?dir|(old)?pwd|home"
    r"|te?mp|file|port|addr(ess)?|ip|ur[il]|sock(et)?|date(time)?|time(stamp)?|uptime|start(ed)?"
    r"|created|user(name)?|job|run|build|pipeline|sha|commit|branch|shlvl|slurm|kubernetes|ssh"
    r"|visible|serial|free|used)s?(_|$)(?!(version|image)$)|^$"
)
_LIKELY_CAUSE = re.compile(
    r"torch|cuda|cudnn|cublas|nccl|rocm|triton|jax|tensorflow|transformer|flash|deepspeed|vllm"
    r"|numpy|driver|gpu|image|^python(_version)?$"
)


class Value(NamedTuple):
    digest: bytes
    shown: str | None  # None if it might be a secret


Values = Mapping[str, Value]


class Beside(NamedTuple):
    """A check's job, and the run of it that it is set beside. None is "not known"."""

    runners: tuple[str | None, str | None]  # that run's, and this one's
    values: tuple[Values | None, Values | None] = None, None


def values_of(entries: Mapping[str, str]) -> dict[str, Value]:
    """Leave out GitLab's own variables and the credentials. Of a doubtful value, keep a digest."""
    return {
        name: Value(
            hashlib.sha256(text.encode(errors="replace")).digest(),
            text if secrets.is_harmless(name, text) else None,
        )
        for name, text in entries.items()
        if text and not _OF_GITLAB.search(name) and name != RUNNER
        if not (secrets.is_credential(name, text) or secrets.looks_like_one(name))
    }


def with_differences(
    findings: Sequence[Finding], checks: Sequence[Check], beside: Mapping[str, Beside]
) -> list[Finding]:
    """`beside` goes by the name of a check. No cause changes."""
    failing_jobs = {check.url for check in checks if check.cause}
    passing = [
        beside[check.name]
        for check in checks
        if check.status == "pass" and check.url not in failing_jobs and check.name in beside
    ]
    return [
        _with_own(finding, [beside[name] for name in finding.checks if name in beside], passing)
        for finding in findings
    ]


def _with_own(finding: Finding, own: list[Beside], passing: list[Beside]) -> Finding:
    by_runner = [_of_runner(*each.runners) for each in own if all(each.runners)]
    by_files = [_of_files(old, new) for old, new in (each.values for each in own) if old and new]
    differences = sorted([*_shared(by_runner), *_shared(by_files)], key=_rank)
    telling = [
        each
        for each in differences
        if _may_tell(each) and not any(_has(other, each) for other in passing)
    ]
    if not telling or finding.cause == "inherited":  # then it fails there too, without these
        return replace(finding, differences=differences)
    known = min(len(by_runner if each.name == RUNNER else by_files) for each in telling)
    where = f" in the {count(known, 'check')} looked at" if known < len(finding.checks) else ""
    named = ", ".join(map(_phrase, telling[:_MOST_NAMED]))
    more = f", and {len(telling) - _MOST_NAMED:,} more" if len(telling) > _MOST_NAMED else ""
    summary = f"{finding.summary} Also changed{where}: {named}{more}."
    return replace(finding, summary=summary, differences=differences)


def _shared(of_each: list[set[Difference]]) -> set[Difference]:
    return set.intersection(*of_each) if of_each else set()


def _of_runner(old: str | None, new: str | None) -> set[Difference]:
    before, after = (shorten(secrets.hide(side or ""), 120) for side in (old, new))
    return {Difference(RUNNER, before, after)} if before != after else set()


def _of_files(old: Values, new: Values) -> set[Difference]:
    differences = set()
    for name in old.keys() | new.keys():
        before, after = old.get(name), new.get(name)
        if before != after:
            on_target = (before.shown or NOT_SHOWN) if before else None
            actual = (after.shown or (CHANGED if before else NOT_SHOWN)) if after else None
            differences.add(Difference(name, on_target, actual))
    return differences


def _is_hidden(difference: Difference) -> bool:
    return not {difference.on_target, difference.actual}.isdisjoint({NOT_SHOWN, CHANGED})


def _is_likely(difference: Difference) -> bool:
    return bool(_LIKELY_CAUSE.search(secrets.words_in(difference.name)))


def _may_tell(difference: Difference) -> bool:
    """A host, an id or a path differs in every job."""
    if difference.name == RUNNER:
        return True
    if _OF_ONE_JOB.search(secrets.words_in(difference.name.rpartition(".")[2])):
        return False
    return _is_likely(difference) or not _is_hidden(difference)


def _has(passing: Beside, difference: Difference) -> bool:
    """Where the other run of a passing job is not known, it is enough that it has the new value."""
    if difference.name == RUNNER:
        return passing.runners[0] != passing.runners[1] and passing.runners[1] == difference.actual
    old, new = passing.values
    if not new:
        return False
    value = new.get(difference.name)
    if old:
        return old.get(difference.name) != value
    return value is not None and value.shown == difference.actual


def _rank(difference: Difference) -> tuple[object, ...]:
    """The likeliest cause comes first. A short name is the library, and a long one its part."""
    name, is_on_both = difference.name, None not in (difference.on_target, difference.actual)
    first = _may_tell(difference), name == RUNNER, _is_likely(difference), is_on_both
    return *(not each for each in first), len(name) * _is_likely(difference), name.lower(), name


def _phrase(difference: Difference) -> str:
    name = "the runner" if difference.name == RUNNER else f"`{shorten(difference.name, 60)}`"
    if _is_hidden(difference):
        return name
    old, new = (f"`{s}`" if s else "not set" for s in (difference.on_target, difference.actual))
    return f"{name} from {old} to {new}"
