"""The comment's hidden line."""

import random
import subprocess
from dataclasses import replace

import pytest

from bot.model.shown import ShownJobs
from bot.pipelines.failures import Earlier, Failure
from bot.publish import own_notes
from bot.publish.marker import Digests, Fingerprint, Marker, Order
from tests.support import HEAVIER, MRBOT, SAME

FIRST, SECOND, THIRD = (ShownJobs((7,), 7, frozenset({job, 40})) for job in (1, 2, 3))
BARE = Marker(Order(7, 9, 2), "abc", "fail", FIRST, earlier=Earlier([], "abc"))


def stored(marker):
    return Marker.read(own_notes.fields_of(own_notes.marked("report", marker.fields(), "Text")))


def test_every_part_comes_back():
    failure = Failure(("gpu", "test", "a --> b"), 5, "a --> b", "golden/a.json", "abc", "url")
    marker = replace(
        BARE,
        seen=Digests("1a", "2b"),
        fingerprint=Fingerprint("3c", (7,), 1234, ("golden",), "4d"),
        status="failed",
        earlier=Earlier([failure], "abc", 99, (6,), frozenset({8, 11})),
        shown_earlier=((4, SECOND),),
        name="vision",
        by_given_config=True,
    )
    assert stored(marker) == marker
    assert stored(BARE) == BARE


@pytest.mark.parametrize("more", ["", "AAAA", "eNqrrgUAAXUA_Q"])
def test_a_damaged_one_only_makes_the_report_again(more):
    marker = Marker.read({"pipeline": "7", "results": "1a", "context": "2b", "more": more})
    assert (marker.order.pipeline, marker.seen, marker.fingerprint) == (7, None, None)


def test_each_note_keeps_the_offer_that_it_saw():
    second = replace(BARE, shown=SECOND).after(BARE, newest_note=10)
    third = replace(BARE, shown=THIRD).after(second, newest_note=20)
    assert [third.shown_at(note) for note in (10, 11, 20, 21)] == [FIRST, SECOND, SECOND, THIRD]


@pytest.mark.parametrize(
    ("pipeline", "job", "ended", "showed"),
    [(7, 5, 50, True), (8, 5, 50, False), (7, 6, 50, False), (7, 5, 51, False)],
)
def test_what_an_offer_of_version_1_showed(pipeline, job, ended, showed):
    marker = Marker.read({"pipeline": "7", "newest": "5", "until": "50"})
    assert marker.shown.showed(pipeline, job, ended) == showed


def test_it_stays_small_through_many_reports_of_300_jobs():
    marker, dice = BARE, random.Random(0)
    for number in range(1, 30):
        jobs = dice.sample(range(10**10 + number * 10**5, 10**10 + number * 10**5 + 900), 300)
        offer = marker.shown.then((number,), number, jobs)
        marker = replace(marker, shown=offer).after(marker, newest_note=number)
    assert stored(marker).shown.jobs >= set(jobs)
    assert len(str(marker.fields())) < 4000


def test_a_slow_reader_does_not_replace_a_report_in_which_more_jobs_had_ended(team):
    pipeline = team.pipeline(SAME)
    late = pipeline.start("train-b")

    def overtake(_):
        late.end({"metrics.json": HEAVIER["train-a"]})
        subprocess.run([*MRBOT, "poll", "--once"], check=True, stderr=subprocess.DEVNULL)

    team.gitlab.on("artifacts", overtake)
    team.run(pipeline)
    assert "1 failed, 1 passed" in team.comment
