"""For each failing check, read its job's other attempts and the target branch's runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.errors import ConfigError, GitLabError, OverBudget, TokenError, is_transient
from bot.gitlab import Pipeline
from bot.judge.check import conclude_all
from bot.judge.other_runs import OnTarget, OtherRuns, TargetRun
from bot.model import PipelineInfo
from bot.pipelines.branch_runs import BUDGET, Reader, pipelines_up_to
from bot.pipelines.commits import merge_parents
from bot.pipelines.facts import Facts
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import CheckId, Selection
from bot.pipelines.target import Target
from bot.text import count

_MOST_ATTEMPTS = 3  # that are read of one job


class _Failing(NamedTuple):
    name: str
    id: CheckId
    result: Result


def with_other_runs(facts: Facts, target: Target | None, part: Part) -> Facts:
    """With no target, as for a branch's own pipeline, only other attempts count."""
    failing, selection = _failing(facts), facts.selection
    if not failing:
        return facts
    reader = Reader(target.project if target else selection.newest.project, part)
    complete, attempts = True, dict(facts.context.other_runs.attempts)
    try:
        passed = _passed_in_other_attempts([each.result for each in failing], selection, reader)
    except TokenError:
        raise
    except GitLabError as error:
        complete, passed = not _may_go_away(error), set()
    for each in failing:
        attempts[each.name] = attempts[each.name]._replace(another_passed=each.id in passed)
    others = OtherRuns(attempts)
    if target and target.settings.baseline.pipelines:
        on_target = _on_target(failing, selection, target, reader)
        complete = complete and not any(each.transient for each in on_target.values())
        lets_pass = target.settings.baseline.inherited == "pass"
        others = OtherRuns(attempts, on_target, target.mr.target_branch, lets_pass)
    return replace(facts, context=replace(facts.context, other_runs=others), causes_known=complete)


def _failing(facts: Facts) -> list[_Failing]:
    """A broken run is broken whatever other runs did, so it is not looked up."""
    names = {c.name for c in facts.concluded.checks if c.status == "fail" and c.cause != "broken"}
    return [
        _Failing(evidence.subject.name, result.id_of(evidence), result)
        for result in facts.results
        for evidence in result.evidence
        if evidence.subject.name in names
    ]


def _passed_in_other_attempts(
    results: Sequence[Result], selection: Selection, reader: Reader
) -> set[CheckId]:
    assignments = {}
    for result in results:
        for job in selection.other_attempts(result.assignment)[:_MOST_ATTEMPTS]:
            assignments[job.id, id(result.assignment.match)] = result.assignment._replace(job=job)
    counted = {
        listing: replace(listing, project=reader.project.of(listing.project.id))
        for listing in {each.listing for each in assignments.values()}
    }
    rebound = [each._replace(listing=counted[each.listing]) for each in assignments.values()]
    read, _ = reader.results_of(rebound, keep=BUDGET * 2 // 3)
    pairs = [(result, evidence) for result in read for evidence in result.evidence]
    # Its job may have failed for another reason. Only the metrics count here.
    checks = conclude_all(replace(evidence, job_failed=False) for _, evidence in pairs).checks
    return {
        result.id_of(evidence)
        for (result, evidence), check in zip(pairs, checks, strict=True)
        if check.status == "pass"
    }


def _on_target(
    failing: list[_Failing], selection: Selection, target: Target, reader: Reader
) -> dict[str, OnTarget]:
    """A merged result builds on the target's newest commit, and the head on an older one."""
    by_merge: dict[Pipeline | None, list[_Failing]] = {}
    for each in failing:
        pipeline = each.result.assignment.listing.pipeline
        by_merge.setdefault(pipeline if pipeline.is_merged_result else None, []).append(each)
    by_name: dict[str, OnTarget] = {}
    for merge, alike in by_merge.items():
        by_id = {each.id: OnTarget() for each in alike}
        try:
            if merge:
                base = merge_parents(reader.project.of(merge.project_id), merge)[0]
            else:
                base = reader.project.merge_requests.base_of(target.mr, selection.commit)
            _read_back(by_id, base, target, reader)
        except TokenError:
            raise
        except (ConfigError, GitLabError) as error:
            for on_target in by_id.values():
                on_target.gap = str(error)
                on_target.transient |= _may_go_away(error)
        by_name |= {each.name: by_id[each.id] for each in alike}
    return by_name


def _read_back(by_id: dict[CheckId, OnTarget], base: str, target: Target, reader: Reader) -> None:
    most = target.settings.baseline.pipelines
    pipelines = pipelines_up_to(reader.project, target.mr.target_branch, base, most)
    for pipeline in pipelines:
        info = PipelineInfo(pipeline.id, pipeline.url, pipeline.sha)
        for check_id, run in reader.runs_in(reader.list_jobs(pipeline), by_id):
            by_id[check_id].runs.append(TargetRun(info, run.check, run.job.status == "failed"))
            by_id[check_id].transient |= run.transient
    for on_target in by_id.values():
        if pipelines and not on_target.runs:
            on_target.gap = f"The job is not in its last {count(len(pipelines), 'pipeline')}."


def _may_go_away(error: Exception) -> bool:
    return is_transient(error) and not isinstance(error, OverBudget)
