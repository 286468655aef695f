"""What fails in the results that count for a watched branch."""

from dataclasses import replace
from typing import NamedTuple

from bot.config.schema import RefreshConfig
from bot.errors import GitLabError
from bot.gitlab import Job
from bot.judge.causes import lead
from bot.model import Check
from bot.pipelines.facts import Facts, facts_of, read, with_comment_command
from bot.pipelines.jobs import digest
from bot.pipelines.other_runs import with_other_runs
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import KEY_LENGTH, CheckId, Selection, newest_results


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


class Judged(NamedTuple):
    failing: list[Failing]  # newest first
    checks: set[str]  # the keys of all that have a result, good or bad


def judge_branch(
    selections: list[Selection], known: list[Result], part: Part, refresh: RefreshConfig
) -> Judged:
    """Each pipeline gets a report of its own, since a refresh takes one pipeline."""
    results = newest_results([r for each in selections for r in read(each, known=known)])
    failing = []
    for selection in selections:
        own = [result for result in results if result.assignment.listing is selection.newest]
        facts = facts_of(selection, own, part)
        if not facts.complete:  # it must neither open the issue nor close it
            raise GitLabError(f"Pipeline {selection.newest.pipeline.id} could not be read in full.")
        facts = with_comment_command(with_other_runs(facts, None, part), refresh)
        facts = replace(facts, context=replace(facts.context, by_checks_alone=True))
        if failures := _failures_of(facts):
            failing.append(Failing(facts, failures))
    # A job that gave no result has one check for them all, which any later run replaces.
    as_a_whole = {CheckId.of(result.job, result.assignment.match).key for result in results}
    keys = {result.id_of(each).key for result in results for each in result.evidence}
    return Judged(failing, keys | as_a_whole)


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
