"""The loop, under the answers of GitLab that are easy to get wrong."""

import pytest

from bot.demo.fake import Response
from bot.demo.fake.git import Submodule
from tests.support import CONFIG, HEAVIER, PEAK, SAME, curves, training


def refresh(team, text="/refresh-golden"):
    command = team.say(text)
    team.poll()
    return command


def golden_changes(team):
    report = team.run(team.pipeline(SAME)).report
    return {change["golden"]: change["status"] for change in report["golden_changes"]}


@pytest.mark.parametrize(
    "graphql",
    [
        None,
        Response(401),
        Response(403),
        Response(200, b"<html>", {"Content-Type": "text/html"}),
        Response.of({"data": {"project": None}}),
        Response.of({"data": {"project": {"repository": {"blobs": {"nodes": [{"mode": None}]}}}}}),
    ],
)
def test_a_golden_in_a_folder_is_refreshed_whatever_graphql_says(team, graphql):
    team.gitlab.on("graphql", lambda _: graphql, times=99)
    team.pipeline(HEAVIER)
    refresh(team)
    assert team.golden() == curves(memory=1.08)


def test_no_golden_is_written_inside_a_submodule(make_team):
    team = make_team({".mrbot.yml": CONFIG.replace("golden/", "lib/"), "lib": Submodule(b"1")})
    head = team.pipeline(HEAVIER).commit
    assert "submodule" in team.replies(refresh(team))[0]
    assert team.mr.head is head


def test_golden_changes_past_the_cut_of_the_diff_are_shown(team):
    team.gitlab.site.diff_limit = 3
    team.mr.push({f"docs/{number}.md": "x" for number in range(5)})
    team.mr.push({"golden/train-b.json": training(memory=2)})
    assert golden_changes(team) == {"golden/train-b.json": "fail"}


def test_goldens_changed_in_many_folders_take_few_requests(make_team):
    paths = [f"golden/train-{number}/values.json" for number in range(40)]
    config = CONFIG.replace("{job}.json", "{job}/values.json")
    team = make_team({".mrbot.yml": config} | dict.fromkeys(paths, training()))
    team.mr.push(dict.fromkeys(paths, training(memory=2)))
    assert golden_changes(team) == dict.fromkeys(paths, "fail")
    assert len(team.gitlab.seen("/tree")) <= 8


def test_a_renamed_golden_is_compared_with_its_former_self(team):
    team.mr.push({"golden/train-b.json": None, "golden/train-c.json": training(memory=2)})
    assert golden_changes(team) == {"golden/train-c.json": "fail"}


def test_a_commit_that_gitlab_cannot_find_is_not_taken_for_one_without_a_config(team):
    missing = Response.of({"message": "404 Commit Not Found"}, 404)
    team.gitlab.on("/raw", lambda _: missing)
    assert team.run(team.pipeline(SAME)).code == 4


def test_artifacts_held_as_the_latest_are_read(team):
    pipeline = team.pipeline(HEAVIER)
    pipeline.jobs[0].held_as_latest = True
    assert team.run(pipeline).statuses == {"train-a": "fail"}


def test_the_thread_of_a_command_is_resolved(team):
    team.pipeline(HEAVIER)
    assert refresh(team).resolved


def test_a_thread_that_a_crash_left_open_is_resolved_by_the_next_visit(team):
    team.pipeline(HEAVIER)
    team.gitlab.fail("PUT .*/discussions", 403)
    command = refresh(team)
    assert not command.resolved
    team.poll()
    assert command.resolved


def test_a_reviewers_thread_stays_open(team):
    team.pipeline(HEAVIER)
    question = team.say("Why more memory?")
    team.mr.say(team.developer, "/refresh-golden", question.thread)
    team.poll()
    assert team.golden() == curves(memory=1.08)
    assert not question.resolved


def test_a_renamed_project_is_written_to(team):
    team.project.former_path = "old/name"
    assert team.run(team.pipeline(HEAVIER), MRBOT_PROJECT="old/name").code == 1
    assert PEAK in team.comment


def test_a_merge_request_without_a_diff_yet_is_reported_in_full(team):
    team.mr.push({"golden/train-b.json": training(memory=2)})
    team.mr.has_diff = False
    assert golden_changes(team) == {"golden/train-b.json": "fail"}
    assert "latest commit" not in team.comment


def test_gitlab_16_shows_a_retry_in_a_nested_child(team):
    team.gitlab.site.version = (16, 11)
    child = team.mr.pipeline().trigger("outer").trigger("inner")
    child.start("train-a").end({"metrics.json": training()})
    team.poll()
    child.start("train-a").end({"metrics.json": training(memory=2)})
    team.poll()
    assert "1 failed" in team.comment


@pytest.mark.parametrize(("version", "code"), [((16, 10), 4), ((16, 11), 0), ((18, 4), 0)])
def test_doctor_checks_the_version(team, mrbot, version, code):
    team.gitlab.site.version = version
    assert mrbot("doctor").code == code


def test_a_push_rule_is_met_by_the_subject(team):
    team.project.subject_rule = "^chore: "
    team.pipeline(HEAVIER)
    assert "refresh.subject" in team.replies(refresh(team))[0]
    subject = 'refresh: {subject: "chore: refresh {files}"}'
    team.project.repository.push("main", {".mrbot.yml": CONFIG + subject})
    refresh(team)
    assert team.mr.head.message.startswith("chore: refresh 1 golden file\n")


@pytest.mark.parametrize("subject", ["{file}", "[skip ci]", "a\\nb", " "])
def test_a_subject_that_will_not_do_is_refused(compare, subject):
    assert compare(training(), training(), config=f'refresh: {{subject: "{subject}"}}').code == 2


def report_jobs(pipeline):
    return [job.status for job in pipeline.project.jobs.values() if job.name == "mrbot-report"]


@pytest.mark.parametrize("ended", [False, True])
def test_a_retry_makes_the_report_job_run_again_once(team, ended):
    pipeline = team.pipeline(SAME)
    pipeline.start("mrbot-report").end(None)
    team.poll()
    assert report_jobs(pipeline) == ["success"]
    retry = pipeline.start("train-a")
    if ended:
        retry.end({"metrics.json": training(memory=2)})
    team.poll()
    team.poll()
    assert report_jobs(pipeline) == ["success", "running"]


def test_a_report_job_that_cannot_be_run_again_holds_up_no_report(team):
    pipeline = team.pipeline(SAME)
    pipeline.start("mrbot-report").end(None)
    pipeline.start("train-a").end({"metrics.json": training(memory=2)})
    team.gitlab.fail("/retry", 500)
    team.poll()
    assert "1 failed" in team.comment
    team.poll()
    assert report_jobs(pipeline) == ["success", "running"]


def test_a_retry_takes_back_a_green_status_until_it_has_ended(make_team):
    team = make_team({".mrbot.yml": CONFIG + "comment: {commit_status: true}"})
    pipeline = team.pipeline(SAME)
    team.poll()
    retry = pipeline.start("train-a")
    team.poll()
    team.poll()
    retry.end({"metrics.json": training(memory=2)})
    team.poll()
    assert [state for _, state in pipeline.statuses] == ["success", "pending", "failed"]


@pytest.mark.parametrize(("tags", "gives_way"), [((), True), (("cpu",), True), (("gpu",), False)])
def test_the_report_job_gives_up_its_slot_to_jobs_that_its_runner_could_take(
    team, naps, tags, gives_way
):
    pipeline = team.mr.pipeline()
    own = pipeline.start("mrbot-report")
    queued = pipeline.trigger("tests").start("train-a").end(None, "pending")
    queued.tags = tags
    naps.meanwhile = lambda: sum(naps) > 600 and queued.end({"metrics.json": training()})
    result = team.run(pipeline, "--wait", CI_JOB_ID=own.id, CI_RUNNER_TAGS='["cpu", "small"]')
    assert result.code == (3 if gives_way else 0)
    assert ("runner slot" in result.err) == gives_way
