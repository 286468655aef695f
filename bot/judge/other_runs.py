"""Whose failure it is: each check beside its job's other attempts and the target branch's runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot import numbers
from bot.judge.causes import lead
from bot.judge.likeness import Likeness, counterpart, fails_alike, likeness, with_target
from bot.model import Check, MetricResult, PipelineInfo

PASSED_ON_RETRY = (
    "It passed, but another attempt on this commit failed. A refresh will not mend that."
)
DISAGREE = "Another attempt on this commit passed."


class Attempts(NamedTuple):
    """The runs of a check's job on the same commit."""

    number: int = 1
    job_failed: bool = False  # in the one that counts
    another_failed: bool = False  # its job did; its numbers are not read
    another_passed: bool = False  # its numbers did


class TargetRun(NamedTuple):
    pipeline: PipelineInfo
    check: Check
    job_failed: bool


@dataclass
class OnTarget:
    """The target branch's runs of one check, newest first."""

    runs: list[TargetRun] = field(default_factory=list)
    gap: str | None = None  # why no more were read
    transient: bool = False  # reading them again may give more


@dataclass(frozen=True)
class OtherRuns:
    """Both mappings go by the name of a check."""

    attempts: Mapping[str, Attempts] = field(default_factory=dict)
    on_target: Mapping[str, OnTarget] = field(default_factory=dict)
    branch: str = ""
    lets_inherited_pass: bool = False

    @property
    def baseline(self) -> PipelineInfo | None:
        """The target's newest pipeline that tells anything."""
        newest = (each.runs[0] for each in self.on_target.values() if each.runs)
        used = (run.pipeline for run in newest if run.check.status in ("pass", "fail"))
        return max(used, key=lambda pipeline: pipeline.id, default=None)


def weighed(checks: Sequence[Check], others: OtherRuns) -> list[Check]:
    return [_weighed(check, others) for check in checks]


def _weighed(check: Check, others: OtherRuns) -> Check:
    attempts, on_target = others.attempts.get(check.name), others.on_target.get(check.name)
    if attempts is None:
        return check
    check = replace(check, attempts=attempts.number)
    if check.status == "pass" and attempts.another_failed:
        return replace(check, notes=[*check.notes, PASSED_ON_RETRY])
    if on_target:
        check = _beside_target(check, on_target, others.branch)
    if attempts.another_passed:
        return replace(check, cause="flaky", why_cause=DISAGREE)
    if on_target and check.cause == "inherited" and others.lets_inherited_pass:
        return _let_through(check, attempts, on_target)
    return check


def _beside_target(check: Check, on_target: OnTarget, branch: str) -> Check:
    if not on_target.runs:
        return replace(check, why_cause=on_target.gap and _unknown(branch, on_target.gap))
    runs = [run.check for run in on_target.runs]
    alike = likeness(check, runs)
    check = replace(check, metrics=[with_target(result, runs) for result in check.metrics])
    if alike.kind == "inherited":
        first = next(run for run in on_target.runs if run.check is alike.runs[-1])
        or_earlier = " or earlier" if first is on_target.runs[-1] else ""
        sentence = f"`{branch}` fails the same way since pipeline {first.pipeline.id}{or_earlier}."
        check = replace(check, cause="inherited")
    elif alike.kind == "flaky":
        sentence = f"{alike.failing} of `{branch}`'s last {len(alike.runs)} runs did this."
        check = replace(check, cause="flaky")
    else:
        sentence = _unlike(branch, check, runs[0], alike)
    if on_target.gap:
        sentence += f" Older runs were not read. {on_target.gap}"
    return replace(check, why_cause=sentence)


def _let_through(check: Check, attempts: Attempts, on_target: OnTarget) -> Check:
    """An excuse for the numbers is none for a job that fails only here, or for a guess."""
    fails_only_here = attempts.job_failed and not on_target.runs[0].job_failed
    has_no_golden = not any(metric.compared for metric in check.metrics)  # only a bound failed
    if fails_only_here or has_no_golden or on_target.transient:
        return check
    metrics = [replace(m, gate=False, excused=True) if m.failed else m for m in check.metrics]
    return replace(check, status="pass", metrics=metrics)


def _unknown(branch: str, why: str) -> str:
    return f"Whether `{branch}` passes is not known. {why}"


def _unlike(branch: str, check: Check, newest: Check, alike: Likeness) -> str:
    """`check` has its values on the target already."""
    if newest.status not in ("pass", "fail"):
        return _unknown(branch, f"Of its newest run: {newest.problem}")
    if alike.kind == "unsteady":
        runs = f"{alike.failing} of `{branch}`'s last {len(alike.runs)} runs"
        return f"{runs} failed too, but this run lies outside them."
    if newest.status == "pass":
        return f"`{branch}` passes."
    if newest.cause == "broken":
        return f"`{branch}` fails too, but its run is broken."
    if not alike.runs:
        return f"`{branch}` fails too, but by another golden or in another metric."
    own = lead([result for result in check.at_fault if not fails_alike(result, newest)])
    theirs = counterpart(own, newest)
    if theirs is None or not theirs.failed:
        return f"`{branch}` fails too, but not in `{own.name}`."
    return f"`{branch}` fails too, {_difference(own)}."


def _difference(own: MetricResult) -> str:
    if not own.golden or own.actual is None or own.on_target is None:
        return "but in another way"
    if not own.rule.traits.has_distance:
        return "but in another way"
    there = numbers.percent((own.on_target - own.golden) / abs(own.golden))
    new = numbers.percent((own.actual - own.on_target) / abs(own.golden))
    return f"but in `{own.name}` {there} was there, and {new} is new"
