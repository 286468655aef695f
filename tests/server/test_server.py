"""Run `mrbot serve` and `mrbot worker` as real processes, on both queues."""

import base64
import hmac
import threading

import psycopg
import pytest

from bot.demo.fake import DROP, Response
from bot.server.memory_queue import MemoryQueue
from bot.server.postgres_queue import Sender
from bot.server.tasks import Entry, Task
from bot.server.web import Malformed, Secret, task_of
from tests.programs import (
    SECRET,
    Postgres,
    Running,
    issue_event,
    job_event,
    note_event,
    pipeline_event,
    postgres_folder,
)
from tests.support import CONFIG, HEAVIER, Team, need, training


@pytest.fixture(scope="module")
def postgres():
    need(postgres_folder(), "PostgreSQL is not installed: apt-get install postgresql")
    with Postgres() as server:
        yield server


@pytest.fixture
def start(team):
    started = []

    def run(*arguments, **environment):
        more = {"serve": ["--port", 0], "worker": ["--lease", 2]}[arguments[0]]
        started.append(Running(*arguments, *more, environment=environment))
        return started[-1]

    yield run
    for running in started:
        running.kill()
        assert SECRET not in running.log
        assert team.gitlab.bot.token not in running.log


@pytest.fixture(params=["memory", "postgres"])
def service(request, start):
    """Return the process that takes webhooks and the one that works, after the first sweep."""
    queue = []
    if request.param == "postgres":
        queue = ["--queue", request.getfixturevalue("postgres").database()]
    web = start("serve", *queue)
    worker = start("worker", *queue) if queue else web
    worker.until(worker.tasks)
    return web, worker


class Gate:
    """This holds a request inside GitLab until it is opened."""

    def __init__(self, gitlab, pattern):
        self.reached, self.opened = threading.Event(), threading.Event()
        gitlab.on(pattern, self._hold)

    def _hold(self, request):
        self.reached.set()
        self.opened.wait(60)


def test_it_will_not_start_without_a_secret_or_with_a_wrong_token(team, mrbot, start):
    result = mrbot("serve")
    assert result.code == 2
    assert "MRBOT_WEBHOOK_SECRET" in result.err
    assert start("serve", MRBOT_TOKEN="wrong").process.wait(30) == 4


def test_what_it_turns_away_and_what_it_counts(team, start):
    web, stranger = start("serve", MRBOT_MAX_WEBHOOK_MB="1"), Team(team.gitlab, path="not/served")
    web.until(web.tasks)
    event = note_event(team.mr)
    for wrong in ("", "wrong", "é"):
        assert web.send(event, wrong) == 401
    assert web.send(event, SECRET) == 202
    assert web.send(b"{") == 400
    assert web.send(b"[]") == 400
    assert web.send(b" " * 2**21) == 413
    assert web.send({"object_kind": "push"}) == 200
    assert web.send(note_event(stranger.mr)) == 200
    metrics = web.request("GET", "/metrics")[1]
    for line in (
        'mrbot_webhooks_total{status="401"} 3.0',
        'mrbot_pass_seconds_count{kind="sweep"} 1.0',
    ):
        assert line in metrics
    assert "mrbot_queue_depth " in metrics
    assert 'requests_total{method="GET",status="200"}' in metrics
    assert web.request("GET", "/healthz") == (200, "ok\n")


def test_a_signature_must_be_right_and_fresh():
    def vouched(key=b"k" * 32, body=b"{}", age=0, **more):
        digest = base64.b64encode(hmac.digest(key, b"id.1000.{}", "sha256")).decode()
        headers = {"webhook-id": "id", "webhook-timestamp": "1000"}
        headers |= {"webhook-signature": f"v1,old v1,{digest}"} | more
        return Secret(token).vouches(lambda name: headers.get(name, ""), lambda: body, 1000 + age)

    token = "whsec_" + base64.b64encode(b"k" * 32).decode()
    assert vouched()
    assert vouched(age=299)
    assert not vouched(b"other")
    assert not vouched(body=b"{ }")
    assert not vouched(age=301)
    assert not vouched(age=-301)
    assert not vouched(b"other", **{"X-Gitlab-Token": token})


@pytest.mark.parametrize("value", [b'"1/../2"', b"true", b"-1", b"null", b"1e3"])
def test_an_id_must_be_a_number(value):
    with pytest.raises(Malformed, match="pipeline_id"):
        task_of(b'{"object_kind": "build", "project_id": 1, "pipeline_id": %s}' % value)


def test_results_appear_as_jobs_finish_and_a_command_is_carried_out_once(team, service):
    web, worker = service
    pipeline = team.pipeline(HEAVIER)
    late = pipeline.trigger("more").start("train-b")
    web.send(pipeline_event(pipeline))
    worker.until(team.comments)
    assert "1 failed, 1 pending" in team.comment
    web.send(job_event(late.end({"metrics.json": training()})))
    worker.until(lambda: "1 failed, 1 passed" in team.comment)
    command = team.say("/refresh-golden")
    assert {web.send(note_event(team.mr)) for _ in range(5)} == {202}
    worker.until(lambda: team.replies(command))
    assert team.commits_since(pipeline.commit) == 1
    assert len(team.replies(command)) == 1
    assert len(team.gitlab.seen("artifacts")) == 2


def test_a_slow_visit_is_not_overlapped_holds_up_no_other_and_outlives_sigterm(team, service):
    web, worker = service
    other = team.project.open()
    gate = Gate(team.gitlab, "artifacts")
    team.pipeline(HEAVIER)
    web.send(note_event(team.mr))
    assert gate.reached.wait(60)
    team.pipeline(HEAVIER, mr=other)
    for _ in range(20):
        web.send(note_event(team.mr))
    web.send(note_event(other))
    worker.until(lambda: team.comments(other))
    assert len(team.gitlab.seen("artifacts")) == 2
    assert not team.comments()
    worker.process.terminate()
    gate.opened.set()
    assert worker.process.wait(60) == 0
    assert "1 failed" in team.comment
    assert len([line for line in worker.tasks() if line["id"] == team.mr.iid]) <= 3


def test_a_failing_visit_is_retried_and_the_command_is_told_in_the_end(team, service):
    web, worker = service
    team.pipeline(HEAVIER)
    team.gitlab.on("/members/", lambda _: Response(503, headers={"Retry-After": "0"}), times=99)
    command = team.say("/refresh-golden")
    web.send(note_event(team.mr))
    worker.until(lambda: len(worker.tasks()) == 4)
    tries = [(line["attempt"], line["outcome"]) for line in worker.tasks()[1:]]
    assert tries == [(1, "retry"), (2, "retry"), (3, "done")]
    assert "Post the command again" in team.replies(command)[0]


def test_sweeps_find_what_no_webhook_announced(team, start):
    team.pipeline(HEAVIER)
    web = start("serve", "--sweep-interval", 0.2)
    web.until(team.comments)
    command = team.say("/refresh-golden")
    web.until(lambda: team.replies(command))
    assert team.golden() != team.golden("train-b")


def test_with_no_project_named_it_serves_any(team, start):
    web, other = start("serve", MRBOT_PROJECT=""), Team(team.gitlab, path="other/project")
    for each in (team, other):
        web.send(pipeline_event(each.pipeline(HEAVIER)))
    web.until(lambda: team.comments() and other.comments())
    assert "1 failed" in other.comment


def test_a_killed_workers_job_is_taken_up_by_another(team, start, postgres):
    queue = ["--queue", postgres.database()]
    first = start("worker", *queue)
    pipeline = team.pipeline(HEAVIER)
    command = team.say("/refresh-golden")

    def kill_before_it_hears(request):
        first.kill()
        return Response(DROP)

    team.gitlab.on("POST .*/commits", kill_before_it_hears, after=True)
    start("serve", *queue)
    assert first.process.wait(60) == -9
    second = start("worker", *queue)
    second.until(lambda: team.replies(command))
    assert team.commits_since(pipeline.commit) == 1
    assert team.mr.head.sha[:8] in team.replies(command)[0]


def test_both_sides_outlive_a_restart_of_the_database(team, start, postgres):
    queue = ["--queue", postgres.database()]
    web, worker = start("serve", *queue), start("worker", *queue)
    worker.until(worker.tasks)
    postgres.control("stop")
    assert web.send(pipeline_event(team.pipeline(HEAVIER))) == 202
    web.until(lambda: "database is away" in web.log)
    postgres.control("start")
    worker.until(team.comments)


@pytest.mark.parametrize(
    "url", ["postgresql://u:hunter2@/db?host=/nowhere", "postgresql://u:hunter2%zz@/db"]
)
def test_a_wrong_database_is_explained_without_its_password(team, mrbot, url):
    result = mrbot("worker", "--queue", url)
    assert result.code == 2
    assert "--queue" in result.err
    assert "hunter2" not in result.err


def test_the_memory_queue_merges_a_burst_and_puts_webhooks_before_sweeps():
    queue, done, finished = MemoryQueue(), [], threading.Event()
    swept, asked = Task("merge_request", 1, 1), Task("merge_request", 1, 2)
    for entry in [Entry(swept, urgent=False), *[Entry(asked)] * 50]:
        queue.put(entry)

    def work(entry):
        done.append(entry.task)
        if entry.task == swept:
            finished.set()
        return []

    queue.start(work, 1)
    assert finished.wait(30)
    queue.close()
    assert done == [asked, swept]


def test_a_job_whose_end_was_not_recorded_leaves_no_merge_request_locked(team, start, postgres):
    url, gate = postgres.database(), Gate(team.gitlab, "artifacts")
    team.pipeline(HEAVIER)
    web, worker = start("serve", "--queue", url), start("worker", "--queue", url, "--threads", 1)
    assert gate.reached.wait(60)
    with psycopg.connect(url) as database:
        database.execute("""
            CREATE SEQUENCE ends;
            CREATE FUNCTION away() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF nextval('ends') = 1 THEN RAISE 'away'; END IF; RETURN OLD; END $$;
            CREATE TRIGGER away BEFORE DELETE ON procrastinate_jobs
                FOR EACH ROW EXECUTE FUNCTION away()
        """)
    gate.opened.set()
    worker.until(worker.tasks)
    command = team.say("/refresh-golden")
    web.send(note_event(team.mr))
    worker.until(lambda: team.replies(command))
    assert "Traceback" not in worker.log


def test_on_postgresql_a_webhook_overtakes_a_sweep(postgres):
    url = postgres.database()
    sender = Sender(url)
    for iid, urgent in ((1, False), (2, False), (2, True)):
        sender.send(Entry(Task("merge_request", 1, iid), urgent=urgent))
    sender.close()
    with psycopg.connect(url) as database:
        jobs = database.execute("SELECT args->>'id', priority FROM procrastinate_jobs").fetchall()
    assert dict(jobs) == {"1": 0, "2": 1}


def test_a_wrong_token_stops_a_worker_and_a_service_of_any_project(team, mrbot, start, postgres):
    assert mrbot("worker", "--queue", postgres.database(), MRBOT_TOKEN="wrong").code == 4
    assert start("serve", MRBOT_TOKEN="wrong", MRBOT_PROJECT="").process.wait(60) == 4


def test_events_keep_a_watched_branchs_issue_and_answer_in_it(team, service):
    web, worker = service
    team.project.repository.push("main", {".mrbot.yml": CONFIG + "watch: {branches: [main]}"})
    web.send(pipeline_event(team.on_main(HEAVIER, "schedule")))
    worker.until(lambda: team.project.issues)
    [issue] = team.project.issues.values()
    issue.say(team.developer, "/refresh-golden")
    web.send(issue_event(issue))
    worker.until(lambda: len(issue.notes) == 2)
    assert team.project.merge_requests[2].head.sha[:8] in issue.notes[1].body
