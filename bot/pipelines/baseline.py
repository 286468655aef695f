"""Whose failure it is: each failing check beside other attempts and the target branch's runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot.errors import ConfigError, GitLabError, OverBudget, TokenError, is_transient
from bot.gitlab import Pipeline
from bot.judge import check as conclusion
from bot.judge import likeness as baseline
from bot.judge import on_target
from bot.model import Check, PipelineInfo
from bot.pipelines import attempts
from bot.pipelines.branch_runs import (
    BranchRun,
    Identity,
    Reader,
    Wanted,
    pipelines_up_to,
)
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import merge_parents
from bot.pipelines.part import Part
from bot.pipelines.reporting import Reported
from bot.pipelines.results import Result
from bot.pipelines.select import Selection
from bot.pipelines.target import Target
from bot.text import count


class Weighed(NamedTuple):
    checks: list[Check]  # in the order given
    baseline: PipelineInfo | None = None
    complete: bool = True  # False if GitLab failed on some part, so it is worth doing again


class _Failing(NamedTuple):
    check: Check
    result: Result
    wanted: Wanted


@dataclass
class _History:
    """The target branch's runs of one check, newest first."""

    runs: list[BranchRun] = field(default_factory=list)
    gap: str | None = None  # why no more were read
    transient: bool = False


def with_other_runs(
    reported: Reported, target: Target | None, part: Part, cache: RunCache
) -> Reported:
    """Return a copy, since one pipeline's report may serve several merge requests."""
    old = reported.report
    weighed = weigh(old.checks, reported.results, reported.selection, target, part, cache)
    report = replace(
        old, checks=weighed.checks, baseline=weighed.baseline, notes=list(old.notes), name=part.name
    )
    return replace(reported, report=report, causes_known=weighed.complete)


def weigh(
    checks: Sequence[Check],
    results: Sequence[Result],
    selection: Selection,
    target: Target | None,
    part: Part,
    cache: RunCache,
) -> Weighed:
    """With no target, as for a branch's own pipeline, only other attempts count."""
    failing = _failing(checks, results)
    if not failing:
        return Weighed(list(checks))
    reader = Reader(target.project if target else selection.newest.project, part, cache)
    complete, histories, disagree = True, {}, set[object]()
    try:
        disagree = attempts.passed_elsewhere([each.result for each in failing], selection, reader)
    except TokenError:
        raise
    except GitLabError as error:
        complete = not _may_go_away(error)
    if target and target.settings.baseline.pipelines:
        histories = _histories(failing, selection, target, reader, cache)
    weighed = {}
    for check, result, wanted in failing:
        if target and check.name in histories:
            check = _beside_target(check, histories[check.name], target.mr.target_branch)
        if (result.job.key, wanted.identity) in disagree:
            check = replace(check, cause="flaky", why_cause=attempts.DISAGREE)
        if target and check.cause == "inherited" and target.settings.baseline.inherited == "pass":
            check = _excused(check, result, histories[check.name])
        weighed[check.name] = check
    complete = complete and not any(history.transient for history in histories.values())
    return Weighed([weighed.get(c.name, c) for c in checks], _newest_used(histories), complete)


def _failing(checks: Sequence[Check], results: Sequence[Result]) -> list[_Failing]:
    """A broken run is broken whatever other runs did, so it is not looked up."""
    by_name = {c.name: c for c in checks if c.status == "fail" and c.cause != "broken"}
    return [
        _Failing(check, result, Wanted(Identity.of(result, evidence), result.job.triggers))
        for result in results
        for evidence in result.evidence
        if (check := by_name.get(evidence.subject.name))
    ]


def _histories(
    failing: list[_Failing], selection: Selection, target: Target, reader: Reader, cache: RunCache
) -> dict[str, _History]:
    """A merged result builds on the target's newest commit, and the head on an older one."""
    by_merge: dict[Pipeline | None, list[_Failing]] = {}
    for each in failing:
        pipeline = each.result.assignment.listing.pipeline
        by_merge.setdefault(pipeline if pipeline.is_merged_result else None, []).append(each)
    named: dict[str, _History] = {}
    for merge, alike in by_merge.items():
        histories = {each.wanted: _History() for each in alike}
        try:
            if merge:
                base = merge_parents(reader.project.of(merge.project_id), merge, cache)[0]
            else:
                base = reader.project.merge_requests.base_of(target.mr, selection.commit)
            _read_back(histories, base, target, reader)
        except TokenError:
            raise
        except (ConfigError, GitLabError) as error:
            for history in histories.values():
                history.gap = str(error)
                history.transient |= _may_go_away(error)
        named |= {each.check.name: histories[each.wanted] for each in alike}
    return named


def _read_back(
    histories: dict[Wanted, _History], base: str, target: Target, reader: Reader
) -> None:
    most = target.settings.baseline.pipelines
    pipelines = pipelines_up_to(reader.project, target.mr.target_branch, base, most)
    for pipeline in pipelines:
        for wanted, run in reader.runs_in(reader.listing(pipeline), histories):
            histories[wanted].runs.append(run)
            histories[wanted].transient |= run.transient
    for history in histories.values():
        if pipelines and not history.runs:
            history.gap = f"The job is not in its last {count(len(pipelines), 'pipeline')}."


def _may_go_away(error: Exception) -> bool:
    return is_transient(error) and not isinstance(error, OverBudget)


def _beside_target(check: Check, history: _History, branch: str) -> Check:
    if not history.runs:
        return replace(check, why_cause=history.gap and on_target.unknown(branch, history.gap))
    runs = [run.check for run in history.runs]
    likeness = baseline.likeness(check, runs)
    check = replace(check, metrics=[baseline.with_target(m, runs) for m in check.metrics])
    if likeness.kind == "inherited":
        first = next(run for run in history.runs if run.check is likeness.runs[-1])
        is_oldest_read = first is history.runs[-1]
        sentence = on_target.inherited(branch, first.pipeline.id, or_earlier=is_oldest_read)
        check = replace(check, cause="inherited")
    elif likeness.kind == "flaky":
        sentence = on_target.flaky(branch, likeness)
        check = replace(check, cause="flaky")
    else:
        sentence = on_target.unlike(branch, check, runs[0], likeness)
    if history.gap:
        sentence += f" Older runs were not read. {history.gap}"
    return replace(check, why_cause=sentence)


def _excused(check: Check, result: Result, history: _History) -> Check:
    """An excuse for the numbers is none for a job that fails only here, or for a guess."""
    fails_only_here = result.job.status == "failed" and history.runs[0].job.status != "failed"
    has_no_golden = not any(metric.compared for metric in check.metrics)  # only a bound failed
    if fails_only_here or has_no_golden or history.transient:
        return check
    return conclusion.excused(check)


def _newest_used(histories: dict[str, _History]) -> PipelineInfo | None:
    newest = (history.runs[0] for history in histories.values() if history.runs)
    used = [run.pipeline for run in newest if run.check.status in ("pass", "fail")]
    if not used:
        return None
    pipeline = max(used, key=lambda each: each.id)
    return PipelineInfo(pipeline.id, pipeline.url, pipeline.sha)
