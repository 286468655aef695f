"""A nightly that compared nothing, what closes its issue, and what a refresh from it takes."""

import pytest

from tests.support import Rendered, curves, series, training
from tests.visits.test_watch import HIGH, SOUND, WATCH, ask, issue_of, news, proposals, states


@pytest.fixture
def team(make_team):
    team = make_team({".mrbot.yml": WATCH})
    team.mr.state = "closed"
    return team


def night(team, runs=(), schedule="Nightly"):
    pipeline = team.on_main(dict(runs), "schedule")
    pipeline.schedule = schedule
    return pipeline


def after_poll(team):
    assert team.poll().code == 0
    return states(team)


def build_fails(team, schedule="Nightly"):
    pipeline = night(team, schedule=schedule)
    pipeline.start("build").end(None, "failed")
    pipeline.start("train-a").end(None, "skipped")
    return pipeline


def trigger_fails(team, schedule):
    night(team, schedule=schedule).start("tests", is_trigger=True).end(None, "failed")


def config_breaks(team, schedule):
    team.project.repository.push("main", {".mrbot.yml": "suites: ["})
    night(team, SOUND, schedule)


def leaves_its_suite(team, schedule):
    night(team, {"fit": training()}, schedule)


def leaves_its_golden(team, schedule):
    night(team, {"train-renamed": training()}, schedule)


@pytest.mark.parametrize("schedule", ["Nightly", None])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (build_fails, "since build failed"),
        (trigger_fails, "without starting any job"),
        (config_breaks, ".mrbot.yml"),
        (leaves_its_suite, "compared nothing"),
        (leaves_its_golden, "compared nothing"),
    ],
)
def test_a_nightly_that_compared_nothing_is_open_until_a_good_one(team, spoil, words, schedule):
    good = night(team, SOUND, schedule)
    spoil(team, schedule)
    assert after_poll(team) == ["opened"]
    said = Rendered(issue_of(team).description).text
    assert words in said and f"last good run was in pipeline {good.id}" in said
    team.project.repository.push("main", {".mrbot.yml": WATCH + "# mended"})
    night(team, {"pages": ""}, "Docs")
    team.gitlab.requests.clear()
    assert after_poll(team) == ["opened"] and not team.writes()
    night(team, SOUND, schedule)
    assert after_poll(team) == ["closed"]


def test_a_schedule_for_docs_opens_nothing_even_if_it_fails(team):
    night(team, SOUND)
    night(team, {"pages": ""}, "Docs")
    assert after_poll(team) == []
    build_fails(team, "Docs")
    assert after_poll(team) == []


def test_a_renamed_job_stays_open_however_long_until_its_golden_is_gone(team):
    night(team, {"train-a": training()})
    leaves_its_suite(team, "Nightly")
    team.poll()
    for _ in range(11):
        leaves_its_suite(team, "Nightly")
    assert after_poll(team) == ["opened"] and news(team) == []
    team.project.repository.push("main", {"golden/train-a.json": None})
    assert after_poll(team) == ["closed"]


def test_a_retry_of_the_build_closes_it_only_when_the_job_has_passed(team):
    night(team, SOUND)
    pipeline = build_fails(team)
    team.poll()
    pipeline.start("build").end(None)
    job = pipeline.start("train-a")
    assert after_poll(team) == ["opened"]
    job.end({"results/metrics.json": training()})
    assert after_poll(team) == ["closed"]


def test_a_failed_build_is_news_beside_a_failure_and_ends_none(team):
    night(team, HIGH)
    team.poll()
    build_fails(team)
    assert after_poll(team) == ["opened"] and len(news(team)) == 1
    night(team, {"train-b": training()})
    assert after_poll(team) == ["opened"]


def test_closed_by_hand_a_gap_stays_away_until_the_next_night(team):
    build_fails(team)
    team.poll()
    issue_of(team).state = "closed"
    assert after_poll(team) == ["closed"]
    build_fails(team)
    assert after_poll(team) == ["closed", "opened"]


@pytest.mark.parametrize("source", ["web", "api", "trigger"])
def test_an_experiment_closes_nothing_but_a_run_of_a_fix_does(team, source):
    red = night(team, HIGH)
    team.on_main(SOUND, source)
    assert after_poll(team) == ["opened"]
    tried = team.on_main({"train-a": training(loss=1.5)}, source)
    team.poll()
    said = Rendered(issue_of(team).description).text
    assert f"fails in pipeline {red.id}" in said and f"fails in pipeline {tried.id}" not in said
    assert "experiment" in ask(team, f"/refresh-golden --pipeline {tried.id}")
    team.project.repository.push("main", {"model.py": "mended"})
    team.on_main(SOUND, source)
    assert after_poll(team) == ["closed"]


def test_a_refresh_takes_only_what_the_issue_showed(team):
    more, worse = (series(curves(loss=loss) | {"recall": {1: 0.5}}) for loss in (1, 1.08))
    night(team, {"train-a": worse, "train-b": more, "train-c": more})
    team.poll()
    assert "recall" in Rendered(issue_of(team).description).in_view
    assert "does not show it" in ask(team)
    [proposal] = proposals(team)
    assert proposal.head.changed_since(team.project.repository.at("main")) == [
        "golden/train-a.json"
    ]


def test_a_suspect_has_its_number_and_author_and_mentions_nobody(team):
    night(team, SOUND)
    mr = team.project.open(title="Fuse kernels")
    mr.merge()
    night(team, HIGH)
    team.poll()
    page = Rendered(issue_of(team).description)
    assert f"!{mr.iid} Fuse kernels by {mr.author}" in page.in_view
    assert "@" not in page.text and f"!{mr.iid}" not in page.outside_code
