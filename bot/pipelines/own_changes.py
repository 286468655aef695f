"""What a merge request itself does to the goldens and to the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot import patterns
from bot.config import Config, Match, Suite, suites
from bot.errors import GitLabError, TokenError
from bot.judge import account
from bot.judge.check import Evidence, Subject, conclude, conclude_all
from bot.model import Check, Unchecked
from bot.pipelines import golden_changes, goldens
from bot.pipelines.creep import with_versions
from bot.pipelines.environments import beside_target
from bot.pipelines.facts import Facts, with_command_for
from bot.pipelines.jobs import PipelineJobs, list_jobs
from bot.pipelines.no_suite import with_jobs_of_no_suite
from bot.pipelines.other_runs import base_of, with_other_runs
from bot.pipelines.part import Part
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import newest_results
from bot.pipelines.target import Target
from bot.text import listed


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
    # With no config of its own, its jobs were not listed.
    return list_jobs(own.project, own.pipeline, Part(given_config=config))


def _changes_config(target: Target, head: str) -> bool:
    """A branch that is only older than the target's config does not."""
    project = target.project
    base = project.merge_requests.base_of(target.mr, head)
    paths = target.part.config_paths
    return project.repository.files(base, paths) != project.repository.files(head, paths)


def for_merge_request(facts: Facts, target: Target, head: str | None) -> Facts:
    """Add all that the merge request and its target tell."""
    facts = with_command_for(with_other_runs(facts, target, target.part), target)
    if target.config_error:
        facts = facts.with_notes(f"The target branch's config is broken: {target.config_error}")
    checks = facts.weighed_checks
    facts = beside_target(facts, checks, target)
    try:
        facts = _with_own_changes(facts, checks, target, head or facts.selection.commit)
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        note = f"What this merge request does to the goldens is not known. {error}"
        facts = replace(facts.with_notes(note), complete=False)
    return with_jobs_of_no_suite(facts)


def _with_own_changes(facts: Facts, checks: list[Check], target: Target, head: str) -> Facts:
    selection, project = facts.selection, target.project
    mr = project.merge_requests.get(target.mr.iid) or target.mr
    # The target's comes first, so that a golden is not judged by rules that came with it.
    configs = [config for config in (target.config, selection.config) if config]
    if not configs:
        return facts
    base = project.merge_requests.base_of(mr, head)
    paths = golden_changes.changed_paths(project, mr, base, head, configs)
    changed = {path for pair in paths for path in pair}
    matches = [assignment.match for assignment in selection.under(configs[0]).assignments]
    changes = golden_changes.between(project, base, head, paths, configs, matches)
    unchecked = list(_with_stale_siblings(facts, changes, configs[-1]))
    context = replace(facts.context, golden_changes=changes, unchecked=unchecked)
    facts = replace(facts, context=context)
    if changes or any(check.at_fault for check in checks):
        own = selection.newest.pipeline
        newest = base_of(own, selection, target, project) if own.is_merged_result else base
        facts = with_versions(facts, checks, project, newest, {new: old for old, new in paths})
    own_config = sorted(changed.intersection(target.part.config_paths))
    tests = {configs[-1].test_config_path(r.match.suite, r.match.golden) for r in facts.results}
    own_tests = sorted(changed & tests)
    if own_config:
        facts = facts.with_notes(
            f"This merge request changes {listed(own_config)}, and is judged by its own version."
        )
    if own_tests:
        facts = facts.with_notes(
            f"This merge request changes how tests are judged, in {listed(own_tests, 3)}."
        )
    if target.config and (own_config or own_tests):
        return _with_target_rules(facts, target.config, base, None if own_config else own_tests)
    return facts


def _with_stale_siblings(facts: Facts, changes: list[Check], config: Config) -> Iterator[Unchecked]:
    """A golden of another platform that no job ran still holds the numbers from before."""
    edited = {check.golden for check in changes}
    of_results = {result.match.golden: result.match for result in facts.results}
    siblings = []
    for check in filter(_has_moved, changes):
        if match := of_results.get(check.golden) or _match_of(check.golden or "", config):
            siblings.append(suites.sibling_pattern(match))
    reason = "is stale: this merge request changes the same test's golden for another platform"
    for entry in facts.context.unchecked:
        untouched = entry.kind == "golden" and entry.name not in edited
        is_stale = untouched and any(pattern.fullmatch(entry.name) for pattern in siblings)
        yield replace(entry, reason=reason, in_view=True) if is_stale else entry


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


def _with_target_rules(
    facts: Facts, config: Config, base: str, only_tests: list[str] | None
) -> Facts:
    """Compare the same runs under the target's rules."""
    selection = facts.selection.under(config)
    assignments = [assignment for assignment in selection.ran if assignment.job.has_result]
    if only_tests is not None:
        assignments = [
            each
            for each in assignments
            if config.test_config_path(each.match.suite, each.match.golden) in only_tests
        ]
    read = read_results(assignments, tests_at=base)
    results = newest_results([result for of_job in read for result in of_job])
    evidence = [each for result in results for each in result.evidence]
    unchecked = [*facts.context.unchecked, *_dropped_goldens(facts, config)]
    checks = [*conclude_all(evidence).checks, *_only_by_strict(unchecked, results, config)]
    return replace(
        facts,
        context=replace(facts.context, unchecked=unchecked, by_target_rules=checks),
        complete=facts.complete and not any(result.transient for result in results),
    )


def _only_by_strict(
    unchecked: Sequence[Unchecked], results: list[Result], config: Config
) -> list[Check]:
    """Say what is unchecked, if only the target's `strict` would let no report pass with it."""
    suite_of_check = {result.name: result.match.suite for result in results}
    names = []
    for entry in unchecked:
        of_check = suite_of_check.get(entry.check or entry.name)
        owners: list[Suite | None] = [*config.suites_of(entry.name)] or [of_check]
        if not entry.strict and account.by_policy(entry, config, *owners).strict:
            names.append(entry.name)
    judged = [account.UnderSuite(e, r.match.suite) for r in results for e in r.evidence]
    named = {entry.name for entry in unchecked if entry.kind == "new"}
    by_target = account.within_checks(judged, config)
    names += [entry.name for entry in by_target if entry.kind == "new" and entry.name not in named]
    if not names:
        return []
    problem = f"`strict` lets no report pass while this is unchecked: {listed(names, 3)}."
    return [conclude(Evidence(Subject(config.path), error=problem))]


def _dropped_goldens(facts: Facts, config: Config) -> list[Unchecked]:
    """Name the goldens that the merge request's own suites no longer know of."""
    newest, own = facts.selection.newest, facts.selection.config or Config()
    reason = "is a golden on the target branch, but no suite of this merge request takes it"
    return [
        account.by_policy(Unchecked("golden", path, reason, in_view=True), own)
        for path in goldens.goldens_at(newest.project, newest.pipeline.sha, config)
        if not own.suites_of(path)
    ]
