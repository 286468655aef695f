"""mrbot beside other programs. It takes minutes, and 2 GB of temporary disk.

`python -m benchmarks.speed [PART...]`: `reader`, `archives`, `pipelines`, `polling` or `start_up`.
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import tensorboard_data_server
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks import data
from benchmarks.measure import fastest, is_chosen, machine, process, table
from bot import readers
from bot.demo.fake import FakeGitLab, MergeRequest, Pipeline
from bot.disk import folders
from bot.gitlab import Connection, Project
from bot.visits.poller import Poller

Row = tuple[str, str]
OPTIONS = readers.ReadOptions(wanted=readers.Wanted(frozenset(data.FIVE)))
CONFIG = 'suites: [{jobs: "*", artifact: results/metrics.json, golden: "golden/{job}.json"}]'
_ACCUMULATE = f"""import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1], {{"scalars": 0}}).Reload()
print(json.dumps({{t: {{e.step: e.value for e in events.Scalars(t)}} for t in {data.FIVE}}}))"""
_READ = f"""import pathlib, sys, tensorboard.compat.proto.event_pb2
from bot.disk import folders
from bot import readers
options = readers.ReadOptions(wanted=readers.Wanted(frozenset({data.FIVE})))
for path in sys.argv[1:]: readers.read([folders.source(pathlib.Path(path))], options)"""
_DOWNLOAD_EACH = """import io, json, os, sys, zipfile, gitlab
api = gitlab.Gitlab(os.environ["MRBOT_URL"], private_token=os.environ["MRBOT_TOKEN"])
project = api.projects.get(os.environ["MRBOT_PROJECT"], lazy=True)
for job in project.pipelines.get(sys.argv[1], lazy=True).jobs.list(iterator=True, per_page=100):
    archive = io.BytesIO()
    job = project.jobs.get(job.id, lazy=True)
    job.artifacts(streamed=True, action=archive.write, chunk_size=2**20)
    json.loads(zipfile.ZipFile(archive).read("results/metrics.json"))"""


def ratio(work: str, peer_name: str, peer: float, ours: float) -> Row:
    return work, f"{ours:.2f} s, {peer / ours:.1f} times as fast as {peer_name} ({peer:.2f} s)"


def rust_loader(folder: Path) -> float:
    """From its start to the end of its first load, with checksums on and no sampling."""
    options = ["--reload=once", "--checksum", "--verbose", "--samples-per-plugin=scalars=all"]
    command = [tensorboard_data_server.server_binary(), f"--logdir={folder}", *options]
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "--host=127.0.0.1", "--port=0"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as server:
        loaded = any(b"Finished load cycle" in line for line in server.stderr or ())
        seconds = time.perf_counter() - start
        server.kill()
    if not loaded:
        raise SystemExit("TensorBoard's Rust loader did not load the file.")
    return seconds


def reader(folder: Path) -> Iterator[Row]:
    (folder / "million").mkdir()
    path = data.write_events(folder / "million/events.out.tfevents.1", 10**6)
    events = EventAccumulator(str(path), {"scalars": 0})
    peer = fastest(events.Reload, 1)
    theirs = {tag: {e.step: e.value for e in events.Scalars(tag)} for tag in data.FIVE}
    run = readers.read([folders.source(path)], OPTIONS)
    if theirs != {tag: metric.values for tag, metric in run.metrics.items()}:
        raise SystemExit("mrbot and EventAccumulator read different numbers.")
    del events, theirs, run
    ours = fastest(lambda: readers.read([folders.source(path)], OPTIONS), 5)
    work = f"Five tags from a million records ({path.stat().st_size / 1e6:.0f} MB)"
    yield ratio(work, "`EventAccumulator`", peer, ours)
    yield ratio(
        "The same", "the Rust loader", min(rust_loader(path.parent) for _ in range(3)), ours
    )

    with zipfile.ZipFile(folder / "events.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
    with zipfile.ZipFile(folder / "events.zip") as archive:
        member = readers.Source(path.name, path.stat().st_size, lambda: archive.open(path.name))
        zipped = fastest(lambda: readers.read([member], OPTIONS), 5)
    yield ratio("The same from inside a zip", "`EventAccumulator`", peer, zipped)

    script = process("-c", _ACCUMULATE, path)
    five = [f"--metric={tag}" for tag in data.FIVE]
    extract = min(process("-m", "bot", "extract", path, *five).cpu for _ in range(3))
    yield ratio(
        "`mrbot extract` of the five, whole process, in CPU time", "a script", script.cpu, extract
    )

    idle = process("-c", _READ)
    one = process("-c", _READ, path)
    above = one.megabytes - idle.megabytes
    measured = f"{above:.0f} MB (the script's peak: {script.megabytes:.0f} MB)"
    yield "Reader memory above idle, a million records", measured
    large = data.write_events(folder / "events.out.tfevents.10", 10**7)
    above = process("-c", _READ, large).megabytes - idle.megabytes
    yield "The same, ten million", f"{above:.0f} MB"
    times = fastest(lambda: readers.read([folders.source(large)], OPTIONS), 2) / ours
    yield "Time for ten million", f"{times:.1f} times that for a million"
    large.unlink()


def pipeline_of(mr: MergeRequest, jobs: int, archive: Path) -> Pipeline:
    pipeline = mr.pipeline()
    for index in range(jobs):
        pipeline.start(f"train-{index}").end(archive)
    return pipeline


def files(jobs: int) -> dict[str, str]:
    return {".mrbot.yml": CONFIG} | {f"golden/train-{i}.json": data.golden() for i in range(jobs)}


def archives(folder: Path) -> Iterator[Row]:
    with FakeGitLab() as gitlab:
        gitlab.use_object_storage()
        project, path = gitlab.project("ml/a", files(1)), data.write_archive(folder / "a.zip", 1040)
        pipeline = pipeline_of(project.open(), 1, path)
        process(
            "-m", "bot", "run", "--pipeline", pipeline.id, environment=gitlab.environment(project)
        )
        requests = gitlab.seen("artifacts|storage")
        with zipfile.ZipFile(path) as archive:
            needed = path.stat().st_size - archive.start_dir
            needed += archive.getinfo("results/metrics.json").compress_size
        extra = (sum(request.sent for request in requests) - needed) / 1024
        measured = f"{len(requests)} requests with the redirect; + {extra:.0f} KB"
        yield "One member of a 1 GB archive", measured
        path.unlink()


def pipelines(folder: Path) -> Iterator[Row]:
    archive = data.write_archive(folder / "job.zip", 20)
    with FakeGitLab() as gitlab:
        gitlab.listeners[0].latency, gitlab.listeners[0].bandwidth = 0.05, 50e6
        project = gitlab.project("ml/b", files(1500))
        env, usual = gitlab.environment(project), pipeline_of(project.open(), 150, archive)
        peer = process("-c", _DOWNLOAD_EACH, usual.id, environment=env)
        theirs = sum(request.sent for request in gitlab.requests)
        gitlab.requests.clear()
        ours = process("-m", "bot", "run", "--pipeline", usual.id, environment=env)
        share = sum(request.sent for request in gitlab.requests) / theirs
        work = "150 jobs, 20 MB an archive, 50 ms a request, 50 MB/s"
        yield ratio(work, "downloading in turn", peer.seconds, ours.seconds)
        yield "The same", f"{share:.2%} of its bytes, in {len(gitlab.requests)} requests; {ours}"
        large = pipeline_of(project.open(), 1500, archive)
        many = process("-m", "bot", "run", "--pipeline", large.id, environment=env)
        yield "1,500 jobs", f"{many.seconds:.1f} s; {many}"


def polling(folder: Path) -> Iterator[Row]:
    with FakeGitLab() as gitlab:
        project, archive = gitlab.project("ml/c", files(1)), data.write_archive(folder / "0.zip", 0)
        for _ in range(200):
            pipeline_of(project.open(), 1, archive)
        poller = Poller(Project(Connection(gitlab.url, gitlab.bot.token), project.path))
        for _ in range(2):
            poller.once(watch=True)
        gitlab.requests.clear()
        process("-m", "bot", "poll", "--once", environment=gitlab.environment(project))
        shared = len(gitlab.seen(r"(/user|/merge_requests|projects/[^/]+|mrbot.yml/raw)$"))
        each, costly = (
            (len(gitlab.requests) - shared) / 200,
            len(gitlab.seen("artifacts|^P|^DELETE")),
        )
        measured = f"{each:g} each, and {shared} more for the round; {costly} downloads or writes"
        yield "`poll --once`, 200 unchanged merge requests", measured
        gitlab.requests.clear()
        poller.once(watch=True)
        visits = len(gitlab.seen("merge_requests/"))
        measured = f"{visits} visited; {len(gitlab.requests)} requests"
        yield "The same in a running poller", measured


def start_up(folder: Path) -> Iterator[Row]:
    command = [sys.executable, "-X", "importtime", "-m", "bot", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    heavy = {"numpy", "gitlab", "tensorboard", "matplotlib"}
    found = heavy & {line.rpartition("|")[2].strip() for line in lines}
    measured = f"{', '.join(found) or 'none'}; {process('-m', 'bot', '--help').seconds:.2f} s"
    yield "`mrbot --help`, and the heavy libraries that it loads", measured


if __name__ == "__main__":
    parts = [p for p in (reader, archives, pipelines, polling, start_up) if is_chosen(p.__name__)]
    with tempfile.TemporaryDirectory() as temporary:
        print(machine())
        table(["Work", "Measured"], (row for part in parts for row in part(Path(temporary))))
