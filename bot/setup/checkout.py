"""For `mrbot init`, guess from a checkout's CI file and goldens where the metrics are."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bot.config import parse
from bot.disk import folders
from bot.errors import ConfigError
from bot.limits import Limits
from bot.setup import goldens, targets
from bot.setup.contents import RESULT_WORDS
from bot.setup.proposal import Finding, without_parallel
from bot.setup.targets import Golden

_DATA = (".json", ".jsonl", ".csv", ".tsv")
_DEEPEST_EXTENDS = 10


def existing_goldens(folder: Path, paths: list[str], limits: Limits) -> list[str]:
    return [
        p for p in goldens.likely(paths) if goldens.metrics_in(folders.source(folder / p), limits)
    ]


def jobs_in(folder: Path, existing: list[str], limits: Limits) -> tuple[list[Finding], list[str]]:
    """Return the jobs that seem to upload results, and the names of the others."""
    findings, others = [], []
    for job, uploads in _ci_jobs(folder / ".gitlab-ci.yml", limits):
        if artifacts := _uploads_with_metrics(job, uploads, existing):
            findings.append(_finding(job, artifacts, existing))
        else:
            others.append(job)
    return findings, others


def guessed_jobs(existing: list[str]) -> list[Finding]:
    """With no job to go by, take each golden's name for that of its job."""
    stems = [posixpath.splitext(posixpath.basename(path))[0] for path in existing]
    if len(set(stems)) < len(stems):  # then the folder names the test
        stems = [posixpath.basename(posixpath.dirname(path)) for path in existing]
    jobs = dict.fromkeys(stems or ["train*"])
    return [_finding(job, ["**/metrics.json"], existing) for job in jobs]


def _finding(job: str, artifacts: list[str], existing: list[str]) -> Finding:
    templates = dict.fromkeys(goldens.of_job(job, existing).values())
    own = [Golden(template, frozenset()) for template in templates]
    return Finding(job, targets.with_goldens(dict.fromkeys(artifacts, frozenset()), own))


def _ci_jobs(path: Path, limits: Limits) -> Iterator[tuple[str, list[str]]]:
    """Yield each job's name, as a glob if it is `parallel`, and its `artifacts:paths`."""
    try:
        content = _content(path.read_bytes(), limits)
    except OSError:
        return
    for name, job in content.items():
        if not _setting(content, job, "script") or str(name).startswith((".", "mrbot")):
            continue
        glob = f"{name}*" if _setting(content, job, "parallel") else str(name)
        artifacts = _setting(content, job, "artifacts")
        if not artifacts:
            artifacts = _setting(content, content.get("default"), "artifacts")
        uploads = artifacts.get("paths") if isinstance(artifacts, dict) else None
        if not isinstance(uploads, list):
            uploads = []
        yield glob, [str(upload) for upload in uploads]


def _content(ci_data: bytes, limits: Limits) -> dict[Any, Any]:
    text = re.split(rb"\n---\r?\n", ci_data.replace(b"!reference", b""))[-1]
    try:
        content = parse.load(text, "the CI file", limits)
    except ConfigError:
        return {}
    return content if isinstance(content, dict) else {}


def uploads_when(ci_data: bytes, jobs: Iterable[str], limits: Limits) -> dict[str, str]:
    """Give `artifacts:when` for those of the jobs of which this CI file tells it."""
    content, found = _content(ci_data, limits), {}
    for name in jobs:
        job = content.get(name) or content.get(without_parallel(name))
        if not isinstance(job, dict):
            continue
        holder = job if _setting(content, job, "artifacts") else content.get("default")
        if when := _setting(content, holder, "artifacts", "when"):
            found[name] = str(when)
        elif "extends" not in job or "include" not in content:  # else another file may set it
            found[name] = "on_success"
    return found


def _setting(ci_file: dict[Any, Any], job: Any, *keys: str, depth: int = 0) -> Any:
    """Return a job's own value under `keys`, or else that of the last job it extends with one."""
    if not isinstance(job, dict) or depth > _DEEPEST_EXTENDS:
        return None
    own: Any = job
    for key in keys:
        own = own.get(key) if isinstance(own, dict) else None
    if own:
        return own
    bases = job.get("extends") or []
    if not isinstance(bases, list):
        bases = [bases]
    for base in reversed(bases):
        if inherited := _setting(ci_file, ci_file.get(str(base)), *keys, depth=depth + 1):
            return inherited
    return None


def _uploads_with_metrics(job: str, uploads: list[str], existing: list[str]) -> list[str]:
    """Guess a job's results from what it uploads. A file is better evidence than a folder."""
    has_golden = bool(goldens.of_job(job, existing))
    likely = [
        path
        for path in map(_as_glob, uploads)
        if path not in existing and (has_golden or RESULT_WORDS.search(path))
    ]
    likely.sort(key=lambda path: (goldens.named_as_golden(path), not RESULT_WORDS.search(path)))
    files = [path for path in likely if path.endswith(_DATA) or "tensorboard" in path]
    further = [p for p in files[1:] if RESULT_WORDS.search(p) and not goldens.named_as_golden(p)]
    guesses = [f"{path}/**/metrics.json" for path in likely if not posixpath.splitext(path)[1]]
    return [*files[:1], *further] or guesses[:1]


def _as_glob(upload: str) -> str:
    """Replace CI variables: `out/$CI_JOB_NAME/$SEED/` becomes `out/{job}/*`."""
    path = re.sub(r"\$\{?CI_JOB_NAME\b\}?", "{job}", upload)
    path = re.sub(r"\$\{?\w+\}?", "*", path)
    return path.removeprefix("./").rstrip("/")
