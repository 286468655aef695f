"""The service while GitLab or the database is away."""

import math
import threading

import psycopg

from bot.demo.fake import Response
from bot.server.postgres_queue import Sender
from bot.server.tasks import Entry, Task
from tests.gitlab.test_outages import PAUSE, Outage
from tests.programs import note_event
from tests.server.test_server import postgres, service, start  # noqa: F401
from tests.support import HEAVIER


def test_an_outage_costs_a_command_no_try(team, service):  # noqa: F811
    web, worker = service
    worker.until(lambda: worker.tasks("watch"))
    team.pipeline(HEAVIER)
    outage = Outage(team.gitlab, "/members/", Response(503, headers={"Retry-After": "0"}))
    command = team.say("/refresh-golden")
    web.send(note_event(team.mr))
    worker.until(lambda: len(worker.tasks()) == 2)
    outage.lasts = False
    worker.until(lambda: len(worker.tasks()) == 3)
    tries = [(line["attempt"], line["outcome"]) for line in worker.tasks()[1:]]
    assert tries == [(1, "retry"), (1, "done")]
    assert "Refreshed 1" in team.replies(command)[0]


def test_a_long_pause_stops_every_task_and_does_not_delay_sigterm(team, service):  # noqa: F811
    web, worker = service
    worker.until(lambda: worker.tasks("watch"))
    outage = Outage(team.gitlab, ".", PAUSE)
    web.send(note_event(team.mr))
    worker.until(lambda: "900 s" in worker.log)
    for _ in range(5):
        assert web.send(note_event(team.project.open())) == 202
    worker.process.terminate()
    assert worker.process.wait(60) == 0
    assert outage.refused == 1 and "unfinished" not in worker.log


def test_only_one_scrape_waits_for_a_database_that_does_not_answer(postgres):  # noqa: F811
    url = postgres.database()
    sender = Sender(url)
    sender.send(Entry(Task("sweep", 1)))
    assert sender.depth() == 1
    threads = threading.active_count()
    with psycopg.connect(url) as database:
        database.execute("LOCK TABLE procrastinate_jobs")
        assert all(math.isnan(sender.depth()) for _ in range(20))
        assert threading.active_count() <= threads + 1
    sender.close()
