"""Builders of listings that need no GitLab."""

import itertools

from bot.config import Config
from bot.gitlab import Job, Pipeline
from bot.limits import Limits
from bot.pipelines.jobs import PipelineJobs
from tests.support import CONFIG

PLATFORMS = "suites: [{jobs: 'train-*', artifact: '{gpu}/m.json', golden: 'g/{job}-{gpu}.json'}]"
_ids = itertools.count(1)


def job(name="train-a", status="success", under=()):
    return Job(next(_ids), name, "test", status, "", None, None, None, None, under)


def listing(number, *jobs, config=CONFIG, sha="sha", **more):
    pipeline = Pipeline(number, 1, sha, "feature", "success", False, "", "")
    parsed = Config.parse(config.encode(), "config", Limits())
    return PipelineJobs(None, pipeline, parsed, jobs=list(jobs), **more)
