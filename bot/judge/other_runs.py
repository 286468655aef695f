"""Whose failure it is: each check beside its job's other attempts and the target branch's runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot import numbers
from bot.judge import fit
from bot.judge.causes import lead
from bot.judge.likeness import (
    Likeness,
    counterpart,
    fails_alike,
    is_sound,
    is_steady,
    likeness,
    noisy_runs,
    with_target,
)
from bot.judge.metrics.movement import movement
from bot.judge.speed import by_spread, is_slower
from bot.model import Check, MetricResult, PipelineInfo

PASSED_ON_RETRY = (
    "It passed, but another attempt on this commit failed. A refresh will not mend that."
)
DISAGREE = "Another attempt on this commit passed."
UNREAD = "Another attempt on this commit could not be read, so whether it agrees is not known."
_MOST_RULES = 3


class Attempt(NamedTuple):
    check: Check
    job_failed: bool
    by_hand: bool = False  # in another pipeline, which may have been given other variables


class Attempts(NamedTuple):
    """The runs of a check's job on the same commit."""

    number: int = 1
    job_failed: bool = False  # in the one that counts
    another_failed: bool = False  # its job did
    others: tuple[Attempt, ...] = ()
    unread: bool = False  # there are more than those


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
    base: str | None = None  # the commit that the merge request builds on


class Listed(NamedTuple):
    """What tells that the target's pipelines up to a commit have changed."""

    base: str
    most: int
    digest: str


@dataclass(frozen=True)
class OtherRuns:
    """Both mappings go by the name of a check."""

    attempts: Mapping[str, Attempts] = field(default_factory=dict)
    on_target: Mapping[str, OnTarget] = field(default_factory=dict)
    branch: str = ""
    lets_inherited_pass: bool = False
    own_branch: bool = False  # `on_target` holds its earlier runs, which count only for speed
    listed: tuple[Listed, ...] = ()
    target_is_running: bool = False  # in one of the pipelines that count
    requests_spent: int = 0  # of the budget that all look-ups of a report share

    @property
    def baseline(self) -> PipelineInfo | None:
        """The target's newest pipeline that tells anything."""
        if self.own_branch:
            return None
        newest = (each.runs[0] for each in self.on_target.values() if each.runs)
        used = (run.pipeline for run in newest if run.check.status in ("pass", "fail"))
        return max(used, key=lambda pipeline: pipeline.id, default=None)


def weighed(checks: Sequence[Check], others: OtherRuns) -> list[Check]:
    return [_weighed(check, others) for check in checks]


def _weighed(check: Check, others: OtherRuns) -> Check:
    attempts, on_target = others.attempts.get(check.name), others.on_target.get(check.name)
    if attempts is None:
        return check
    on_target = on_target or OnTarget()
    runs = [_unless_crashed(run, attempts) for run in on_target.runs]
    check = replace(check, attempts=attempts.number)
    check = by_spread(check, runs, attempts.job_failed, others.own_branch)
    again = [
        each._replace(check=by_spread(each.check, runs, each.job_failed, others.own_branch))
        for each in attempts.others
    ]
    if check.status == "pass" and on_target.transient and any(map(is_slower, check.metrics)):
        unread = f"`{others.branch}`'s runs could not be read to tell whether that is noise"
        return replace(check, status="error", problem=f"It is slower, and {unread}. Try again.")
    if check.status == "pass":
        return replace(check, notes=[*check.notes, *_remarks_on_a_pass(attempts, again)])
    if check.status != "fail" or check.cause == "broken":
        return check
    if others.own_branch:
        runs = []
    else:
        check = _beside_target(check, runs, on_target, others.branch)
    if passed := [each for each in again if each.check.status == "pass"]:
        if any(is_steady(result, runs) for result in check.at_fault):
            steady = f"`{others.branch}` repeats itself, so this merge request may bring a race."
            return replace(check, why_cause=f"{check.why_cause} {DISAGREE} {steady}")
        if not on_target.transient and not all(each.by_hand for each in passed):
            return replace(check, cause="flaky", why_cause=DISAGREE)
        return replace(check, why_cause=" ".join(filter(None, [check.why_cause, DISAGREE])))
    if check.cause == "inherited" and others.lets_inherited_pass:
        return _let_through(check, attempts, on_target)
    return check


def _unless_crashed(run: TargetRun, attempts: Attempts) -> Check:
    """A job that fails by its own comparison would have failed here too."""
    if run.job_failed and not attempts.job_failed and is_sound(run.check):
        return replace(run.check, status="error", cause=None, problem="The job failed.")
    return run.check


def _remarks_on_a_pass(attempts: Attempts, again: Sequence[Attempt]) -> list[str]:
    """A newer result erases nothing."""
    for check, job_failed, _ in again:
        if check.at_fault and not (job_failed and check.cause == "broken"):
            worst = lead(check.at_fault)
            moved = None if check.cause == "broken" else movement(worst)
            size = f" ({numbers.percent(moved.furthest)})" if moved else ""
            return [
                "Results of this commit disagree. It passed, but another attempt on this commit"
                f" failed in `{worst.name}`{size}. A refresh will not mend that."
            ]
    if attempts.another_failed or any(each.check.status == "fail" for each in again):
        return [PASSED_ON_RETRY]
    is_unread = attempts.unread or any(each.check.status == "error" for each in again)
    return [UNREAD] if is_unread else []


def _beside_target(check: Check, runs: list[Check], on_target: OnTarget, branch: str) -> Check:
    if not runs:
        return replace(check, why_cause=on_target.gap and _unknown(branch, on_target.gap))
    alike = likeness(check, runs, on_target.runs[0].pipeline.sha == on_target.base)
    check = replace(check, metrics=[with_target(result, runs) for result in check.metrics])
    if alike.kind == "inherited":
        index = next(index for index, run in enumerate(runs) if run is alike.runs[-1])
        since = f"{on_target.runs[index].pipeline.id}{'' if runs[index + 1 :] else ' or earlier'}"
        sentence = f"`{branch}` fails the same way since pipeline {since}."
        check = replace(check, cause="inherited")
    elif alike.kind == "lesser":
        number = on_target.runs[0].pipeline.id
        sentence = f"`{branch}` fails by more in pipeline {number}, on which this builds."
        check = replace(check, cause="inherited")
    elif alike.kind == "flaky":
        last = f"`{branch}`'s last {len(alike.runs)} runs"
        sentence = f"{alike.failing} of {last} did this."
        sentence = sentence if alike.failing else f"It lies within the scatter of {last}."
        check = replace(check, cause="flaky", tuned_rules=_tuned_rules(check, alike.runs))
    else:
        sentence = _unlike(branch, check, runs[0], alike)
    if on_target.gap:
        sentence += f" Older runs were not read. {on_target.gap}"
    return replace(check, why_cause=sentence)


def _tuned_rules(check: Check, runs: Sequence[Check]) -> tuple[str, ...]:
    whole = [result for result in check.at_fault if not result.row]  # a row's rule takes a glob
    return tuple(
        fit.as_written(result.name, noisy_runs(result, runs), len(check.at_fault))
        for result in whole[:_MOST_RULES]
    )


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
    if all(result.fails_by_spread for result in check.at_fault):
        return f"That is clear of the spread of `{branch}`'s recent runs."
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
    if 0 < (own.actual - own.golden) / (own.on_target - own.golden or math.inf) < 1:
        return f"by more ({there} in `{own.name}`), but that may have been mended since"
    new = numbers.percent((own.actual - own.on_target) / abs(own.golden))
    return f"but in `{own.name}` {there} was there, and {new} is new"
