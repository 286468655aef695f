"""Members that lie side by side in an archive are fetched together."""

import io
import random
import zipfile

import pytest

import bot.gitlab

KB, MB = 2**10, 2**20


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.fixture
def opened(team):
    def open_archive(members):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        team.gitlab.use_object_storage()
        (pipeline := team.mr.pipeline()).start("train-a").end(buffer.getvalue())
        connection = bot.gitlab.Connection(team.gitlab.url, team.gitlab.bot.token)
        project = bot.gitlab.Project(connection, team.project.path)
        [job] = project.jobs(project.pipeline(pipeline.id))
        return project.archive(job)

    return open_archive


def read(source):
    with source.open() as stream:
        return stream.read()


def cost(team):
    requests = team.gitlab.seen("/artifacts|/storage/")
    return len(requests), sum(request.sent for request in requests)


@pytest.mark.parametrize("log", [0, 50 * KB])
@pytest.mark.parametrize("shuffled", [False, True])
def test_many_results_take_a_few_requests_and_no_checkpoint(team, opened, log, shuffled):
    members = {"before.pt": noise(4 * MB)}
    for case in range(100):
        members |= {f"{case}/m.json": noise(3000 + case), f"{case}/out.log": noise(log)}
    names = [name for name in members if name.endswith(".json")]
    if shuffled:
        random.Random(0).shuffle(names)
    with opened(members | {"after.pt": noise(4 * MB)}) as archive:
        assert all(read(archive.source(name)) == members[name] for name in names)
    requests, sent = cost(team)
    assert requests <= 6 and sent < 100 * (log + 3500) + 70 * KB


def test_the_files_of_one_run_take_one_request(team, opened):
    hosts = {f"tb/events.out.tfevents.1700000000.node{i}": noise(2000 + i) for i in range(1024)}
    with opened({"before.pt": noise(4 * MB), **hosts, "after.pt": noise(4 * MB)}) as archive:
        sources = [archive.source(name) for name in hosts]
        assert [read(source) for source in sources] == list(hosts.values())
    requests, sent = cost(team)
    assert requests == 4 and sent < 3 * MB  # with the redirect, the zip's end and its directory


@pytest.mark.parametrize("between", ["model.pt", "trace.json"])
def test_a_large_member_between_results_is_not_fetched(team, opened, between):
    members = {}
    for case in range(8):
        members |= {f"{case}/m.json": noise(3000), f"{case}/{between}": noise(300 * KB)}
    with opened(members) as archive:
        for case in range(8):
            assert read(archive.source(f"{case}/m.json")) == noise(3000)
    assert cost(team)[1] < 100 * KB


def test_one_result_among_many_is_fetched_alone(team, opened):
    with opened({f"{case}.json": noise(10 * KB) for case in range(100)}) as archive:
        assert read(archive.source("50.json")) == noise(10 * KB)
    assert cost(team)[1] < 80 * KB


def test_a_large_member_whose_size_alone_was_asked_for_is_not_fetched(team, opened):
    members = {"m.json": noise(KB), "env.json": noise(2 * MB), "last.pt": noise(MB)}
    with opened(members) as archive:
        assert archive.source("env.json").size == 2 * MB
        assert read(archive.source("m.json")) == noise(KB)
    assert cost(team)[1] < 80 * KB
