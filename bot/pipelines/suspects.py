"""When each failure of a watched branch began, and what was merged just then."""

from collections.abc import Mapping
from contextlib import suppress

from bot.errors import ConfigError, Forbidden, NotFound, OverBudget
from bot.gitlab import Pipeline, Project
from bot.model import PipelineInfo
from bot.model.watch import Began, Span, Suspect
from bot.pipelines.branch_failures import Failing, Failure, check_of
from bot.pipelines.branch_runs import BranchRun, Reader
from bot.pipelines.find import pipelines_of
from bot.pipelines.jobs import has_expired
from bot.pipelines.part import Part
from bot.pipelines.select import CheckId

_FURTHEST = 100  # pipelines of any kind, and as many scheduled ones
MOST_COMMITS = 100


def remembered(failures: list[Failure], known: Mapping[str, Began]) -> dict[str, Began]:
    """A run that crashed or has expired ends no failure of its check, so those stay known."""
    began = {failure.key: known[failure.key] for failure in failures if failure.key in known}
    for failure in failures:
        if failure.metric is None:
            earlier = {key: its for key, its in known.items() if check_of(key) == failure.check_key}
            began |= earlier
            if earlier and has_expired(failure.job):  # it is the very run that failed
                began[failure.key] = min(earlier.values(), key=lambda its: its.first_bad)
    return began


def look_back(
    failures: list[Failure], project: Project, pipeline: Pipeline, part: Part
) -> dict[str, Began]:
    """Read older runs until each failure's last good one, or to the end of the budget."""
    began = {failure.key: Began(0, pipeline.id) for failure in failures}
    if not failures:
        return began
    reader, branch = Reader(project, part), pipeline.ref
    listed = [
        *pipelines_of(reader.project, branch, _FURTHEST),
        *pipelines_of(reader.project, branch, _FURTHEST, source="schedule"),
    ]
    # A run that somebody started may be an experiment, unless the nightly itself starts that way.
    alike = (each for each in listed if each.is_branchs_own or each.source == pipeline.source)
    older = {each.id: each for each in alike if each.id < pipeline.id}
    for number in sorted(older, reverse=True):
        if not failures:
            break
        runs: dict[CheckId, BranchRun] = {}
        try:
            with suppress(ConfigError):
                listing = reader.list_jobs(older[number])
                runs.update(reader.runs_in(listing, {each.id for each in failures}))
        except OverBudget:
            break
        unresolved = []
        for failure in failures:
            run = runs.get(failure.id)
            fails = _fails(failure, run) if run else None
            if fails is False:
                began[failure.key] = began[failure.key]._replace(last_good=number)
                continue
            if fails:
                began[failure.key] = Began(0, number)
            if not (run and has_expired(run.job)):  # older artifacts are gone too
                unresolved.append(failure)
        failures = unresolved
    return began


def _fails(failure: Failure, run: BranchRun) -> bool | None:
    """Return None if the run does not tell."""
    check = run.check
    if run.transient or has_expired(run.job):
        return None
    if failure.metric is None:
        if check.status == "pass":
            return run.in_part
        return check.status == "error" or (check.status == "fail" and not check.at_fault)
    judged = [metric for metric in check.metrics if metric.name == failure.metric]
    if check.status not in ("pass", "fail") or not judged:
        return None
    return any(metric.failed for metric in judged)


def spans_of(failing: Failing, began: Mapping[str, Began], project: Project) -> list[Span]:
    own, gap = failing.pipeline, failing.gap
    names: dict[Began, list[str]] = {}
    if gap:
        names[gap.began] = [each.subject.name for each in gap.problems]
    for failure in failing.failures:
        if failure.leads:
            names.setdefault(began[failure.key], []).append(failure.check.name)
    spans = []
    for (last_good, first_bad), checks in names.items():
        bad = _info(project, first_bad) or PipelineInfo(own.id, own.url, own.sha)
        spans.append(Span(_info(project, last_good) if last_good else None, bad, checks))
        try:
            _add_suspects(spans[-1], project, own.ref)
        except (Forbidden, NotFound) as error:  # the issue must get out all the same
            spans[-1].remark = f"What was merged between them is not known. {error}"
    return spans


def _info(project: Project, number: int) -> PipelineInfo | None:
    pipeline = project.pipeline(number)
    return PipelineInfo(pipeline.id, pipeline.url, pipeline.sha) if pipeline else None


def _add_suspects(span: Span, project: Project, branch: str) -> None:
    if span.last_good is None:
        return
    between = f"{span.last_good.sha}..{span.first_bad.sha}"
    commits = project.repository.recent_commits(between, MOST_COMMITS + 1)
    if len(commits) > MOST_COMMITS:
        span.remark = f"Only the newest {MOST_COMMITS} commits were looked at."
    if span.last_good.sha == span.first_bad.sha:
        span.remark = (
            "Both ran on one commit, so suspect the machines, the image, the data or noise."
        )
    suspects = []
    for commit in commits[:MOST_COMMITS]:
        merged = project.merge_requests.that_merged(commit.sha, branch)
        suspects += [Suspect(mr.title, mr.url, mr.iid, mr.author) for mr in merged]
        if not merged:
            suspects.append(Suspect(commit.message.partition("\n")[0], commit.url))
    span.suspects = list(dict.fromkeys(suspects))
