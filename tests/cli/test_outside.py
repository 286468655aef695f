"""Trouble from outside: proxies, full disks, closed pipes, slow servers and signals."""

import errno
import os
import resource
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import bot.gitlab
from bot.demo.fake import Response
from bot.errors import GitLabError
from bot.gitlab.remote_file import RemoteFile
from tests.gitlab.test_gitlab import big_archive
from tests.support import HEAVIER, MRBOT, PEAK, ROOT, SAME, training, values_in, write

PAGE = b"<!DOCTYPE html><html><body>Sign in</body></html>"


def start(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen([*MRBOT, *map(str, arguments)], env=environment, **options)


def finish(*arguments, **options):
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=120)
    return process.returncode, (out or "") + (err or "")


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield {"stdout": writer, "stderr": writer}
    os.close(writer)


@pytest.mark.parametrize("kind", ["text/html", "text/plain"])
@pytest.mark.parametrize("where", ["/artifacts", "mrbot.yml/raw", "json/raw", "/jobs$"])
def test_a_proxys_page_is_named_and_read_again(team, where, kind):
    team.pipeline(HEAVIER)
    team.gitlab.on(where, lambda _: Response(200, PAGE, {"Content-Type": kind}))
    first = team.poll()
    assert "A proxy may be" in first.err + "".join(note.body for note in team.comments())
    assert team.poll().code == 0 and PEAK in team.comment and "proxy" not in team.comment


@pytest.mark.parametrize("body", [b"", b"null", b'["down"]', b"Back soon."])
def test_nothing_that_a_proxy_sends_is_a_broken_config(team, body):
    team.pipeline(SAME)
    team.gitlab.on("mrbot.yml/raw", lambda _: Response(200, body))
    assert "A proxy may be" in team.poll().err and not team.comments()


def test_a_page_in_place_of_a_later_range_is_no_damage(team):
    team.mr.pipeline().start("train-a").end(big_archive())
    answers = iter([None, Response(200, PAGE)])
    team.gitlab.on("/artifacts", lambda _: next(answers), times=2)
    assert team.poll().code == 4 and "A proxy may be" in team.comment
    assert team.poll().code == 0 and "1 passed" in team.comment


def test_what_is_really_stored_is_no_proxys_page(team):
    team.mr.pipeline().start("train-a").end(PAGE)
    assert team.poll().code == 0 and "archive is damaged" in team.comment
    team.mr.push({".mrbot.yml": PAGE})
    team.pipeline(SAME)
    assert team.poll().code == 0 and "must hold" in team.comment


def test_no_request_takes_foreign_json_for_a_bug_or_a_verdict(make_team, gitlab):
    def scene(number):
        team = make_team(path=f"ml/project-{number}")
        team.pipeline(SAME)
        gitlab.requests.clear()
        return team

    scene("whole").poll()
    for number in range(len(gitlab.requests)):
        team = scene(number)
        answers = iter([*[None] * number, Response.of({"maintenance": True})])
        gitlab.on("", lambda _, answers=answers: next(answers), times=number + 1)
        assert "bug" not in team.poll().err, gitlab.requests[number]
        assert team.poll().code == 0 and "1 passed" in team.comment, gitlab.requests[number]


def test_a_full_temporary_folder_is_named_and_read_again(team):
    team.mr.pipeline().start("train-a").end(big_archive())

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    assert finish("poll", "--once", preexec_fn=little_room)[0] == 4
    assert f"temporary folder: {os.strerror(errno.EFBIG)}" in team.comment
    assert team.poll().code == 0 and "1 passed" in team.comment


def test_a_missing_temporary_folder_is_named(team, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "gone")
    assert "TMPDIR" in team.run(team.pipeline(SAME)).check()["problem"]


@pytest.mark.parametrize("form", ["table", "json"])
def test_run_does_its_work_though_nobody_reads(team, closed_pipe, form):
    arguments = "--pipeline", team.pipeline(SAME).id, "--output", "out", "--format", form
    assert finish("run", *arguments, **closed_pipe)[0] == 0
    assert "1 passed" in team.comment and Path("out/report.html").exists()


def test_refresh_commits_though_nobody_reads(team, closed_pipe):
    assert finish("refresh", "--pipeline", team.pipeline(HEAVIER).id, **closed_pipe)[0] == 0
    assert team.golden() == values_in(HEAVIER["train-a"])


def test_compare_keeps_its_exit_code_and_updates_though_nobody_reads(closed_pipe):
    write(".", {"g.json": training(), "a.json": training(memory=1.08)})
    assert finish("compare", "g.json", "a.json", **closed_pipe)[0] == 1
    assert finish("compare", "g.json", "a.json", "--update", "--format=json", **closed_pipe)[0] == 0
    assert finish("compare", "g.json", "a.json", **closed_pipe)[0] == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is always full.")
def test_output_to_a_full_disk_is_named_after_the_work():
    write(".", {"g.json": training()})
    with Path("/dev/full").open("w") as full:
        code, said = finish("compare", "g.json", "g.json", "--output", "out", stdout=full)
    assert (code, said) == (
        2,
        "mrbot: Standard output cannot be written: No space left on device.\n",
    )
    assert Path("out/report.json").exists()


@pytest.mark.parametrize("where", ["/jobs$", "/artifacts", "graphql"])
def test_ctrl_c_waits_for_no_download(team, where):
    asked, release = threading.Event(), threading.Event()
    team.gitlab.on(where, lambda _: (asked.set(), release.wait()), times=99)
    process = start(
        *("run", "--pipeline", team.pipeline(SAME).id),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert asked.wait(100)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=50)[1], process.returncode) == ("", 130)
    finally:
        release.set()


@contextmanager
def dribbling(start):
    """A server that never falls silent, and never ends its answer."""
    listener, stop = socket.create_server(("127.0.0.1", 0)), threading.Event()

    def serve():
        while not stop.is_set():
            with suppress(OSError), listener.accept()[0] as client:
                client.sendall(start)
                while not stop.wait(0.005):
                    client.sendall(b" ")

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stop.set()


@pytest.mark.parametrize("part", [b"Header:", b"Content-Length: 999999\r\n\r\n"])
@pytest.mark.parametrize("ask", [lambda c: c.me, lambda c: RemoteFile(c, "/archive", 0)])
def test_a_dribbled_answer_meets_the_deadline(naps, part, ask):
    with dribbling(b"HTTP/1.1 200 OK\r\n" + part) as url:
        connection = bot.gitlab.Connection(url, "token", timeout=0.1)
        with pytest.raises(GitLabError, match=r"timed out.*MRBOT_MAX_REQUEST_SECONDS"):
            ask(connection)
    assert len(naps) <= 1  # none if the probe finds that GitLab is down


def test_a_long_wait_for_the_rate_limit_is_logged(team):
    team.gitlab.on("/bridges", lambda _: Response(429, headers={"Retry-After": "90"}))
    assert "rate limit is reached (429). Waiting 90 s" in team.run(team.pipeline(SAME)).err


def test_the_next_update_removes_the_draft_of_a_killed_one(compare):
    ended = subprocess.Popen(["true"])
    ended.wait()
    stray, in_use = f".mrbot-{ended.pid}.tmp", f".mrbot-{os.getppid()}.tmp"
    write(".", {stray: "{", in_use: "{"})
    compare(training(), training(), "--update")
    assert [path.name for path in Path().glob(".mrbot-*")] == [in_use]
