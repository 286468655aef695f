"""Write a first config from jobs and their results, with no I/O."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, get_args

from bot import patterns
from bot.config import suites
from bot.model.metrics import UncheckedKind
from bot.setup import targets
from bot.setup.targets import Target

_HEAD = "# Written by mrbot. `mrbot doctor --pipeline N` shows what it matches.\nversion: 1\n"
_STRICT = (
    "# No report passes while something of these kinds is unchecked.\n"
    "# If merge requests run only some of the jobs, leave out `golden` and `job`.\n"
)
_KINDS = get_args(UncheckedKind)
MEGATRON = "version: 1\npreset: megatron\n"
_PARALLEL = re.compile(r"(.*?)(?:(: \[.*\])| \d+/\d+)")


class Finding(NamedTuple):
    job: str
    targets: Sequence[Target]
    by_trigger: bool = False  # the job's name recurs, so its trigger job tells the goldens apart
    environment: tuple[str, ...] = ()  # globs


class _Paths(NamedTuple):
    """Jobs that agree on all of this share their suites."""

    targets: tuple[Target, ...]
    by_trigger: bool


def config_text(
    findings: Sequence[Finding],
    others: Sequence[str] = (),
    triggers: Sequence[str] = (),
    lenient_about: Collection[str] = (),
) -> str:
    """Return a config that takes the jobs of `findings`, and none of `others` or `triggers`."""
    groups = _group_jobs(findings)
    # The first suite that matches takes a job, so the special go before the general.
    order = sorted(groups, key=lambda shared: (not shared.by_trigger, len(groups[shared])))
    lines = ["suites:"]
    for index, shared in enumerate(order):
        later = [job for each in order[index + 1 :] for job in groups[each]]
        earlier = [job for each in order[:index] for job in groups[each]]
        globs = _globs(groups[shared], later, [*others, *earlier])
        unwanted = [job for job in others if patterns.matches_any(globs, job)]
        exclude = sorted({_literal(job) for job in (*unwanted, *triggers)})
        own = (finding for finding in findings if finding.job in groups[shared])
        environment = sorted({glob for finding in own for glob in finding.environment})
        for target in shared.targets:
            lines.append(f"  - jobs: {_quoted(globs)}")
            if shared.by_trigger:
                lines.append('    bridges: "{trigger}"')
            if exclude:
                lines.append(f"    exclude: {_quoted(exclude)}")
            lines.append(f"    artifact: {_quoted([target.artifact])}")
            if target.pick_last:
                lines.append("    pick: last")
            lines.append(f"    golden: {_quoted([target.golden or ''])}")
            if environment:
                lines.append(f"    environment: {_quoted(environment)}")
    kinds = ", ".join(kind for kind in _KINDS if kind not in lenient_about)
    strict = f"strict: [{kinds}]" if lenient_about else f"strict: true  # [{kinds}]"
    return _HEAD + _STRICT + "\n".join([strict, *lines]) + "\n"


def _quoted(values: list[str]) -> str:
    return json.dumps(values[0] if len(values) == 1 else values, ensure_ascii=False)


def _group_jobs(findings: Sequence[Finding]) -> dict[_Paths, list[str]]:
    groups: dict[_Paths, list[str]] = {}
    layouts = _layouts(findings)
    for finding in findings:
        placed = []
        for target in finding.targets:
            golden = target.golden or _golden_for(finding, target, layouts)
            placed.append(target._replace(golden=golden))
        groups.setdefault(_Paths(tuple(placed), finding.by_trigger), []).append(finding.job)
    return groups


def _layouts(findings: Iterable[Finding]) -> dict[tuple[str, bool], Counter[tuple[str, str]]]:
    """Count how existing goldens are named, and for which family, by the kind of result."""
    layouts: dict[tuple[str, bool], Counter[tuple[str, str]]] = {}
    for finding in findings:
        for target in finding.targets:
            if target.golden and re.search("{job}|{slug}", target.golden):
                uses = layouts.setdefault((target.label, finding.by_trigger), Counter())
                uses[target.golden, _family(finding.job)] += 1
    return layouts


def _golden_for(
    finding: Finding, target: Target, layouts: dict[tuple[str, bool], Counter[tuple[str, str]]]
) -> str:
    """Put a new golden where the job's siblings have theirs, or else where most jobs do."""
    uses = layouts.get((target.label, finding.by_trigger))
    if not uses:
        return targets.new_golden(target, finding.by_trigger)
    totals: Counter[str] = Counter()
    for (template, family), times in uses.most_common():
        if family == _family(finding.job):
            return template
        totals[template] += times
    [(usual, _)] = totals.most_common(1)
    return usual if suites.slug(finding.job) == finding.job else usual.replace("{job}", "{slug}")


def _literal(job: str) -> str:
    return re.sub(r"[{}]", "?", job)


def without_parallel(job: str) -> str:
    """Return the name that the job has in the CI file."""
    made = _PARALLEL.fullmatch(job)
    return made[1] if made else job


def _family(job: str) -> str:
    """Return a glob for all the jobs that `parallel` makes along with this one."""
    made = _PARALLEL.fullmatch(job)
    if made is None:
        return _literal(job)
    return _literal(made[1]) + (": [*]" if made[2] else " */*")


def _globs(jobs: Sequence[str], later: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return globs that take the next such job too, but none that a `later` suite should take."""
    left_to_later = set(map(_family, later)) - set(map(_family, set(jobs).intersection(later)))
    names = sorted({_literal(j) if _family(j) in left_to_later else _family(j) for j in jobs})
    start = re.sub(r"[^\W_]+$", "", posixpath.commonprefix(names))
    is_free = not any(patterns.matches(f"{start}*", job) for job in (*later, *others))
    return [f"{start}*"] if len(names) > 1 and start and is_free else names
