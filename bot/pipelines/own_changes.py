"""What a merge request itself does to the goldens and to the rules."""

from dataclasses import replace

from bot import patterns
from bot.config import Config, Match, Suite, suites
from bot.errors import GitLabError, TokenError
from bot.judge import account
from bot.judge.check import Evidence, Subject, conclude, report_of
from bot.model import Check, Report, Unchecked
from bot.pipelines import baseline, commands, golden_changes, goldens
from bot.pipelines.cache import RunCache
from bot.pipelines.jobs import PipelineJobs, list_jobs
from bot.pipelines.part import Part
from bot.pipelines.reporting import Reported
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import newest_results
from bot.pipelines.target import Target
from bot.text import listed

_MOST_NOTES = 5


def with_switched_off(
    listings: list[PipelineJobs], target: Target, head: str
) -> list[PipelineJobs]:
    """Mark the pipelines that would have results, but for the merge request's change of config."""
    if target.config is None or target.part.given_config:
        return listings
    by_target = {each: _under(each, target.config) for each in listings}
    if not any(each.ran for each in by_target.values()) or not _changes_config(target, head):
        return listings
    return [
        replace(other, config=own.config, switched_off=True) if other.ran else own
        for own, other in by_target.items()
    ]


def _under(own: PipelineJobs, config: Config) -> PipelineJobs:
    if own.config:
        return own.under(config)
    return list_jobs(
        own.project, own.pipeline, Part(given_config=config)
    )  # its jobs were not listed


def _changes_config(target: Target, head: str) -> bool:
    """A branch that is only older than the target's config does not."""
    project = target.project
    base = project.merge_requests.base_of(target.mr, head)
    paths = target.part.config_paths
    return project.repository.files(base, paths) != project.repository.files(head, paths)


def with_own_changes(
    reported: Reported, target: Target, head: str | None, cache: RunCache
) -> Reported:
    own = baseline.with_other_runs(reported, target, target.part, cache)
    report = own.report
    commands.offer_in_a_comment(report, reported.selection, target)
    if target.config_error:
        report.notes.append(f"The target branch's config is broken: {target.config_error}")
    try:
        _add(own, target, head or reported.selection.commit, cache)
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        report.notes.append(f"What this merge request does to the goldens is not known. {error}")
        own.complete = False
    return own


def _add(reported: Reported, target: Target, head: str, cache: RunCache) -> None:
    report, selection, project = reported.report, reported.selection, target.project
    mr = project.merge_requests.get(target.mr.iid) or target.mr
    # The target's comes first, so that a golden is not judged by rules that came with it.
    configs = [config for config in (target.config, selection.config) if config]
    base = project.merge_requests.base_of(mr, head)
    paths = golden_changes.changed_paths(project, mr, base, head, configs)
    changed = {path for pair in paths for path in pair}
    if not configs:
        return
    matches = [assignment.match for assignment in selection.under(configs[0]).assignments]
    report.golden_changes = golden_changes.between(project, base, head, paths, configs, matches)
    _mark_stale_siblings(reported, configs[-1])
    own_config = sorted(changed.intersection(target.part.config_paths))
    tests = {configs[-1].test_config_path(r.match.suite, r.match.golden) for r in reported.results}
    own_tests = sorted(changed & tests)
    if own_config:
        report.notes.append(
            f"This merge request changes {listed(own_config)}, and is judged by its own version."
        )
    if own_tests:
        report.notes.append(
            f"This merge request changes how tests are judged, in {listed(own_tests, 3)}."
        )
    if target.config and (own_config or own_tests):
        _add_target_rules(reported, target.config, base, None if own_config else own_tests, cache)


def _mark_stale_siblings(reported: Reported, config: Config) -> None:
    """A golden of another platform that no job ran still holds the numbers from before."""
    report = reported.report
    edited = {check.golden for check in report.golden_changes}
    of_results = {result.match.golden: result.match for result in reported.results}
    siblings = []
    for check in filter(_has_moved, report.golden_changes):
        if match := of_results.get(check.golden) or _match_of(check.golden or "", config):
            siblings.append(suites.sibling_pattern(match))
    reason = "is stale: this merge request changes the same test's golden for another platform"

    def marked(entry: Unchecked) -> Unchecked:
        untouched = entry.kind == "golden" and entry.name not in edited
        if untouched and any(pattern.fullmatch(entry.name) for pattern in siblings):
            return replace(entry, reason=reason, in_view=True)
        return entry

    report.unchecked = [marked(entry) for entry in report.unchecked]


def _has_moved(change: Check) -> bool:
    """A golden that is new or deleted says nothing of the other platforms."""
    compared = (metric for metric in change.metrics if metric.compared)
    return any(m.failed or m.status not in ("identical", "within") for m in compared)


def _match_of(golden: str, config: Config) -> Match | None:
    """Read the captures from the path of a golden whose job did not run."""
    suite = config.suite_of_golden(golden)
    if suite is None or suite.golden is None:
        return None
    fit = patterns.path_glob(suite.golden.removeprefix("./"), {}).fullmatch(golden)
    return Match(suite, fit.groupdict()) if fit else None


def _add_target_rules(
    reported: Reported, config: Config, base: str, only_tests: list[str] | None, cache: RunCache
) -> None:
    """Judge the same runs by the target's rules, and keep what only those fail."""
    report, selection = reported.report, reported.selection.under(config)
    assignments = [assignment for assignment in selection.ran if assignment.job.has_result]
    if only_tests is not None:
        assignments = [
            each
            for each in assignments
            if config.test_config_path(each.match.suite, each.match.golden) in only_tests
        ]
    read = read_results(assignments, cache, tests_at=base, with_numbers=False)
    results = newest_results([result for of_job in read for result in of_job])
    evidence = [each for result in results for each in result.evidence]
    reported.complete = reported.complete and not any(result.transient for result in results)
    report.under_target_rules = _failing_only_in(report_of(evidence), report)
    report.unchecked = [*report.unchecked, *_dropped_goldens(reported, config, cache)]
    report.under_target_rules += _only_by_strict(report, results, config)
    # The comment's table of these has only metrics.
    problems = [check for check in report.under_target_rules if not check.metrics]
    for check in problems[:_MOST_NOTES]:
        report.notes.append(f"By the target branch's rules, `{check.name}` says: {check.problem}")


def _only_by_strict(report: Report, results: list[Result], config: Config) -> list[Check]:
    """Say what is unchecked, if only the target's `strict` would let no report pass with it."""
    suite_of_check = {result.name: result.match.suite for result in results}
    names = []
    for entry in report.unchecked:
        of_check = suite_of_check.get(entry.check or entry.name)
        owners: list[Suite | None] = [*config.suites_of(entry.name)] or [of_check]
        if not entry.strict and account.by_policy(entry, config, *owners).strict:
            names.append(entry.name)
    judged = [account.UnderSuite(e, r.match.suite) for r in results for e in r.evidence]
    named = {entry.name for entry in report.unchecked if entry.kind == "new"}
    by_target = account.within_checks(judged, config)
    names += [entry.name for entry in by_target if entry.kind == "new" and entry.name not in named]
    if not names:
        return []
    problem = f"`strict` lets no report pass while this is unchecked: {listed(names, 3)}."
    return [conclude(Evidence(Subject(config.path), error=problem))]


def _failing_only_in(by_target: Report, own: Report) -> list[Check]:
    failed = {(c.url, m.name, m.row) for c in own.checks for m in c.at_fault}
    own_jobs, checks = {check.url for check in own.checks}, []
    for check in by_target.checks:
        metrics = [
            m for m in check.metrics if m.failed and (check.url, m.name, m.row) not in failed
        ]
        if check.status == "fail" and metrics:
            checks.append(replace(check, metrics=metrics, refreshable=False))
        elif check.status == "error" and check.url not in own_jobs:
            checks.append(replace(check, metrics=[], refreshable=False))
    return checks


def _dropped_goldens(reported: Reported, config: Config, cache: RunCache) -> list[Unchecked]:
    """Name the goldens that the merge request's own suites no longer know of."""
    newest, own = reported.selection.newest, reported.selection.config or Config()
    reason = "is a golden on the target branch, but no suite of this merge request takes it"
    return [
        account.by_policy(Unchecked("golden", path, reason, in_view=True), own)
        for path in goldens.goldens_at(newest.project, newest.pipeline.sha, config, cache)
        if not own.suites_of(path)
    ]
