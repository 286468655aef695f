"""Tokens, faults of the network, and archives."""

import io
import os
import ssl
import subprocess
import sys
import threading
import zipfile

import pytest
import trustme

import bot.gitlab
from bot.demo.fake import DROP, FakeGitLab, Response
from bot.errors import GitLabError
from tests.support import SAME, training


@pytest.mark.parametrize("token", ["", "job-token", "read-only", "two words"])
def test_a_token_that_will_not_do_gets_one_line(team, token):
    reader = team.gitlab.user("reader", scopes=("read_api",), token="read-only")
    result = team.run(team.pipeline(SAME), MRBOT_TOKEN=token)
    [line] = result.err.splitlines()
    assert result.code == 4 and "MRBOT_TOKEN" in line and "scope api" in line
    assert reader.token not in line


def test_a_private_ca_and_a_prefix(make_team):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    with FakeGitLab("/gitlab", context) as gitlab:
        gitlab.use_object_storage()
        team = make_team(on=gitlab)
        refused = team.run(pipeline := team.pipeline(SAME))
        assert refused.code == 4 and "MRBOT_CA_FILE" in refused.err
        assert team.run(pipeline, MRBOT_CA_FILE="ca.pem").code == 0 and "1 passed" in team.comment


@pytest.mark.parametrize("status", [DROP, 429, 500, 503])
@pytest.mark.parametrize("where", ["/jobs$", "/artifacts", "graphql", "/raw", "/discussions"])
def test_a_passing_fault_is_retried(team, status, where):
    team.gitlab.fail(where, status, times=2)
    assert team.run(team.pipeline(SAME)).code == 0 and "1 passed" in team.comment


def test_retries_are_bounded_and_wait_as_long_as_gitlab_asks(team, naps):
    team.gitlab.on("/bridges", lambda _: Response(429, headers={"Retry-After": "7"}))
    team.gitlab.fail("/jobs$", 503, times=99)
    assert team.run(team.pipeline(SAME)).code == 4
    assert naps[0] == pytest.approx(7, abs=0.5) and len(team.gitlab.seen("/jobs$")) == 5


def test_a_silent_gitlab_times_out(gitlab, naps):
    release = threading.Event()
    gitlab.on("/user", lambda _: release.wait(), times=99)
    with pytest.raises(GitLabError, match="timed out"):
        _ = bot.gitlab.Connection(gitlab.url, gitlab.bot.token, timeout=0.01).me
    release.set()


def test_a_job_that_gitlab_failed_on_is_read_again_by_the_next_pass(team):
    team.pipeline(SAME)
    team.gitlab.fail("/artifacts", 500, times=5)
    assert team.poll().code == 4 and "1 could not be compared" in team.comment
    assert team.poll().code == 0 and "1 passed" in team.comment


def test_goldens_are_read_without_graphql_too(team):
    team.gitlab.fail("graphql", 404, times=99)
    assert team.run(team.pipeline(SAME | {"train-b": training()})).code == 0


def big_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("before.bin", os.urandom(2**21))
        with archive.open("results/metrics.json", "w", force_zip64=True) as member:
            member.write(training().encode())
        archive.writestr("after.bin", os.urandom(2**21))
    return buffer.getvalue()


@pytest.mark.parametrize("zip64", [False, True])
def test_only_the_member_is_fetched_and_the_token_stays_home(team, monkeypatch, zip64):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1000 if zip64 else zipfile.ZIP64_LIMIT)
        archive = big_archive()
    team.gitlab.use_object_storage()
    (pipeline := team.mr.pipeline()).start("train-a").end(archive)
    assert team.run(pipeline).code == 0 and (b"PK\x06\x06" in archive[-200:]) == zip64
    requests = team.gitlab.seen("/artifacts|/storage/")
    assert len(requests) == 3 and sum(request.sent for request in requests) < 128 * 1024
    assert not any(team.gitlab.bot.token in str(r.headers) for r in team.gitlab.seen("/storage/"))


def test_a_server_that_ignores_range_and_drops_a_download(team):
    team.gitlab.site.honours_range, archive = False, big_archive()
    team.gitlab.on("/artifacts", lambda _: Response(body=archive, cut_after=2**20))
    (pipeline := team.mr.pipeline()).start("train-a").end(archive)
    assert team.run(pipeline).code == 0 and len(team.gitlab.seen("/artifacts")) == 2


def test_too_many_members_are_refused(team):
    (pipeline := team.mr.pipeline()).start("train-a").end({f"{i}.log": "" for i in range(5)})
    assert "MRBOT_MAX_MEMBERS" in team.run(pipeline, MRBOT_MAX_MEMBERS=4).check()["problem"]


def test_archives_are_fetched_side_by_side(team):
    together = threading.Barrier(6)
    team.gitlab.on("/artifacts", lambda _: together.wait(10), times=6)
    team.run(team.pipeline({f"train-{i}": training() for i in range(6)}))
    assert not together.broken and len(team.gitlab.seen("/artifacts")) == 6


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bot", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported and not imported & {"numpy", "gitlab", "tensorboard", "matplotlib"}
