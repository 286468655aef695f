"""For `mrbot init`, find out from a checkout or a pipeline where the metrics are."""

import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from bot import readers
from bot.compare.pairing import picks_default
from bot.config import CONFIG_PATH, Config, yaml_text
from bot.errors import ConfigError, GitLabError, ReadError, UsageError
from bot.gitlab import Job, Pipeline, Project
from bot.gitlab.transport import PARALLEL
from bot.limits import MB, Limits
from bot.local import folders
from bot.pipelines.part import Part
from bot.pipelines.survey import survey
from bot.readers import ReadOptions, events
from bot.readers.locate import Files
from bot.setup import proposal
from bot.setup.proposal import Finding
from bot.text import count

_EVERY_JOB = b'suites: [{jobs: "*", artifact: "*", golden: "{job}"}]'
_RESULT_WORDS = re.compile(
    r"(?i)metric|result|summary|trainer_state|bench|perf|tensorboard|tfevents"
)
_MOST_TRIED = 12  # files of one job
_MOST_PATHS = 20_000
_LARGEST = 64 * MB
_DEEPEST_EXTENDS = 10
_MEGATRON = "This is a Megatron-LM tree, so the preset knows its jobs, artifacts and goldens."
_CHECK = "`mrbot doctor --pipeline N` checks it against a real pipeline."


class Proposed(NamedTuple):
    text: str
    remark: str


class _Candidate(NamedTuple):
    """The greatest of these is the likeliest to be a job's result."""

    is_no_golden: bool  # a copy of the golden would always pass
    has_known_metrics: bool
    is_not_selective: bool
    known_metrics: int
    place: str


def refuse_existing(folder: Path) -> None:
    if (folder / CONFIG_PATH).exists() or (folder / CONFIG_PATH).is_symlink():
        raise UsageError(f"`{CONFIG_PATH}` exists, and is left as it is. Move it to start afresh.")


def write(folder: Path, text: str, limits: Limits) -> None:
    Config.parse(text.encode(), CONFIG_PATH, limits)  # raises rather than write a broken config
    try:
        with (folder / CONFIG_PATH).open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"`{CONFIG_PATH}` cannot be written: {error.strerror}.") from None


def from_pipeline(project: Project, pipeline: Pipeline) -> Proposed:
    limits = project.connection.limits
    surveyed = survey(
        project, pipeline, Part(given_config=Config.parse(_EVERY_JOB, CONFIG_PATH, limits))
    )
    paths = surveyed.home.repository.all_paths(pipeline.sha, _MOST_PATHS)
    if proposal.is_megatron(paths):
        return Proposed(proposal.MEGATRON, _MEGATRON)

    committed = frozenset(paths)

    def look(job: Job) -> Finding | None:
        try:
            with surveyed.home.archive(job) as archive:
                artifact = _likeliest_result(archive, committed, limits)
        except ReadError:
            return None
        except GitLabError as error:
            if error.status != 404:
                raise
            return None
        if not artifact:
            return None
        return Finding(job.name, artifact, job.triggers[-1] if job.triggers else None)

    with ThreadPoolExecutor(PARALLEL) as pool:
        uploaded = [job for job, _ in surveyed.matched if job.archive_size is not None]
        findings = list(filter(None, pool.map(look, uploaded)))
    if not findings:
        raise ReadError(
            f"No job of pipeline {pipeline.id} has artifacts in which mrbot finds metrics. List"
            " the results under `artifacts:paths`, and try a pipeline that has finished."
        )
    others = {job.name for job in surveyed.jobs} - {finding.job for finding in findings}
    text = proposal.config_text(findings, sorted(others), paths)
    return Proposed(text, f"It takes {count(len(findings), 'job')} whose artifacts hold metrics.")


def _likeliest_result(files: Files, committed: frozenset[str], limits: Limits) -> str | None:
    """Return the file or event folder with the most metrics that mrbot knows by name."""
    names = [
        name for name in files.names if folders.may_hold_metrics(name) and name not in committed
    ]
    names = [name for name in names if files.source(name).size <= _LARGEST]
    names.sort(key=lambda name: (not _RESULT_WORDS.search(name), files.source(name).size))
    candidates = []
    for name in names[:_MOST_TRIED]:
        try:
            run = readers.read([files.source(name)], ReadOptions(limits=limits))
        except ReadError:
            continue
        known = sum(picks_default(metric.name) for metric in run.metrics.values())
        if known or (run.metrics and _RESULT_WORDS.search(name)):
            folder = posixpath.dirname(name) or "*tfevents*"
            place = folder if events.is_event_file(name) else name
            candidate = _Candidate(
                is_no_golden=not proposal.named_as_golden(name),
                has_known_metrics=known > 0,
                is_not_selective=not run.selective,
                known_metrics=known,
                place=place,
            )
            candidates.append(candidate)
    return max(candidates).place if candidates else None


def from_checkout(folder: Path, limits: Limits) -> Proposed:
    paths = folders.Folder(folder).names
    if proposal.is_megatron(paths):
        return Proposed(proposal.MEGATRON, _MEGATRON)
    goldens = [
        path for path in proposal.likely_goldens(paths) if _holds_metrics(folder / path, limits)
    ]
    jobs = dict(_ci_jobs(folder / ".gitlab-ci.yml", limits))
    findings = [
        Finding(job, artifact)
        for job, uploads in jobs.items()
        if (artifact := _upload_with_metrics(job, uploads, goldens))
    ]
    if findings:
        others = [job for job in jobs if all(job != finding.job for finding in findings)]
        remark = f"It takes {count(len(findings), 'job')} of `.gitlab-ci.yml`. {_CHECK}"
        return Proposed(proposal.config_text(findings, others, goldens), remark)
    stems = [posixpath.splitext(posixpath.basename(path))[0] for path in goldens]
    if len(set(stems)) < len(stems):  # then the folder names the test
        stems = [posixpath.basename(posixpath.dirname(path)) for path in goldens]
    guesses = [Finding(job, "**/metrics.json") for job in dict.fromkeys(stems or ["train*"])]
    remark = (
        "No job here shows where its metrics are, so `jobs` and `artifact` are guesses. Edit them,"
        " or remove the file and run `mrbot init --pipeline N`, which looks into the artifacts."
    )
    return Proposed(proposal.config_text(guesses, [], goldens), remark)


def _holds_metrics(path: Path, limits: Limits) -> bool:
    try:
        return bool(readers.read([folders.source(path)], ReadOptions(limits=limits)).metrics)
    except ReadError:
        return False


def _ci_jobs(path: Path, limits: Limits) -> Iterator[tuple[str, list[str]]]:
    """Yield each job's name, as a glob if it is `parallel`, and its `artifacts:paths`."""
    try:
        text = path.read_bytes().replace(b"!reference", b"").rpartition(b"\n---\n")[2]
        content = yaml_text.load(text, path.name, limits)
    except (OSError, ConfigError):
        return
    if not isinstance(content, dict):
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


def _setting(ci_file: dict[Any, Any], job: Any, key: str, depth: int = 0) -> Any:
    """Return a job's own value for `key`, or else that of the last job it extends that has one."""
    if not isinstance(job, dict) or depth > _DEEPEST_EXTENDS:
        return None
    if job.get(key):
        return job[key]
    bases = job.get("extends") or []
    if not isinstance(bases, list):
        bases = [bases]
    for base in reversed(bases):
        if inherited := _setting(ci_file, ci_file.get(str(base)), key, depth + 1):
            return inherited
    return None


def _upload_with_metrics(job: str, uploads: list[str], goldens: list[str]) -> str | None:
    """Guess a job's `artifact` from what it uploads. A file is better evidence than a folder."""
    has_golden = bool(proposal.goldens_of(job.rstrip("*"), goldens))
    likely = [
        path
        for path in map(_as_glob, uploads)
        if path not in goldens and (has_golden or _RESULT_WORDS.search(path))
    ]
    likely.sort(key=lambda path: (proposal.named_as_golden(path), not _RESULT_WORDS.search(path)))
    for path in likely:
        if path.endswith((".json", ".jsonl", ".csv", ".tsv")) or "tensorboard" in path:
            return path
    for path in likely:
        _, suffix = posixpath.splitext(path)
        if not suffix:
            return f"{path}/**/metrics.json"
    return None


def _as_glob(upload: str) -> str:
    """Replace CI variables: `out/$CI_JOB_NAME/$SEED/` becomes `out/{job}/*`."""
    path = re.sub(r"\$\{?CI_JOB_NAME\b\}?", "{job}", upload)
    path = re.sub(r"\$\{?\w+\}?", "*", path)
    return path.removeprefix("./").rstrip("/")
