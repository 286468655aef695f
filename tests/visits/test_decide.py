"""What a visit writes, given what it found out. Nothing here makes a request."""

from dataclasses import replace

import pytest

from bot.judge.check import Evidence, Subject, conclude_all
from bot.judge.report import Context
from bot.pipelines.facts import Facts
from bot.pipelines.failures import Earlier, Failure
from bot.pipelines.select import select
from bot.publish.marker import Digests
from bot.visits.decide import decide
from bot.visits.look import LeftBehind, NewReport, SameReport, Situation
from tests.pipelines.builders import job, listing
from tests.visits.test_choose import showing

TESTED, UNTESTED = listing(1, job()), listing(2, job("lint"))
PASSED = Evidence(Subject("a"), passed_before=True)
FAILED = Evidence(Subject("a"), failure="It broke.")
PENDING = Evidence(Subject("a"), pending="It runs.")
FAILURE = Failure(("test", "train-a"), 1, "train-a", "a.json", "old", "")


def new_report(evidence, *, voids=False, complete=True):
    facts = Facts(select("head", [TESTED]), [], conclude_all([evidence]), Context(), complete)
    return NewReport(facts, Earlier(), Digests("results", "context"), voids)


@pytest.mark.parametrize(
    ("news", "wants_status", "state"),
    [
        (new_report(PASSED), None, "success"),
        (new_report(PASSED, voids=True), None, "failed"),
        (new_report(FAILED), True, "failed"),
        (new_report(PENDING), None, "pending"),
        (new_report(FAILED), False, None),
    ],
)
def test_the_status_of_a_new_report(news, wants_status, state):
    writes = decide(Situation(news, None, "head", {"head": [TESTED]}, wants_status=wants_status))
    assert [(status.listings, status.state) for status in writes.statuses] == [([TESTED], state)]
    assert (writes.marker.status, writes.report) == (state, news.facts.report)


def test_a_report_that_lacks_something_is_made_again():
    news = new_report(PASSED, complete=False)
    assert decide(Situation(news, None, "head", {"head": [TESTED]})).marker.seen is None


def test_a_comment_that_is_right_keeps_its_text_and_gets_its_status_back():
    stored = replace(showing("head", TESTED), status="failed")
    news = SameReport(select("head", [TESTED]))
    writes = decide(Situation(news, stored, "head", {"head": [TESTED]}))
    assert (writes.report, writes.warning, writes.statuses[0].state) == (None, None, "failed")


@pytest.mark.parametrize(("failures", "state"), [([], None), ([FAILURE], "failed")])
def test_an_untested_head_fails_only_for_an_open_failure(failures, state):
    stored = replace(showing("old", TESTED), earlier=Earlier(failures))
    writes = decide(Situation(LeftBehind("head"), stored, "head", {"head": [UNTESTED]}))
    assert (writes.marker.shows, writes.statuses[0].state) == ("old", state)
    assert "moved on" in writes.warning


def test_with_no_news_nothing_is_written():
    assert decide(Situation(None, showing("head", TESTED), "head", {})) is None
