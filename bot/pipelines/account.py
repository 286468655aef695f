"""The jobs and goldens in reach of a selection that gave no result, and why."""

from collections.abc import Iterator, Sequence

from bot.config import CONFIG_PATH, Config
from bot.errors import GitLabError, TokenError
from bot.gitlab import Job
from bot.judge import account
from bot.judge.check import Evidence, Subject
from bot.judge.report import Context
from bot.model import Coverage, PipelineInfo, Unchecked
from bot.pipelines import goldens
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.results import Result
from bot.pipelines.select import Selection, Trigger
from bot.text import listed

NO_JOB = "was checked by no job"
_NO_TESTS = "If it runs no tests, put it in the suite's `exclude`."


def without_results(selection: Selection) -> tuple[list[Evidence], list[Evidence]]:
    """Return a broken config, which leads a report, and the jobs that never ran, which end it."""
    errors = [listing.config_error for listing in selection.listings if listing.config_error]
    of_config = [Evidence(Subject(CONFIG_PATH), error=str(error)) for error in errors[:1]]
    never_ran = []
    for assignment in selection.assignments:
        listing, job, match = assignment[:3]
        if blocker := listing.blocker_of(job):
            subject = Subject(assignment.name_of(match), job.name, match.golden, job.url)
            never_ran.append(Evidence(subject, error=_skipped_because(blocker)))
    return of_config, [*never_ran, *filter(None, map(_without_child, selection.childless))]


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


def account_of(
    selection: Selection, results: Sequence[Result], evidence: Sequence[Evidence]
) -> tuple[Context, bool]:
    """Also tell whether GitLab listed the goldens."""
    config = selection.config
    pipelines = [_info(listing, selection.commit) for listing in selection.contributing]
    if config is None:
        return Context(pipelines, notes=list(_notes(selection, bool(evidence)))), True
    judged = [account.UnderSuite(e, r.match.suite) for r in results for e in r.evidence]
    jobs = list(_unchecked_jobs(selection, results, evidence, config))
    try:
        coverage, of_goldens = _unchecked_goldens(selection, evidence, config)
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        entry = Unchecked("golden", "*", f"could not be listed. {error}", in_view=True)
        coverage, of_goldens = None, [account.by_policy(entry, config, None, *config.suites)]
    partial = bool(jobs or of_goldens)
    context = Context(
        pipelines,
        notes=list(_notes(selection, bool(evidence or jobs))),
        unchecked=[
            *account.useless_rules(judged, config, partial=partial, every_golden=not of_goldens),
            *account.within_checks(judged, config),
            *jobs,
            *_in_other_projects(selection, config),
            *of_goldens,
        ],
        not_run=list(dict.fromkeys(entry.name for entry in jobs)),
        goldens=coverage,
    )
    return context, coverage is not None


def _info(listing: PipelineJobs, commit: str) -> PipelineInfo:
    pipeline, tested = listing.pipeline, listing.carried.tested if listing.carried else commit
    return PipelineInfo(pipeline.id, pipeline.url, tested, tested != pipeline.sha)


def _unchecked_jobs(
    selection: Selection, results: Sequence[Result], evidence: Sequence[Evidence], config: Config
) -> Iterator[Unchecked]:
    checked = {each.subject.name for each in evidence}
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
    selection: Selection, evidence: Sequence[Evidence], config: Config
) -> tuple[Coverage, list[Unchecked]]:
    where = selection.newest.project, selection.newest.pipeline.sha, config
    in_reach = goldens.goldens_of(selection.newest, config)
    compared = {
        each.subject.golden
        for each in evidence
        if each.passed_before or any(metric.compared for metric in each.metrics)
    }
    named = {each.subject.golden for each in evidence}
    for assignment in selection.ran:  # a job that was not read has one check for all its results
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
    too_many = f"holds over {goldens.MOST_FILES:,} files; keep the goldens in a folder of their own"
    for root in goldens.too_large_to_list(*where):
        entry = Unchecked("golden", f"{root}/", too_many, in_view=True)
        entries.append(account.by_policy(entry, config))
    return Coverage(len(compared.intersection(in_reach)), len(in_reach)), entries


def _notes(selection: Selection, has_matches: bool) -> Iterator[str]:
    listing = selection.newest
    if tested := [each.carried.tested[:8] for each in selection.contributing if each.carried]:
        yield (
            f"Only goldens have changed since {listed(dict.fromkeys(tested))}, so its results are"
            f" judged against the goldens of `{selection.commit[:8]}`."
        )
    if listing.elsewhere:
        triggers = listed(trigger.name for trigger in listing.elsewhere)
        yield f"Pipelines in other projects are not read: {triggers}."
    if not has_matches:
        others = f" It has {listed(job.name for job in listing.jobs)}." if listing.jobs else ""
        yield f"No job of the pipeline matches a suite in `{CONFIG_PATH}`.{others}"
