"""Every job of a pipeline and its children, and the suites that take it. Nothing is downloaded."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot.config import Config, Match
from bot.errors import ConfigError
from bot.gitlab import Job, Pipeline, Project
from bot.pipelines.part import WHOLE, Part

REPORT_JOB = "mrbot-report"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Carried(NamedTuple):
    """A pipeline's results are judged against the goldens of a later commit."""

    tested: str  # the commit of the source branch
    to: str
    goldens: frozenset[str]  # those that differ between the two, and so are read at the later
    taken: frozenset[tuple[str, ...]] = frozenset()  # the keys of the jobs that ran again since

    def leaves_out(self, job: Job) -> bool:
        """A trigger job that was started again answers for all that is under it."""
        return job.key in self.taken or (
            bool(job.triggers)
            and any(job.triggers[: len(key) - 1] == (*key[:-2], key[-1]) for key in self.taken)
        )


@dataclass(eq=False)
class PipelineJobs:
    project: Project  # where the pipeline ran, which may be a fork
    pipeline: Pipeline
    config: Config | None = None
    config_error: ConfigError | None = None
    jobs: list[Job] = field(default_factory=list)
    triggers: list[Job] = field(default_factory=list)
    own_job: int | None = None  # the one that mrbot runs in

    switched_off: bool = False  # only the target branch's config takes any of its jobs
    carried: Carried | None = None

    # These follow from the above.
    matched: list[tuple[Job, Match]] = field(init=False)
    childless: list[Job] = field(init=False)  # triggers that could hold matching jobs, and do not
    elsewhere: list[Job] = field(init=False)  # other triggers into other projects

    def __post_init__(self) -> None:
        self.matched, self.childless, self.elsewhere = [], [], []
        if self.config is None:
            return
        for job in self.jobs:
            if job.id != self.own_job:
                matches = self.config.matches(job.name, job.stage, job.triggers)
                self.matched += [(job, match) for match in matches]
        with_jobs = {job.triggers for job in (*self.jobs, *self.triggers)}
        for trigger in self.triggers:
            chain, child = (*trigger.triggers, trigger.name), trigger.downstream
            if child and not child.is_child_in(self.pipeline.project_id):
                named = self.config.names_trigger(chain)
                (self.childless if named else self.elsewhere).append(trigger)
            elif chain not in with_jobs and self.config.may_match_under(chain):
                # A trigger job passes once its child exists, so the child's own status counts.
                self.childless.append(replace(trigger, status=child.status) if child else trigger)
        if carried := self.carried:
            self.matched = [pair for pair in self.matched if not carried.leaves_out(pair[0])]
            self.childless = [job for job in self.childless if not carried.leaves_out(job)]

    def under(self, config: Config) -> "PipelineJobs":
        """Match the same jobs with another config."""
        return replace(self, config=config, config_error=None)

    @property
    def ran(self) -> list[tuple[Job, Match]]:
        return [(job, match) for job, match in self.matched if not job.not_run]

    @property
    def reported(self) -> list[Job]:
        """These are the jobs and triggers that a report names."""
        return [*(job for job, _ in self.matched), *self.childless]

    @property
    def relevant(self) -> bool:
        """Tell whether it has, or may come to have, results."""
        if self.switched_off:
            return True
        if self.config is None:
            return self.config_error is not None
        started = (trigger for trigger in self.childless if not trigger.not_run)
        return bool(self.ran) or any(
            self.config.names_trigger((*t.triggers, t.name)) for t in started
        )

    @property
    def waiting(self) -> list[Job]:
        unmatched = [] if self.matched else self.triggers  # a matching one may be nested in them
        jobs = [*self.reported, *unmatched]
        return list({job.id: job for job in jobs if job.pending}.values())

    @property
    def settled(self) -> bool:
        jobs = (*self.jobs, *self.triggers, *self.childless)
        return not any(job.pending and not self.is_held(job) for job in jobs)

    def is_held(self, job: Job) -> bool:
        """Tell whether an unfinished job waits for a person to start a manual one."""
        if job.downstream:
            return job.pending and job.downstream.status == "manual"
        if job.status != "created":
            return False
        parents = (t.downstream for t in self.triggers if (*t.triggers, t.name) == job.triggers)
        return (next(parents, None) or self.pipeline).status == "manual"

    def is_stopped(self, job: Job) -> bool:
        """Tell whether it was skipped because another job failed."""
        blocker = self.blocker_of(job)
        return blocker is not None and blocker.status == "failed"

    @property
    def stopped(self) -> list[Job]:
        return [job for job in self.reported if self.is_stopped(job)]

    @property
    def children(self) -> list[Pipeline]:
        below = (trigger.downstream for trigger in self.triggers)
        return [child for child in below if child and child.is_child_in(self.pipeline.project_id)]

    def blocker_of(self, job: Job) -> Job | None:
        """Find the failure that made GitLab skip a job. One that waits for a person has none."""
        if job.status != "skipped":
            return None
        for other in (*self.jobs, *self.triggers):
            stops_others = other.status in ("failed", "canceled") and not other.allow_failure
            if (
                stops_others
                and other.triggers == job.triggers
                and not other.name.startswith(REPORT_JOB)
            ):
                return other
        return None

    def stalled(self, own_tags: frozenset[str]) -> bool:
        """Tell whether all that is left may wait for mrbot's job, or for its runner's slot."""

        def may_wait_for_us(job: Job) -> bool:
            queued_here = job.status == "pending" and own_tags.issuperset(job.runner_tags)
            return queued_here or job.status == "created"

        # A trigger job that has a child only mirrors it.
        triggers = (trigger for trigger in self.triggers if trigger.downstream is None)
        others = (job for job in (*self.jobs, *triggers, *self.childless) if job.id != self.own_job)
        return self.own_job is not None and all(may_wait_for_us(j) for j in others if j.pending)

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
        return [job for job in reports if job.has_result and is_stale(job)]

    @property
    def results_digest(self) -> str:
        """It differs whenever the report could. A job that only starts changes nothing."""
        jobs = [*self.reported, *filter(None, map(self.blocker_of, self.reported))]
        if self.switched_off:
            jobs = self.jobs
        states = ((j.id, "" if j.pending and not self.is_held(j) else j.status) for j in jobs)
        return digest(self.pipeline.id, sorted(states), *(self.carried or ())[:2])

    @property
    def jobs_digest(self) -> str:
        return digest(sorted((job.id, job.status) for job in (*self.jobs, *self.triggers)))


def list_jobs(
    project: Project, pipeline: Pipeline, part: Part = WHOLE, own_job: int | None = None
) -> PipelineJobs:
    """The config is that of the pipeline's commit, as the tests saw it, unless one is given."""
    project = project.of(pipeline.project_id)
    try:
        config = part.config_at(project, pipeline.sha)
    except ConfigError as error:
        return PipelineJobs(project, pipeline, config_error=error)
    if config is None:
        return PipelineJobs(project, pipeline)
    jobs, triggers = _walk(project, pipeline, ())
    try:
        return PipelineJobs(project, pipeline, config, None, jobs, triggers, own_job)
    except ConfigError as error:  # a glob met its limit on the name of a job
        return PipelineJobs(project, pipeline, config_error=error)


def _walk(
    project: Project, pipeline: Pipeline, above: tuple[str, ...]
) -> tuple[list[Job], list[Job]]:
    """Return the jobs and the trigger jobs, those of its children included."""
    own_triggers = project.triggers(pipeline, above)
    jobs, triggers = project.jobs(pipeline, above), list(own_triggers)
    for trigger in own_triggers:
        if trigger.downstream and trigger.downstream.is_child_in(pipeline.project_id):
            below = _walk(project, trigger.downstream, (*above, trigger.name))
            jobs += below[0]
            triggers += below[1]
    return jobs, triggers


def last_result(job: Job) -> Job | None:
    """While a job is retried, or after the retry was cancelled, its former attempt counts."""
    return next((each for each in (job, *reversed(job.earlier)) if each.has_result), None)


def has_expired(job: Job) -> bool:
    return job.archive_size is None and job.is_past_expiry
