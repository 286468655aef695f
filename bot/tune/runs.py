"""The runs of each check, from files or from a branch's pipelines."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bot import patterns
from bot.config import Config, Match, Suite, suites
from bot.disk import trees
from bot.errors import ReadError, UsageError
from bot.gitlab import Project
from bot.pipelines.find import pipelines_of
from bot.pipelines.jobs import list_jobs
from bot.pipelines.part import Part
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import select_one
from bot.tune.samples import Sample, sample_of, with_the_golden

_DIGESTED = re.compile(r".*-[0-9a-f]{6}")  # a slug that is not its job's name
_REFRESHED = "the golden has been refreshed since, which may hide a step change"


@dataclass
class CheckRuns:
    """The runs of one check, the oldest first."""

    name: str
    match: Match | None  # None if no suite takes it; it lacks `job` if that is not known
    siblings: list[Match] = field(default_factory=list)  # of each suite that takes its job
    trigger: str | None = None  # the one that tells its job from others of that name
    samples: list[Sample] = field(default_factory=list)
    metrics: set[str] = field(default_factory=set)


def on_disk(golden: Path, runs: Sequence[Path], config: Config) -> list[CheckRuns]:
    """Each run is to the golden as in `mrbot compare`, so both may be trees."""
    for path in (golden, *runs):
        trees.require(path)
    distinct = {path.resolve(): path for path in runs}
    distinct.pop(golden.resolve(), None)
    if not distinct:
        raise UsageError("Give the files of some sound runs after the golden.")
    histories: dict[str, CheckRuns] = {}
    for path in distinct.values():
        for comparison in trees.compare(golden, path, config)[1]:
            subject = comparison.subject
            if subject.name not in histories:
                is_whole = subject.golden == str(golden)
                own = golden if is_whole else golden / subject.name
                histories[subject.name] = _of_golden(subject.name, own, config)
            histories[subject.name].samples.append(sample_of(str(path), comparison))
            histories[subject.name].metrics |= comparison.evidence.names
    for history in histories.values():
        history.samples = with_the_golden(str(golden), history.samples)
    if not histories:
        raise ReadError(f"`{golden}` holds no golden that is compared.")
    return list(histories.values())


def _of_golden(name: str, golden: Path, config: Config) -> CheckRuns:
    suite, _ = trees.suite_and_test_config(golden, config)
    if suite is None:
        return CheckRuns(name, None)
    values = _captures(suite, golden)
    own = config.file.suites if suite in config.file.suites else [suite]
    siblings = [Match(each, values) for each in own if suites.take_the_same_jobs(each, suite)]
    return CheckRuns(name, Match(suite, values), siblings)


def _captures(suite: Suite, golden: Path) -> dict[str, str]:
    """Read from a golden's path what its job's name and triggers were, as far as it tells."""
    template = (suite.golden or "").removeprefix("./")
    fit = patterns.path_glob(f"**/{template}", {}).fullmatch(golden.absolute().as_posix())
    values = fit.groupdict() if fit else {}
    names = [values.get("job"), values.get("slug")]
    glob, *other_globs = suite.jobs
    is_spelt_out = set(patterns.PLACEHOLDER.findall(glob)) <= values.keys()
    if is_spelt_out and not other_globs and not set("*?") & set(glob):
        names.insert(1, patterns.fill(glob, values))
    from_jobs = set(patterns.PLACEHOLDER.findall(" ".join([*suite.jobs, *(suite.bridges or ())])))
    known = {key: text for key, text in values.items() if key in from_jobs}
    for name in filter(None, names):
        is_digested = name == values.get("slug") and _DIGESTED.fullmatch(name)
        if not is_digested and (captured := patterns.capture(suite.jobs, name)) is not None:
            return known | captured | {"job": name}
    return known


def on_branch(
    project: Project,
    branch: str,
    head: str,
    config: Config,
    most: int,
    progress: Callable[[int, int], None],
) -> list[CheckRuns]:
    """Judge the newest `most` pipelines by `config`. Only runs against today's golden teach."""
    pipelines = pipelines_of(project, branch, most)
    histories: dict[object, CheckRuns] = {}
    goldens: dict[str, str | None] = {}  # the id of each one's content at the head
    for done, pipeline in enumerate(pipelines, 1):
        listing = list_jobs(project, pipeline, Part(given_config=config))
        ended = [a for a in select_one(listing).ran if a.job.has_result]
        read = [
            (result.without_numbers(), _sample(result), _golden_id(result))
            for results in read_results(ended, keeps_numbers=lambda assignment: True)
            for result in results
            if result.evidence and result.assignment.match.suite.golden
        ]
        unknown = {result.match.golden or "" for result, *_ in read} - goldens.keys()
        files = project.repository.files(head, sorted(filter(suites.is_plain_path, unknown)))
        goldens |= {path: files[path].oid if path in files else None for path in unknown}
        for result, sample, golden_id in read:
            if not sample.flaw and golden_id != goldens[result.match.golden or ""]:
                sample = Sample(sample.name, {}, _REFRESHED)
            key = result.job.key, result.match.artifact, result.match.golden
            if key not in histories:
                histories[key] = _of_result(result)
            histories[key].samples.insert(0, sample)
            histories[key].metrics |= result.evidence[0].names
        progress(done, len(pipelines))
    if not histories:
        raise ReadError(
            f"No job that a suite takes has ended in the newest {most} pipelines of `{branch}`."
            " Raise `--pipelines`, or name the branch that the tests run on."
        )
    return sorted(histories.values(), key=lambda history: history.name)


def _golden_id(result: Result) -> str | None:
    return result.golden_file.oid if result.golden_file else None


def _sample(result: Result) -> Sample:
    assert result.comparison  # a result with a golden and with evidence has one
    return sample_of(f"pipeline {result.assignment.listing.pipeline.id}", result.comparison)


def _of_result(result: Result) -> CheckRuns:
    listing, job, match = result.assignment[:3]
    siblings = [each for other, each in listing.matched if other is job]
    recurs = sum(other.name == job.name for other in listing.jobs) > 1
    needs_trigger = job.triggers and (recurs or match.suite.bridges)
    return CheckRuns(result.name, match, siblings, job.triggers[-1] if needs_trigger else None)
