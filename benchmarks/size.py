"""Large inputs and a GitLab in trouble, at a usual size and at ten times it.

`python -m benchmarks.size [WORD...]` measures the rows whose name has one of the words.
"""

import math
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import long_files, measure
from benchmarks.files import parse_csv
from bot.demo import event_files
from bot.demo.fake import FakeGitLab, Pipeline, Response
from tests.programs import Postgres, Running, postgres_folder
from tests.support import Team, curves, training

_MB = 2**20


def _suite(artifact: str, golden: str, more: str = "") -> dict[str, str]:
    suite = f'{{jobs: "*", artifact: "{artifact}", golden: "golden/{golden}"}}'
    return {".mrbot.yml": f"suites: [{suite}]\ncomment: {{plots: false}}\n{more}"}


def _run(team: Team, pipeline: Pipeline, *options: object) -> measure.Usage:
    arguments = ["-m", "bot", "run", "--pipeline", pipeline.id, *options]
    return measure.process(*arguments, environment=team.environment)


def _downloads(files: dict[str, str], members: dict[str, str] | dict[str, bytes]) -> str:
    with FakeGitLab() as gitlab:
        gitlab.use_object_storage()
        team = Team(gitlab, files)
        (pipeline := team.mr.pipeline()).start("train-a").end(members)
        usage = _run(team, pipeline)
        return f"{len(gitlab.seen('artifacts|storage'))} requests for the archive; {usage}"


def results(folder: Path, count: int) -> str:
    runs = {f"case-{i}.json": training(loss=1 + i / 1e4, steps=range(1, 101)) for i in range(count)}
    goldens = {f"golden/{name}": run for name, run in runs.items()}
    members = {f"out/{name}": run for name, run in runs.items()}
    return _downloads(_suite("out/{case}.json", "{case}.json") | goldens, members)


def hosts(folder: Path, count: int) -> str:
    events = event_files.of_series(curves())
    members = {f"tb/{event_files.NAME}{host}.1.0": events for host in range(count)}
    # Hosts that log the same tags would leave the report incomplete.
    return _downloads(_suite("tb", "{job}.json", "strict: false"), members)


def _ranks(count: int, scale: float, columns: int = 1) -> str:
    names = ",".join(f"stage_{column}_peak_memory_mb" for column in range(columns))
    rows = (f"tp2-pp2,{r}{f',{(50_000 + r) * scale:.1f}' * columns}\n" for r in range(count))
    return f"optimization_config,rank_id,{names}\n" + "".join(rows)


def jobs(folder: Path, count: int) -> str:
    golden, run = _ranks(1024, 1), _ranks(1024, 1.001)
    with FakeGitLab() as gitlab:
        goldens = {f"golden/job-{job}.csv": golden for job in range(count)}
        team = Team(gitlab, _suite("m.csv", "{job}.csv") | goldens)
        pipeline = team.mr.pipeline()
        for job in range(count):
            pipeline.start(f"job-{job}").end({"m.csv": run})
        usage = _run(team, pipeline, "--output", folder)
    return f"{usage}; a page of {(folder / 'report.html').stat().st_size / _MB:.1f} MB"


def _compare(folder: Path, golden: str, run: str, *options: object) -> measure.Usage:
    (folder / "golden.csv").write_text(golden)
    (folder / "run.csv").write_text(run)
    paths = folder / "golden.csv", folder / "run.csv"
    return measure.process("-m", "bot", "compare", *paths, *options, codes=(0, 1, 3), folder=folder)


def cells(folder: Path, count: int) -> str:
    golden, run = (_ranks(count // 10, scale, columns=8) for scale in (1, 1.001))
    usage = _compare(folder, golden, run, "--output", folder)
    return f"refused after {usage}" if usage.code == 3 else str(usage)


def failing(folder: Path, count: int) -> str:
    usage = _compare(folder, long_files.wide_csv(1, count), long_files.wide_csv(1.5, count))
    if usage.code == 3:
        return f"refused after {usage}"
    idle = measure.process("-m", "bot", "compare", *long_files.tiny_pair(folder), folder=folder)
    paths = folder / "golden.csv", folder / "run.csv"
    plain = measure.parsing(parse_csv, *paths)
    return f"{usage}; less start-up, {(usage.cpu - idle.cpu) / plain:.0f} times `csv.reader`"


def _poll_meeting(answer: Response, count: int) -> str:
    with FakeGitLab() as gitlab:
        team, refused = Team(gitlab), []
        for _ in range(count - 1):
            team.project.open()

        def refuse(request: object) -> Response:
            refused.append(request)
            return answer

        gitlab.on("/discussions", lambda _: gitlab.on(".", refuse, math.inf))
        measure.process("-m", "bot", "poll", "--once", environment=team.environment, codes=[4])
        return f"{len(refused)} refused, and the round ends"


def pause(folder: Path, count: int) -> str:
    return _poll_meeting(Response(429, headers={"Retry-After": "900"}), count)


def down(folder: Path, count: int) -> str:
    return _poll_meeting(Response(503), count)


def refresh(folder: Path, count: int) -> str:
    names = [f"gpt3_345m_mcore_te_tp2_pp2_resume_torch_dist_{i}.json" for i in range(count)]
    with FakeGitLab() as gitlab:
        goldens = {f"golden/{name}": '{"loss": 2.0}' for name in names}
        team = Team(gitlab, _suite("out/{case}.json", "{case}.json") | goldens)
        pipeline = team.mr.pipeline()
        pipeline.start("train").end({f"out/{name}": '{"loss": 2.5}' for name in names})
        command = ["-m", "bot", "refresh", "--pipeline", pipeline.id]
        usage = measure.process(*command, environment=team.environment)
        return f"{usage}; a message of {len(team.mr.head.message.encode()) / 1000:.0f} KB"


def scrapes(folder: Path, count: int) -> str:
    if not postgres_folder():
        return "PostgreSQL is not installed"
    with FakeGitLab() as gitlab, Postgres() as postgres, ThreadPoolExecutor(count) as pool:
        options = ["--port", 0, "--queue", postgres.database()]
        web = Running("serve", *options, environment=Team(gitlab).environment)
        try:
            postgres.control("stop")
            pending = [pool.submit(web.request, "GET", "/metrics") for _ in range(count)]
            slowest = 0.0
            while not all(scrape.done() for scrape in pending):
                slowest = max(slowest, measure.fastest(lambda: web.request("GET", "/healthz"), 1))
        finally:
            web.kill()
            postgres.control("start")
    return f"`/healthz` within {slowest:.2f} s"


_ROWS: list[tuple[str, int, Callable[[Path, int], str]]] = [
    ("small results in one archive", 100, results),
    ("hosts' event files in one archive", 1024, hosts),
    ("passing jobs of 1,024 ranks, with `--output`", 150, jobs),
    ("cells in a table of named rows, with `--output`", 300_000, cells),
    ("metrics of 20 steps in a CSV, all failing", 10_000, failing),
    ("goldens in one refresh", 100, refresh),
    ("merge requests to poll, and `Retry-After: 900`", 20, pause),
    ("merge requests to poll, and 503 to everything", 20, down),
    ("scrapes of `/metrics` at once, with PostgreSQL down", 8, scrapes),
]


def _rows() -> Iterator[tuple[str, str]]:
    for name, usual, work in _ROWS:
        for count in (usual, 10 * usual):
            if measure.is_chosen(title := f"{count:,} {name}"):
                try:
                    with tempfile.TemporaryDirectory() as folder:
                        yield title, work(Path(folder), count)
                except TimeoutError as error:
                    yield title, str(error)


if __name__ == "__main__":
    print(measure.machine())
    measure.table(["Work", "Measured"], _rows())
