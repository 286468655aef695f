"""Which results stand for a commit, and what they are called. Nothing here makes a request."""

import pytest

from bot.pipelines.select import Merge, select
from bot.visits.choose import Publish, choose
from tests.pipelines.builders import PLATFORMS, job, listing
from tests.visits.test_choose import showing

TWO_SUITES = """suites:
  - {jobs: 'train-*', artifact: loss.json, golden: '{job}/loss.json'}
  - {jobs: 'train-*', artifact: speed.json, golden: '{job}/speed.json'}
"""


def names(*listings, merges=None):
    return [each.name_of(each.match) for each in select("head", listings, merges).assignments]


def pipelines(selection):
    return [each.listing.pipeline.id for each in selection.assignments]


def test_two_suites_of_a_job_are_named_by_their_goldens_whatever_other_jobs_have():
    both = listing(1, job("train-a"), job("train-b"), config=TWO_SUITES)
    assert names(both)[:2] == ["train-a [loss]", "train-a [speed]"]


def test_goldens_of_one_file_name_are_told_apart_by_their_paths():
    config = TWO_SUITES.replace("{job}/speed", "fast/{job}/loss")
    assert names(listing(1, job(), config=config))[0] == "train-a [loss.json → train-a/loss.json]"


def test_only_a_job_that_ran_on_the_head_too_is_called_merged():
    head = listing(1, job("train-a"))
    merge = listing(2, job("train-a"), job("train-b"))
    assert names(head, merge, merges={2: Merge(1, True)}) == [
        "train-a (merged)",
        "train-b",
        "train-a",
    ]


@pytest.mark.parametrize(("older", "selection"), [("failed", [2, 1]), ("canceled", [2])])
def test_an_outranked_run_may_add_parts_only_if_it_has_a_result(older, selection):
    listings = [
        listing(1, job(status=older), config=PLATFORMS),
        listing(2, job(), config=PLATFORMS),
    ]
    assert pipelines(select("head", listings)) == selection


@pytest.mark.parametrize(("within", "kept"), [([], [2]), ([1], [2, 1])])
def test_the_newest_run_stays_whichever_pipelines_added_a_part(within, kept):
    listings = [listing(number, job(), config=PLATFORMS) for number in (1, 2)]
    assert pipelines(select("head", listings).within(within)) == kept


@pytest.mark.parametrize(("under", "unanswered"), [("gpu", []), ("cpu", ["gpu"])])
def test_only_results_from_under_a_trigger_answer_for_it(under, unanswered):
    older = listing(1, job(under=(under,)))
    newer = listing(2, triggers=[job("gpu", "manual")])
    assert [each.label for each in select("head", [older, newer]).childless] == unanswered


@pytest.mark.parametrize(("merge_order", "unanswered"), [(0, []), (1, ["gpu"]), (2, [])])
def test_an_older_merge_does_not_answer_for_a_stopped_trigger(merge_order, unanswered):
    older = listing(1, job(under=("gpu",)))
    newer = listing(2, job("build", "failed"), triggers=[job("gpu", "skipped")])
    merges = {1: Merge(merge_order), 2: Merge(2)}
    assert [each.label for each in select("head", [older, newer], merges).childless] == unanswered


def test_a_pipeline_that_is_asked_for_is_reported_again():
    shown = listing(1, job())
    assert type(choose([("head", [shown], {})], "head", showing("head", shown), asked=1)) is Publish
