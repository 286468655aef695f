"""What the comment should be about, as a table. Nothing here makes a request."""

import itertools

import pytest

from bot.config import Config
from bot.gitlab import Job, Pipeline
from bot.limits import Limits
from bot.model.shown import ShownJobs
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.select import select
from bot.publish.marker import Digests, Marker, Order
from bot.visits.choose import Current, Outdated, Publish, choose
from tests.support import CONFIG

_ids = itertools.count(1)


def listing(number, triggers=None, **jobs):
    def job(name, status):
        return Job(
            next(_ids), name.replace("_", "-"), "test", status, "", None, None, None, None, ()
        )

    return PipelineJobs(
        None,
        Pipeline(number, 1, "sha", "feature", "success", False, "", ""),
        Config.parse(CONFIG.encode(), "config", Limits()),
        jobs=[job(*each) for each in jobs.items()],
        triggers=[job(*each) for each in (triggers or {}).items()],
    )


def showing(commit, *listings):
    numbers = tuple(listing.pipeline.id for listing in listings)
    seen = Digests(select(commit, listings).results_digest, "")
    return Marker(Order(max(numbers), 0, 0), commit, "pass", ShownJobs(numbers, max(numbers)), seen)


OLD = listing(1, train_a="success")
A, B = listing(2, train_a="success"), listing(3, train_b="failed")
LINT, MANUAL = listing(4, lint="success"), listing(5, train_a="manual")
DEPLOY, BROKEN = listing(6, {"deploy": "created"}), listing(7, {"tests": "failed"})


@pytest.mark.parametrize(
    ("head", "older", "stored", "outcome", "pipelines"),
    [
        ([], [], None, type(None), None),
        ([LINT], [], None, type(None), None),
        ([DEPLOY], [], None, type(None), None),
        ([BROKEN], [], None, type(None), None),
        ([A], [OLD], None, Publish, [2]),
        ([LINT, B, A], [], None, Publish, [3, 2]),
        ([DEPLOY, A], [], None, Publish, [2]),
        ([MANUAL], [OLD], showing("old", OLD), Publish, [5]),
        ([BROKEN], [OLD], showing("old", OLD), Publish, [7]),
        ([A], [], showing("head", A), Current, [2]),
        ([B, A], [], showing("head", A), Publish, [3, 2]),
        ([LINT], [OLD], None, Publish, [1]),
        ([LINT], [OLD], showing("old", OLD), Outdated, None),
        ([], [OLD], showing("old", OLD), Outdated, None),
        ([], [OLD], showing("deleted", A), Outdated, None),
        ([OLD], [A], showing("old", A), Publish, [1]),
    ],
)
def test_each_outcome(head, older, stored, outcome, pipelines):
    choice = choose([("head", head, {}), ("old", older, {})], "head", stored)
    assert type(choice) is outcome
    if pipelines:
        assert [listing.pipeline.id for listing in choice.selection.listings] == pipelines


def test_a_pipeline_that_was_asked_for_is_reported_whatever_it_holds():
    assert type(choose([("head", [LINT], {})], "head", None, asked=LINT.pipeline.id)) is Publish


def test_older_commits_are_not_looked_at_once_the_head_has_results():
    commits = iter([("head", [A], {}), ("old", [OLD], {})])
    choose(commits, "head", None)
    assert next(commits)[0] == "old"


@pytest.mark.parametrize(
    ("newer", "stands"),
    [("success", 9), ("failed", 9), ("running", 9), ("canceled", 8), ("manual", 8), ("skipped", 8)],
)
def test_a_jobs_newest_result_stands(newer, stands):
    older = listing(8, train_a="failed")
    [assignment] = select("head", [older, listing(9, train_a=newer)]).assignments
    assert assignment.listing.pipeline.id == stands
