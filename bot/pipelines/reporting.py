"""From the results that stand for a commit to their report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bot.config import CONFIG_PATH, Config
from bot.errors import GitLabError, TokenError
from bot.gitlab import Job
from bot.judge import account
from bot.judge.check import Evidence, Subject, report_of
from bot.model import Coverage, PipelineInfo, Report, Unchecked
from bot.pipelines import attempts, goldens
from bot.pipelines.cache import RunCache
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Assignment, Selection, Trigger, newest_results
from bot.text import listed

Progress = Callable[[int, int], None]  # jobs read, of how many
NO_JOB = "was checked by no job"
_NO_TESTS = "If it runs no tests, put it in the suite's `exclude`."


@dataclass
class Reported:
    report: Report
    selection: Selection
    results: list[Result]
    complete: bool = True  # False if GitLab failed on some part, so it is worth making again
    causes_known: bool = True  # False if it failed on the other runs, which costs only the causes
    lacks_gate: bool = False  # the head does not pass, and GitLab refused the status that says so


def make_report(
    selection: Selection,
    cache: RunCache,
    progress: Progress | None = None,
    known: Sequence[Result] = (),
) -> Reported:
    """`known` are results that were read a moment ago, and need no second download."""
    results = newest_results(_results(selection, cache, progress, known))
    selection = selection.within({result.assignment.listing.pipeline.id for result in results})
    evidence = [each for result in results for each in result.evidence]
    report = report_of([*_of_configs(selection), *evidence, *_of_jobs_that_never_ran(selection)])
    attempts.add_attempts(report.checks, results, selection)
    infos = [_info(listing, selection.commit) for listing in selection.contributing]
    report.pipeline, report.other_pipelines = infos[0], infos[1:]
    accounted = _add_account(report, selection, results, cache)
    _add_notes(report, selection)
    complete = accounted and not any(result.transient for result in results)
    return Reported(report, selection, results, complete)


def _results(
    selection: Selection, cache: RunCache, progress: Progress | None, known: Sequence[Result]
) -> list[Result]:
    def key(assignment: Assignment) -> tuple[object, ...]:
        job, match = assignment.job, assignment.match
        return job.id, job.status, assignment.job_label, id(match.suite), match.golden

    by_assignment: dict[object, list[Result]] = {}
    for result in known:
        by_assignment.setdefault(key(result.assignment), []).append(result)
    unread = [assignment for assignment in selection.ran if key(assignment) not in by_assignment]
    for done, results in enumerate(read_results(unread, cache, with_numbers=False), 1):
        by_assignment[key(results[0].assignment)] = results
        if progress:
            progress(done, len(unread))
    return [result for assignment in selection.ran for result in by_assignment[key(assignment)]]


def _info(listing: PipelineJobs, commit: str) -> PipelineInfo:
    pipeline = listing.pipeline
    return PipelineInfo(pipeline.id, pipeline.url, commit, commit != pipeline.sha)


def _of_configs(selection: Selection) -> list[Evidence]:
    errors = [listing.config_error for listing in selection.listings if listing.config_error]
    return [Evidence(Subject(CONFIG_PATH), error=str(error)) for error in errors[:1]]


def _of_jobs_that_never_ran(selection: Selection) -> Iterator[Evidence]:
    for assignment in selection.assignments:
        listing, job, match = assignment[:3]
        if blocker := listing.blocker_of(job):
            subject = Subject(assignment.name_of(match), job.name, match.golden, job.url)
            yield Evidence(subject, error=_skipped_because(blocker))
    for trigger in selection.childless:
        if evidence := _without_child(trigger):
            yield evidence


def _skipped_because(blocker: Job) -> str:
    ended = "failed" if blocker.status == "failed" else "was cancelled"
    return f"It was skipped, since `{blocker.name}` {ended}. Mend or retry that job."


def _without_child(trigger: Trigger) -> Evidence | None:
    listing, job = trigger.listing, trigger.job
    subject = Subject(trigger.label, job.name, url=job.url)
    if job.not_run:
        blocker = listing.blocker_of(job)
        # A compared job that failed keeps the report from passing anyway.
        if blocker is None or any(blocker is other for other, _ in listing.matched):
            return None
        return Evidence(subject, error=f"{_skipped_because(blocker)} {_NO_TESTS}")
    if job.downstream and not job.downstream.is_child:
        problem = "Its pipeline is in another project, which is not read."
    elif job.pending:
        waiting = "The trigger job has not started its pipeline yet."
        return Evidence(subject, pending=f"{waiting} {_NO_TESTS}")
    else:
        problem = "The trigger job ended without starting any job. Run it again."
    return Evidence(subject, error=f"{problem} {_NO_TESTS}")


def _add_account(
    report: Report, selection: Selection, results: list[Result], cache: RunCache
) -> bool:
    """Return False if GitLab failed to list the goldens."""
    config, listed_goldens = selection.config, True
    if config is None:
        return True
    judged = [account.UnderSuite(e, r.match.suite) for r in results for e in r.evidence]
    jobs = list(_unchecked_jobs(report, selection, results, config))
    try:
        unchecked_goldens = _unchecked_goldens(report, selection, config, cache)
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        entry = Unchecked("golden", "*", f"could not be listed. {error}", in_view=True)
        unchecked_goldens = [account.by_policy(entry, config, None, *config.suites)]
        listed_goldens = False
    report.not_run = list(dict.fromkeys(entry.name for entry in jobs))
    partial = bool(jobs or unchecked_goldens)
    report.unchecked = [
        *account.useless_rules(judged, config, partial=partial, every_golden=not unchecked_goldens),
        *account.within_checks(judged, config),
        *jobs,
        *_in_other_projects(selection, config),
        *unchecked_goldens,
    ]
    return listed_goldens


def _unchecked_jobs(
    report: Report, selection: Selection, results: list[Result], config: Config
) -> Iterator[Unchecked]:
    checked = {check.name for check in report.checks}
    for result in results:
        if not result.evidence:
            entry = Unchecked("job", result.name, account.SWITCHED_OFF)
            yield account.by_policy(entry, config, result.match.suite)
    for assignment in selection.assignments:
        name = assignment.name_of(assignment.match)
        if assignment.job.not_run and name not in checked:
            entry = Unchecked("job", name, f"did not run: it is {assignment.job.status}")
            yield account.by_policy(entry, config, assignment.match.suite)
    for trigger in selection.childless:
        if trigger.label not in checked:
            reason = (
                f"started no jobs: it is {trigger.job.status}; if it runs no tests, `exclude` it"
            )
            yield account.by_policy(Unchecked("job", trigger.label, reason), config)


def _in_other_projects(selection: Selection, config: Config) -> Iterator[Unchecked]:
    for trigger in selection.newest.elsewhere:
        if config.may_match_under((*trigger.triggers, trigger.name)):
            reason = "starts a pipeline in another project; if it runs no tests, `exclude` it"
            yield account.by_policy(Unchecked("job", trigger.name, reason), config)


def _unchecked_goldens(
    report: Report, selection: Selection, config: Config, cache: RunCache
) -> list[Unchecked]:
    """Also set the report's count of goldens."""
    where = selection.newest.project, selection.newest.pipeline.sha, config, cache
    in_reach = goldens.goldens_at(*where)
    compared = {c.golden for c in report.checks if any(metric.compared for metric in c.metrics)}
    compared.update(check.golden for check in report.checks if check.status == "pass")
    report.goldens = Coverage(len(compared.intersection(in_reach)), len(in_reach))
    named = {check.golden for check in report.checks}
    for (
        assignment
    ) in selection.ran:  # the check of a job that was not read stands for all its parts
        if assignment.match.open_captures and not assignment.job.has_result:
            named.update(assignment.match.goldens_among(in_reach))
    jobs = {assignment.match.golden: assignment.job_label for assignment in selection.assignments}
    entries = []
    for path in in_reach:
        if path not in named:
            reason = (
                f"belongs to `{jobs[path]}`, which was not compared" if path in jobs else NO_JOB
            )
            entry = Unchecked("golden", path, reason)
            entries.append(account.by_policy(entry, config, *config.suites_of(path)))
    for root in goldens.too_large_to_list(*where):
        reason = (
            f"holds over {goldens.MOST_FILES:,} files; keep the goldens in a folder of their own"
        )
        entries.append(
            account.by_policy(Unchecked("golden", f"{root}/", reason, in_view=True), config)
        )
    return entries


def _add_notes(report: Report, selection: Selection) -> None:
    listing = selection.newest
    if listing.elsewhere:
        triggers = listed(trigger.name for trigger in listing.elsewhere)
        report.notes.append(f"Pipelines in other projects are not read: {triggers}.")
    if not report.checks and not report.not_run:
        note = f"No job of the pipeline matches a suite in `{CONFIG_PATH}`."
        if listing.jobs:
            note += f" It has {listed(job.name for job in listing.jobs)}."
        report.notes.append(note)
