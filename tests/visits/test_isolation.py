"""Whatever one merge request or one project holds, the others get their comments."""

import io
import json
import signal
import threading
import tracemalloc
import zipfile

import pytest

from bot import cpu_budget
from bot.gitlab import lazy_files
from bot.limits import MB
from bot.visits import merge_request
from tests.cli.test_outside import start
from tests.support import CONFIG, HEAVIER, PEAK, SAME, training

SUITE = {"jobs": "train-*", "artifact": "**/metrics.json", "golden": "golden/{job}.json"}
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
CONFIGS = {
    "MRBOT_MAX_CONFIG_MB": LAUGHS,
    "a number is past the limit": "a: 1" + ":1" * 400_000,
    "MRBOT_MAX_DEPTH": "a: " + "[" * 100 + "]" * 100,
    "MRBOT_MAX_ENTRIES": json.dumps({"metrics": {f"m{n}*": {"rtol": 0} for n in range(5000)}}),
    "MRBOT_MAX_GLOBS": json.dumps({"suites": [SUITE | {"exclude": ["x"] * 1000}] * 6}),
    "MRBOT_MAX_TEXT_CHARACTERS": CONFIG.replace("train-*", "*a" * 5000),
}


@pytest.mark.parametrize("limit", CONFIGS)
def test_a_config_past_a_limit_is_named_in_its_own_comment(team, limit):
    other = team.project.open({".mrbot.yml": CONFIGS[limit]})
    team.pipeline(SAME, mr=other)
    team.pipeline(SAME)
    assert team.poll().code == 0
    assert "1 passed" in team.comment and limit in team.comments(other)[0].body


def test_a_config_just_within_the_limits_is_used(team):
    rules = {f"m{n}*": {"rtol": 0} for n in range(999)} | {PEAK: {"rtol": 0.1}}
    suites = [SUITE | {"jobs": f"other-{n}-*"} for n in range(999)]
    team.mr.push({".mrbot.yml": json.dumps({"suites": [*suites, SUITE], "metrics": rules})})
    assert team.run(team.pipeline(HEAVIER)).statuses == {"train-a": "pass"}


def test_a_report_that_has_used_up_its_time_says_so(team, monkeypatch):
    seconds = iter(range(0, 10**9, 1000))
    monkeypatch.setattr(cpu_budget.time, "thread_time", lambda: next(seconds))
    team.mr.push({"golden/train-b.json": training(memory=2)})
    result = team.run(team.pipeline(SAME))
    assert result.code == 3 and "MRBOT_MAX_REPORT_SECONDS" in team.comment
    assert "MRBOT_MAX_REPORT_SECONDS" in result.report["golden_changes"][0]["problem"]


def test_a_path_of_very_many_folders_is_refused(team):
    (pipeline := team.mr.pipeline()).start("train-a").end({"a/" * 30_000 + "metrics.json": "{}"})
    assert "MRBOT_MAX_DEPTH" in team.run(pipeline).check()["problem"]


def test_a_member_that_could_unfold_with_no_bound_is_refused(team):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as members:
        members.writestr("metrics.json", training())
    (pipeline := team.mr.pipeline()).start("train-a").end(archive.getvalue())
    assert "Deflate" in team.run(pipeline).check()["problem"]


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{% for a in range(99999) %}" * 2 + "{% endfor %}" * 2, "MRBOT_MAX_TEMPLATE_SECONDS"),
        ("{{ 9 ** (9 ** 9) }}", "MRBOT_MAX_TEMPLATE_SECONDS"),
        ("{{ 'a' | center(10 ** 10) }}", "MRBOT_MAX_TEMPLATE_MB"),
        ("{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f('a') }}", "MRBOT_MAX_TEMPLATE_MB"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ 'a' * 1000000 }}", "990,000 bytes"),
    ],
)
def test_a_template_past_a_limit_gives_way_to_the_built_in_one(make_team, template, limit):
    team = make_team({".mrbot.yml": CONFIG + "comment: {template: own.j2}", "own.j2": template})
    team.run(team.pipeline(SAME), MRBOT_MAX_TEMPLATE_SECONDS=1, MRBOT_MAX_TEMPLATE_MB=64)
    assert "1 passed" in team.comment and limit in team.comment


@pytest.mark.parametrize(
    "rest",
    [
        "\n\n" + "<span>" * 50_000 + "</q>" * 50_000,
        "\n\n" + "|a" * 2000 + "\n" + "|-" * 2000 + "\n" + "a\n" * 50_000,
        "\n\n<div>\n<![x[ >",
        " " + "a" * 900_000,
    ],
    ids=["tags", "table", "section", "word"],
)
def test_an_awkward_note_gets_its_reply(team, rest):
    team.pipeline(SAME)
    command = team.say(f"/refresh-golden{rest}")
    assert team.poll().code == 0 and len(team.replies(command)) == 1


def test_a_flood_of_commands_is_answered_over_several_visits(team, monkeypatch):
    monkeypatch.setattr(merge_request, "MOST_COMMANDS", 2)
    commands = [team.say("/refresh-golden --wrong") for _ in range(3)]
    team.poll()
    assert [len(team.replies(command)) for command in commands] == [1, 1, 0]
    team.poll()
    assert [len(team.replies(command)) for command in commands] == [1, 1, 1]


def test_sigterm_is_obeyed_though_a_visit_never_ends(team, monkeypatch):
    monkeypatch.setenv("MRBOT_WEBHOOK_SECRET", "a-secret-of-some-length")
    monkeypatch.setenv("MRBOT_MAX_STOP_SECONDS", "1")
    team.pipeline(SAME)
    asked, release = threading.Event(), threading.Event()
    team.gitlab.on("/artifacts", lambda _: (asked.set(), release.wait()), times=99)
    process = start("serve", "--port", 0)
    try:
        assert asked.wait(100)
        process.send_signal(signal.SIGTERM)
        assert "Leaving work unfinished" in "".join(process.communicate(timeout=50))
        assert process.returncode == 0
    finally:
        release.set()
        process.kill()


def test_goldens_are_not_all_held_at_once(make_team, monkeypatch):
    monkeypatch.setattr(lazy_files, "ROOM", 0)
    monkeypatch.setattr(lazy_files, "LARGE", MB // 2)
    jobs, padded = [f"train-{n}" for n in range(24)], (training() + " " * MB).encode()
    team = make_team({f"golden/{job}.json": padded for job in jobs})
    pipeline = team.pipeline(dict.fromkeys(jobs, training()))
    team.run(team.pipeline(SAME))  # so that imports do not count
    tracemalloc.start()
    try:
        assert team.run(pipeline).code == 0
        assert tracemalloc.get_traced_memory()[1] < 16 * MB
    finally:
        tracemalloc.stop()


def test_a_golden_past_the_limit_is_not_downloaded(make_team):
    team = make_team({"golden/train-a.json": training() + " " * 2 * MB})
    result = team.run(team.pipeline(SAME), MRBOT_MAX_FILE_MB=1)
    assert "MRBOT_MAX_FILE_MB" in result.check()["problem"] and not team.gitlab.seen("json/raw")


def test_a_golden_that_jobs_share_is_downloaded_once(make_team):
    team = make_team({".mrbot.yml": CONFIG.replace("{job}", "train-a")})
    team.run(team.pipeline({f"train-{n}": training() for n in range(5)}))
    assert len(team.gitlab.seen("json/raw")) == 1
