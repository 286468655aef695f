"""Which later run ends a failure, and which pipelines are read to find out."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from bot.judge.check import Evidence, Subject, conclude_all
from bot.judge.report import Context
from bot.pipelines.facts import Facts
from bot.pipelines.failures import (
    Earlier,
    Failure,
    _ends,
    _evidence_of,
    _has_check,
    _is_later,
    _is_verdict,
    _verdicts,
    earlier_listings,
    to_watch,
    with_open_failures,
)
from bot.pipelines.results import Result
from bot.pipelines.select import select
from tests.pipelines.builders import PLATFORMS, job, listing

FAILURE = Failure(("test", "train"), 10, "train", "a.json", "old", "", pipeline=5)
RENAMED, MOVED, NESTED = ("test", "fit"), ("late", "train"), ("gpu", "test", "train")


@pytest.mark.parametrize(
    ("failure", "run", "ends"),
    [
        ({}, {}, True),
        ({}, {"skipped": True}, False),
        ({"skipped": True}, {"skipped": True}, True),
        ({}, {"golden": "b.json"}, False),
        ({}, {"job_key": RENAMED}, True),
        ({}, {"job_key": RENAMED, "commit": "old"}, False),
        ({}, {"job_key": MOVED, "commit": "old"}, True),
        ({}, {"job_key": NESTED, "commit": "old"}, False),
        ({"shared": True}, {}, True),
        ({"shared": True}, {"job_key": MOVED}, False),
        ({"shared": True}, {"job_key": RENAMED}, False),
        ({"golden": None}, {"job_key": NESTED}, True),
        ({"golden": None}, {"job_key": RENAMED}, False),
    ],
)
def test_only_a_run_of_the_same_test_ends_a_failure(failure, run, ends):
    assert _ends(FAILURE._replace(**{"commit": "new"} | run), FAILURE._replace(**failure)) == ends


@pytest.mark.parametrize(
    ("commit", "job_id", "pipeline", "later"),
    [
        ("old", 11, 4, True),
        ("old", 10, 5, True),
        ("old", 9, 6, False),
        ("other", 9, 6, True),
        ("other", 11, 4, False),
    ],
)
def test_runs_are_ordered_by_job_in_a_commit_and_else_by_pipeline(commit, job_id, pipeline, later):
    run = FAILURE._replace(commit=commit, job_id=job_id, pipeline=pipeline)
    assert _is_later(run, FAILURE) == later


@pytest.mark.parametrize(
    ("status", "error", "days_left", "transient", "counts"),
    [
        ("success", None, -1, False, True),
        ("success", "No file.", 1, False, True),
        ("success", "No file.", -1, False, False),
        ("failed", "No file.", -1, False, True),
        ("success", "GitLab is down.", 1, True, False),
        ("canceled", None, 1, False, False),
    ],
)
def test_which_results_say_something_of_the_code(status, error, days_left, transient, counts):
    [assignment] = select("head", [listing(1, job(status=status))]).assignments
    run = replace(assignment.job, archive_expires_at=datetime.now(UTC) + timedelta(days_left))
    evidence = [Evidence(Subject("a"), error=error)]
    result = Result(assignment._replace(job=run), assignment.match, evidence, transient=transient)
    assert _is_verdict(result) == counts


@pytest.mark.parametrize(("golden", "advised"), [(None, True), ("a.json", False)])
def test_exclude_is_advised_only_where_no_golden_can_be_deleted(golden, advised):
    [check] = carried([FAILURE._replace(golden=golden)]).checks
    assert ("`exclude`" in check.problem) == advised


def carried(failures):
    return conclude_all(_evidence_of(failures, set()))


def test_two_carried_failures_of_one_name_are_told_apart_by_commit():
    report = carried([FAILURE, FAILURE._replace(commit="0123456789")])
    assert [check.name for check in report.checks] == ["train", "train (01234567)"]


@pytest.mark.parametrize(
    ("known", "read"),
    [
        (Earlier(commit="head"), []),
        (Earlier(commit="old"), ["old"]),
        (Earlier(commit="head", watched=(1,)), ["older"]),
        (Earlier(commit="head", until=-1), ["old", "older"]),
    ],
)
def test_only_the_earlier_pipelines_that_may_hold_news_are_read(known, read):
    listings = {
        n: listing(n, job(), sha=sha) for n, sha in {3: "head", 2: "old", 1: "older"}.items()
    }
    pipelines = SimpleNamespace(
        pipelines=[each.pipeline for each in listings.values()],
        commit_of=lambda pipeline: pipeline.sha,
        listing=lambda pipeline: listings[pipeline.id],
    )
    assert list(earlier_listings(pipelines, "head", known)) == read


def reported(*jobs):
    return Facts(select("head", [listing(2, *jobs)]), [], conclude_all([]), Context())


def test_a_result_that_the_last_report_knew_is_not_read_again():
    failed = job(status="failed")
    known = Earlier(until=failed.finished_ms)
    after, failures = with_open_failures(
        reported(), {"old": [listing(1, failed)]}, known, None, None
    )
    assert (failures, after.report.checks, after.complete) == ([], [], True)


@pytest.mark.parametrize(("status", "has_check"), [("manual", False), ("skipped", True)])
def test_a_job_that_did_not_run_has_a_check_only_if_a_failure_stopped_it(status, has_check):
    failure = FAILURE._replace(job_key=("test", "train-a"), golden="golden/train-a.json")
    assert _has_check(failure, reported(job("build", "failed"), job(status=status))) == has_check


@pytest.mark.parametrize(("other", "shared"), [("train-a", True), ("train-b", False)])
def test_jobs_with_no_golden_are_confusable_only_by_their_name(other, shared):
    both = listing(1, job("train-a"), job(other, under=("gpu",)), config=PLATFORMS)
    selection = select("head", [both])
    first = selection.assignments[0]
    [verdict] = _verdicts(selection, [Result(first, first.match)], [], [])
    assert verdict.of.shared == shared


@pytest.mark.parametrize(("skipped", "words"), [(False, "It failed"), (True, "It was skipped")])
def test_a_carried_failure_says_what_happened(skipped, words):
    [check] = carried([FAILURE._replace(skipped=skipped)]).checks
    assert check.problem.startswith(words)


def test_a_carried_failure_names_its_job():
    assert carried([FAILURE]).checks[0].job == "train"


def test_a_pipeline_with_no_children_need_not_be_watched():
    assert to_watch([listing(FAILURE.pipeline, job(status="failed"))], [FAILURE]) == ()
