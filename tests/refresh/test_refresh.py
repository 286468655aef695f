"""`/refresh-golden`: who, when, and the commit."""

import math
import os
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from bot.demo.fake import DROP, Response
from bot.demo.fake.git import Symlink
from bot.refresh import syntax
from tests.support import (
    CONFIG,
    LOSS,
    MRBOT,
    PEAK,
    TIME,
    Rendered,
    curves,
    git,
    series,
    training,
    write,
)

HEAVIER = {"train-a": training(memory=1.08, time=1.01)}
GOLDEN = "golden/train-a.json"


def polled(team, text, author=None):
    """The command, once a pass has seen it."""
    command = team.say(text, author)
    team.poll()
    return command


def ask(team, text="/refresh-golden", author=None):
    """The one reply, as it is shown."""
    [reply] = team.replies(polled(team, text, author))
    return Rendered(reply).text


def refused(team, text="/refresh-golden", author=None):
    before = team.mr.head
    reply = ask(team, text, author)
    assert team.mr.head is before
    return reply


def test_the_pasted_command_commits_what_failed_and_the_next_report_still_shows_it(team):
    pipeline = team.pipeline(HEAVIER | {"train-b": training(time=1.01)})
    team.poll()
    reply = ask(team, team.comment.rpartition(" `")[2].rstrip("`"))
    commit = team.mr.head
    assert commit.parents == (pipeline.commit,) and commit.changed_since(pipeline.commit) == [
        GOLDEN
    ]
    assert team.golden() == curves(memory=1.08) and team.mr.notes[1].emoji == ["eyes"]
    assert (
        commit.sha[:8] in reply and "Regressions accepted" in reply and "2 GiB → 2.16 GiB" in reply
    )
    for trailer in (
        "Requested-by: developer",
        f"#note_{team.mr.notes[1].id}",
        f"/pipelines/{pipeline.id}",
    ):
        assert f"{trailer}\n" in commit.message
    assert "skip" not in commit.message and "Signed-off-by" not in commit.message
    team.pipeline(HEAVIER)
    team.poll()
    assert team.mr.head is commit
    assert "✅" in team.comment and "2 GiB → 2.16 GiB" in Rendered(team.comment).in_view


@pytest.mark.parametrize(
    ("arguments", "a", "b"),
    [
        ("", {"memory": 1.08}, {}),
        ("--all", {"memory": 1.08, "time": 1.01}, {"time": 1.01}),
        ("*-b", {}, {"time": 1.01}),
        ("--bridge lts", {}, {"time": 1.01}),
        ("--all --metric 'iter*'", {"time": 1.01}, {"time": 1.01}),
        ("--all --dry-run", {}, {}),
    ],
)
def test_each_form(team, arguments, a, b):
    child = team.pipeline(HEAVIER).trigger("lts")
    child.start("train-b").end({"metrics.json": training(time=1.01)})
    ask(team, f"/refresh-golden {arguments}")
    assert (team.golden("train-a"), team.golden("train-b")) == (curves(**a), curves(**b))


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("/refresh-golden", [""]),
        ("Looks right.\r\n/refresh-golden --all\r\nThanks", [" --all"]),
        ("```\n/refresh-golden\n```", []),
        ("~~~\n/refresh-golden", []),
        ("    /refresh-golden", []),
        ("> /refresh-golden", []),
        (">>>\n/refresh-golden\n>>>", []),
        ("<!--\n\n/refresh-golden\n\n-->", []),
        ("`a\n/refresh-golden\nb`", []),
        ("Type /refresh-golden here", []),
        ("/refresh-goldens", []),
        ("Reasons:\n- a bigger batch\n/refresh-golden", [""]),
        ("It is a vector<int> now.\n/refresh-golden\n---", [""]),
        ("<details>log</details>\n/refresh-golden", [""]),
        ("<details>\n\n/refresh-golden\n\n</details>", []),
        ("> Shall we?\n/refresh-golden", []),
        ("$$\n/refresh-golden\n$$", []),
    ],
)
def test_what_counts_as_a_command(body, found):
    assert syntax.commands_in(body) == found


def test_old_and_system_notes_are_left_alone_and_the_tokens_owner_is_heard(team):
    team.pipeline(HEAVIER)
    old, system = team.say("/refresh-golden"), team.say("/refresh-golden")
    old.created_at -= timedelta(days=8)
    system.system = True
    assert "Refreshed 1" in ask(team, author=team.gitlab.bot)
    assert team.replies(old) == team.replies(system) == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--force", "Usage"),
        ("trian-a", "train-a"),
        ("--metric los", LOSS),
        ("--pipeline 7", "not of this"),
    ],
)
def test_a_slip_of_the_hand_commits_nothing(team, arguments, said):
    team.pipeline(HEAVIER)
    assert said in refused(team, f"/refresh-golden {arguments}")


@pytest.mark.parametrize("role", [0, 20])
def test_it_takes_a_developer(team, role):
    team.pipeline(HEAVIER)
    assert "Developer" in refused(team, author=team.gitlab.user("visitor", role=role))


def test_the_target_branch_decides_the_role_and_the_sign_off(make_team):
    team = make_team({".mrbot.yml": CONFIG + "refresh: {role: maintainer, signoff: true}"})
    team.mr.push({".mrbot.yml": CONFIG})
    team.pipeline(HEAVIER)
    assert "Maintainer" in refused(team)
    ask(team, author=team.gitlab.user("maintainer", role=40))
    assert team.mr.head.message.endswith("Signed-off-by: mrbot <mrbot@example.invalid>\n")


def test_a_failed_look_up_commits_nothing(team):
    team.pipeline(HEAVIER)
    team.gitlab.fail("/members/", 500, times=99)
    assert "500" in refused(team)


def test_the_pipeline_must_be_of_the_head(team):
    pipeline, head = team.pipeline(HEAVIER), team.mr.push({"train.py": "newer"})
    reply = refused(team)
    assert pipeline.commit.sha[:8] in reply and head.sha[:8] in reply


def test_the_results_must_be_finished_and_older_than_the_command(team):
    job = team.pipeline(HEAVIER).start("train-b")
    assert "unfinished" in refused(team)
    command = team.say("/refresh-golden")
    job.end({"metrics.json": training(memory=5)})
    team.poll()
    assert (
        "older than the results" in team.replies(command)[0] and team.golden("train-b") == curves()
    )


def test_a_closed_merge_request_is_refused(team, mrbot):
    pipeline, team.mr.state = team.pipeline(HEAVIER), "closed"
    result = mrbot("refresh", "--pipeline", pipeline.id)
    assert result.code == 1 and "closed" in result.err and not team.writes()


@pytest.mark.parametrize("why", ["protected", "fork"])
def test_where_the_bot_may_not_push_the_reply_gives_a_local_command_that_works(team, mrbot, why):
    team.gitlab.bot.role = 40
    if why == "fork":
        team.mr = team.project.open(source=team.gitlab.fork(team.project, "someone/models"))
    team.project.repository.protected.add(team.mr.branch)
    git("init", cwd=write(".", team.mr.head.files))
    git("add", ".")
    git("commit", "-m", "The branch")
    object.__setattr__(team.mr.head, "sha", git("rev-parse", "HEAD"))
    team.project.repository.commits[team.mr.head.sha] = team.mr.head
    team.pipeline(HEAVIER)
    reply = refused(team)
    assert why in reply
    assert mrbot(*reply.partition("run mrbot ")[2].partition(" in a checkout")[0].split()).code == 0
    assert Path(GOLDEN).read_text() == training(memory=1.08)


def test_a_merged_result_commits_to_the_branch_except_what_would_conflict(team):
    team.project.repository.push("main", {"golden/train-b.json": training(time=1.02)})
    before = team.mr.head
    team.pipeline(HEAVIER | {"train-b": training(memory=2)}, "merge")
    assert "conflict" in ask(team)
    assert team.mr.head.parents == (before,) and team.mr.head.changed_since(before) == [GOLDEN]


def test_a_push_to_the_golden_just_before_the_commit_is_not_overwritten(team):
    team.pipeline(HEAVIER)
    team.gitlab.on("POST .*/commits", lambda _: team.mr.push({GOLDEN: training(loss=0.5)}))
    assert "The branch moved" in ask(team) and team.golden() == curves(loss=0.5)


def test_a_new_golden_that_appears_just_before_the_commit_is_not_overwritten(team):
    team.pipeline({"train-new": training()})
    team.gitlab.on("POST .*/commits", lambda _: team.mr.push({"golden/train-new.json": "{}"}))
    assert "The branch moved" in ask(team) and team.golden("train-new") == {}


def test_a_push_that_slips_in_under_the_commit_is_kept_and_named(team):
    team.pipeline(HEAVIER)
    team.gitlab.on("POST .*/commits", lambda _: team.mr.push({"train.py": "newer"}))
    assert "slipped in" in ask(team) and team.mr.head.files["train.py"] == b"newer"


@pytest.mark.parametrize("carried_out", [False, True])
def test_a_commit_whose_answer_is_lost_is_made_once(team, carried_out):
    pipeline = team.pipeline(HEAVIER)
    team.gitlab.fail("POST .*/commits", 502, after=carried_out)
    assert "Refreshed 1" in ask(team) and team.commits_since(pipeline.commit) == 1


@pytest.mark.parametrize(
    ("golden", "job", "files"),
    [
        ("golden/{job}.json", "train-/../../x", {}),
        ("golden/{job}.json", "train-a", {GOLDEN: Symlink(b"../train.py")}),
        ("link/{job}.json", "train-a", {"link": Symlink(b"golden")}),
        (".gitlab-ci.yml", "train-a", {}),
    ],
)
def test_only_golden_paths_are_written(make_team, golden, job, files):
    team = make_team({".mrbot.yml": CONFIG.replace("golden/{job}.json", golden)} | files)
    team.pipeline({job: training(memory=2)})
    assert "Not refreshed" in refused(team, "/refresh-golden --all")


def test_a_merge_request_cannot_call_any_file_golden(team):
    team.mr.push({".mrbot.yml": CONFIG.replace("golden/{job}", "package")})
    team.pipeline(HEAVIER)
    assert "no golden by the target branch" in refused(team)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (series(curves(memory=2) | {TIME: curves()[TIME] | {50: math.nan}}), "NaN"),
        (training(memory=2, steps=[1, 5]), "--allow-shrink"),
        (series({PEAK: curves(memory=2)[PEAK]}), "--allow-shrink"),
        (training(memory=2)[:-9], "cut off"),
    ],
)
def test_a_broken_run_is_named_and_the_sound_ones_go_ahead(team, run, said):
    team.pipeline(HEAVIER | {"train-b": run})
    assert said in ask(team, "/refresh-golden --all").partition("Not refreshed")[2]
    assert team.golden("train-b") == curves() != team.golden("train-a")


def test_jobs_that_share_a_golden_and_disagree_are_both_named(team):
    pipeline = team.mr.pipeline()
    for name, memory in (("dev", 1.2), ("lts", 1.3)):
        pipeline.trigger(name).start("train-a").end({"metrics.json": training(memory=memory)})
    reply = refused(team)
    assert "train-a (dev)" in reply and "train-a (lts)" in reply


def test_the_reply_names_the_siblings_that_are_now_stale(make_team):
    config = (
        "suites: [{jobs: '{test}-on-{gpu}', artifact: '**/*.json', golden: '{test}/{gpu}.json'}]"
    )
    goldens = {f"{name}.json": training() for name in ("gpt/a100", "gpt/h100", "bert/a100")}
    team = make_team({".mrbot.yml": config} | goldens)
    team.pipeline({"gpt-on-h100": training(memory=2)})
    stale = ask(team).partition("Now stale")[2]
    assert "gpt/a100.json" in stale and "bert" not in stale and "h100" not in stale


def test_a_name_cannot_forge_a_trailer_or_skip_the_pipeline(team):
    name = "x [skip ci]\n\nSigned-off-by: someone closes #1"
    team.pipeline({"train-a": series(curves() | {name: {1: 1}})})
    ask(team)
    message = team.mr.head.message
    assert "Refresh 1" in message and not any(t in message for t in ("[skip ci]", "\nSigned", "#1"))


def test_from_a_shell(team, mrbot):
    pipeline = team.pipeline(HEAVIER)
    result = mrbot("refresh", "--pipeline", pipeline.id, "--all")
    assert result.code == 0 and team.mr.head.sha[:8] in result.out
    assert team.golden() == curves(memory=1.08, time=1.01)


@pytest.mark.parametrize("carried_out", [False, True])
@pytest.mark.parametrize(
    "write", ["award_emoji", "uploads", r"requests/\d+/notes$", "commits", "discussions/.*/notes"]
)
def test_killed_at_any_write_it_ends_with_one_commit_and_one_reply(team, write, carried_out):
    pipeline, command = team.pipeline(HEAVIER), team.say("/refresh-golden")

    def kill(_):
        first.kill()
        first.wait()
        return Response(DROP)

    team.gitlab.on(f"POST .*{write}", kill, after=carried_out)
    first = subprocess.Popen([*MRBOT, "poll", "--once"], stderr=subprocess.DEVNULL)
    assert first.wait() == -9
    command.body += " --all"
    assert team.poll().code == team.poll().code == 0
    [reply] = team.replies(command)
    assert team.commits_since(pipeline.commit) == len(team.comments()) == 1
    assert team.mr.head.sha[:8] in reply and "2 GiB → 2.16 GiB" in reply


@pytest.mark.parametrize("write", ["commits", "discussions/.*/notes"])
def test_two_bots_at_once_leave_one_commit_and_one_reply(team, write):
    pipeline, command, environment = (
        team.pipeline(HEAVIER),
        team.say("/refresh-golden"),
        {**os.environ},
    )
    team.gitlab.on(
        f"POST .*{write}", lambda _: subprocess.run([*MRBOT, "poll", "--once"], env=environment)
    )
    team.poll()
    [reply] = team.replies(command)
    assert team.commits_since(pipeline.commit) == 1 and team.mr.head.sha[:8] in reply


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("retried", [False, True])
def test_numbers_that_the_report_did_not_show_yet_are_not_committed(team, retried, crash):
    pipeline = team.pipeline(HEAVIER)
    team.poll()
    later = pipeline if retried else team.mr.pipeline()
    job = later.start("train-a").end({"metrics.json": training(loss=3)})
    command = team.say("/refresh-golden")
    if crash:  # after the comment is made current, and before the answer
        team.run(later)
    team.poll()
    assert team.mr.head is job.pipeline.commit and "did not show" in team.replies(command)[0]
    ask(team)
    assert team.golden() == curves(loss=3)


def test_a_new_token_leaves_answered_commands_alone_but_a_stranger_cannot_answer(team, mrbot):
    team.pipeline(HEAVIER)
    team.project.repository.protected.add(team.mr.branch)
    assert "--dry-run`" in team.replies(polled(team, "/refresh-golden --dry-run"))[0]
    command, head = polled(team, "/refresh-golden"), team.mr.head
    team.project.repository.protected.clear()
    mrbot("poll", "--once", MRBOT_TOKEN=team.gitlab.user("other").token)
    assert team.mr.head is head and len(team.replies(command)) == 1
    again = team.say("/refresh-golden")
    team.say(f"<!-- mrbot:reply to={again.id} -->", team.gitlab.user("stranger", role=0))
    team.poll()
    assert team.commits_since(head) == 1


def test_a_failure_on_a_signal_is_offered_and_refreshed(make_team):
    team = make_team({".mrbot.yml": CONFIG + 'metrics: {"mem-*": {gate_signal: true}}'})
    team.pipeline({"train-a": training(memory=1.02)})
    team.poll()
    assert "❌" in team.comment and "/refresh-golden" in team.comment
    ask(team)
    assert team.golden() == curves(memory=1.02)


def test_a_first_golden_from_a_failed_job_is_pointed_out(team):
    team.mr.pipeline().start("train-new").end({"metrics.json": training(steps=[1, 5])}, "failed")
    assert "a job that failed: train-new, to step 5" in ask(team, "/refresh-golden train-new")


def test_an_archive_that_is_forbidden_or_empty_costs_its_own_row(team):
    pipeline = team.pipeline(HEAVIER | {"train-b": training()})
    pipeline.start("train-c").end(b"")
    team.gitlab.fail(f"jobs/{pipeline.jobs[1].id}/artifacts", 403, times=99)
    result = team.run(pipeline)
    assert result.statuses == {"train-a": "fail", "train-b": "error", "train-c": "error"}
    assert "damaged" in result.check("train-c")["problem"] and "Refreshed 1" in ask(team)


def test_only_the_platform_varies_among_stale_siblings(make_team):
    suite = '{jobs: "{model}_{gpu}", artifact: "**/metrics.json", golden: "g/{model}_{gpu}.json"}'
    goldens = {f"g/{name}.json": training() for name in ("gpt_h100", "gpt_a100", "t5_h100")}
    team = make_team({".mrbot.yml": f"suites: [{suite}]"} | goldens)
    team.pipeline({"gpt_h100": training(memory=2)})
    reply = ask(team)
    assert "gpt_a100" in reply and "t5_h100" not in reply


def test_an_older_pipeline_that_ended_later_was_never_shown_and_is_not_committed(team):
    slow = team.mr.pipeline("branch").start("train-a")
    team.pipeline(HEAVIER)
    slow.end({"metrics.json": training(memory=2)})
    team.poll()
    assert "did not show" in ask(team, f"/refresh-golden --pipeline {slow.pipeline.id}")
    assert team.golden() == curves()


def test_the_reply_of_a_revoked_access_token_still_counts(team):
    command, head = team.say("/refresh-golden"), team.pipeline(HEAVIER).commit
    revoked = team.gitlab.user(f"project_{team.project.id}_bot_1f2e", role=0)
    team.mr.say(revoked, f"<!-- mrbot:reply to={command.id} -->", command.thread)
    command.created_at += timedelta(hours=1)
    team.poll()
    assert team.mr.head is head


def test_a_name_is_no_reference_in_the_commit_message(team):
    team.pipeline({"train-!2 ~bug %1 &2 $3": training()})
    ask(team)
    assert "bug" in team.mr.head.message and not {*"!~%&$"} & {*team.mr.head.message}
