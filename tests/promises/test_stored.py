"""What users stored with the release ac1620b still opens, and means the same."""

import json
from pathlib import Path

import procrastinate
import psycopg
import pytest
from psycopg.types.json import Jsonb

from tests.programs import Postgres, Running, postgres_folder
from tests.promises import scenes
from tests.promises.scenes import STORED
from tests.support import need, training, write

GOLDENS = json.loads((STORED / "goldens.json").read_text())
QUEUE = json.loads((STORED / "queue.json").read_text())
GOLDEN = "golden/gpt_h100.json"


@pytest.fixture
def reported(gitlab, stored, mrbot):
    """The release has reported a regression."""
    team, pipeline = scenes.regression(gitlab)
    team.tested = pipeline
    team.note = team.say(stored("comment.md"), gitlab.bot)
    team.note.id = scenes.COMMAND_ID - 1
    team.poll = lambda: mrbot("poll", "--once", **team.environment)
    team.run = lambda pipeline: mrbot("run", "--pipeline", pipeline.id, **team.environment)
    return team


@pytest.fixture
def committed(reported, stored):
    """The release has also committed a refresh, but has not replied yet."""
    reported.command = scenes.ask(reported)
    commit = json.loads(stored("commit.json"))
    reported.mr.push(commit["files"], commit["message"])
    return reported


def test_its_comment_is_edited_for_a_newer_pipeline(reported):
    reported.run(scenes.finished_pipeline(reported, {"train-gpt-h100": training()}, 20))
    assert reported.comments() == [reported.note]
    assert "1 passed" in reported.comment


def test_its_comment_is_not_replaced_by_an_older_pipeline(reported):
    older = scenes.finished_pipeline(reported, {"train-gpt-h100": training()}, 1)
    assert reported.run(older).code == 0
    assert "❌" in reported.comment
    assert "[pipeline 10]" in reported.comment


def test_the_command_that_its_comment_offers_makes_the_same_golden(reported, stored):
    offered = reported.comment.split("`")[-2]
    scenes.ask(reported, offered)
    reported.poll()
    expected = json.loads(stored("commit.json"))["files"][GOLDEN]
    assert reported.mr.head.files[GOLDEN].decode() == expected


def test_a_result_that_its_comment_did_not_show_is_not_committed(reported):
    reported.tested.start("train-gpt-h100").end({"metrics.json": training(memory=2)})
    command = scenes.ask(reported)
    reported.poll()
    assert len(reported.replies(command)) == 1
    assert reported.commits_since(reported.tested.commit) == 0


def test_a_command_that_it_carried_out_is_not_answered_again(committed, stored, gitlab):
    committed.mr.say(gitlab.bot, stored("reply.md"), committed.command.thread)
    assert committed.poll().code == 0
    assert committed.replies(committed.command) == [stored("reply.md")]
    assert committed.commits_since(committed.tested.commit) == 1


def test_a_command_that_it_refused_is_not_answered_again(reported, stored, gitlab):
    command = scenes.ask(reported, "/refresh-golden no-such-job")
    reported.mr.say(gitlab.bot, stored("refusal.md"), command.thread)
    assert reported.poll().code == 0
    assert reported.replies(command) == [stored("refusal.md")]


def test_its_commit_gets_the_reply_that_a_crash_left_out(committed):
    commit = committed.mr.head
    committed.poll()
    [reply] = committed.replies(committed.command)
    assert committed.mr.head is commit
    assert f"/-/commit/{commit.sha}" in reply
    assert "train-bert-h100" in reply  # from Refresh-skipped
    assert "golden/gpt_a100.json" in reply  # from Refresh-stale


def test_the_golden_that_it_committed_passes_the_next_pipeline(committed):
    runs = {"train-gpt-h100": training(memory=1.08)}
    assert committed.run(scenes.finished_pipeline(committed, runs, 20)).code == 0


@pytest.mark.parametrize("name", GOLDENS)
def test_a_golden_that_it_refreshed_is_identical_to_its_run(name, compare):
    golden = GOLDENS[name]
    result = compare(golden["refreshed"], golden["run"], suffix=golden["suffix"])
    assert {metric["status"] for metric in result.check()["metrics"]} == {"identical"}


@pytest.mark.parametrize("name", GOLDENS)
def test_a_golden_that_it_refreshed_can_be_refreshed_again(name, compare):
    golden = GOLDENS[name]
    suffix = golden["suffix"]
    assert (
        compare(golden["refreshed"], golden["before"], "--update", "--all", suffix=suffix).code == 0
    )
    result = compare(Path(f"golden{suffix}").read_text(), golden["before"], suffix=suffix)
    assert {metric["status"] for metric in result.check()["metrics"]} == {"identical"}


@pytest.mark.parametrize(("loss", "code"), [(1.0, 0), (1.1, 1)])
def test_what_it_extracted_serves_as_a_golden(compare, loss, code):
    assert compare((STORED / "extracted.json").read_text(), training(loss=loss)).code == code


@pytest.mark.parametrize(("loss", "code"), [(1.0, 0), (1.1, 1)])
def test_a_preset_that_it_printed_serves_as_a_config(compare, loss, code):
    write(".", {".mrbot.yml": (STORED / "preset-megatron.yml").read_text()})
    assert compare(training(), training(loss=loss)).code == code


def test_procrastinate_has_the_schema_that_the_release_made():
    """mrbot does not migrate the tables. It must, before it allows a version that fails here."""
    migrations = Path(procrastinate.__file__).parent.glob("sql/migrations/*.sql")
    assert max(path.name for path in migrations) == QUEUE["last migration"]


@pytest.fixture(scope="module")
def postgres():
    need(postgres_folder(), "PostgreSQL is not installed: apt-get install postgresql")
    with Postgres() as server:
        yield server


@pytest.mark.parametrize("job", QUEUE["jobs"], ids=lambda job: job["args"]["kind"])
def test_a_task_that_it_queued_is_carried_out(job, gitlab, postgres):
    team, _ = scenes.regression(gitlab)
    url = postgres.database()
    with psycopg.connect(url) as database:
        database.execute(procrastinate.schema.SchemaManager.get_schema())
        database.execute(
            """INSERT INTO procrastinate_jobs
                   (queue_name, task_name, priority, lock, queueing_lock, args)
               VALUES (%(queue_name)s, %(task_name)s, %(priority)s, %(lock)s, %(queueing_lock)s,
                   %(args)s)""",
            job | {"args": Jsonb(job["args"])},
        )
    worker = Running("worker", "--queue", url, environment=team.environment)
    try:
        worker.until(team.comments)
    finally:
        worker.kill()
    assert "2 failed" in team.comment
