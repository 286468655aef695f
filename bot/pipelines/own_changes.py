"""What a merge request itself does to the goldens and to the rules."""

from dataclasses import replace

from bot.checks import account
from bot.compare import report_of
from bot.config import Config, suites
from bot.errors import GitLabError, TokenError
from bot.model import Check, Report, Unchecked
from bot.pipelines import commands, golden_changes, goldens
from bot.pipelines.cache import RunCache
from bot.pipelines.reporting import Reported
from bot.pipelines.results import read_results
from bot.pipelines.target import Target
from bot.text import listed


def with_own_changes(
    reported: Reported, target: Target, head: str | None, cache: RunCache
) -> Reported:
    report = replace(reported.report, notes=list(reported.report.notes), name=target.part.name)
    commands.offer_in_a_comment(report, reported.standing, target)
    own = replace(reported, report=report)
    if target.config_error:
        report.notes.append(f"The target branch's config is broken: {target.config_error}")
    try:
        _add(own, target, head or reported.standing.commit, cache)
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        report.notes.append(f"What this merge request does to the goldens is not known. {error}")
        own.complete = False
    return own


def _add(reported: Reported, target: Target, head: str, cache: RunCache) -> None:
    report, standing, project = reported.report, reported.standing, target.project
    mr = project.merge_requests.get(target.mr.iid) or target.mr
    # The target's comes first, so that a golden is not judged by rules that came with it.
    configs = [config for config in (target.config, standing.config) if config]
    base = project.merge_requests.base_of(mr, head)
    paths = golden_changes.changed_paths(project, mr, base, head, configs)
    changed = {path for pair in paths for path in pair}
    if not configs:
        return
    matches = [assignment.match for assignment in standing.under(configs[0]).assignments]
    report.golden_changes = golden_changes.between(project, base, head, paths, configs, matches)
    _mark_stale_siblings(reported)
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


def _mark_stale_siblings(reported: Reported) -> None:
    """A golden of another platform that no job ran still holds the numbers from before."""
    report = reported.report
    edited = {check.golden for check in report.golden_changes}
    moved = {check.golden for check in report.golden_changes if check.status == "fail"}
    siblings = [
        suites.sibling_pattern(r.match) for r in reported.results if r.match.golden in moved
    ]
    reason = "is stale: this merge request changes the same test's golden for another platform"

    def marked(entry: Unchecked) -> Unchecked:
        untouched = entry.kind == "golden" and entry.name not in edited
        if untouched and any(pattern.fullmatch(entry.name) for pattern in siblings):
            return replace(entry, reason=reason, in_view=True)
        return entry

    report.unchecked = [marked(entry) for entry in report.unchecked]


def _add_target_rules(
    reported: Reported, config: Config, base: str, only_tests: list[str] | None, cache: RunCache
) -> None:
    """Judge the same runs by the target's rules, and keep what only those fail."""
    report, standing = reported.report, reported.standing.under(config)
    assignments = [assignment for assignment in standing.ran if assignment.job.has_result]
    if only_tests is not None:
        assignments = [
            each
            for each in assignments
            if config.test_config_path(each.match.suite, each.match.golden) in only_tests
        ]
    evidence = []
    for results in read_results(assignments, cache, tests_at=base):
        evidence += [each for result in results for each in result.evidence]
        reported.complete = reported.complete and not any(result.transient for result in results)
    report.under_target_rules = _failing_only_in(report_of(evidence), report)
    report.unchecked = [*report.unchecked, *_dropped_goldens(reported, config, cache)]


def _failing_only_in(by_target: Report, own: Report) -> list[Check]:
    failed = {(c.url, m.name, m.row) for c in own.checks for m in c.metrics if m.failed}
    checks = []
    for check in by_target.checks:
        metrics = [
            m for m in check.metrics if m.failed and (check.url, m.name, m.row) not in failed
        ]
        if check.status == "fail" and metrics:
            checks.append(replace(check, metrics=metrics, refreshable=False))
    return checks


def _dropped_goldens(reported: Reported, config: Config, cache: RunCache) -> list[Unchecked]:
    """Name the goldens that the merge request's own suites no longer know of."""
    survey, own = reported.standing.newest, reported.standing.config or Config()
    reason = "is a golden on the target branch, but no suite of this merge request takes it"
    return [
        account.by_policy(Unchecked("golden", path, reason, in_view=True), own)
        for path in goldens.goldens_at(survey.home, survey.pipeline.sha, config, cache)
        if not own.suites_of(path)
    ]
