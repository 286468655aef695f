"""`mrbot init`: what a checkout or a pipeline shows of where the metrics are."""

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
_MOST_TRIED, _MOST_PATHS, _LARGEST = 12, 20_000, 64 * MB
_MEGATRON = "This is a Megatron-LM tree, so the preset knows its jobs, artifacts and goldens."
_CHECK = "`mrbot doctor --pipeline N` checks it against a real pipeline."


class Proposed(NamedTuple):
    text: str
    remark: str


def refuse_existing(folder: Path) -> None:
    if (folder / CONFIG_PATH).exists() or (folder / CONFIG_PATH).is_symlink():
        raise UsageError(f"`{CONFIG_PATH}` exists, and is left as it is. Move it to start afresh.")


def write(folder: Path, text: str, limits: Limits) -> None:
    Config.parse(text.encode(), CONFIG_PATH, limits)
    try:
        with (folder / CONFIG_PATH).open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"`{CONFIG_PATH}` cannot be written: {error.strerror}.") from None


def from_pipeline(project: Project, pipeline: Pipeline) -> Proposed:
    limits = project.connection.limits
    found = survey(project, pipeline, Config.parse(_EVERY_JOB, CONFIG_PATH, limits))
    paths = found.home.repository.all_paths(pipeline.sha, _MOST_PATHS)
    if proposal.is_megatron(paths):
        return Proposed(proposal.MEGATRON, _MEGATRON)

    committed = frozenset(paths)

    def look(job: Job) -> Finding | None:
        try:
            with found.home.archive(job) as archive:
                artifact = _likeliest_result(archive, committed, limits)
        except (ReadError, GitLabError) as error:
            if isinstance(error, GitLabError) and error.status != 404:
                raise
            return None
        return Finding(job.name, artifact, *job.triggers[-1:]) if artifact else None

    with ThreadPoolExecutor(PARALLEL) as pool:
        uploaded = [job for job, _ in found.matched if job.archive_size is not None]
        findings = list(filter(None, pool.map(look, uploaded)))
    if not findings:
        raise ReadError(
            f"No job of pipeline {pipeline.id} has artifacts in which mrbot finds metrics. List"
            " the results under `artifacts:paths`, and try a pipeline that has finished."
        )
    others = {job.name for job in found.jobs} - {finding.job for finding in findings}
    text = proposal.config_text(findings, sorted(others), paths)
    return Proposed(text, f"It takes {count(len(findings), 'job')} whose artifacts hold metrics.")


def _likeliest_result(files: Files, committed: frozenset[str], limits: Limits) -> str | None:
    """The file or event folder with the most metrics that mrbot knows by name."""
    names = [
        name for name in files.names if folders.may_hold_metrics(name) and name not in committed
    ]
    names = [name for name in names if files.source(name).size <= _LARGEST]
    names.sort(key=lambda name: (not _RESULT_WORDS.search(name), files.source(name).size))
    ranked = []
    for name in names[:_MOST_TRIED]:
        try:
            run = readers.read([files.source(name)], ReadOptions(limits=limits))
        except ReadError:
            continue
        known = sum(picks_default(metric.name) for metric in run.metrics.values())
        if known or (run.metrics and _RESULT_WORDS.search(name)):
            folder = posixpath.dirname(name) or "*tfevents*"
            place = folder if events.is_event_file(name) else name
            fresh = not proposal.named_as_golden(name)  # a copy of the golden would always pass
            ranked.append((fresh, bool(known), not run.selective, known, place))
    return max(ranked)[-1] if ranked else None


def from_checkout(folder: Path, limits: Limits) -> Proposed:
    paths = folders.Folder(folder).names
    if proposal.is_megatron(paths):
        return Proposed(proposal.MEGATRON, _MEGATRON)
    goldens = [path for path in proposal.likely_goldens(paths) if _is_read(folder / path, limits)]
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


def _is_read(path: Path, limits: Limits) -> bool:
    try:
        return bool(readers.read([folders.source(path)], ReadOptions(limits=limits)).metrics)
    except ReadError:
        return False


def _ci_jobs(path: Path, limits: Limits) -> Iterator[tuple[str, list[str]]]:
    """Each job's name, as a glob if it is `parallel`, and its `artifacts:paths`."""
    try:
        text = path.read_bytes().replace(b"!reference", b"").rpartition(b"\n---\n")[2]
        content = yaml_text.load(text, path.name, limits)
    except (OSError, ConfigError):
        return

    def setting(job: Any, key: str, depth: int = 0) -> Any:
        if not isinstance(job, dict) or depth > 10:
            return None
        bases = job.get("extends") or []
        bases = [content.get(str(b)) for b in (bases if isinstance(bases, list) else [bases])]
        inherited = (setting(base, key, depth + 1) for base in reversed(bases))
        return job.get(key) or next(filter(None, inherited), None)

    for name, job in content.items() if isinstance(content, dict) else ():
        if setting(job, "script") and not str(name).startswith((".", "mrbot")):
            artifacts = setting(job, "artifacts") or setting(content.get("default"), "artifacts")
            uploads = artifacts.get("paths") if isinstance(artifacts, dict) else None
            glob = f"{name}{'*' * bool(setting(job, 'parallel'))}"
            yield glob, list(map(str, uploads)) if isinstance(uploads, list) else []


def _upload_with_metrics(job: str, uploads: list[str], goldens: list[str]) -> str | None:
    """A named file is better evidence than a folder."""
    has_golden = bool(proposal.goldens_of(job.rstrip("*"), goldens))
    plain = (re.sub(r"\$\{?CI_JOB_NAME\b\}?", "{job}", upload) for upload in uploads)
    paths = (re.sub(r"\$\{?\w+\}?", "*", u).removeprefix("./").rstrip("/") for u in plain)
    likely = [p for p in paths if p not in goldens and (has_golden or _RESULT_WORDS.search(p))]
    likely.sort(key=lambda path: (proposal.named_as_golden(path), not _RESULT_WORDS.search(path)))
    files = (
        p for p in likely if p.endswith((".json", ".jsonl", ".csv", ".tsv")) or "tensorboard" in p
    )
    folders = (f"{path}/**/metrics.json" for path in likely if not posixpath.splitext(path)[1])
    return next(files, None) or next(folders, None)
