"""Write a first config from jobs, their results and the repository's paths, with no I/O."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot import patterns
from bot.config import suites

MEGATRON = "version: 1\npreset: megatron\n"
_MEGATRON_GOLDEN = re.compile(r"tests/functional_tests/test_cases/.*/golden_values[^/]*\.json")
_GOLDEN_WORDS = re.compile("golden|baseline|expected|reference", re.I)
_PROSE = re.compile(r"(?i)readme|(^|/)docs?/")
_DATA = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".md")
_HEAD = (
    "# Written by `mrbot init`. `mrbot doctor --pipeline N` shows what it matches.\nversion: 1\n"
)


class Finding(NamedTuple):
    job: str
    artifact: str
    trigger: str | None = None


class _Paths(NamedTuple):
    """Jobs that agree on all of this share a suite."""

    artifact: str
    golden: str
    by_trigger: bool  # the job's name recurs, so its trigger job tells the goldens apart


def is_megatron(paths: Iterable[str]) -> bool:
    return any(map(_MEGATRON_GOLDEN.fullmatch, paths))


def named_as_golden(path: str) -> bool:
    return bool(_GOLDEN_WORDS.search(path))


def likely_goldens(paths: Iterable[str]) -> list[str]:
    """Return the paths that look like goldens. Text files come last, and docs are left out."""
    named = (path for path in paths if named_as_golden(path) and path.endswith(_DATA))
    kept = (p for p in named if suites.may_be_golden(p) and not _PROSE.search(p))
    return sorted(kept, key=lambda path: path.endswith((".md", ".txt")))


def _with_job(path: str, job: str) -> str:
    """Put `{job}` where the job's name is a whole folder, or the file's name less its suffix."""
    return re.sub(rf"(?<![^/]){re.escape(job)}(?=/|\.\w+$|$)", "{job}", path)


def goldens_of(job: str, goldens: Sequence[str]) -> list[str]:
    """Return a job's goldens, with `{job}` in their paths where possible.

    `train_golden.json` is a golden of `train`, but `train-large.json` is not.
    """
    word = rf"[_.-]?(?:{_GOLDEN_WORDS.pattern}|values|metrics|results)s?[_.-]?"
    name = re.compile(rf"(?i)(^|/)({word})*{re.escape(job)}({word})*\.\w+$")
    own = [template for path in goldens if (template := _with_job(path, job)) != path]
    return own or list(filter(name.search, goldens))


def config_text(findings: Sequence[Finding], others: Sequence[str], paths: Sequence[str]) -> str:
    """Return a config that takes the jobs of `findings`, and none of the jobs in `others`."""
    groups = _group_jobs(findings, likely_goldens(paths))
    lines = ["suites:"]
    # The first suite that matches takes a job, so those that name a trigger go first.
    for shared in sorted(groups, key=lambda shared: not shared.by_trigger):
        jobs = groups[shared]
        rest = [*others, *(finding.job for finding in findings if finding.job not in jobs)]
        lines.append(f"  - jobs: {_quoted(_globs(jobs, rest))}")
        if shared.by_trigger:
            lines.append('    bridges: "{trigger}"')
        lines.append(f"    artifact: {_quoted(shared.artifact)}")
        lines.append(f"    golden: {_quoted(shared.golden)}")
    return _HEAD + "\n".join(lines) + "\n"


def _quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _group_jobs(findings: Sequence[Finding], goldens: Sequence[str]) -> dict[_Paths, list[str]]:
    repeats = Counter(finding.job for finding in findings)
    existing = {}
    for job, times in repeats.items():
        if times == 1 and (own := goldens_of(job, goldens)):
            existing[job] = own[0]
    templates = Counter(golden for golden in existing.values() if "{job}" in golden)
    usual = max(templates, key=lambda template: templates[template], default=None)

    groups: dict[_Paths, list[str]] = {}
    for finding in findings:
        by_trigger = repeats[finding.job] > 1 and finding.trigger is not None
        if finding.job in existing:
            golden = existing[finding.job]
        elif usual and not by_trigger:
            golden = usual
        else:
            golden = _new_golden(finding, by_trigger)
        shared = _Paths(_artifact_glob(finding), golden, by_trigger)
        groups.setdefault(shared, []).append(finding.job)
    return groups


def _new_golden(finding: Finding, by_trigger: bool) -> str:
    _, suffix = posixpath.splitext(finding.artifact)
    if suffix not in (".csv", ".tsv", ".jsonl"):
        suffix = ".json"
    stem = "golden/{trigger}/{job}" if by_trigger else "golden/{job}"
    return stem + suffix


def _artifact_glob(finding: Finding) -> str:
    """Put `*` for a time or a number in a folder's name, which will differ in the next run."""
    artifact = _with_job(finding.artifact, finding.job)
    artifact = re.sub(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_[^/]*", "*", artifact)  # PyTorch's
    return re.sub(r"(?<![A-Za-z\d])\d+(?=[^/]*/)", "*", artifact)


def _globs(jobs: Sequence[str], others: Sequence[str]) -> str | list[str]:
    """Return one glob if the names start alike, so that the next such job is taken too."""
    names = sorted({job if "*" in job else re.sub(r"[{}]", "?", job) for job in jobs})
    start = re.sub(r"[^\W_]+$", "", posixpath.commonprefix(names))
    if len(names) > 1 and start and not any(patterns.matches(f"{start}*", job) for job in others):
        return f"{start}*"
    return names[0] if len(names) == 1 else names
