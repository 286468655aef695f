"""Failures on a merge request's earlier commits.

Each stays until its job runs again, or until its numbers become the golden.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.config import Config, Match
from bot.errors import Forbidden, GitLabError, NotFound
from bot.gitlab import Job
from bot.judge.check import Evidence, Subject, conclude_all
from bot.judge.other_runs import OtherRuns
from bot.judge.report import Context
from bot.judge.speed import has_doubts
from bot.model import Check
from bot.pipelines.attempts import unless_attempts_disagree
from bot.pipelines.commits import MOST_PIPELINES, MergeRequestPipelines
from bot.pipelines.facts import Facts, attempts_of, remembered_passes
from bot.pipelines.goldens import changed_between, goldens_of
from bot.pipelines.jobs import Carried, PipelineJobs
from bot.pipelines.merges import select_among
from bot.pipelines.other_runs import with_other_runs
from bot.pipelines.part import Part
from bot.pipelines.peers import beside_peers
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Assignment, CheckId, Selection, Trigger, newest_results
from bot.pipelines.target import Target


class Failure(NamedTuple):
    job_key: tuple[str, ...]
    job_id: int
    name: str
    golden: str | None  # None if it had none
    commit: str
    url: str
    pipeline: int = 0
    shared: bool = False  # another job had its golden too, or for want of one, its name
    skipped: bool = False  # it has no result: a job before it failed, or it was cancelled
    cancelled: bool = False
    in_part: bool = False  # it passed, but left something unchecked with which no report passes
    is_trigger: bool = False  # it started no child, so it stands for the jobs that would be there
    accepted_at: str = ""  # a commit with whose golden it passes; another golden opens it again

    @property
    def chain(self) -> tuple[str, ...]:
        """The trigger jobs above it, and its own name."""
        return *self.job_key[:-2], self.job_key[-1]

    @property
    def fate(self) -> str:
        if self.cancelled:
            return "was cancelled"
        if self.skipped:
            return "was skipped after a failure"
        return "was checked only in part" if self.in_part else "failed"


class Earlier(NamedTuple):
    """What the last report knew, so that older artifacts need not be read again, or still exist."""

    failures: Sequence[Failure] = ()
    commit: str = ""
    until: int = 0  # when the last job that it knew of ended
    watched: tuple[int, ...] = ()  # earlier pipelines in whose children something may yet happen
    passed: frozenset[int] = frozenset()  # the report's jobs that passed with nothing to remark


class _Verdict(NamedTuple):
    of: Failure  # as it is kept, if it is one
    failed: bool


def earlier_listings(
    pipelines: MergeRequestPipelines, commit: str, known: Earlier
) -> dict[str, list[PipelineJobs]]:
    """List the pipelines of other commits that may hold news, by commit and newest first."""
    listings: dict[str, list[PipelineJobs]] = {}
    for pipeline in pipelines.pipelines[:MOST_PIPELINES]:
        # A child leaves no sign on its parent, so the last report's pipelines are always read.
        untouched = pipeline.updated_ms <= known.until and pipeline.id not in known.watched
        if untouched and known.commit == commit:
            continue
        tested = pipelines.commit_of(pipeline)
        if tested in (None, commit) or (untouched and tested != known.commit):
            continue
        if tested and (listing := pipelines.listing(pipeline)):
            listings.setdefault(tested, []).append(listing)
    return listings


def last_end(listings: Sequence[PipelineJobs]) -> int:
    """Tell when the last job ended that can open or end a failure."""
    ends = [job.finished_ms for listing in listings for job, _ in listing.matched]
    ends += [
        job.finished_ms for each in listings for job in each.childless if job.status == "canceled"
    ]
    blockers = [listing.blocker_of(job) for listing in listings for job in listing.reported]
    return max([0, *ends, *(blocker.finished_ms for blocker in blockers if blocker)])


def to_watch(listings: Sequence[PipelineJobs], failures: Sequence[Failure]) -> tuple[int, ...]:
    failing = {failure.pipeline for failure in failures}
    parents = (listing for listing in listings if listing.children)
    return tuple(s.pipeline.id for s in parents if s.pipeline.id in failing or not s.settled)


def passes_that_hold(selection: Selection, known: Earlier) -> list[Result]:
    """A pass whose artifacts have expired holds only for the golden that it passed."""
    passes = remembered_passes(selection, known.passed)
    if not passes:
        return []
    changed = _changed_since(known.commit, selection)
    return [p for p in passes if changed is not None and not p.match.goldens_among(changed)]


def _changed_since(commit: str, selection: Selection) -> set[str] | None:
    """Return None if the commit is gone."""
    roots = {root for s in selection.listings if s.config for root in s.config.golden_roots}
    try:
        return changed_between(selection.newest.project, commit, selection.commit, roots)
    except (Forbidden, NotFound):
        return None


def with_open_failures(
    facts: Facts,
    earlier: dict[str, list[PipelineJobs]],
    known: Earlier,
    pipelines: MergeRequestPipelines | None,
    target: Target,
) -> tuple[Facts, list[Failure]]:
    """Bring the known failures up to date. Also return them all, with the report's own."""
    selection = facts.selection
    checks = facts.weighed_checks
    current = list(_verdicts(selection, facts.results, selection.assignments, checks))
    current += _owed_triggers(selection.commit, selection.childless)
    settled = {_id(result.assignment) for result in facts.results if _is_verdict(result)}
    batches, complete = [], facts.complete
    for commit, listings in earlier.items():
        before = select_among(commit, listings)
        # A job may have run on several commits. The newest comes first, and settles it.
        open_yet = [a for a in before.assignments if a.match.open_captures or _id(a) not in settled]
        settled.update(_id(each) for each in open_yet if each.job.has_result)
        news = [each for each in open_yet if _ended_ms(each) > known.until]
        unread = [each for each in news if each.job.has_result]
        read = read_results(unread)
        results = newest_results([result for of_job in read for result in of_job])
        checks, is_whole = _judged(before, results, target, facts.part)
        triggers = [each for each in before.childless if _ended_ms(each) > known.until]
        batches.append(
            [*_verdicts(before, results, news, checks), *_owed_triggers(commit, triggers)]
        )
        complete = complete and is_whole
    failures = list(known.failures)
    for batch in reversed(batches):
        failures = _updated(failures, batch)
    own = [verdict.of for verdict in current if verdict.failed or verdict.of.accepted_at]
    # A failure whose artifacts have expired is not ended by the same job's pass on other code.
    lost = {r.job.id for r in facts.results if r.job.has_result and not _is_verdict(r)}
    older = [
        failure
        for failure in failures
        if failure.job_id in lost or not any(_ends(verdict.of, failure) for verdict in current)
    ]
    # A cancelled job is owed, unless it is now left to a person whether it runs.
    jobs = (job for listing in selection.listings for job in listing.reported)
    manual = {job.key for job in jobs if job.status == "manual"}
    older = [failure for failure in older if not (failure.cancelled and failure.job_key in manual)]
    older = _with_goldens(older, selection)
    owed = [failure for failure in older if not _has_check(failure, facts)]
    if pipelines:
        judged, is_whole = _by_new_goldens(owed, selection, pipelines, target, facts.part)
        older, complete = [judged.get(each, each) for each in older], complete and is_whole
        owed = [judged.get(each, each) for each in owed]
    owed = [failure for failure in owed if not failure.accepted_at]
    ran = [failure for failure in owed if not failure.skipped]
    owed = [f for f in owed if not (f.skipped and any(_ends(other, f) for other in ran))]
    goldens, context = {failure.golden for failure in owed}, facts.context
    context = replace(
        context,
        open_failures=list(_evidence_of(owed, {check.name for check in facts.concluded.checks})),
        unchecked=[e for e in context.unchecked if e.kind != "golden" or e.name not in goldens],
    )
    return replace(facts, context=context, complete=complete), [*older, *own]


def _judged(
    before: Selection, results: list[Result], target: Target, part: Part
) -> tuple[list[Check], bool]:
    """Judge as that commit's report would have. Also tell whether GitLab served it all."""
    concluded = conclude_all(each for result in results for each in result.evidence)
    checks = beside_peers(concluded.checks, results, before)
    is_whole = not any(result.transient for result in results)
    if not any(map(has_doubts, checks)):
        return checks, is_whole
    context = Context(other_runs=OtherRuns(attempts_of(before, results)))
    facts = Facts(before, results, concluded._replace(checks=checks), context)
    facts = with_other_runs(facts, target, part)
    return facts.weighed_checks, is_whole and facts.causes_known


def _by_new_goldens(
    failures: list[Failure],
    selection: Selection,
    pipelines: MergeRequestPipelines,
    target: Target,
    part: Part,
) -> tuple[dict[Failure, Failure], bool]:
    """Judge again those whose golden has changed. Also tell whether GitLab served them all."""
    changed_since = functools.cache(lambda commit: _changed_since(commit, selection))
    tested = {pipeline.id: pipeline for pipeline in pipelines.pipelines if not pipeline.on_train}
    judged, by_commit = {}, dict[str, list[Failure]]()
    for failure in failures:
        if failure.skipped or not failure.golden:
            continue
        changed = changed_since(failure.accepted_at or failure.commit)
        if changed is None or failure.golden in changed:
            judged[failure] = failure._replace(accepted_at="")
            pipeline = tested.get(failure.pipeline)
            if pipeline and (commit := pipelines.commit_of(pipeline)):
                by_commit.setdefault(commit, []).append(failure)
    is_whole = True
    for commit, of_commit in by_commit.items():
        over = Carried(commit, selection.commit, frozenset(f.golden or "" for f in of_commit))
        listings = [replace(each, carried=over) for each in pipelines.of_commit(commit)]
        before, jobs = select_among(commit, listings), {failure.job_id for failure in of_commit}
        read = read_results([each for each in before.ran if each.job.id in jobs])
        results = unless_attempts_disagree([each for of_job in read for each in of_job], before)
        checks, was_served = _judged(before, results, target, part)
        verdicts = list(_verdicts(before, results, [], checks))
        passed = {(v.of.job_id, v.of.golden) for v in verdicts if v.of.accepted_at}
        passed -= {(v.of.job_id, v.of.golden) for v in verdicts if v.failed}
        for failure in of_commit:
            if (failure.job_id, failure.golden) in passed:
                judged[failure] = failure._replace(accepted_at=selection.commit)
        is_whole = is_whole and was_served
    return judged, is_whole


def _id(assignment: Assignment) -> CheckId:
    return CheckId.of(assignment.job, assignment.match)


def _ended_ms(run: Assignment | Trigger) -> int:
    return (run.listing.blocker_of(run.job) or run.job).finished_ms


def _is_verdict(result: Result) -> bool:
    """Tell whether the result says anything of the job's code, as an expired artifact does not."""
    job = result.job
    if result.transient or not job.has_result:
        return False
    unread = any(evidence.error for evidence in result.evidence[:1])
    expired = job.is_past_expiry
    return job.status == "failed" or not (unread and expired)


def _verdicts(
    selection: Selection,
    results: list[Result],
    assignments: list[Assignment],
    checks: Sequence[Check],
) -> Iterator[_Verdict]:
    """Those of the `assignments` that were cancelled, or kept from running, count as failed."""
    by_name = {check.name: check for check in checks}
    named = [(a.job, a.match) for a in selection.assignments] + [(r.job, r.match) for r in results]
    takers = Counter(golden for _, golden in {(job.key, match.golden) for job, match in named})
    namesakes = Counter(key[-1] for key in {job.key for job, _ in named})

    @functools.cache
    def goldens_in(listing: PipelineJobs) -> set[str] | None:
        try:
            return set(goldens_of(listing, listing.config or Config()))
        except GitLabError:  # the account says so, and the verdict must get out all the same
            return None

    def record(
        assignment: Assignment, match: Match, *, failed: bool, in_part: bool = False
    ) -> _Verdict:
        listing, job, golden = assignment.listing, assignment.job, match.golden
        if failed and (goldens := goldens_in(listing)) is not None and golden not in goldens:
            golden = None
        shared = (takers[golden] if golden else namesakes[job.name]) > 1
        where = selection.commit, job.url, listing.pipeline.id
        name = assignment.name_of(match)
        failure = Failure(job.key, job.id, name, golden, *where, shared, not job.has_result)
        cancelled = (listing.blocker_of(job) or job).status == "canceled"
        if not failed and listing.carried and golden in listing.carried.goldens:
            failure = failure._replace(accepted_at=listing.carried.to)
        return _Verdict(failure._replace(cancelled=cancelled, in_part=in_part), failed)

    for result in filter(_is_verdict, results):
        own = [by_name[evidence.subject.name] for evidence in result.evidence]
        is_let_through = any(check.status == "pass" and check.cause for check in own)
        job_failed = result.job.status == "failed" and not is_let_through
        failed = job_failed or any(check.status in ("fail", "error") for check in own)
        in_part = not failed and result.leaves_unchecked(*result.evidence)
        yield record(result.assignment, result.match, failed=failed or in_part, in_part=in_part)
    for each in assignments:
        if each.job.status == "canceled" or each.listing.blocker_of(each.job):
            yield record(each, each.match, failed=True)


def _owed_triggers(commit: str, triggers: Sequence[Trigger]) -> Iterator[_Verdict]:
    """Only one that a suite names is known to hold tests."""
    for listing, job, label in triggers:
        where = commit, job.url, listing.pipeline.id
        owed = Failure(job.key, job.id, label, None, *where, skipped=True, is_trigger=True)
        ended = (listing.blocker_of(job) or job).status
        if ended == "canceled" and listing.config and listing.config.names_trigger(owed.chain):
            yield _Verdict(owed._replace(cancelled=True), failed=True)


def _ends(run: Failure, failure: Failure) -> bool:
    """Tell whether `run` is of the same test, whose job may have been moved or renamed since."""
    if run.skipped and not failure.skipped:
        return False
    if failure.is_trigger:
        return run.chain[: len(failure.chain)] == failure.chain
    if failure.golden and run.golden != failure.golden:
        return False
    *triggers, _, name = failure.job_key
    if run.job_key[-1] == name and list(run.job_key[:-2]) == triggers and not failure.shared:
        return True
    if failure.shared or run.commit == failure.commit:
        return run.job_key == failure.job_key
    return bool(failure.golden) or run.job_key[-1] == name


def _is_later(one: Failure, other: Failure) -> bool:
    """A retry on an earlier commit says nothing of a later commit."""
    if one.commit == other.commit:
        return one.job_id >= other.job_id
    return one.pipeline > other.pipeline


def _is_retry(run: Failure, failure: Failure) -> bool:
    return _ends(run, failure) and run.pipeline == failure.pipeline and run.job_id > failure.job_id


def _updated(failures: list[Failure], verdicts: list[_Verdict]) -> list[Failure]:
    def is_ended(failure: Failure, run: Failure) -> bool:
        return _is_retry(run, failure) or (_ends(run, failure) and _is_later(run, failure))

    kept = [f for f in failures if not any(is_ended(f, verdict.of) for verdict in verdicts)]
    # A retry passes by its own commit's golden, and has yet to be judged by the refreshed one.
    accepted = [failure for failure in failures if failure.accepted_at]
    new = (v.of for v in verdicts if v.failed or any(_is_retry(v.of, f) for f in accepted))
    return [*kept, *(each for each in new if not any(_stands_for(f, each) for f in kept))]


def _stands_for(known: Failure, new: Failure) -> bool:
    """A later run that never happened stays owed, even if a refresh ends the known failure."""
    return _ends(known, new) and not (new.skipped and _is_later(new, known))


def _with_goldens(failures: list[Failure], selection: Selection) -> list[Failure]:
    """Drop those whose golden is gone, or that had none and whose job no suite takes any more."""
    config, listing = selection.config, selection.newest
    if config is None or not failures:
        return failures
    goldens = set(goldens_of(listing, config))

    def is_open(failure: Failure) -> bool:
        if failure.is_trigger:
            return config.names_trigger(failure.chain)
        if failure.golden:
            return failure.golden in goldens
        *triggers, stage, job = failure.job_key
        return bool(config.matches(job, stage, triggers))

    return list(filter(is_open, failures))


def _has_check(failure: Failure, facts: Facts) -> bool:
    def is_about(job: Job, match: Match) -> bool:
        same_golden = failure.golden is None or match.golden in (None, failure.golden)
        return job.key == failure.job_key and same_golden

    if failure.is_trigger:
        started = (job for each in facts.selection.listings for job in each.triggers)
        return any(job.key == failure.job_key and not job.not_run for job in started)
    stopped = (a for a in facts.selection.assignments if a.listing.blocker_of(a.job))
    return any(is_about(r.job, r.match) for r in facts.results) or any(
        is_about(assignment.job, assignment.match) for assignment in stopped
    )


def _evidence_of(owed: Sequence[Failure], names: set[str]) -> Iterator[Evidence]:
    """`names` are those of the checks that the report has."""
    for failure in owed:
        commit = failure.commit[:8]
        name = f"{failure.name} ({commit})" if failure.name in names else failure.name
        names.add(name)
        subject = Subject(name, failure.job_key[-1], failure.golden, failure.url)
        problem = f"It {failure.fate} on commit `{commit}`, and has not run since."
        problem += " Run the job again."
        if failure.golden is None:
            problem += " If it is gone, put it in the suite's `exclude`."
        yield Evidence(subject, error=problem)
