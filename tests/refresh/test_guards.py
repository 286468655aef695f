"""One guard for every refresh: only what a report showed, of a sound run, on the tested commit."""

import pytest

from bot import readers
from bot.errors import Refusal
from bot.model import Metric
from bot.refresh import rewrite
from tests.support import CONFIG, HEAVIER, SAME, curves, training

LOSS_TOO = {"train-a": training(memory=1.08, loss=1.3)}


def ask(team, text="/refresh-golden", author=None):
    command = team.say(text, author)
    team.poll()
    return team.replies(command)[0]


@pytest.mark.parametrize("shown", [SAME, HEAVIER], ids=["green", "red"])
@pytest.mark.parametrize("newer", ["retry", "pipeline", "push"])
def test_results_newer_than_the_report_are_not_committed(team, shown, newer):
    pipeline = team.pipeline(shown)
    team.poll()
    if newer == "push":
        team.mr.push({"a.py": "newer"})
    (pipeline if newer == "retry" else team.mr.pipeline()).start("train-a").end(
        {"metrics.json": LOSS_TOO["train-a"]}
    )
    assert "did not show" in ask(team)
    assert team.golden() == curves()


def test_nor_from_a_shell(team, mrbot):
    pipeline = team.pipeline(SAME)
    team.poll()
    pipeline.start("train-a").end({"metrics.json": training(loss=2)})
    assert mrbot("refresh", "--pipeline", pipeline.id).code == 1
    assert team.golden() == curves()


def test_a_named_pipeline_that_the_report_has_not_come_to_is_taken_at_its_word(team, mrbot):
    team.pipeline(SAME)
    team.poll()
    assert mrbot("refresh", "--pipeline", team.pipeline(HEAVIER).id).code == 0
    assert team.golden() == curves(memory=1.08)


def test_numbers_that_gitlab_failed_to_give_to_the_report_are_not_committed(team):
    team.pipeline(HEAVIER)
    team.gitlab.fail("/artifacts", 500, times=5)
    team.poll()
    assert "did not show" in ask(team)


def test_the_head_is_read_again_just_before_the_commit(team, mrbot):
    pipeline = team.pipeline(HEAVIER)
    team.gitlab.on("/artifacts", lambda _: team.mr.push({"train.py": "newer"}))
    assert mrbot("refresh", "--pipeline", pipeline.id).code == 1
    assert team.golden() == curves()


def test_a_blocked_member_has_no_role(team):
    team.pipeline(HEAVIER)
    assert "Developer" in ask(team, author=team.gitlab.user("gone", role=40, blocked=True))


def test_a_golden_that_reads_back_as_other_numbers_is_refused(monkeypatch):
    options = readers.ReadOptions()
    golden = readers.read([readers.Source.of("g.json", b'{"loss": 1.0}')], options)
    lossy = readers.Format("json", None, readers.formats()["json"].read, lambda *_: '{"loss": 2.5}')
    monkeypatch.setitem(readers.formats(), "json", lossy)
    with pytest.raises(Refusal, match="cannot hold"):
        rewrite.updated(golden, {"loss": Metric("loss", {"": 2.0}, "table")}, golden, options)


def test_a_pipeline_merged_with_a_former_target_is_refused(team):
    team.project.repository.push("release", {"other.py": ""})
    team.pipeline(HEAVIER, "merge")
    team.mr.retarget("release", team.developer)
    assert "former target" in ask(team)


def test_so_is_one_merged_with_a_commit_that_the_target_has_dropped(team):
    repository = team.project.repository
    before = repository.branches["main"]
    repository.push("main", {"other.py": ""})
    team.pipeline(HEAVIER, "merge")
    repository.branches["main"] = before
    assert "former target" in ask(team)


def test_a_branch_with_two_merge_requests_takes_mr(team, mrbot):
    other = team.project.open()
    other.branch = team.mr.branch
    pipeline = team.pipeline(HEAVIER, "branch")
    assert mrbot("refresh", "--pipeline", pipeline.id).code == 2
    assert mrbot("refresh", "--pipeline", pipeline.id, "--mr", team.mr.iid).code == 0


@pytest.mark.parametrize("below", ["\n--dry-run", "\r\n\r\n  --metric loss", "\n\u2014dry-run"])
def test_options_on_the_next_line_are_refused(team, below):
    head = team.pipeline(HEAVIER).commit
    assert "next line" in ask(team, f"/refresh-golden{below}")
    assert team.mr.head is head


@pytest.mark.parametrize(
    ("pushed", "committed"),
    [
        ({"golden/train-b.json": training(loss=2)}, True),
        ({"golden/train-a.json": training(loss=2)}, False),
        ({"golden/train-b.json": "{}", "src/model.py": ""}, False),
        ({"golden/settings.yaml": ""}, False),
        ({".mrbot.yml": CONFIG + "# changed"}, False),
        ({}, False),
    ],
)
def test_a_pipeline_is_still_good_after_commits_of_other_goldens_alone(team, pushed, committed):
    team.pipeline(HEAVIER)
    head = team.mr.push(pushed)
    ask(team)
    assert (team.mr.head is not head) == committed


def test_the_reply_says_that_a_job_had_failed(team):
    team.pipeline(HEAVIER).jobs[0].status = "failed"
    assert "a job that failed" in ask(team)


def test_a_failed_jobs_shorter_run_is_refused_even_with_allow_shrink(team):
    team.pipeline({"train-a": training(steps=[1, 5])}).jobs[0].status = "failed"
    ask(team, "/refresh-golden --allow-shrink")
    assert team.golden() == curves()


def test_an_objection_beside_a_command_keeps_its_thread_open(team):
    team.pipeline(HEAVIER)
    command = team.say("Why more memory?\n\n/refresh-golden --dry-run")
    team.poll()
    assert team.replies(command)
    assert not command.resolved


@pytest.mark.parametrize("pushed", [False, True])
def test_an_unseen_retry_in_an_older_pipeline_is_not_committed(team, pushed):
    older = team.pipeline(HEAVIER)
    team.poll()
    if pushed:
        team.mr.push({"golden/train-b.json": training(loss=2)})
    team.pipeline({"train-b": training()} if pushed else HEAVIER)
    team.poll()
    older.start("train-a").end({"metrics.json": LOSS_TOO["train-a"]})
    assert "did not show" in ask(team, f"/refresh-golden --pipeline {older.id}")
    assert team.golden() == curves()


@pytest.mark.parametrize(("seen", "memory"), [(False, 1), (True, 1.08)])
def test_a_superseded_result_is_committed_only_if_it_was_shown(team, seen, memory):
    older = team.pipeline(HEAVIER | {"train-b": training()})
    if seen:
        team.poll()
    team.pipeline(SAME)
    team.poll()
    ask(team, f"/refresh-golden --pipeline {older.id}")
    assert team.golden() == curves(memory=memory)


def test_only_a_command_that_names_one_picks_between_the_branch_and_the_merge(team):
    team.project.repository.push("main", {"other.py": ""})
    team.pipeline(HEAVIER, "branch")
    team.pipeline({"train-a": training(memory=1.5)}, "merge")
    team.poll()
    both_pipelines, _, named = team.offered_command().partition(" --cause regression ")
    assert named == "'train-a (merged)'" and "The command leaves out `train-a`" in team.comment
    assert "disagree" in ask(team, both_pipelines)
    assert team.golden() == curves()


def test_a_golden_that_the_target_has_changed_since_the_merge_is_skipped(team):
    team.pipeline(HEAVIER | {"train-b": training(memory=1.08)}, "merge")
    team.project.repository.push("main", {"golden/train-a.json": training(memory=1.04)})
    assert "since the merge was tested" in ask(team)
    assert (team.golden("train-a"), team.golden("train-b")) == (curves(), curves(memory=1.08))


def test_the_parts_of_a_monorepo_refresh_in_turn(make_team):
    parts = {f".mrbot/{name}.yml": CONFIG.replace("train-*", f"train-{name}") for name in "ab"}
    team = make_team(parts | {".mrbot.yml": "version: 1\n"})
    pipeline = team.pipeline(HEAVIER | {"train-b": training(memory=1.08)})
    for name in "ab":
        team.run(pipeline, "--name", name)
    for name in "ab":
        ask(team, f"/refresh-golden --name {name}")
    assert team.golden("train-a") == team.golden("train-b") == curves(memory=1.08)


def test_a_part_that_was_replaced_before_it_was_shown_is_not_committed(make_team):
    suite = '{jobs: eval, artifact: "{gpu}/m.json", golden: "by-gpu/{gpu}.json"}'
    goldens = {"by-gpu/h100.json": training(), "by-gpu/a100.json": training()}
    team = make_team({".mrbot.yml": f"suites: [{suite}]", **goldens})
    older, head = team.mr.pipeline(), team.mr.head
    older.start("eval").end({"h100/m.json": training(loss=1.3), "a100/m.json": training(loss=1.1)})
    team.mr.pipeline().start("eval").end({"h100/m.json": training()})
    team.poll()
    team.say(f"/refresh-golden --pipeline {older.id}")
    team.poll()
    assert team.mr.head is head
    team.say(team.offered_command())
    team.poll()
    assert team.mr.head.changed_since(head) == ["by-gpu/a100.json"]
