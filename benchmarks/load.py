"""10,000 webhooks over 200 merge requests and a nightly, while GitLab fails and workers die."""

import http.client
import json
import math
import multiprocessing
import random
import statistics
import sys
import time
from contextlib import ExitStack
from typing import Any

from benchmarks.measure import machine, table
from bot.demo.fake import DROP, FakeGitLab, Request, Response
from tests.programs import (
    SECRET,
    Postgres,
    Running,
    issue_event,
    job_event,
    note_event,
    pipeline_event,
)
from tests.support import CONFIG, Team, training

MERGE_REQUESTS, WEBHOOKS, ROUNDS, FAILING = 200, 10_000, 5, 0.05
WATCH = "comment: {plots: false}\nwatch: {branches: [main]}"
RATE, PATIENCE = 200, 600  # webhooks a second; seconds for the work to end


def timed(address: str, bodies: list[bytes | None]) -> list[float]:
    """In a process of its own, on a new connection each, as GitLab sends. None is `/healthz`."""
    times, due = [], time.perf_counter()
    for body in bodies:
        time.sleep(max(0, (due := due + 1 / RATE) - time.perf_counter()))
        start, connection = time.perf_counter(), http.client.HTTPConnection(address)
        method, path = ("POST", "/webhook") if body else ("GET", "/healthz")
        connection.request(method, path, body, {"X-Gitlab-Token": SECRET})
        if (status := connection.getresponse().status) >= 300:
            raise RuntimeError(f"{path} answered {status}")
        times.append(time.perf_counter() - start)
        connection.close()
    return times


class Scene:
    """Every second merge request has a regression and a command. So has the nightly."""

    def __init__(self, gitlab: FakeGitLab) -> None:
        self.random, self.events, self.commands = random.Random(0), list[Any](), {}
        self.team = Team(gitlab, {".mrbot.yml": CONFIG + WATCH})
        self.asked: list[Any] = []  # the commands in the nightly's issue
        for after in (False, True):  # half are lost answers to requests that were carried out
            gitlab.on("", self._fault, math.inf, after=after)

    def _fault(self, request: Request) -> Response | None:
        failing = self.random.random() < FAILING / 2
        return Response(self.random.choice([DROP, 500, 502, 503])) if failing else None

    def open_some(self, count: int) -> list[bytes | None]:
        """Their events, duplicated and shuffled with all the earlier ones."""
        team, new = self.team, self._nightly()
        for _ in range(count):
            with team.gitlab.site.lock:
                mr = team.project.open()
                runs = {"train-a": training(memory=self._memory(mr.iid)), "train-b": training()}
                pipeline = team.pipeline(runs, mr=mr)
                new += [pipeline_event(pipeline), *map(job_event, pipeline.jobs)]
                if mr.iid % 2:
                    self.commands[mr.iid] = mr.say(team.developer, "/refresh-golden")
                    new.append(note_event(mr))
        self.events += new
        batch = new + self.random.choices(self.events, k=WEBHOOKS // ROUNDS - len(new))
        self.random.shuffle(batch)
        return [json.dumps(event).encode() for event in batch]

    def _nightly(self) -> list[Any]:
        """The first round makes it fail. Each later one asks for a refresh in its issue again."""
        team = self.team
        with team.gitlab.site.lock:
            if not self.events:
                runs = {"train-a": training(), "train-b": training(loss=1.08)}
                return [pipeline_event(team.on_main(runs, "schedule"))]
            issues = [issue for issue in team.project.issues.values() if issue.state == "opened"]
            self.asked += [issue.say(team.developer, "/refresh-golden") for issue in issues]
            return [issue_event(issue) for issue in issues]

    def nightly_is_right(self) -> bool:
        """It has one issue and one merge request of one commit, and each command has one reply."""
        project = self.team.project
        issues = list(project.issues.values())
        proposals = [
            mr for mr in list(project.merge_requests.values()) if mr.branch.startswith("mrbot/")
        ]
        if len(issues) != 1 or len(proposals) != 1:
            return False
        head, threads = proposals[0].head, [note.thread for note in issues[0].notes]
        return (
            head.parents == (project.repository.branches["main"],)
            and head.files["golden/train-b.json"].decode() == training(loss=1.08)
            and all(threads.count(command.thread) == 2 for command in self.asked)
        )

    def _memory(self, iid: int) -> float:
        return 1.1 + iid / 1000 if iid % 2 else 1

    def right(self) -> tuple[int, int]:
        """How many have one correct comment, and how many commands one commit and one reply."""
        comments = commands = 0
        for mr in [mr for mr in list(self.team.project.merge_requests.values()) if mr.pipelines]:
            [pipeline], notes = mr.pipelines, self.team.comments(mr)
            # A visit that follows the refresh judges the same results by the new golden.
            refreshed = any(f"goldens of `{mr.head.sha[:8]}`" in note.body for note in notes)
            said = "1 failed, 1 passed" if mr.iid % 2 and not refreshed else "2 passed"
            words = [f"**{said}**", f"[pipeline {pipeline.id}]"]
            comments += len(notes) == 1 and all(word in notes[0].body for word in words)
            if command := self.commands.get(mr.iid):
                replies = [n for n in mr.notes if n.thread == command.thread and n is not command]
                golden = mr.head.files["golden/train-a.json"].decode()
                commands += (
                    mr.head.parents == (pipeline.commit,)
                    and golden == training(memory=self._memory(mr.iid))
                    and [mr.head.sha in reply.body for reply in replies] == [True]
                )
        return comments, commands


def run(name: str, stack: ExitStack) -> list[object]:
    scene = Scene(stack.enter_context(FakeGitLab()))
    queue = ["--queue", stack.enter_context(Postgres()).database()] if name == "PostgreSQL" else []
    sender = stack.enter_context(multiprocessing.get_context("spawn").Pool(1))

    def start(*arguments: object) -> Running:
        running = Running(*arguments, *queue, environment=scene.team.environment)
        stack.callback(running.kill)
        return running

    web = start("serve", "--port", 0)
    workers = [start("worker", "--lease", 5) for _ in range(2)] if queue else []
    idle = statistics.median(sender.apply(timed, (web.address, [None] * 1000))[500:])
    times = []
    for _ in range(ROUNDS):
        times += sender.apply(timed, (web.address, scene.open_some(MERGE_REQUESTS // ROUNDS)))
        (workers.pop(0) if queue else web).kill()
        if queue:
            workers.append(start("worker", "--lease", 5))
        else:
            web = start("serve", "--port", 0)
    sent, wanted, quiet, seen = time.monotonic(), (MERGE_REQUESTS, len(scene.commands)), 0, 0
    settled = math.nan
    while quiet < 10 and time.monotonic() - sent < PATIENCE:  # a late duplicate must count too
        time.sleep(1)
        requests = len(scene.team.gitlab.requests)
        if scene.right() != wanted or not scene.nightly_is_right():
            settled = math.nan
        elif math.isnan(settled):
            settled = time.monotonic() - sent
        quiet, seen = (quiet + 1) * (requests == seen and not math.isnan(settled)), requests
    (comments, commands), slow = scene.right(), statistics.quantiles(times, n=100)[98]
    return [
        name,
        f"{comments} of {wanted[0]}",
        f"{commands} of {wanted[1]}",
        "yes" if scene.nightly_is_right() else "no",
        f"{idle * 1000:.2f} ms",
        f"{statistics.median(times) * 1000:.1f} ms",
        f"{slow * 1000:.1f} ms ({slow / idle:.1f}x)",
        f"{settled:.0f} s",
        f"{seen:,}",
    ]


def row(name: str) -> list[object]:
    with ExitStack() as stack:
        return run(name, stack)


if __name__ == "__main__":
    print(machine())
    header = ["Queue", "One correct comment", "One commit and reply"]
    header += ["One issue and merge request", "Idle `/healthz`"]
    header += ["Webhook, median", "Webhook, 99%", "All correct after", "GitLab requests"]
    table(header, map(row, sys.argv[1:] or ["memory", "PostgreSQL"]))
