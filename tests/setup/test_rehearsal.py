"""`mrbot doctor --rehearse`."""

import signal
import subprocess

import pytest

from bot.demo.fake import Response
from tests.support import CONFIG, MRBOT, SAME


def left_behind(team):
    branches = team.project.repository.branches.keys() - {"main", team.mr.branch}
    others = (mr for mr in team.project.merge_requests.values() if mr is not team.mr)
    return [*branches, *(mr for mr in others if mr.state == "opened")]


def test_it_runs_the_loop_and_touches_nothing_that_was_there(team, mrbot):
    before = dict(team.project.repository.branches)
    result = mrbot("doctor", "--rehearse", "--pipeline", team.pipeline(SAME).id)
    assert result.code == 0, result.out
    assert "by Range" in result.out
    assert team.project.repository.branches == before
    assert left_behind(team) == []
    assert not team.mr.notes


def test_it_starts_no_job_and_mentions_nobody(team, mrbot):
    mrbot("doctor", "--rehearse")
    mr = team.project.merge_requests[2]
    messages = [request.json["commit_message"] for request in team.gitlab.seen("POST .*/commits")]
    assert len(messages) == 3
    assert all("[skip ci]" in text for text in (*messages, mr.title))
    assert b"when: never" in mr.head.files[".gitlab-ci.yml"]
    assert not any("@" in text for text in (mr.description, *(note.body for note in mr.notes)))


def test_it_meets_the_projects_push_rule(make_team, mrbot):
    team = make_team({".mrbot.yml": CONFIG + 'refresh: {subject: "chore: {files}"}'})
    team.project.subject_rule = "^chore: "
    assert mrbot("doctor", "--rehearse").code == 0


@pytest.mark.parametrize(
    "write",
    [
        "POST .*/commits",
        "POST .*/merge_requests$",
        "POST .*/uploads",
        r"POST .*\d/notes$",
        "PUT .*/notes",
        "POST .*/award_emoji",
        "POST .*/discussions",
        "PUT .*/discussions",
    ],
)
def test_a_refused_write_is_named_for_a_bug_report(team, mrbot, write):
    refusal = Response.of({"message": f"not with {team.gitlab.bot.token}"}, 403)
    team.gitlab.on(write, lambda _: refusal, times=99)
    result = mrbot("doctor", "--rehearse")
    [line] = [line for line in result.out.splitlines() if line.startswith("FIX")]
    assert result.code == 4
    assert f"403 to {write.split()[0]} /projects/" in line
    assert line.endswith("(GitLab 18.4.0-ee)")
    assert team.gitlab.bot.token not in result.out + result.err
    assert left_behind(team) == []


def test_a_merge_request_whose_answer_is_lost_is_closed(team, mrbot):
    team.gitlab.fail("POST .*/merge_requests$", 502, after=True)
    assert mrbot("doctor", "--rehearse").code == 4
    assert left_behind(team) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_cleans_up_when_it_is_interrupted(team, number):
    team.gitlab.on(r"POST .*\d/notes$", lambda _: process.send_signal(number))
    process = subprocess.Popen(
        [*MRBOT, "doctor", "--rehearse"],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.wait() == 130
    assert left_behind(team) == []


def test_a_poller_leaves_the_rehearsals_command_alone(team, mrbot):
    def poll(request):
        if request.json["body"] == "/refresh-golden":
            subprocess.run([*MRBOT, "poll", "--once"], check=True)

    team.gitlab.on(r"POST .*\d/notes$", poll, times=2, after=True)
    assert mrbot("doctor", "--rehearse").code == 0
