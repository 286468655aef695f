"""What the target branch's runs say of a failing check, in one sentence."""

from bot import numbers
from bot.judge.causes import lead
from bot.judge.likeness import Likeness, counterpart, fails_alike
from bot.model import Check, MetricResult


def unknown(branch: str, why: str) -> str:
    return f"Whether `{branch}` passes is not known. {why}"


def inherited(branch: str, pipeline: int, *, or_earlier: bool) -> str:
    since = f"since pipeline {pipeline}{' or earlier' if or_earlier else ''}"
    return f"`{branch}` fails the same way {since}."


def flaky(branch: str, likeness: Likeness) -> str:
    return f"{likeness.failing} of `{branch}`'s last {len(likeness.runs)} runs did this."


def unlike(branch: str, check: Check, newest: Check, likeness: Likeness) -> str:
    """`check` has its values on the target already."""
    if newest.status not in ("pass", "fail"):
        return unknown(branch, f"Of its newest run: {newest.problem}")
    if likeness.kind == "unsteady":
        runs = f"{likeness.failing} of `{branch}`'s last {len(likeness.runs)} runs"
        return f"{runs} failed too, but this run lies outside them."
    if newest.status == "pass":
        return f"`{branch}` passes."
    if newest.cause == "broken":
        return f"`{branch}` fails too, but its run is broken."
    if not likeness.runs:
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
    there = (own.on_target - own.golden) / abs(own.golden)
    new = (own.actual - own.on_target) / abs(own.golden)
    return (
        f"but in `{own.name}` {numbers.percent(there)} was there, and {numbers.percent(new)} is new"
    )
