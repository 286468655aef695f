"""Make the samples in `ac1620b/` by running that release. The tests only read them.

It runs inside a copy of the release, so that the fake GitLab is the release's too:

    mkdir release && git archive ac1620b | tar -x -C release
    cp -r tests/__init__.py tests/promises release/tests/
    (cd release && PYTHONPATH=. ../.venv/bin/python -m tests.promises.record)
    cp -r release/tests/promises/ac1620b tests/promises/ && rm -r release

Run it to add a sample. Never edit a sample to make a test pass: users still have the old one.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import procrastinate
import psycopg
import yaml
from psycopg.rows import dict_row

from bot.demo.fake import FakeGitLab
from tests.programs import Postgres, Running, note_event, pipeline_event
from tests.promises import scenes
from tests.samples import SAMPLES
from tests.support import ROOT, write

_DESCRIBE = """
import inspect, json, bot, bot.model, bot.readers
from bot.cli import mrbot

flags = {
    name: [flag for p in command.params for flag in p.opts + p.secondary_opts if flag[0] == "-"]
    for name, command in mrbot.commands.items()
}
names = {"bot": bot.__all__, "bot.model": ["Metric", "Run"], "bot.readers": ["Format"]}
called = "compare_files assert_matches_golden model.Metric model.Run readers.Format"
parameters = {
    f"bot.{name}": [
        {"name": p.name, "kind": p.kind.name, "optional": p.default is not p.empty}
        for p in inspect.signature(eval(f"bot.{name}")).parameters.values()
    ]
    for name in called.split()
}
print(json.dumps({"flags": flags, "names": names, "parameters": parameters}))
"""


def python(*arguments, environment=None):
    env = os.environ | (environment or {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def mrbot(*arguments, environment=None):
    return python("-m", "bot", *arguments, environment=environment)


def store(name, content, gitlab=None):
    text = content if isinstance(content, str) else json.dumps(content, indent=1) + "\n"
    if gitlab:
        text = text.replace(gitlab.url, scenes.SITE)
    write(scenes.STORED, {name: text})


def record_interface():
    interface = json.loads(python("-c", _DESCRIBE).stdout)
    template = (ROOT / "templates/comment.md.j2").read_text()
    interface["blocks"] = re.findall(r"{% block (\w+)", template)
    component = next(yaml.safe_load_all((ROOT / "templates/mrbot.yml").read_text()))
    interface["component inputs"] = list(component["spec"]["inputs"])
    interface["exit codes"] = {}
    for command in scenes.COMMANDS_ON_DISK:
        scenes.files_on_disk(".")
        interface["exit codes"][command] = mrbot(*command.split()).returncode
    interface["output files"] = sorted(path.name for path in Path("report").iterdir())
    store("interface.json", interface)
    store("preset-megatron.yml", mrbot("preset", "megatron").stdout)


def record_goldens():
    goldens = {}
    for name, sample in SAMPLES.items():
        golden, run = f"golden{sample.suffix}", f"run{sample.suffix}"
        write(".", {golden: sample.text(), run: sample.text(47.25)})
        mrbot("compare", golden, run, "--update", "--all").check_returncode()
        goldens[name] = {
            "suffix": sample.suffix,
            "before": sample.text(),
            "run": sample.text(47.25),
            "refreshed": Path(golden).read_text(),
        }
    store("goldens.json", goldens)
    scenes.files_on_disk(".")
    store("extracted.json", mrbot("extract", "same.json").stdout)


def record_refresh():
    with FakeGitLab() as gitlab:
        team, pipeline = scenes.regression(gitlab)
        mrbot("run", "--pipeline", pipeline.id, environment=team.environment)
        store("comment.md", team.comment, gitlab)
        command = scenes.ask(team)
        mrbot("poll", "--once", environment=team.environment)
        store("reply.md", team.replies(command)[0], gitlab)
        head = team.mr.head
        files = {path: head.files[path].decode() for path in head.changed_since(pipeline.commit)}
        store("commit.json", {"message": head.message, "files": files}, gitlab)
    with FakeGitLab() as gitlab:
        team, _ = scenes.regression(gitlab)
        command = scenes.ask(team, "/refresh-golden no-such-job")
        mrbot("poll", "--once", environment=team.environment)
        store("refusal.md", team.replies(command)[0], gitlab)


def record_reports():
    with FakeGitLab() as gitlab:
        team, pipeline = scenes.with_every_key(gitlab)
        done = mrbot(
            "run", "--pipeline", pipeline.id, "--format=json", environment=team.environment
        )
        store("report.json", done.stdout, gitlab)


def record_queue():
    with FakeGitLab() as gitlab, Postgres() as postgres:
        team, pipeline = scenes.regression(gitlab)
        url = postgres.database()
        web = Running("serve", "--port", 0, "--queue", url, environment=team.environment)
        try:
            web.send(note_event(team.mr))
            web.send(pipeline_event(pipeline))
            with psycopg.connect(url, autocommit=True, row_factory=dict_row) as database:
                query = """SELECT queue_name, task_name, priority, lock, queueing_lock, args
                           FROM procrastinate_jobs ORDER BY lock"""
                while len(jobs := database.execute(query).fetchall()) < 3:  # the third is a sweep
                    assert web.process.poll() is None, web.log
        finally:
            web.kill()
    migrations = Path(procrastinate.__file__).parent.glob("sql/migrations/*.sql")
    queue = {"last migration": max(path.name for path in migrations), "jobs": jobs}
    store("queue.json", queue)


def main():
    if not (ROOT / "bot/marker.py").exists():  # later versions have no such file
        sys.exit("Run this inside a copy of the release, as the top of record.py shows.")
    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record_interface()
        record_goldens()
        record_refresh()
        record_reports()
        record_queue()


if __name__ == "__main__":
    main()
