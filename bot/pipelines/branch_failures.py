"""What fails in the results that count for a watched branch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from bot.config.schema import RefreshConfig
from bot.errors import GitLabError
from bot.gitlab import Job, Pipeline, Project
from bot.judge.causes import lead
from bot.judge.check import conclude_all
from bot.judge.report import Context
from bot.judge.speed import slow_for_long
from bot.model import Check, PipelineInfo, Report
from bot.model.watch import Began
from bot.pipelines.creep import with_versions
from bot.pipelines.environments import beside_last_good
from bot.pipelines.facts import Facts, facts_of, read, with_comment_command
from bot.pipelines.gaps import Gap
from bot.pipelines.jobs import PipelineJobs, digest
from bot.pipelines.other_runs import with_other_runs
from bot.pipelines.part import Part
from bot.pipelines.peers import beside_peers
from bot.pipelines.results import Result
from bot.pipelines.select import KEY_LENGTH, CheckId, Selection, newest_results, select_one


def check_of(failure_key: str) -> str:
    return failure_key[:KEY_LENGTH]


class Failure(NamedTuple):
    """One metric of one check that fails, or with no metric a check that could not be compared."""

    check: Check
    id: CheckId
    metric: str | None
    job: Job

    @property
    def check_key(self) -> str:
        return self.id.key

    @property
    def key(self) -> str:
        return self.check_key + digest(self.metric)[:6]

    @property
    def leads(self) -> bool:
        return self.metric is None or self.metric == lead(self.check.at_fault).name


class Failing(NamedTuple):
    facts: Facts  # of one pipeline
    failures: list[Failure]
    gap: Gap | None = None

    @property
    def pipeline(self) -> Pipeline:
        return self.facts.selection.newest.pipeline


class Judged(NamedTuple):
    failing: list[Failing]
    checks: set[str]  # the keys of all that have a result, good or bad
    still_slow: set[str]  # the keys of failures that pass only because recent runs were as slow


def judge_branch(
    selections: list[Selection],
    whole: list[PipelineJobs],
    known: list[Result],
    part: Part,
    refresh: RefreshConfig,
) -> Judged:
    """Each pipeline gets a report of its own, since a refresh takes one pipeline."""
    results = newest_results([r for each in selections for r in read(each, known=known)])
    by_id = {listing.pipeline.id: listing for listing in whole}
    failing, failed, still_slow = [], set[tuple[str, CheckId]](), set[str]()
    # A failure is shown once, and from the branch's own pipeline if one has it.
    for selection in sorted(selections, key=lambda each: not each.newest.pipeline.is_branchs_own):
        own = [result for result in results if result.assignment.listing is selection.newest]
        own = [r for r in own if (selection.commit, CheckId.of(r.job, r.match)) not in failed]
        if not own:
            continue
        facts = facts_of(selection, own, part)
        every_job = select_one(by_id[selection.newest.pipeline.id])
        checks = beside_peers(facts.concluded.checks, own, every_job)
        facts = replace(facts, concluded=facts.concluded._replace(checks=checks))
        facts = with_comment_command(with_other_runs(facts, None, part), refresh)
        if not (facts.complete and facts.causes_known):  # it must not open or close the issue
            raise GitLabError(f"Pipeline {selection.newest.pipeline.id} could not be read in full.")
        facts = replace(facts, context=replace(facts.context, by_checks_alone=True))
        still_slow |= _still_slow(facts)
        if failures := _failures_of(facts):
            failing.append(Failing(facts, failures))
            failed.update((selection.commit, failure.id) for failure in failures)
    # A job that gave no result has one check for them all, which any later run replaces.
    as_a_whole = {CheckId.of(result.job, result.assignment.match).key for result in results}
    keys = {result.id_of(each).key for result in results for each in result.evidence}
    return Judged(failing, keys | as_a_whole, still_slow)


def with_gaps(failing: list[Failing], gaps: list[Gap], part: Part) -> list[Failing]:
    """Add each gap to the report of its pipeline, and put the newest pipeline first."""
    by_id = {each.pipeline.id: each for each in failing}
    for gap in gaps:
        pipeline = gap.listing.pipeline
        context = Context([PipelineInfo(pipeline.id, pipeline.url, pipeline.sha)], part.name)
        empty = Facts(Selection(pipeline.sha, [gap.listing], [], []), [], conclude_all([]), context)
        facts, failures, _ = by_id.get(pipeline.id, Failing(empty, []))
        facts = replace(facts, context=replace(facts.context, open_failures=gap.problems))
        by_id[pipeline.id] = Failing(facts, failures, gap)
    return [by_id[number] for number in sorted(by_id, reverse=True)]


def explained(failing: Failing, began: Mapping[str, Began], project: Project, part: Part) -> Report:
    """Add what else changed when each failure began, and how far its number has come."""
    facts, checks = failing.facts, failing.facts.report.checks
    by_check = {each.check.name: began[each.key] for each in failing.failures if each.leads}
    facts = beside_last_good(facts, checks, by_check, project, part)
    return with_versions(facts, checks, project, failing.pipeline.sha, {}).report


def _failures_of(facts: Facts) -> list[Failure]:
    by_name = {check.name: check for check in facts.report.checks}
    failures = []
    for result in facts.results:
        for evidence in result.evidence:
            check = by_name.get(evidence.subject.name)
            if check and check.status in ("fail", "error"):
                check_id = result.id_of(evidence)
                names: list[str | None] = list(dict.fromkeys(m.name for m in check.at_fault))
                failures += [Failure(check, check_id, name, result.job) for name in names or [None]]
    return failures


def _still_slow(facts: Facts) -> set[str]:
    checks = {check.name: check for check in facts.report.checks if check.status == "pass"}
    return {
        Failure(check, result.id_of(evidence), name, result.job).key
        for result in facts.results
        for evidence in result.evidence
        if (check := checks.get(evidence.subject.name))
        for name in slow_for_long(evidence.metrics, check.metrics)
    }
