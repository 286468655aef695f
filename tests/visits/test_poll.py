import pytest

import bot.gitlab
from bot.visits.poller import Poller
from tests.support import CONFIG, HEAVIER, SAME, training, write


def poller(team):
    connection = bot.gitlab.Connection(team.gitlab.url, team.gitlab.bot.token)
    return Poller(bot.gitlab.Project(connection, team.project.path))


def test_it_reports_the_newest_pipeline_with_a_matching_job_and_else_says_nothing(team):
    team.pipeline(SAME)
    reported = team.pipeline(HEAVIER, "branch")
    team.pipeline({"lint": ""})
    team.pipeline({"lint": ""}, mr=(quiet := team.project.open()))
    assert team.poll().code == 0 and f"pipeline {reported.id}" in team.comment and not quiet.notes


def test_a_current_report_costs_three_requests_until_a_childs_job_is_retried(team):
    child = team.mr.pipeline().trigger("tests")
    child.start("train-a").end({"metrics.json": training(memory=2)})
    team.poll()
    team.gitlab.requests.clear()
    team.poll()
    assert len(team.gitlab.seen("merge_requests/|pipelines|jobs")) == 3 and not team.writes()
    child.start("train-a").end({"metrics.json": training()})
    team.poll()
    assert "1 passed" in team.comment


def test_a_job_that_only_starts_causes_no_write(team):
    job = team.pipeline(SAME).start("train-b").end(None, "pending")
    team.poll()
    job.end(None, "running")
    team.poll()
    assert len(team.writes()) == 1 and "1 pending" in team.comment


def test_one_merge_requests_failure_does_not_stop_the_pass(team):
    team.pipeline(SAME)
    team.pipeline(SAME, mr=(second := team.project.open()))
    team.gitlab.fail("merge_requests/1/", 500, times=99)
    assert team.poll().code == 4 and team.comments(second) and not team.comments()


def test_a_running_poller_visits_only_what_changed_and_downloads_nothing_twice(team):
    team.pipeline(HEAVIER)
    team.pipeline(SAME, mr=team.project.open())
    running = poller(team)
    for _ in range(2):
        running.once(watch=True)
    team.gitlab.requests.clear()
    command = team.say("/refresh-golden")
    running.once(watch=True)
    assert "Refreshed 1" in team.replies(command)[0]
    assert not team.gitlab.seen("merge_requests/2|artifacts")


def test_a_newer_commit_whose_jobs_were_skipped_replaces_a_green_report(team):
    team.pipeline(SAME)
    team.poll()
    team.mr.push({"golden/train-a.json": training(memory=2)})
    team.mr.pipeline().start("train-a").end(None, "skipped")
    team.poll()
    assert "✅" not in team.comment and "2 GiB → 4 GiB" in team.comment


def test_a_newer_commit_whose_trigger_failed_replaces_a_green_report(team):
    team.pipeline(SAME)
    team.poll()
    team.mr.push({"train.py": "broken"})
    team.mr.pipeline().start("tests", is_trigger=True).end(None, "failed")
    team.poll()
    assert "1 could not be compared" in team.comment


def test_a_green_report_says_once_that_the_latest_pipeline_compared_nothing(team):
    team.pipeline(SAME)
    team.poll()
    team.mr.push({"README.md": "Docs."})
    untested = team.pipeline({"lint": ""})
    team.poll()
    team.poll()
    assert team.comment.count("about an earlier commit") == 1 and len(team.writes()) == 4
    assert untested.statuses == [("mrbot/golden-values", "failed")]


@pytest.mark.parametrize("empty_first", [False, True])
def test_of_two_pipelines_of_a_commit_the_one_with_results_is_reported(team, empty_first):
    real, empty = team.pipeline(HEAVIER), team.pipeline({"lint": ""}, "branch")
    empty.start("train-a").end(None, "manual")
    team.run(empty if empty_first else real)
    team.poll() if empty_first else team.run(empty)
    assert "1 failed" in team.comment


def test_a_running_poller_looks_once_at_pipelines_without_a_matching_job(team):
    for _ in range(5):
        team.pipeline({"lint": ""})
    running = poller(team)
    running.once()
    team.gitlab.requests.clear()
    team.say("Any news?")
    running.once()
    assert team.gitlab.seen("merge_requests/1/pipelines") and not team.gitlab.seen("jobs")


def test_a_report_by_a_given_config_says_so_and_gives_way_to_the_repositorys(team, tmp_path):
    write(tmp_path, {"loose.yml": CONFIG + 'metrics: {"mem-*": {rtol: 50%}}'})
    assert team.run(team.pipeline(HEAVIER), "--config", "loose.yml").code == 0
    assert "--config" in team.comment
    team.poll()
    assert "1 failed" in team.comment


def test_a_refusal_by_object_storage_is_tried_again(team):
    team.gitlab.use_object_storage()
    team.pipeline(SAME)
    team.gitlab.on("artifacts", lambda _: team.gitlab.fail("GET", 403), after=True)
    assert team.poll().code == 4 and "403" in team.comment
    assert team.poll().code == 0 and "1 passed" in team.comment


def test_an_empty_report_whose_pipeline_is_deleted_causes_no_download(team):
    team.pipeline(SAME)
    team.mr.push({"train.py": "later"})
    team.mr.pipeline().start("train-a").end(None, "manual")
    team.poll()
    team.mr.pipelines.pop()
    team.gitlab.requests.clear()
    team.poll()
    assert "Nothing was compared" in team.comment and not team.gitlab.seen("artifacts")
