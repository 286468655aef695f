"""Read each job's other attempts, and the target branch's runs of what fails or is in doubt."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from bot.errors import ConfigError, GitLabError, TokenError, is_worth_another_look_up
from bot.gitlab import Job, Pipeline, Project
from bot.judge.check import conclude_all
from bot.judge.likeness import is_sound
from bot.judge.other_runs import Attempt, Attempts, Listed, OnTarget, OtherRuns, TargetRun
from bot.judge.speed import has_doubts, is_slower
from bot.model import Check, PipelineInfo
from bot.pipelines.branch_runs import BUDGET, Reader, pipelines_up_to, states_of
from bot.pipelines.commits import merge_parents
from bot.pipelines.facts import Facts
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import CheckId, Selection
from bot.pipelines.target import Target
from bot.text import count

_MOST_ATTEMPTS = 3  # that are read of one job
_MOST_PASSING = 40  # checks that are looked up for a speed alone
_FOR_ENVIRONMENTS = 100  # requests
_BY_HAND = ("web", "api", "trigger", "pipeline")
_RUNNING = ("created", "waiting_for_resource", "preparing", "pending", "running")
_NONE_OF_ITS_OWN = "It has no pipeline of a push or a schedule, and others may be experiments."


class _Own(NamedTuple):
    check: Check
    id: CheckId
    result: Result


def with_other_runs(facts: Facts, target: Target | None, part: Part) -> Facts:
    """With no target, as for a branch's own pipeline, its earlier runs count, for speed alone."""
    selection = facts.selection
    # A broken run is broken whatever other runs did, so it is not looked up.
    sound = {check.name: check for check in facts.concluded.checks if is_sound(check)}
    checks = [
        _Own(sound[evidence.subject.name], result.id_of(evidence), result)
        for result in facts.results
        for evidence in result.evidence
        if evidence.subject.name in sound and not evidence.passed_before
    ]
    if not checks:
        return facts
    spare = _FOR_ENVIRONMENTS if any(each.result.match.environment for each in checks) else 0
    reader = Reader(target.project if target else selection.newest.project, part, spare)
    attempts, complete = _with_attempts(
        facts.context.other_runs.attempts, checks, selection, reader
    )

    def is_wanted(check: Check) -> bool:
        every = [check, *(each.check for each in attempts[check.name].others)]
        return any(map(has_doubts, every)) or (target is not None and check.status == "fail")

    wanted = _within_reach([each for each in checks if is_wanted(each.check)])
    others = OtherRuns(attempts)
    if wanted and target and target.settings.baseline.pipelines:
        others = _on_target(others, wanted, selection, target, reader)
    elif wanted and not target:
        others = _on_own_branch(others, wanted, selection, reader)
    others = replace(others, requests_spent=reader.spent)
    complete = complete and not any(each.transient for each in others.on_target.values())
    return replace(facts, context=replace(facts.context, other_runs=others), causes_known=complete)


def _within_reach(checks: list[_Own]) -> list[_Own]:
    """A spread takes five runs, so read those of the slowest rather than three runs of all."""

    def slowdown(each: _Own) -> float:
        return max((abs(m.change or 0) for m in each.check.metrics if is_slower(m)), default=0)

    passing = sorted((each for each in checks if each.check.status == "pass"), key=slowdown)
    return [each for each in checks if each.check.status != "pass"] + passing[-_MOST_PASSING:]


def _with_attempts(
    known: Mapping[str, Attempts], checks: Sequence[_Own], selection: Selection, reader: Reader
) -> tuple[dict[str, Attempts], bool]:
    """Also tell whether reading them again would give no more."""
    try:
        read = _other_attempts([each.result for each in checks], selection, reader)
        complete = not any(result.transient for result in read)
    except TokenError:
        raise
    except GitLabError as error:
        read, complete = [], not is_worth_another_look_up(error)
    pairs = [(result, evidence) for result in read for evidence in result.evidence]
    by_id: dict[CheckId, list[tuple[Job, Check]]] = {}
    for (result, evidence), check in zip(
        pairs, conclude_all(e for _, e in pairs).checks, strict=True
    ):
        by_id.setdefault(result.id_of(evidence), []).append((result.job, check))
    pipeline_of = {
        attempt.id: listing.pipeline
        for listing in selection.listings
        for job in listing.jobs
        for attempt in (job, *job.earlier)
    }

    def attempt(job: Job, check: Check, own: Pipeline) -> Attempt:
        theirs = pipeline_of[job.id]
        by_hand = theirs != own and (theirs.source in _BY_HAND or own.source in _BY_HAND)
        return Attempt(check, job.status == "failed", by_hand)

    attempts = dict(known)
    for check, check_id, result in checks:
        own = result.assignment
        others = tuple(attempt(*each, own.listing.pipeline) for each in by_id.get(check_id, ()))
        unread = len(others) < len(selection.other_attempts(own))
        attempts[check.name] = attempts[check.name]._replace(others=others, unread=unread)
    return attempts, complete


def _other_attempts(
    results: Sequence[Result], selection: Selection, reader: Reader
) -> list[Result]:
    assignments = {}
    for result in results:
        for job in selection.other_attempts(result.assignment)[:_MOST_ATTEMPTS]:
            assignments[job.id, id(result.assignment.match)] = result.assignment._replace(job=job)
    counted = {
        listing: replace(listing, project=reader.project.of(listing.project.id))
        for listing in {each.listing for each in assignments.values()}
    }
    rebound = [each._replace(listing=counted[each.listing]) for each in assignments.values()]
    return reader.results_of(rebound, keep=BUDGET * 2 // 3)[0]


def base_of(own: Pipeline | None, selection: Selection, target: Target, project: Project) -> str:
    """A merged result builds on the target's newest commit, and the head on an older one."""
    if own and own.is_merged_result:
        return merge_parents(project.of(own.project_id), own)[0]
    return project.merge_requests.base_of(target.mr, selection.commit)


def _on_target(
    others: OtherRuns, wanted: list[_Own], selection: Selection, target: Target, reader: Reader
) -> OtherRuns:
    by_merge: dict[Pipeline | None, list[_Own]] = {}
    for each in wanted:
        pipeline = each.result.assignment.listing.pipeline
        by_merge.setdefault(pipeline if pipeline.is_merged_result else None, []).append(each)
    branch, baseline = target.mr.target_branch, target.settings.baseline
    by_name: dict[str, OnTarget] = {}
    listed, is_running = [], False
    for merge, alike in by_merge.items():
        by_id = {each.id: OnTarget() for each in alike}
        with _noting_gaps(by_id):
            base = base_of(merge, selection, target, reader.project)
            pipelines = pipelines_up_to(reader.project, branch, base, baseline.pipelines)
            listed.append(Listed(base, baseline.pipelines, states_of(pipelines)))
            is_running |= any(each.status in _RUNNING for each in pipelines)
            _read_back(by_id, base, pipelines, reader)
        by_name |= {each.check.name: by_id[each.id] for each in alike}
    return replace(
        others,
        on_target=by_name,
        branch=branch,
        lets_inherited_pass=baseline.inherited == "pass",
        listed=tuple(listed),
        target_is_running=is_running,
    )


def _on_own_branch(
    others: OtherRuns, wanted: list[_Own], selection: Selection, reader: Reader
) -> OtherRuns:
    own, config = selection.newest.pipeline, selection.config
    most = config.file.baseline.pipelines if config else 0
    if not most or own.merge_request_iid:
        return others
    by_id = {each.id: OnTarget() for each in wanted}
    with _noting_gaps(by_id):
        pipelines = pipelines_up_to(reader.project, own.ref, own.sha, 2 * most + 1)
        _read_back(by_id, own.sha, [each for each in pipelines if each.id < own.id][:most], reader)
    by_name = {each.check.name: by_id[each.id] for each in wanted}
    return replace(others, on_target=by_name, branch=own.ref, own_branch=True)


@contextmanager
def _noting_gaps(by_id: dict[CheckId, OnTarget]) -> Iterator[None]:
    try:
        yield
    except TokenError:
        raise
    except (ConfigError, GitLabError) as error:
        for on_target in by_id.values():
            on_target.gap = str(error)
            on_target.transient |= is_worth_another_look_up(error)


def _read_back(
    by_id: dict[CheckId, OnTarget], base: str, pipelines: list[Pipeline], reader: Reader
) -> None:
    own = [pipeline for pipeline in pipelines if pipeline.is_branchs_own]
    for on_target in by_id.values():
        on_target.base = base
    for pipeline in own:
        info = PipelineInfo(pipeline.id, pipeline.url, pipeline.sha)
        for check_id, run in reader.runs_in(reader.list_jobs(pipeline), by_id):
            by_id[check_id].runs.append(TargetRun(info, run.check, run.job.status == "failed"))
            by_id[check_id].transient |= run.transient
    absent = f"No suite compared the job in its last {count(len(own), 'pipeline')}."
    for on_target in by_id.values():
        if pipelines and not on_target.runs:
            on_target.gap = absent if own else _NONE_OF_ITS_OWN
