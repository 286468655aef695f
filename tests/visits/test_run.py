"""`mrbot run`: finding the results, and the one comment."""

import json
from pathlib import Path

import pytest

from bot.demo import event_files
from bot.demo.fake import DROP, Response
from tests.support import CONFIG, HEAVIER, LOSS, PEAK, SAME, Rendered, curves, series, training


def results(data=None):
    return {"results/metrics.json": data or training()}


def test_a_new_metric_in_many_jobs_is_said_once_and_a_regression_turns_that_comment_red(make_team):
    jobs = [f"train-{i}" for i in range(111)]
    team = make_team({f"golden/{job}.json": series({LOSS: curves()[LOSS]}) for job in jobs})
    assert team.run(team.pipeline(dict.fromkeys(jobs, training()))).code == 0
    shown, [note] = Rendered(team.comment).in_view, team.comments()
    assert f"111 jobs now report {PEAK}" in shown and "train-7" not in shown
    assert len(team.gitlab.seen("graphql")) == 2
    team.mr.push({f"golden/{job}.json": training() for job in jobs})
    later = team.pipeline(dict.fromkeys(jobs, training()) | {"train-7": training(memory=1.08)})
    assert team.run(later).code == 1 and team.comments() == [note]
    page = Rendered(note.body)
    assert page.rows[1][:5] == ["train-7", PEAK, "2 GiB → 2.16 GiB", "+8.0% (peak)", "+5%"]
    assert "1 failed, 110 passed · 111 of 113 goldens checked" in page.text
    assert f"pipeline {later.id} of commit {later.commit.sha[:8]}" in page.text


@pytest.mark.parametrize("kind", ["branch", "head", "merge", "train"])
@pytest.mark.parametrize("forked", [False, True])
def test_every_kind_of_pipeline_finds_its_merge_request(team, kind, forked):
    fork = team.gitlab.fork(team.project, "someone/models") if forked else None
    mr = team.project.open(source=fork)
    assert team.run(team.pipeline(HEAVIER, kind, mr)).code == 1
    assert mr.head.sha[:8] in team.comments(mr)[0].body and not team.comments()


def test_a_childs_id_gives_the_whole_pipeline_with_unique_names(team):
    top = team.pipeline({"train-b": training()})
    dev, lts = top.trigger("dev"), top.trigger("outer").trigger("lts")
    dev.start("train-a").end(results(training(memory=2)), "failed")
    dev.start("train-a").end(results())
    lts.start("train-a").end(results(training(memory=2)), "failed")
    wanted = {"train-b": "pass", "train-a (dev)": "pass", "train-a (lts)": "fail"}
    assert team.run(lts).statuses == wanted


def test_what_could_not_be_compared_is_never_green(team):
    pipeline = team.pipeline(SAME | {"train-new": training(), "train-cut": training()[:40]})
    pipeline.start("train-running")
    pipeline.start("train-cancelled").end(results(), "canceled")
    pipeline.start("train-empty").end(None)
    pipeline.start("train-elsewhere").end({"log.txt": "x"})
    pipeline.start("train-not-zip").end(b"junk" * 99)
    pipeline.start("train-expired").end(results()).expired = True
    pipeline.start("train-manual").end(None, "manual")
    pipeline.start("later", is_trigger=True).end(None, "created")
    result = team.run(pipeline)
    errors = ("cut", "cancelled", "empty", "elsewhere", "not-zip", "expired")
    assert result.statuses == {f"train-{name}": "error" for name in errors} | {
        "train-a": "pass",
        "train-new": "no-golden",
        "train-running": "pending",
        "later": "pending",
    }
    assert (result.code, result.report["not_run"]) == (3, ["train-manual"])
    shown = Rendered(team.comment).in_view
    assert "have expired" in shown and "artifacts:when: always" in shown


def test_the_last_match_in_numeric_order_stands(team):
    pipeline = team.mr.pipeline()
    files = {"iteration=10/metrics.json": training(), "iteration=9/metrics.json": training(loss=2)}
    pipeline.start("train-a").end(files)
    result = team.run(pipeline)
    assert (result.code, result.statuses) == (3, {"train-a": "pass"})  # the other is unchecked


def test_a_folder_of_event_files_in_an_archive(make_team):
    team = make_team({".mrbot.yml": CONFIG.replace("**/metrics.json", "out/tb")})
    pipeline, events = team.mr.pipeline(), event_files.of_series(curves(memory=1.08))
    pipeline.start("train-a").end({f"out/tb/{event_files.NAME}": events})
    assert team.run(pipeline).metric(PEAK)["change"] == pytest.approx(0.08)


def test_in_ci_it_waits_for_children_but_not_for_itself(make_team, mrbot, naps, tmp_path):
    team = make_team({".mrbot.yml": CONFIG.replace("train-*", "*")})
    pipeline = team.mr.pipeline()
    own, child = pipeline.start("report"), pipeline.trigger("tests").start("train-a")
    naps.meanwhile = lambda: len(naps) == 3 and child.end(results())
    job = {"CI_PIPELINE_ID": pipeline.id, "CI_JOB_ID": own.id, "CI_PROJECT_DIR": tmp_path}
    result = mrbot("run", "--wait", "--output", "out", CI_JOB_URL="https://g.test/j/1", **job)
    assert (result.code, len(naps)) == (0, 3)
    assert "https://g.test/j/1/artifacts/file/out/report.html" in team.comment
    assert json.loads(Path("out/report.json").read_text())["verdict"] == "pass"


def test_a_dry_run_and_a_pipeline_without_a_merge_request_write_nothing(team):
    assert team.run(team.pipeline(HEAVIER), "--dry-run").code == 1
    team.mr.state = "closed"
    assert team.run(team.pipeline(HEAVIER, "branch")).code == 1 and not team.writes()


def test_an_unchanged_report_is_not_written_and_a_deleted_one_comes_back(team):
    pipeline = team.pipeline(HEAVIER)
    team.run(pipeline)
    assert [png[:4] for png in team.project.uploads.values()] == [b"\x89PNG"]
    assert f"]({next(iter(team.project.uploads))})" in team.comment
    before = len(team.writes())
    team.run(pipeline)
    assert len(team.writes()) == before
    team.mr.notes.clear()
    team.run(pipeline)
    assert PEAK in team.comment


def test_a_failed_upload_leaves_the_table(team):
    team.gitlab.fail("uploads", 413)
    assert team.run(team.pipeline(HEAVIER)).code == 1
    assert PEAK in team.comment and "img" not in Rendered(team.comment).tags


def test_the_comment_is_known_by_author_and_marker_on_any_page(team):
    forged = team.say("<!-- mrbot:report pipeline=999999 -->\n\nAll is well.")
    for number in range(120):
        team.say(f"Remark {number}")
    team.run(team.pipeline(SAME))
    team.run(team.pipeline(HEAVIER))
    assert "1 failed" in team.comment and forged.body.endswith("All is well.")


def test_an_older_pipeline_never_replaces_a_newer(team):
    older, newer = team.pipeline(SAME), team.pipeline(HEAVIER)
    team.run(newer)
    assert team.run(older).code == 0 and "1 failed" in team.comment


@pytest.mark.parametrize("status", [DROP, 502])
@pytest.mark.parametrize("carried_out", [False, True])
def test_a_post_whose_answer_is_lost_leaves_one_comment(team, status, carried_out):
    team.gitlab.fail("POST .*/notes", status, after=carried_out)
    assert team.run(team.pipeline(SAME)).code == 0 and "1 passed" in team.comment


def test_two_runs_at_once_leave_one_comment(team):
    team.gitlab.on("POST .*/notes", lambda r: team.say(r.json["body"], team.gitlab.bot))
    team.run(team.pipeline(SAME))
    assert len(team.gitlab.seen("DELETE")) == 1 and "1 passed" in team.comment


def test_a_merge_request_is_judged_by_its_own_rules_and_told_so_but_grants_itself_nothing(team):
    team.mr.push(
        {".mrbot.yml": CONFIG + "metrics: {'*': {rtol: 50%}}\ncomment: {commit_status: false}"}
    )
    pipeline = team.pipeline(HEAVIER)
    assert team.run(pipeline).code == 0 and pipeline.statuses
    assert "changes .mrbot.yml" in Rendered(team.comment).in_view


def test_a_broken_config_is_explained_on_the_merge_request(team):
    team.mr.push({".mrbot.yml": CONFIG + "metrix: {}"})
    assert team.run(team.pipeline(SAME)).code == 2
    assert "line 3" in team.comment and "✅" not in team.comment


def test_goldens_edited_by_hand_are_shown_whether_or_not_a_job_ran(team):
    team.project.repository.push("main", {"golden/train-a.json": training(loss=3)})
    team.mr.push({"golden/train-b.json": training(memory=1.3, steps=[1, 5])})
    report = team.run(team.pipeline(SAME)).report
    [change] = report["golden_changes"]
    assert (report["verdict"], change["golden"]) == ("pass", "golden/train-b.json")
    assert {metric["status"] for metric in change["metrics"]} == {"short"}
    assert "Golden values changed by this merge request" in Rendered(team.comment).in_view


def test_the_commit_status_waits_is_set_once_and_hides_no_job(make_team):
    team = make_team({".mrbot.yml": CONFIG + "comment: {commit_status: true}"})
    pipeline = team.pipeline(SAME)
    pipeline.start("mrbot/golden-values").end(None)
    late = pipeline.start("train-b")
    team.poll()
    assert pipeline.statuses == []
    late.end(None)
    for _ in range(3):
        team.poll()
    assert pipeline.statuses == [("mrbot/golden-values+", "failed")]


def test_a_project_extends_the_template_and_a_broken_one_does_not_stop_the_report(make_team):
    own = (
        '{% extends "comment.md.j2" %}{% block footer %}Ask in {{ "#perf" | code }}.{% endblock %}'
    )
    team = make_team({".mrbot.yml": CONFIG + "comment: {template: c.j2}", "c.j2": own})
    team.run(team.pipeline(SAME))
    assert "1 passed" in team.comment and team.comment.endswith("Ask in `#perf`.")
    team.project.repository.push("main", {"c.j2": "{{ report.__class__.__init__.__globals__ }}"})
    team.run(team.pipeline(SAME))
    assert "1 passed" in team.comment and "SecurityError" in team.comment


def test_a_report_is_printed_although_it_cannot_be_posted(team):
    team.gitlab.on("POST .*/notes", lambda _: Response.of({"message": "locked"}, 403))
    result = team.run(team.pipeline(HEAVIER))
    assert (result.code, result.report["verdict"]) == (4, "fail")


@pytest.mark.parametrize("ran", [True, False])
def test_a_golden_change_is_judged_by_its_own_suite_or_else_by_the_harshest(make_team, ran):
    suite = 'jobs: "train-*", artifact: "**/metrics.json", golden: "golden/{job}.json"'
    loose = f'{{{suite}, bridges: smoke, metrics: {{"mem-*": {{ignore: true}}}}}}'
    team = make_team({".mrbot.yml": f"suites: [{loose}, {{{suite}}}]"})
    team.mr.push({"golden/train-a.json": training(memory=2)})
    report = team.run(team.pipeline({"train-a" if ran else "train-b": training(memory=2)})).report
    assert [change["status"] for change in report["golden_changes"]] == ["fail"]


def test_the_golden_of_a_parallel_job_and_a_renamed_one_show_as_changed(make_team):
    team = make_team({"golden/train-c 1/2.json": training()})
    team.mr.push({"golden/train-c 1/2.json": training(memory=2)})
    team.mr.push({"golden/train-b.json": None, "attic/b.json": training()})
    changes = team.run(team.pipeline(SAME)).report["golden_changes"]
    assert {change["golden"]: change["problem"] for change in changes} == {
        "golden/train-b.json": "The golden is deleted.",
        "golden/train-c 1/2.json": None,
    }


def test_the_verdict_is_posted_although_the_diff_or_the_output_folder_fails(team):
    pipeline = team.pipeline(HEAVIER)
    team.gitlab.fail("/tree", 500, times=99)
    Path("taken").touch()
    assert team.run(pipeline, "--output", "taken").code == 2
    assert "1 failed" in team.comment and "goldens is not known" in team.comment


def test_a_named_trigger_into_another_project_is_not_green(make_team):
    team = make_team({".mrbot.yml": CONFIG.replace("{jobs", '{bridges: "run*", jobs')})
    pipeline = team.mr.pipeline()
    pipeline.trigger("run-here").start("train-a").end(results())
    elsewhere = team.gitlab.project("other/project", {"a": "b"}).open().pipeline()
    pipeline.start("run-there", is_trigger=True).end(None).child = elsewhere
    assert team.run(pipeline).statuses == {"train-a": "pass", "run-there": "error"}


def test_a_job_retried_between_two_pages_is_not_lost(team):
    pipeline = team.pipeline(HEAVIER | {f"lint-{i}": "" for i in range(120)})
    team.gitlab.on("/jobs$", lambda _: pipeline.start("train-a"), after=True)
    assert team.run(pipeline).statuses == {"train-a": "fail"}


def test_it_stops_waiting_for_a_trigger_that_waits_for_it(team, naps):
    pipeline = team.pipeline(SAME)
    own = pipeline.start("report")
    pipeline.start("deploy", is_trigger=True).end(None, "created")
    result = team.run(pipeline, "--wait", CI_JOB_ID=own.id)
    assert "exclude" in result.check("deploy")["problem"] and 100 < sum(naps) < 160
