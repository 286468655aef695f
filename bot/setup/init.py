"""`mrbot init`: a first config from a pipeline or a checkout, and what it leaves out."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from bot import patterns
from bot.config import CONFIG_PATH, Config
from bot.config.resolve import OWN_JOBS
from bot.disk import folders
from bot.errors import GitLabError, ReadError, UsageError
from bot.gitlab import Job, Pipeline, Project
from bot.gitlab.transport import PARALLEL
from bot.gitlab.workers import workers
from bot.limits import Limits
from bot.model import Report
from bot.pipelines.facts import facts_of, read
from bot.pipelines.jobs import PipelineJobs, list_jobs
from bot.pipelines.part import Part
from bot.pipelines.select import select_one
from bot.readers import Source
from bot.setup import checkout, contents, environment, goldens, proposal, targets
from bot.setup.contents import LeftOut
from bot.setup.proposal import Finding
from bot.setup.targets import Golden
from bot.text import count, listed

_EVERY_JOB = b'suites: [{jobs: "*", artifact: "*", golden: "{job}"}]'
_MOST_PATHS = 20_000
_MAY_BE_MEANT = ("golden", "job")  # a pipeline may run only some of the jobs
_MEGATRON = "This is a Megatron-LM tree, so the preset knows its jobs, artifacts and goldens."
_CHECK = "`mrbot doctor --pipeline N` checks it against a real pipeline."


class Proposed(NamedTuple):
    text: str
    remarks: list[str]


class _Looked(NamedTuple):
    job: Job
    finding: Finding | None
    left_out: list[LeftOut]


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
    listing = list_jobs(
        project, pipeline, Part(given_config=Config.parse(_EVERY_JOB, CONFIG_PATH, limits))
    )
    paths = listing.project.repository.all_paths(pipeline.sha, _MOST_PATHS)
    if goldens.is_megatron(paths):
        return Proposed(proposal.MEGATRON, [_MEGATRON])
    with workers(PARALLEL) as pool:
        looker = _Looker(listing, paths)
        looked = list(pool.map(looker.look, [job for job, _ in listing.matched]))
    findings = [each.finding for each in looked if each.finding]
    if not findings:
        raise ReadError(
            f"No job of pipeline {pipeline.id} has artifacts in which mrbot finds metrics. List"
            " the results under `artifacts:paths`, and try a pipeline that has finished."
        )
    # A job that crashed or has not run may well have results next time, so a glob may take it.
    taken = {finding.job for finding in findings}
    settled = (job for job in listing.jobs if job.status == "success")
    others = sorted({job.name for job in settled} - taken)
    unplayed = {job.name: job for job in listing.jobs if job.not_run and job.name not in taken}
    guessed = (looker.guess(job, findings, others) for job in unplayed.values())
    guesses = [guess for guess in guessed if guess]
    findings += guesses
    above = {name for each in looked if each.finding for name in each.job.triggers}
    triggers = sorted({trigger.name for trigger in listing.triggers if not trigger.not_run} - above)
    triggers = [name for name in triggers if not patterns.matches(OWN_JOBS, name)]

    draft = Config.parse(proposal.config_text(findings, others, triggers).encode(), "init", limits)
    trial = listing.under(draft)
    selection = select_one(trial)
    report = facts_of(selection, read(selection)).report
    lenient_about = {entry.kind for entry in report.unchecked if entry.kind in _MAY_BE_MEANT}

    matched = {job.id for job, _ in trial.matched}
    left_out = [entry for each in looked for entry in each.left_out]
    for job, finding, _ in looked:
        if finding is None and job.id not in matched:
            left_out.append(LeftOut(job.name, _why_no_result(job)))
    left_out += [LeftOut(name, "starts no job with metrics in this project") for name in triggers]
    results = count(sum(check.status != "error" for check in report.checks), "result")
    remark = [f"mrbot will compare {results} of {count(len(findings) - len(guesses), 'job')}."]
    unseen = "did not run, so its `artifact` is that of a job like it"
    remark += _section("Also taken:", (LeftOut(guess.job, unseen) for guess in guesses))
    remark += _section("Left out:", left_out) + _doubts(report)
    text = proposal.config_text(findings, others, triggers, lenient_about)
    return Proposed(text, remark)


class _Looker:
    """It looks into the archives of one pipeline."""

    def __init__(self, listing: PipelineJobs, paths: Sequence[str]) -> None:
        self._project, self._sha = listing.project, listing.pipeline.sha
        self._limits = listing.project.connection.limits
        self._committed, self._goldens = frozenset(paths), goldens.likely(paths)
        self._uses = Counter(job.name for job in listing.jobs)

    def look(self, job: Job) -> _Looked:
        if job.archive_size is None:
            return _Looked(job, None, [])
        try:
            with self._project.archive(job) as archive:
                names = [name for name in archive.names if name not in self._goldens]
                described = environment.files_in(archive, self._committed)
                no_results = self._committed.union(described) if described else self._committed
                results, left_out = contents.examine(archive, no_results, self._limits)
        except (ReadError, GitLabError) as error:
            if isinstance(error, GitLabError) and error.status != 404:
                raise
            reason = f"has artifacts that cannot be read: {str(error).rstrip('.')}"
            return _Looked(job, None, [LeftOut(job.name, reason)])
        if not results:
            return _Looked(job, None, left_out)
        by_trigger = self._uses[job.name] > 1 and bool(job.triggers)
        own = self._goldens_of(job, by_trigger, read=len(results) > 1)
        placed = targets.of_job(job.name, results, names, own)
        finding = Finding(job.name, placed, by_trigger, environment.globs_for(described))
        return _Looked(job, finding, left_out)

    def guess(self, job: Job, findings: Sequence[Finding], others: Sequence[str]) -> Finding | None:
        """Take a job that did not run if it has a golden, or is named like one with results."""

        def likeness(name: str) -> int:
            pairs = zip(_words(name), _words(job.name), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        model = max(findings, key=lambda finding: likeness(finding.job))
        own = self._goldens_of(job, model.by_trigger and bool(job.triggers), read=False)
        is_alike = likeness(model.job) > max(map(likeness, others), default=0)
        if job.name in others or patterns.matches(OWN_JOBS, job.name) or not (own or is_alike):
            return None
        placed = []
        for target in model.targets:
            if not re.search("{job}|{slug}", target.golden or "{job}"):
                target = target._replace(golden=None)  # that one is the other job's alone
            placed.append(target)
        if len(own) == len(placed) == 1 and "{part}" not in placed[0].artifact:
            placed = [placed[0]._replace(golden=own[0].template)]
        return Finding(job.name, placed, model.by_trigger and bool(job.triggers))

    def _goldens_of(self, job: Job, by_trigger: bool, *, read: bool) -> list[Golden]:
        """Their metrics are needed only to tell which result each belongs to."""
        templates = goldens.of_job(job.name, self._goldens)
        if by_trigger:
            templates = {
                path: with_trigger
                for path, template in templates.items()
                if (with_trigger := goldens.with_name(template, job.triggers[-1], "{trigger}"))
                != template
            }
        files = self._project.repository.files(self._sha, templates) if read else {}
        metrics = {
            path: goldens.metrics_in(Source.of(path, file.data), self._limits)
            for path, file in files.items()
        }
        return [Golden(each, metrics.get(path, frozenset())) for path, each in templates.items()]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _why_no_result(job: Job) -> str:
    if not job.has_result:
        return f"has no result: it is {job.status}"
    return "has no artifacts" if job.archive_size is None else "has no metrics in its artifacts"


def _doubts(report: Report) -> list[str]:
    """Say what the config's first report would object to."""
    meant = [entry for entry in report.unchecked if entry.kind in _MAY_BE_MEANT]
    unchecked = [LeftOut(entry.name, entry.reason) for entry in meant]
    blocking = [LeftOut(e.name, e.reason) for e in report.unchecked if e not in meant]
    kinds = listed(dict.fromkeys(entry.kind for entry in meant))
    errors = [
        LeftOut(check.name, f"is taken, but not compared: {(check.problem or '').rstrip('.')}")
        for check in report.checks
        if check.status in ("error", "pending")
    ]
    return [
        *_section(f"`strict` leaves out {kinds} until these are mended:", unchecked),
        *_section("No report passes until these are mended:", blocking),
        *_section("To look at:", errors),
    ]


def _section(title: str, entries: Iterable[LeftOut]) -> list[str]:
    """Entries with the same reason share a line."""
    names: dict[str, dict[str, None]] = {}
    for name, reason in entries:
        names.setdefault(reason, {})[name] = None
    lines = [
        f"  {listed(alike, 10)}{': each' if len(alike) > 1 else ''} {reason}."
        for reason, alike in names.items()
    ]
    return [title, *lines] if lines else []


def from_checkout(folder: Path, limits: Limits) -> Proposed:
    paths = list(folders.Folder(folder).names)
    if goldens.is_megatron(paths):
        return Proposed(proposal.MEGATRON, [_MEGATRON])
    existing = checkout.existing_goldens(folder, paths, limits)
    findings, others = checkout.jobs_in(folder, existing, limits)
    if not findings:
        guesses = (
            "No job here shows where its metrics are, so `jobs` and `artifact` are guesses. Edit"
            " them, or remove the file and run `mrbot init --pipeline N`, which looks into the"
            " artifacts."
        )
        return Proposed(proposal.config_text(checkout.guessed_jobs(existing)), [guesses])
    text = proposal.config_text(findings, others)
    config = Config.parse(text.encode(), CONFIG_PATH, limits)
    left_out = [LeftOut(job, "uploads nothing that is named like a result") for job in others]
    left_out += [LeftOut(p, "is the golden of no job") for p in existing if not config.suites_of(p)]
    remark = f"mrbot will compare {count(len(findings), 'job')} of `.gitlab-ci.yml`. {_CHECK}"
    return Proposed(text, [remark, *_section("Left out:", left_out)])
