"""The results of a selection and all that is known around them. Its report follows from these."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, get_args

from bot.config.schema import RefreshConfig, RegressionsConfig, Role
from bot.errors import ConfigError
from bot.judge.check import Concluded, Evidence, conclude_all
from bot.judge.commands import Command
from bot.judge.other_runs import Attempts, OtherRuns, weighed
from bot.judge.report import Context, judge
from bot.model import Check, Report
from bot.pipelines.account import account_of, without_results
from bot.pipelines.part import WHOLE, Part
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Assignment, Selection, newest_results
from bot.pipelines.target import Target

Progress = Callable[[int, int], None]  # jobs read, of how many
ANSWER_JOB = "mrbot-answer"
GIVEN_CONFIG = "This is judged by a config given with `--config`."
_EXPIRED = "It passed in an earlier report, and its artifacts have expired since."


@dataclass(frozen=True)
class Facts:
    """Each step that learns more makes new ones, so they can serve several merge requests."""

    selection: Selection
    results: list[Result]
    concluded: Concluded
    context: Context
    complete: bool = True  # False if GitLab failed on some of it, so it is worth reading again
    causes_known: bool = True  # False if it failed on the other runs, which costs only the causes
    part: Part = WHOLE

    @cached_property
    def report(self) -> Report:
        return judge(self.concluded, replace(self.context, partly_read=not self.complete))

    @property
    def weighed_checks(self) -> list[Check]:
        """These are the report's own checks, with what the other runs say of them."""
        return weighed(self.concluded.checks, self.context.other_runs)

    def with_notes(self, *notes: str) -> Self:
        return replace(self, context=replace(self.context, notes=[*self.context.notes, *notes]))


def read(
    selection: Selection,
    *,
    known: Sequence[Result] = (),
    progress: Progress | None = None,
    keeps_numbers: Callable[[Assignment], bool] = lambda assignment: False,
) -> list[Result]:
    """`known` are results that were read a moment ago, and need no second download."""

    def key(assignment: Assignment) -> tuple[object, ...]:
        job, match = assignment.job, assignment.match
        goldens_at = carried.to if (carried := assignment.listing.carried) else None
        return job.id, job.status, assignment.job_label, id(match.suite), match.golden, goldens_at

    current = {key(assignment): assignment for assignment in selection.ran}
    by_key: dict[object, list[Result]] = {}
    for result in known:
        if assignment := current.get(key(result.assignment)):
            by_key.setdefault(key(assignment), []).append(replace(result, assignment=assignment))
    unread = [assignment for assignment in selection.ran if key(assignment) not in by_key]
    for done, results in enumerate(read_results(unread, keeps_numbers=keeps_numbers), 1):
        by_key[key(results[0].assignment)] = results
        if progress:
            progress(done, len(unread))
    return newest_results([result for each in selection.ran for result in by_key[key(each)]])


def facts_of(selection: Selection, results: list[Result], part: Part = WHOLE) -> Facts:
    """Add what was not checked, and how often each job ran. That reads no archive."""
    selection = selection.within({result.assignment.listing.pipeline.id for result in results})
    before, after = without_results(selection)
    evidence = [*before, *(each for result in results for each in result.evidence), *after]
    context, accounted = account_of(selection, results, evidence)
    context = replace(
        context, name=part.name, other_runs=OtherRuns(attempts_of(selection, results))
    )
    complete = accounted and not any(result.transient for result in results)
    facts = Facts(selection, results, conclude_all(evidence), context, complete, part=part)
    return facts.with_notes(GIVEN_CONFIG) if part.given_config else facts


def attempts_of(selection: Selection, results: list[Result]) -> dict[str, Attempts]:
    return {
        each.subject.name: Attempts(
            1 + len(result.job.earlier),
            job_failed=result.job.status == "failed",
            another_failed=any(
                job.status == "failed" for job in selection.other_attempts(result.assignment)
            ),
        )
        for result in results
        for each in result.evidence
    }


def clean_passes(facts: Facts) -> frozenset[int]:
    """List the jobs of which nothing is lost if only the word `pass` is kept."""
    report = facts.report
    blocking = {entry.check for entry in report.unchecked if entry.strict}
    doubtful = {check.url for check in report.under_target_rules}
    for check in report.checks:
        all_hold = check.status == "pass" and all(metric.passed for metric in check.metrics)
        gated = not check.metrics or any(metric.gate for metric in check.metrics)
        if not (all_hold and gated) or check.name in blocking:
            doubtful.add(check.url)
    compared = (result.job for result in facts.results if result.evidence)
    return frozenset(job.id for job in compared if job.url not in doubtful)


def remembered_passes(selection: Selection, passed: Collection[int]) -> list[Result]:
    """A pass that a report has shown stays one when its job's artifacts expire."""
    results = []
    for assignment in selection.ran:
        if assignment.job.id in passed and assignment.job.archive_size is None:
            result = Result(assignment, assignment.match)
            evidence = Evidence(result.subject, notes=[_EXPIRED], passed_before=True)
            results.append(result.settle(evidence))
    return results


def with_local_command(facts: Facts, *where: str) -> Facts:
    config = ["--config", given.path] if (given := facts.part.given_config) else []
    words = ["mrbot", "refresh", "--local", *_arguments(facts), *config, *where]
    command = Command(shlex.join(words), is_local=True)
    return replace(facts, context=replace(facts.context, command=command))


def with_patch(facts: Facts, url: str | None) -> Facts:
    """Link to the patch, where the command takes a checkout and a token."""
    command = facts.context.command
    if not (url and command and command.is_local):
        return facts
    return replace(facts, context=replace(facts.context, command=command._replace(patch_url=url)))


def with_comment_command(
    facts: Facts, refresh: RefreshConfig, answer_url: str | None = None
) -> Facts:
    higher = max(refresh.role, refresh.regressions.role, key=get_args(Role).index)
    command = Command(
        shlex.join(["/refresh-golden", *_arguments(facts)]),
        RegressionsConfig(role=refresh.role).demands,
        RegressionsConfig(role=higher, reason=refresh.regressions.reason).demands,
        answer_url,
    )
    return replace(facts, context=replace(facts.context, command=command))


def with_command_for(facts: Facts, target: Target) -> Facts:
    """Where a command in a comment would be refused, give the one that works instead."""
    project = target.project
    offered = {check.golden for check in facts.weighed_checks if check.refreshable}
    if offered and not (_may_push(target) and _would_be_taken(offered, facts, target)):
        where = ["--url", project.connection.url, "--project", project.full_path]
        return with_local_command(facts, *where)
    return with_comment_command(facts, target.settings.refresh, _answer_url(facts))


def _answer_url(facts: Facts) -> str | None:
    """Link to the pipeline, since only a job's newest attempt can be run again."""
    for listing in facts.selection.listings:
        if any(job.name == ANSWER_JOB and not job.triggers for job in listing.jobs):
            return listing.pipeline.url
    return None


def _would_be_taken(offered: set[str | None], facts: Facts, target: Target) -> bool:
    """Whoever answers must judge by the same config, and the target must know each golden."""
    part, newest = target.part, facts.selection.newest
    if part.given_config:
        in_repository = Part(part.name)
        target = Target.of(target.project, target.mr, in_repository)
        try:
            theirs = in_repository.config_at(newest.project, newest.pipeline.sha)
        except ConfigError:
            theirs = None
        is_same = theirs is not None and theirs.file == part.given_config.file
        if not (is_same or part.answers_commands):
            return False
    if target.config is None:
        return target.config_error is None
    return all(
        target.config.calls_golden(path, job.name, job.stage, job.triggers)
        for job, path in ((result.job, result.match.golden) for result in facts.results)
        if path and path in offered
    )


def _arguments(facts: Facts) -> list[str]:
    """Name the pipelines, so that a newer one cannot stand in for those that were read."""
    words = []
    for listing in facts.selection.contributing:
        words += ["--pipeline", str(listing.pipeline.id)]
    return [*words, "--name", facts.context.name] if facts.context.name else words


def _may_push(target: Target) -> bool:
    if target.mr.from_fork:
        return False
    branch = target.project.repository.branch(target.mr.source_branch)
    return branch is None or (branch.can_push and not branch.protected)
