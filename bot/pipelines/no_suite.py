"""Jobs that have results, though no suite takes them, as when one was added after the config."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from bot import patterns
from bot.config import Config
from bot.config.resolve import OWN_JOBS
from bot.errors import ConfigError, GitLabError, ReadError, UsageError
from bot.gitlab import Job
from bot.gitlab.archive import Archive
from bot.gitlab.cache import Kind
from bot.gitlab.workers import LARGE, workers
from bot.judge.metrics.pairing import picks_default
from bot.model import Unchecked
from bot.pipelines.facts import Facts
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.part import Part
from bot.readers import ReadOptions, events, locate

MOST_JOBS, _MOST_FILES, _AT_ONCE = 20, 3, 4
_NAMED_AS_RESULTS = re.compile(r"(?i)(metric|result|summary|trainer_state|bench).*\.(jsonl?|csv)$")
_VARIANT = re.compile(r": \[.*\]$| \d+/\d+$")  # what `parallel` adds to a name
_RESULT_OF_JOB = Kind[str](10_000)  # a path, or "" for none


def with_jobs_of_no_suite(facts: Facts) -> Facts:
    """They never keep a report from passing. With `--name` or `--config`, others take them."""
    if facts.part.name or facts.part.given_config:
        return facts
    jobs = _candidates(facts.selection.listings)
    with workers(_AT_ONCE) as pool:
        paths = list(pool.map(lambda pair: _result_of(*pair), jobs))
    found = [(job, path) for (_, job), path in zip(jobs, paths, strict=True) if path]
    parts = _configs_of_parts(facts.selection.newest) if found else []
    advice = "but no suite takes it; add it to a suite's `jobs`, or to its `exclude`"
    entries = [
        Unchecked("job", job.name, f"has results in `{path}`, {advice}", in_view=True)
        for job, path in found
        if not any(_knows(config, job) for config in parts)
    ]
    context = replace(facts.context, unchecked=[*facts.context.unchecked, *entries])
    return replace(facts, context=context) if entries else facts


def _knows(config: Config, job: Job) -> bool:
    excluded = [glob for suite in config.suites for glob in suite.exclude or ()]
    names = job.name, *job.triggers
    is_excluded = any(patterns.matches_any([OWN_JOBS, *excluded], name) for name in names)
    return is_excluded or bool(config.matches(job.name, job.stage, job.triggers))


def _candidates(listings: list[PipelineJobs]) -> list[tuple[PipelineJobs, Job]]:
    """A matrix of builds must not use up the limit, so one job of each name comes first."""
    by_name: dict[str, tuple[int, PipelineJobs, Job]] = {}
    seen = Counter[str]()
    for listing in listings:
        for job in listing.jobs:
            has_archive = job.has_result and job.archive_size is not None
            if has_archive and listing.config and not _knows(listing.config, job):
                seen[name := _VARIANT.sub("", job.name)] += 1
                by_name.setdefault(job.name, (seen[name], listing, job))
    in_turn = sorted(by_name.values(), key=lambda each: each[0])
    return [(listing, job) for _, listing, job in in_turn[:MOST_JOBS]]


def _result_of(listing: PipelineJobs, job: Job) -> str:
    project = listing.project

    def look() -> str:
        assert listing.config
        with project.archive(job) as archive:
            options = ReadOptions(limits=project.connection.limits)
            places = _likely(archive, listing.config)[:_MOST_FILES]
            return next((each[0] for each in places if _has_metrics(archive, each, options)), "")

    try:
        return project.cache.get(_RESULT_OF_JOB, job.id, look)
    except (GitLabError, ReadError, ConfigError):  # a hint is not worth a failed report
        return ""


def _likely(archive: Archive, config: Config) -> list[list[str]]:
    """List the files that lie where a suite's results do, and then those named like results."""
    names = [name for name in archive.names if not config.suites_of(name)]
    globs = dict.fromkeys(suite.artifact for suite in config.suites)
    places = [locate.find(names, patterns.path_glob(glob, {})) for glob in globs]
    places += [[name] for name in names if events.is_event_file(name)]
    places += [[name] for name in names if _NAMED_AS_RESULTS.search(name)]
    return list(filter(None, places))


def _has_metrics(archive: Archive, files: list[str], options: ReadOptions) -> bool:
    if events.is_event_file(files[0]):
        return True
    if sum(archive.source(name).size for name in files) > LARGE:
        return bool(_NAMED_AS_RESULTS.search(files[0]))
    try:
        metrics = locate.read_run(archive, files, options).metrics.values()
    except ReadError:
        return False
    is_plain = "metric" in PurePosixPath(files[0]).name.lower()
    return any(metric.values and (is_plain or picks_default(metric.name)) for metric in metrics)


def _configs_of_parts(listing: PipelineJobs) -> list[Config]:
    project, commit, configs = listing.project, listing.pipeline.sha, []
    with suppress(GitLabError):
        for entry in project.repository.entries(commit, ".mrbot"):
            file = PurePosixPath(entry.path)
            with suppress(ConfigError, UsageError):
                if file.suffix == ".yml" and (config := Part(file.stem).config_at(project, commit)):
                    configs.append(config)
    return configs
