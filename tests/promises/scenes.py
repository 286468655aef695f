"""These made-up situations are what the release ran on, and what today's mrbot is put back into.

The stored samples name ids and times, so here those are fixed. The ids lie below any that the
fake GitLab hands out, which makes whatever a test adds newer.
"""

from datetime import UTC, datetime
from pathlib import Path

from bot.demo.fake import Job, Pipeline
from tests.support import Team, curves, series, training, write

GIVEN = Path(__file__).parent / "given"
STORED = Path(__file__).parent / "ac1620b"
SITE = "https://gitlab.example.com"  # in the samples, this stands for the fake GitLab's address
PROJECT_ID, PIPELINE_ID, COMMAND_ID = 7, 10, 50
CONFIG = """\
suites:
  - {jobs: "train-{model}-{gpu}", artifact: metrics.json, golden: "golden/{model}_{gpu}.json"}
"""


def _team(gitlab, goldens, files):
    team = Team(gitlab, {".mrbot.yml": CONFIG, **goldens, **files})
    team.project.id = PROJECT_ID
    return team


def finished_pipeline(team, runs, pipeline_id=PIPELINE_ID):
    mr = team.mr
    pipeline = Pipeline(team.project, mr.head, f"refs/merge-requests/{mr.iid}/head", id=pipeline_id)
    mr.pipelines.append(pipeline)
    ended = datetime(2025, 1, 1, tzinfo=UTC)
    for job_id, (name, data) in enumerate(runs.items(), pipeline_id + 1):
        job = Job(pipeline, name, id=job_id).end({"metrics.json": data})
        job.finished_at = ended
        pipeline.jobs.append(job)
        team.project.jobs[job_id] = job
    pipeline.updated_at = ended
    return pipeline


def regression(gitlab):
    """One job uses more memory, one is cut short, and one golden's platform is not run."""
    names = ("gpt_h100", "gpt_a100", "bert_h100")
    goldens = {f"golden/{name}.json": training() for name in names}
    team = _team(gitlab, goldens, {".mrbot.yml": CONFIG + "comment: {plots: false}\n"})
    runs = {"train-gpt-h100": training(memory=1.08), "train-bert-h100": training(steps=[1, 5])}
    return team, finished_pipeline(team, runs)


def ask(team, text="/refresh-golden"):
    command = team.say(text)
    command.id = COMMAND_ID
    return command


def with_template(gitlab, template):
    """The report has a failure, passed checks, a group of new metrics and a missing golden."""
    more = series(curves() | {"accuracy": {1: 0.5}})
    runs = {f"train-m{number}-h100": more for number in range(5)}
    runs |= {"train-gpt-h100": training(memory=1.08), "train-new-h100": training()}
    models = ["gpt", *(f"m{number}" for number in range(5))]
    goldens = {f"golden/{model}_h100.json": training() for model in models}
    config = CONFIG + "comment: {plots: false, template: own.md.j2}\n"
    team = _team(gitlab, goldens, {".mrbot.yml": config, "own.md.j2": template})
    return team, finished_pipeline(team, runs)


def with_every_key(gitlab):
    files = {
        ".mrbot.yml": (GIVEN / "config.yml").read_text(),
        "own.md.j2": '{% extends "comment.md.j2" %}',
    }
    runs = {
        "train-drifts": training(loss=1.03),
        "train-slower": training(time=1.2),
        "train-heavier": training(memory=1.02),
        "train-better": training(loss=0.9),
    }
    team = _team(gitlab, {f"golden/{job}_test.json": training() for job in runs}, files)
    return team, finished_pipeline(team, runs)


def files_on_disk(folder):
    files = {
        "golden.json": training(),
        "same.json": training(),
        "worse.json": training(loss=1.1, memory=1.02),
        "short.json": training(steps=[1, 5]),
        "damaged.json": training()[:50],
        "wrong.yml": "metricks: {}\n",
    }
    write(folder, files)


COMMANDS_ON_DISK = [
    "compare golden.json same.json",
    "compare golden.json worse.json",
    "compare golden.json short.json",
    "compare golden.json damaged.json",
    "compare golden.json absent.json",
    "compare golden.json worse.json --update",
    "compare golden.json short.json --update",
    "compare golden.json short.json --update --allow-shrink",
    "compare golden.json same.json --config wrong.yml",
    "compare golden.json worse.json --preset megatron --output report",
    "extract same.json --metric mem-*",
    "extract damaged.json",
    "preset megatron-2025-01",
    "run --pipeline 1",
]


def install_plug_in(folder):
    """Lay the package out as pip would. Return the folder to put on the path."""
    files = {
        "tally.py": (GIVEN / "tally.py").read_text(),
        "tally-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tally\nVersion: 1.0\n",
        "tally-1.0.dist-info/entry_points.txt": "[mrbot.formats]\ntally = tally:FORMAT\n",
    }
    return write(folder, files)
