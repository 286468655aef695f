"""Every job of a pipeline and its children, and the suite that takes it. No downloads."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bot.config import CONFIG_PATH, Config, Match
from bot.errors import ConfigError
from bot.gitlab import Job, Pipeline, Project
from bot.limits import MB

REPORT_JOB = "mrbot-report"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def config_at(project: Project, ref: str) -> Config | None:
    limits = project.connection.limits
    data = project.repository.read(ref, CONFIG_PATH, limits.config_mb * MB)
    return None if data is None else Config.parse(data, CONFIG_PATH, limits)


@dataclass
class Survey:
    home: Project  # where the pipeline ran, which may be a fork
    pipeline: Pipeline
    config: Config | None = None
    config_error: ConfigError | None = None
    jobs: list[Job] = field(default_factory=list)
    triggers: list[Job] = field(default_factory=list)
    matched: list[tuple[Job, Match]] = field(default_factory=list)
    childless: list[Job] = field(default_factory=list)  # triggers that could hold matching jobs
    elsewhere: list[Job] = field(default_factory=list)  # triggers into other projects
    own_config: bool = False  # the config was given, and is not the repository's

    @property
    def ran(self) -> list[tuple[Job, Match]]:
        return [(job, match) for job, match in self.matched if not job.not_run]

    @property
    def reported(self) -> list[Job]:
        """The jobs and triggers that the report names."""
        return [*(job for job, _ in self.matched), *self.childless]

    @property
    def relevant(self) -> bool:
        """Whether it has, or may come to have, results."""
        named = (
            self.config and self.config.names_trigger((*t.triggers, t.name))
            for t in self.childless
            if not t.not_run
        )
        return bool(self.config_error or self.ran) or any(named)

    @property
    def waiting(self) -> list[Job]:
        unmatched = [] if self.matched else self.triggers  # a matching one may be nested in them
        jobs = [*self.reported, *unmatched]
        return list({job.id: job for job in jobs if job.pending}.values())

    def stalled(self, own_job: int | None, own_tags: frozenset[str]) -> bool:
        """Tell whether all that is left may be waiting for `own_job`, or for its runner's slot."""

        def may_wait_for_us(job: Job) -> bool:
            queued_here = job.status == "pending" and own_tags.issuperset(job.runner_tags)
            return queued_here or job.status == "created"

        # A trigger job that has a child only mirrors it.
        triggers = (trigger for trigger in self.triggers if trigger.downstream is None)
        others = (job for job in (*self.jobs, *triggers, *self.childless) if job.id != own_job)
        return own_job is not None and all(may_wait_for_us(job) for job in others if job.pending)

    @property
    def stale_report_jobs(self) -> list[Job]:
        """These are the component's report jobs whose answer a compared job has outdated."""

        def is_stale(report: Job) -> bool:
            compared = [job for job, _ in self.ran]
            if running := [job for job in compared if job.pending]:
                # A new report job waits for the retry, so the pipeline is not green meanwhile.
                return report.status == "success" and any(job.id > report.id for job in running)
            return any(job.finished_ms > report.finished_ms for job in compared)

        reports = (job for job in self.jobs if job.name.startswith(REPORT_JOB))
        return [job for job in reports if job.status in ("success", "failed") and is_stale(job)]

    @property
    def settled(self) -> bool:
        return not any(job.pending for job in (*self.jobs, *self.triggers, *self.childless))

    @property
    def results_digest(self) -> str:
        """Differs whenever the report could."""
        jobs = self._digest(self.reported)
        return digest(jobs, CONFIG_PATH) if self.own_config else jobs

    @property
    def jobs_digest(self) -> str:
        return self._digest([*self.jobs, *self.triggers])

    def _digest(self, jobs: Iterable[Job]) -> str:
        """Waiting and running are one state, so a job that starts causes no write."""
        return digest(self.pipeline.id, sorted((j.id, "" if j.pending else j.status) for j in jobs))

    @property
    def progress(self) -> tuple[int, int]:
        """Only ever grows, so that a slow reader cannot replace a later report."""
        jobs = [*self.jobs, *self.triggers]
        ended = sum(job.ended for job in jobs)
        return max((job.id for job in jobs), default=0), ended

    def names(self) -> dict[int, str]:
        """A name for each job's check: its own, with as much more as makes it unique."""
        jobs = self.reported
        names = {job.id: job.name for job in jobs}
        for longer in (
            lambda job: job.triggers[-1:],
            lambda job: (*job.triggers, job.stage),
            lambda job: (job.id,),
        ):
            counts = Counter(names.values())
            for job in jobs:
                if counts[names[job.id]] > 1 and (more := longer(job)):
                    names[job.id] = f"{job.name} ({' / '.join(map(str, more))})"
        return names


def survey(
    project: Project, pipeline: Pipeline, config: Config | None = None, own_job: int | None = None
) -> Survey:
    """The config is that of the pipeline's commit, as the tests saw it, unless one is given."""
    found = Survey(project.of(pipeline.project_id), pipeline, config)
    try:
        found.config = config or config_at(found.home, pipeline.sha)
    except ConfigError as error:
        found.config_error = error
    if found.config:
        _walk(found, found.config, pipeline, (), own_job)
    return found


def _walk(
    found: Survey, config: Config, pipeline: Pipeline, above: tuple[str, ...], own_job: int | None
) -> bool:
    """False if the pipeline has no job yet."""
    triggers, jobs = found.home.triggers(pipeline, above), found.home.jobs(pipeline, above)
    found.jobs += jobs
    found.triggers += triggers
    for job in jobs:
        if job.id != own_job:
            found.matched += [(job, m) for m in config.matches(job.name, job.stage, above)]
    for trigger in triggers:
        chain, child = (*above, trigger.name), trigger.downstream
        if child and not (child.is_child and child.project_id == pipeline.project_id):
            (found.childless if config.names_trigger(chain) else found.elsewhere).append(trigger)
        elif not (child and _walk(found, config, child, chain, own_job)) and config.may_match_under(
            chain
        ):
            # A trigger job passes once its child exists, so the child's own status counts.
            found.childless.append(replace(trigger, status=child.status) if child else trigger)
    return bool(jobs or triggers)
