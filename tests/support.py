"""Builders of data, and ways to run mrbot and read what it wrote."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

import pytest

from bot import readers
from bot.demo.show import as_html

ROOT = Path(__file__).parent.parent
MRBOT = [sys.executable, "-m", "bot"]
LOSS, TIME, PEAK = "lm loss", "iteration-time", "mem-max-allocated-bytes"
STEPS = [1, *range(5, 51, 5)]
CONFIG = (
    'suites:\n  - {jobs: "train-*", artifact: "**/metrics.json", golden: "golden/{job}.json"}\n'
)


def curves(loss=1.0, time=1.0, memory=1.0, steps=STEPS):
    """A training run, with each metric scaled."""
    return {
        LOSS: {s: round((10 - s / 10) * loss, 5) for s in steps},
        TIME: {s: round((0.5 + s % 3 / 1000) * time, 5) for s in steps},
        PEAK: {s: float(round(2**31 * memory)) for s in steps},
    }


def series(metrics, **style):
    entries = {
        name: {"start_step": min(v), "end_step": max(v), "step_interval": 5, "values": v}
        for name, v in metrics.items()
    }
    return json.dumps(entries, **style)


def training(**scaled):
    return series(curves(**scaled))


SAME, HEAVIER = {"train-a": training()}, {"train-a": training(memory=1.08)}


def values_in(data, name="metrics", **options):
    data = data.encode() if isinstance(data, str) else data
    run = readers.read([readers.Source.of(name, data)], readers.ReadOptions(**options))
    return {label: dict(metric.values.items()) for label, metric in run.metrics.items()}


def write(folder, files):
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return Path(folder)


def git(*arguments, cwd=None):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *who, *arguments], cwd=cwd, check=True, capture_output=True)
    return done.stdout.decode().strip()


def need(program, why):
    """`.ci/run` installs the programs, so there a missing one is a failure."""
    if not program:
        (pytest.fail if os.environ.get("MRBOT_TESTS_MUST_RUN") else pytest.skip)(why)
    return program


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))

    @property
    def statuses(self):
        return {check["name"]: check["status"] for check in self.report["checks"]}

    def check(self, name=None):
        [found] = [c for c in self.report["checks"] if name in (None, c["name"])]
        return found

    def metric(self, name, check=None, row=None):
        [found] = [m for m in self.check(check)["metrics"] if (m["name"], m["row"]) == (name, row)]
        return found


class Rendered(HTMLParser):
    """Markdown as GitLab's engine shows it."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.rows, self._open = set(), [], []
        self.text = self.in_view = self.outside_code = ""
        self.feed(as_html(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._open += [tag] * (tag not in ("img", "wbr"))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert tag == "img" or self._open.pop() == tag

    def handle_data(self, data):
        self.text += data
        self.in_view += data * ("details" not in self._open or "summary" in self._open)
        self.outside_code += data * ("code" not in self._open)
        if {"td", "th"} & {*self._open}:
            self.rows[-1][-1] += data


class Team:
    """A project on the fake GitLab, with one merge request and a developer."""

    def __init__(self, gitlab, files=None, path="ml/nested/models"):
        golden = {"golden/train-a.json": training(), "golden/train-b.json": training()}
        self.gitlab = gitlab
        self.project = gitlab.project(path, {".mrbot.yml": CONFIG, **golden, **(files or {})})
        self.mr, self.developer = self.project.open(), gitlab.user("developer")
        self.environment = gitlab.environment(self.project)

    def pipeline(self, runs, kind="head", mr=None):
        pipeline = (mr or self.mr).pipeline(kind)
        for name, data in runs.items():
            pipeline.start(name).end({"results/metrics.json": data})
        return pipeline

    def on_main(self, runs, source="push", status="success"):
        pipeline = self.project.pipeline("main", source)
        for name, data in runs.items():
            pipeline.start(name).end({"results/metrics.json": data}, status)
        return pipeline

    def say(self, text, author=None):
        return self.mr.say(author or self.developer, text)

    def comments(self, mr=None):
        own = (note for note in (mr or self.mr).notes if note.author is self.gitlab.bot)
        return [note for note in own if note.body.startswith("<!-- mrbot:report")]

    @property
    def comment(self):
        [note] = self.comments()
        return note.body

    def replies(self, command):
        return [n.body for n in self.mr.notes if n.thread == command.thread and n is not command]

    def commits_since(self, commit):
        return [c.sha for c in self.mr.head.line()].index(commit.sha)

    def golden(self, job="train-a"):
        return values_in(self.mr.head.files[f"golden/{job}.json"])

    def writes(self):
        return self.gitlab.seen("^(POST|PUT|DELETE) /api/v4")

    def offered_command(self, number=0):
        return re.findall(r"/refresh-golden [^`\n]*", self.comment)[number]
