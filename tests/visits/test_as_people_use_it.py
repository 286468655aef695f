"""Commands as they are typed and pasted, what is offered, and what a new token finds."""

import re
import shlex

import pytest
from jinja2 import Template

from bot.gitlab import Commit, User
from bot.judge.commands import LONGEST_COMMAND, _fitting
from bot.model.outcome import Outcome
from bot.refresh import message, syntax
from bot.render import escape, markdown
from bot.server.monitoring import Metrics
from bot.text import typable
from tests.support import CONFIG, curves, training, write

HEAVIER, SAME = {"train-a": training(memory=1.08)}, {"train-a": training()}


def edited(text):
    return re.sub(r"[`*\\~\[\]<>]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)


@pytest.mark.parametrize("name", ["train: [a, 8]", "train-*", "_a_ <b> ~c~", r"a\b", r"a\[b\\c"])
def test_a_name_means_the_same_typed_or_through_the_editor(name):
    arguments = f" '{typable(name)}'"
    assert syntax.parse(arguments).jobs == syntax.parse(edited(arguments)).jobs == (typable(name),)


@pytest.mark.parametrize(
    "body",
    [
        "`/refresh-golden --all`",
        r"\`/refresh-golden\`",
        "```text\r\n/refresh-golden\r\n```",
        "/refresh_golden",
        "/Refresh golden train-a",
        " /refresh-golden",
    ],
)
def test_what_was_meant_as_a_command_is_explained(body):
    assert syntax.mistake_in(body) and not syntax.commands_in(body)


@pytest.mark.parametrize(
    "body", ["Try `/refresh-golden`", "> /refresh-goldn", "/refresh-tokens", "/rebase", "`/a/b`"]
)
def test_other_comments_are_not(body):
    assert syntax.mistake_in(body) is None


def test_a_mistake_gets_one_whole_answer_no_commit_and_no_open_thread(team):
    pipeline, typo = team.pipeline(HEAVIER), team.say("/refresh-goldn")
    team.poll()
    team.poll()
    [reply] = team.replies(typo)
    assert syntax.USAGE in reply and team.mr.head is pipeline.commit
    assert len(team.gitlab.seen("PUT .*/discussions/")) == 1


def test_poll_with_mr_leaves_the_others_alone(team, mrbot):
    other = team.project.open()
    team.pipeline(HEAVIER, mr=other)
    team.pipeline(HEAVIER)
    team.say("/refresh-golden")
    assert mrbot("poll", "--once", "--mr", team.mr.iid).code == 0
    assert team.golden() == curves(memory=1.08) and not team.comments(other)
    assert "!99" in mrbot("poll", "--once", "--mr", 99).err


def test_the_report_knows_the_pipeline_that_can_answer(make_team):
    config = CONFIG + "comment: {template: t.j2}"
    team = make_team({".mrbot.yml": config, "t.j2": "Answer: {{ report.answer_url or 'none' }}"})
    team.run(pipeline := team.pipeline(HEAVIER))
    assert team.comment.endswith("Answer: none")
    pipeline.start("mrbot-answer").status = "manual"
    team.run(pipeline)
    assert team.comment.endswith(f"/pipelines/{pipeline.id}")


def test_a_new_suite_is_offered_the_local_command(team):
    team.mr.push({".mrbot.yml": "suites: [{jobs: tune, artifact: '**/*.json', golden: n/t.json}]"})
    team.run(team.pipeline({"tune": training()}))
    assert "mrbot refresh --local" in team.comment and "/refresh-golden" not in team.comment


def test_so_is_a_config_that_only_this_run_has(team, mrbot):
    write(".", {"own.yml": CONFIG + "metrics: {'lm loss': {rtol: 0.5}}", "same.yml": CONFIG})
    pipeline = team.pipeline(HEAVIER)
    team.run(pipeline, "--config", "own.yml")
    assert "--config own.yml" in team.comment and "/refresh-golden" not in team.comment
    team.run(pipeline, "--config", "same.yml")
    assert team.offered_command() == f"/refresh-golden --pipeline {pipeline.id}"
    mrbot("poll", "--once", "--config", "own.yml")
    assert team.offered_command() == f"/refresh-golden --pipeline {pipeline.id}"


def test_a_job_with_results_and_no_suite_is_named_and_a_build_is_not(team):
    pipeline = team.pipeline(SAME | {"finetune": training()})
    pipeline.start("build").end({"dist/a.whl": "x", "results.json": '{"files": 3}'})
    result = team.run(pipeline)
    named = [entry["name"] for entry in result.report["unchecked"] if entry["kind"] == "job"]
    assert (result.code, named) == (0, ["finetune"]) and "finetune" in team.comment
    assert "finetune" not in team.run(pipeline, "--name", "part").out


def test_a_new_token_folds_the_old_comment_and_the_old_token_can_come_back(team, mrbot):
    team.run(team.pipeline(SAME))
    [old], token = team.comments(), team.gitlab.user("other").token
    team.pipeline(HEAVIER)
    for _ in range(2):
        mrbot("poll", "--once", MRBOT_TOKEN=token)
    [reply] = team.replies(old)
    assert "Out of date" in reply and len(team.gitlab.seen("PUT .*/discussions/")) == 1
    [new] = [n for n in team.mr.notes if n.body.startswith("<!-- mrbot:report") and n is not old]
    team.poll()
    assert not team.replies(new)
    team.pipeline({"train-a": training(memory=2)})
    team.poll()
    [back] = team.comments()
    assert back is not old and f"#note_{back.id}" in team.replies(new)[0]


def test_an_upload_is_sent_whole_after_429(team):
    team.gitlab.fail("POST .*/uploads", 429)
    team.run(team.pipeline({"train-a": training(loss=1.3)}))
    first, second = team.gitlab.seen("POST .*/uploads")[:2]
    assert b"PNG" in first.body and first.body == second.body and "/uploads/" in team.comment


@pytest.mark.parametrize("issue", ["https://x.example/a/b/-/issues/7", "GL-7", "[issue:7]", "#7"])
def test_a_reason_closes_no_issue(issue):
    for inert in (escape.in_a_description, escape.in_a_commit_message):
        assert not re.search(r"(/issues/|GL-|issue:|#)7", inert(f"Fixes {issue}"))


def test_a_command_is_cut_to_a_length_that_is_accepted():
    words = _fitting([f"--pick=train-a=it's metric {n}" for n in range(5000)])
    line = shlex.join(words)
    assert len(syntax.parse(line).picks) == len(words) > 1000 and len(line) < LONGEST_COMMAND


def test_a_huge_commit_message_fits_and_still_tells_what_it_left_out():
    names = [f"{'模' * 60}{n}" for n in range(1000)]
    text = message.write(
        Outcome(skipped=[(name, "why" * 200) for name in names], stale=names, reason="模" * 40_000),
        requester=User(1, "a", "A"),
        command="https://x/-/merge_requests/1#note_2",
        pipeline_urls=[],
        head="0" * 40,
        jobs=[(name, "https://x/-/jobs/1") for name in names],
        subject="Refresh",
        signer=None,
    )
    commit = Commit("", (), text, "")
    *named, (rest, _) = message.skipped(commit)
    assert len(text.encode()) < 100_000 and rest == f"and {1000 - len(named)} more"
    assert message.is_for(commit, "https://x/-/merge_requests/1#note_2")


def test_a_metric_shows_a_refused_token_until_gitlab_takes_it_again():
    metrics, shown = Metrics(), []
    for status in (200, 401, 503, 200):
        metrics.observe("GET", status)
        shown.append(metrics.registry.get_sample_value("mrbot_token_refused"))
    assert shown == [0, 1, 1, 0]


def test_a_comment_is_fitted_by_its_bytes():
    text = markdown.fitted(Template("{{ '█' * 400_000 }}"), {})
    assert 980_000 < len(text.encode()) <= markdown.GITLAB_LIMIT
