"""The issue of a watched branch, and the merge request that a refresh in it opens."""

import os
import re
import subprocess

import pytest

from bot.demo.fake import DROP, Response
from tests.support import CONFIG, LOSS, MRBOT, Rendered, curves, training, values_in, write

WATCH = CONFIG + "watch: {branches: [main]}\ncomment: {plots: false}\n"
SOUND = {"train-a": training(), "train-b": training()}
HIGH = SOUND | {"train-a": training(loss=1.08)}
BOTH = HIGH | {"train-b": training(memory=1.2)}


@pytest.fixture
def team(make_team):
    team = make_team({".mrbot.yml": WATCH})
    team.mr.state = "closed"
    return team


def nightly(team, runs, status="success"):
    pipeline = team.on_main(runs, "schedule", status)
    assert team.poll().code == 0
    return pipeline


def issue_of(team):
    [issue] = team.project.issues.values()
    return issue


def states(team):
    return [issue.state for issue in team.project.issues.values()]


def news(team):
    return [Rendered(n.body).text for n in issue_of(team).notes if "mrbot:news" in n.body]


def proposals(team):
    return [mr for mr in team.project.merge_requests.values() if mr.branch.startswith("mrbot/")]


def ask(team, text="/refresh-golden", author=None):
    issue = [*team.project.issues.values()][-1]
    command = issue.say(author or team.developer, text)
    team.poll()
    [reply] = [n.body for n in issue.notes if n.thread == command.thread and n is not command]
    return Rendered(reply).text


def test_the_issue_names_what_was_merged_between_the_last_good_and_the_first_bad(team):
    team.project.open(title="Too early").merge()
    good = nightly(team, SOUND)
    team.project.open(title="Fuse @all kernels, closes #1").merge()
    team.project.repository.push("main", {"a.py": "1"}, "Pushed directly\n\nMore words")
    bad = team.on_main(HIGH, "schedule")
    team.project.open(title="Too late").merge()
    nightly(team, HIGH)
    page = Rendered(issue_of(team).description)
    assert (
        f"last good run was in pipeline {good.id}, and the first bad one in pipeline {bad.id}"
        in page.in_view
    )
    assert "Fuse @all kernels" in page.in_view and "Pushed directly" in page.in_view
    assert "Too " not in page.text and "@all" not in page.outside_code


def test_nothing_is_written_or_downloaded_while_nothing_changes(team, gitlab):
    nightly(team, HIGH)
    team.project.repository.push("main", {"README": "new"})
    team.on_main({"lint": ""})
    gitlab.requests.clear()
    team.poll()
    assert not team.writes() and not gitlab.seen("/artifacts")


def test_only_a_new_failure_adds_a_note_and_each_keeps_its_own_beginning(team):
    good, first = nightly(team, SOUND), nightly(team, HIGH)
    good.jobs[0].expired = True
    nightly(team, HIGH)
    assert news(team) == []
    second = nightly(team, BOTH)
    [note] = news(team)
    assert "train-b" in note and "train-a" not in note
    said = Rendered(issue_of(team).description).text
    assert re.findall(r"first bad one in pipeline (\d+)", said) == [str(first.id), str(second.id)]
    assert f"last good run was in pipeline {good.id}" in said


def test_it_closes_only_when_every_failing_job_has_passed_again(team):
    nightly(team, BOTH)
    for _ in range(12):
        nightly(team, {"train-a": training()})
    assert states(team) == ["opened"] and LOSS not in issue_of(team).description
    nightly(team, SOUND)
    assert states(team) == ["closed"]
    nightly(team, HIGH)
    assert states(team) == ["closed", "opened"]


@pytest.mark.parametrize("status", ["running", "canceled"])
def test_a_retry_with_no_result_closes_nothing(team, status):
    nightly(team, SOUND)
    nightly(team, HIGH).start("train-a").end(None, status)
    team.poll()
    assert states(team) == ["opened"]


def test_a_pass_on_an_older_commit_closes_nothing(team):
    older = nightly(team, HIGH)
    nightly(team, HIGH)
    older.start("train-a").end({"results/metrics.json": training()})
    team.poll()
    assert states(team) == ["opened"]


def test_another_part_of_the_job_closes_nothing(team):
    suite = '{jobs: "eval", artifact: "{gpu}/m.json", golden: "by-gpu/{gpu}.json"}'
    goldens = {"by-gpu/h100.json": training(), "by-gpu/a100.json": training()}
    team.project.repository.push(
        "main", {".mrbot.yml": f"suites: [{suite}]\nwatch: {{branches: main}}", **goldens}
    )
    for gpu, loss, state in (("h100", 1.2, "opened"), ("a100", 1, "opened"), ("h100", 1, "closed")):
        team.project.pipeline().start("eval").end({f"{gpu}/m.json": training(loss=loss)})
        team.poll()
        assert states(team) == [state]


def test_a_run_with_parts_ends_the_failure_of_one_that_gave_none(team):
    suite = '{jobs: "eval", artifact: "{gpu}/m.json", golden: "by-gpu/{gpu}.json"}'
    config = f"suites: [{suite}]\nwatch: {{branches: main}}"
    team.project.repository.push("main", {".mrbot.yml": config, "by-gpu/h100.json": training()})
    team.project.pipeline().start("eval").end(None, "failed")
    team.poll()
    team.project.pipeline().start("eval").end({"h100/m.json": training()})
    team.poll()
    assert states(team) == ["closed"]


def under(pipeline, trigger, **scaled):
    pipeline.trigger(trigger).start("train-a").end({"results/metrics.json": training(**scaled)})
    return pipeline


@pytest.mark.parametrize(("loss", "state"), [(1, "closed"), (1.08, "opened")])
def test_a_child_that_is_run_again_closes_nothing_until_its_job_has_passed(
    team, gitlab, loss, state
):
    under(team.project.pipeline(), "tests")
    failing = under(team.project.pipeline(), "tests", loss=1.08)
    team.poll()
    again = failing.trigger("tests").start("train-a")
    team.poll()
    assert states(team) == ["opened"]
    gitlab.requests.clear()
    team.poll()
    assert not team.writes()
    again.end({"results/metrics.json": training(loss=loss)})
    team.poll()
    assert states(team) == [state] and "new failure" not in str(news(team))


def test_a_namesake_under_another_trigger_closes_nothing(team):
    under(under(team.project.pipeline(), "lts", loss=1.08), "dev")
    team.poll()
    for trigger, state in (("dev", "opened"), ("lts", "closed")):
        under(team.project.pipeline(), trigger)
        team.poll()
        assert states(team) == [state]


def test_a_failure_keeps_its_beginning_while_its_run_has_expired(team):
    good, bad = nightly(team, SOUND), nightly(team, HIGH)
    good.jobs[0].expired = bad.jobs[0].expired = True
    for runs in ({"train-b": training()}, HIGH):
        nightly(team, runs)
        assert (
            f"last good run was in pipeline {good.id}" in Rendered(issue_of(team).description).text
        )
    assert news(team) == []


def test_a_frequent_schedule_does_not_crowd_out_a_slow_nightly(team):
    slow = team.project.pipeline("main", "schedule").start("train-a")
    for _ in range(12):
        team.on_main({"mirror": ""}, "schedule")
    slow.end({"results/metrics.json": training(loss=1.08)})
    team.poll()
    assert states(team) == ["opened"]


def test_a_later_job_of_the_pipeline_does_not_bring_back_what_was_closed_by_hand(team):
    nightly(team, HIGH).start("deploy").end(None)
    issue_of(team).state = "closed"
    team.poll()
    assert states(team) == ["closed"]


def test_an_edit_that_loses_the_marker_makes_no_second_issue(team):
    nightly(team, HIGH)
    issue_of(team).description = f"I am on it.\n\n{issue_of(team).description}"
    team.poll()
    nightly(team, SOUND)
    assert states(team) == ["closed"]


def test_suspects_that_cannot_be_read_do_not_keep_the_issue_back(team, gitlab):
    nightly(team, SOUND)
    team.project.open().merge()
    gitlab.fail("commits/.*/merge_requests", 403)
    nightly(team, HIGH)
    assert "What was merged between them is not known" in issue_of(team).description


@pytest.mark.parametrize("list_refused", [False, True])
def test_issues_that_are_turned_off_are_named_and_stop_nothing_else(
    team, gitlab, mrbot, list_refused
):
    team.project.has_issues, team.mr.state = False, "opened"
    if list_refused:
        gitlab.fail("/issues", 403, 99)
    failing = team.on_main(HIGH)
    team.pipeline(SOUND)
    results = [team.poll(), team.run(failing), mrbot("doctor")]
    assert [result.code for result in results] == [4, 1, 4]
    assert all("`watch` needs issues" in result.out + result.err for result in results)
    assert team.comments()


def test_doctor_says_what_is_watched_and_what_is_not(team, mrbot, tmp_path):
    write(tmp_path, {".mrbot.yml": CONFIG + "watch: {branches: [main, 'release/*']}"})
    result = mrbot("doctor")
    said = " ".join(result.out.replace("`", "").split())
    assert result.code == 2 and "main is watched" in said
    assert "watch names release/*, which is no branch" in said


def test_a_command_from_an_earlier_text_leaves_out_what_has_passed_since(team):
    first = nightly(team, BOTH)
    nightly(team, BOTH | {"train-a": training()})
    assert "a newer pipeline has run the job" in ask(team, f"/refresh-golden --pipeline {first.id}")
    [mr] = proposals(team)
    assert mr.head.changed_since(mr.base) == ["golden/train-b.json"]


def test_a_command_from_an_earlier_text_takes_no_retry_that_was_never_shown(team):
    first = nightly(team, HIGH)
    first.start("train-a").end({"results/metrics.json": training(loss=1.5)})
    nightly(team, HIGH)
    ask(team, f"/refresh-golden --pipeline {first.id}")
    assert not proposals(team)


def test_a_reason_closes_no_issue_through_the_merge_request(team):
    nightly(team, HIGH)
    ask(team, "/refresh-golden --reason 'fixes #12'")
    [mr] = proposals(team)
    assert "fixes" in mr.description and "#12" not in mr.description


def test_a_deleted_golden_ends_its_failure(team):
    nightly(team, HIGH)
    team.project.repository.push("main", {"golden/train-a.json": None})
    team.poll()
    assert states(team) == ["closed"]


def test_a_crash_opens_it_but_expired_artifacts_do_not(team):
    team.on_main(SOUND).jobs[0].expired = True
    team.poll()
    assert states(team) == []
    team.project.pipeline().start("train-a").end(None, "failed")
    team.poll()
    assert "uploaded no artifacts" in issue_of(team).description


def test_a_nightly_counts_when_all_its_jobs_have_ended_however_many_pushes_follow(team):
    slow = team.on_main({"train-a": training(loss=1.08)}, "schedule").start("train-b")
    for _ in range(12):
        team.on_main({"lint": ""})
    team.poll()
    assert states(team) == []
    slow.end({"results/metrics.json": training()})
    team.poll()
    assert states(team) == ["opened"]


def test_closed_by_hand_it_stays_away_until_the_next_failing_run(team):
    nightly(team, HIGH)
    issue_of(team).state = "closed"
    team.poll()
    assert states(team) == ["closed"]
    nightly(team, HIGH)
    assert states(team) == ["closed", "opened"]


def test_a_download_that_fails_closes_nothing(team, gitlab):
    nightly(team, HIGH)
    team.on_main(SOUND, "schedule")
    gitlab.fail("/artifacts", 503, 10)
    assert team.poll().code == 4 and states(team) == ["opened"]


def test_a_strangers_copy_of_the_issue_is_not_taken_for_it(team, gitlab):
    nightly(team, HIGH)
    issue_of(team).author = gitlab.user("guest", role=10)
    team.poll()
    assert [issue.author.username for issue in team.project.issues.values()] == ["guest", "mrbot"]


def test_run_keeps_it_too_with_one_download_a_job_and_a_dry_run_does_not(team, gitlab):
    pipeline = team.on_main(HIGH)
    assert team.run(pipeline, "--dry-run").code == 1 and states(team) == []
    gitlab.requests.clear()
    assert team.run(pipeline).code == 1 and states(team) == ["opened"]
    assert len(gitlab.seen("/artifacts")) == 2


def test_a_refresh_opens_one_merge_request_on_the_branch_as_it_is_now(team, mrbot):
    pipeline = nightly(team, BOTH)
    main = team.project.repository.push("main", {"golden/train-b.json": training(time=2)})
    reply = ask(team)
    [mr] = proposals(team)
    assert mr.head.parents == (main,) and team.project.repository.branches["main"] is main
    assert mr.head.changed_since(main) == ["golden/train-a.json"]
    assert values_in(mr.head.files["golden/train-a.json"]) == curves(loss=1.08)
    assert LOSS in mr.description and "train-b" in reply and f"merge_requests/{mr.iid}" in reply
    assert f"merge_requests/{mr.iid}" in ask(team)
    again = mrbot("refresh", "--pipeline", pipeline.id, "--open-mr")
    assert f"merge_requests/{mr.iid}" in again.out
    assert proposals(team) == [mr] and mr.head.parents == (main,)


def test_a_second_finding_joins_the_same_merge_request(team):
    nightly(team, BOTH)
    for command in re.findall(r"/refresh-golden [^`\n]*", issue_of(team).description)[:2]:
        assert "Refreshed 1 golden file" in ask(team, command)
    [mr] = proposals(team)
    assert len(mr.head.changed_since(mr.base)) == 2


def test_a_failure_that_a_newer_pipeline_mended_is_not_refreshed(team):
    nightly(team, BOTH)
    nightly(team, {"train-a": training()})
    ask(team)
    [mr] = proposals(team)
    assert mr.head.changed_since(mr.base) == ["golden/train-b.json"]


@pytest.mark.parametrize("named", [False, True])
def test_a_retry_that_the_issue_did_not_show_is_not_committed(team, named):
    pipeline = nightly(team, HIGH)
    pipeline.start("train-a").end({"results/metrics.json": training(loss=1.5)})
    text = f"/refresh-golden --pipeline {pipeline.id}" if named else "/refresh-golden"
    issue_of(team).say(team.developer, text)
    team.run(pipeline)  # it edits the issue, and answers no command
    team.poll()
    assert not proposals(team)
    assert "Refreshed 1 golden file" in ask(team, text)


def test_the_guards_of_a_refresh_hold(team, gitlab, mrbot):
    pipeline = nightly(team, {"train-a": training(loss=float("nan")), "train-b": BOTH["train-b"]})
    assert "takes the role Developer" in ask(team, author=gitlab.user("reporter", role=20))
    assert "Nothing was refreshed" in ask(team, "/refresh-golden train-a")
    assert "would refresh 1" in ask(team, "/refresh-golden --dry-run")
    team.project.repository.push(
        "main", {".mrbot.yml": WATCH + "refresh: {regressions: {reason: true}}"}
    )
    assert "accepting a regression takes" in ask(team)
    team.project.repository.push(f"mrbot/refresh-{pipeline.id}", {"evil.py": ""})
    assert "that mrbot did not make" in ask(team, "/refresh-golden --reason why")
    refused = mrbot("refresh", "--pipeline", team.pipeline(HIGH).id, "--open-mr")
    assert "is a merge request's" in refused.out + refused.err
    assert not proposals(team)


@pytest.mark.parametrize("carried_out", [False, True])
@pytest.mark.parametrize(
    "write",
    ["POST .*/issues$", "POST .*/commits", "POST .*/merge_requests$", "POST .*discussions/.*/notes",
     r"POST .*issues/\d+/notes$", "PUT .*/issues/"],
)  # fmt: skip
def test_killed_at_any_write_it_ends_with_one_of_each(team, write, carried_out):
    def kill(_):
        first.kill()
        first.wait()
        return Response(DROP)

    def fail_and_ask():
        issue_of(team).say(team.developer, "/refresh-golden")
        team.on_main(BOTH, "schedule")

    team.on_main(HIGH, "schedule")
    at_the_start = write.endswith("issues$")
    if not at_the_start:
        team.poll()
        fail_and_ask()
    team.gitlab.on(write, kill, after=carried_out)
    first = subprocess.Popen([*MRBOT, "poll", "--once"], stderr=subprocess.DEVNULL)
    assert first.wait() == -9
    if at_the_start:
        team.poll()
        fail_and_ask()
    assert team.poll().code == team.poll().code == 0
    [mr] = proposals(team)
    [reply] = [note.body for note in issue_of(team).notes if "mrbot:reply" in note.body]
    assert mr.head.parents == (mr.base,) and mr.head.sha[:8] in reply and LOSS in mr.description
    assert len(news(team)) == 1 and "train-b" in issue_of(team).description


def test_two_bots_at_once_leave_one_open_issue(team):
    team.on_main(HIGH, "schedule")
    environment = {**os.environ}
    team.gitlab.on(
        "POST .*/issues$", lambda _: subprocess.run([*MRBOT, "poll", "--once"], env=environment)
    )
    team.poll()
    assert states(team) == ["opened", "closed"]


def test_a_run_that_is_checked_only_in_part_keeps_an_issue_open(team):
    longer = SOUND | {"train-a": training(steps=[1, *range(5, 61, 5)])}
    good, bad = team.on_main(SOUND, "schedule"), team.on_main(longer, "schedule")
    nightly(team, longer)
    text = Rendered(issue_of(team).description).text
    assert "goes on to step 60" in text and str(good.id) in text and str(bad.id) in text
    nightly(team, SOUND)
    assert states(team) == ["closed"]
