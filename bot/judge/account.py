"""The account of a report: what was in reach of its checks, and was not judged."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.config import Config, Suite
from bot.config.schema import RuleConfig
from bot.judge.check import Evidence
from bot.model import Unchecked
from bot.model.rules import loosely, names_metric, reaches
from bot.text import listed

SWITCHED_OFF = "has comparison switched off by its test's config"


class UnderSuite(NamedTuple):
    """A check's evidence, and the suite that asked for it."""

    evidence: Evidence
    suite: Suite | None


def by_policy(entry: Unchecked, config: Config, *suites: Suite | None) -> Unchecked:
    """Mark the entry as `strict` if any of the suites that it concerns is strict about its kind."""
    strict = any(config.is_strict_about(entry, suite) for suite in suites or (None,))
    return replace(entry, strict=strict)


def within_checks(judged: Sequence[UnderSuite], config: Config) -> list[Unchecked]:
    entries = (
        by_policy(replace(entry, check=evidence.subject.name), config, suite)
        for evidence, suite in judged
        for entry in (*evidence.unchecked, *_without_golden(evidence))
    )
    # A report lists new metrics anyway, so here they matter only if they keep it from passing.
    return [entry for entry in entries if entry.strict or entry.kind != "new"]


def _without_golden(evidence: Evidence) -> Iterator[Unchecked]:
    """Name the gated metrics and rows that a check's golden lacks."""
    if evidence.subject.golden is None or evidence.no_golden:
        return
    rows: dict[str, list[str | None]] = {}
    for result in evidence.metrics:
        if result.status == "new" and result.gate and result.passed:
            rows.setdefault(result.name, []).append(result.row)
    for name, its_rows in rows.items():
        where = f" in {listed(filter(None, its_rows), 3)}" if any(its_rows) else ""
        yield Unchecked("new", name, f"has no golden value yet{where}; a refresh adds it")


def useless_rules(
    judged: Sequence[UnderSuite], config: Config, *, partial: bool, every_golden: bool
) -> list[Unchecked]:
    """Name the project's own rules that matched nothing.

    In a `partial` report a rule may be meant for a job that is not there, so it is named only if
    it looks like a misspelling. `every_golden` says that each golden in reach has a check.
    """
    entries = []
    scopes = [(None, config.file.metrics), *((s, s.metrics) for s in config.file.suites)]
    for suite, rules in scopes:
        evidence = [each for each, its_suite in judged if suite in (None, its_suite)]
        unread = any(each.pending or each.error or each.passed_before for each in evidence)
        for entry in _useless(rules, evidence, only_misspelt=partial or unread):
            in_doubt = replace(entry, maybe_elsewhere=unread or not every_golden)
            entries.append(by_policy(in_doubt, config, suite))
    return entries


def _useless(
    rules: Mapping[str, RuleConfig], evidence: Sequence[Evidence], *, only_misspelt: bool
) -> Iterator[Unchecked]:
    names = {name for each in evidence for name in each.names}
    for pattern, rule in rules.items():
        if not names or rule.ignore:  # an ignored tag of an event file is never even read
            continue
        if not any(names_metric(pattern, name) for name in names):
            if any(reaches(pattern, r.name, r.row) for each in evidence for r in each.metrics):
                continue
            nearest, close = _nearest(pattern, names)
            if close or not only_misspelt:
                reason = f"is a rule that matches no metric; the nearest is `{nearest}`"
                yield Unchecked("rule", pattern, reason, in_view=True)
        elif rule.rows:
            results = (result for each in evidence for result in each.metrics)
            rows = {r.row for r in results if r.row and names_metric(pattern, r.name)}
            for row in rule.rows:
                if not only_misspelt and not any(names_metric(row, other) for other in rows):
                    hint = f"the nearest is `{_nearest(row, rows)[0]}`" if rows else "it has none"
                    reason = f"is a rule that matches no row of `{pattern}`; {hint}"
                    yield Unchecked("rule", row, reason, in_view=True)


def _nearest(pattern: str, names: set[str]) -> tuple[str, bool]:
    """Return the most similar name, and whether it is close enough to be what was meant."""

    def similarity(name: str) -> float:
        return difflib.SequenceMatcher(None, loosely(pattern)[:200], loosely(name)[:200]).ratio()

    nearest = max(sorted(names), key=similarity)
    return nearest, similarity(nearest) >= 0.8
