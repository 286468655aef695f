"""`mrbot init` and `mrbot doctor`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from bot.demo import event_files
from tests.support import CONFIG, curves, training, write

CI = """
.gpu: {script: [train], artifacts: {paths: ["out/$CI_JOB_NAME/metrics.json"]}}
train-a: {extends: .gpu}
train-b: {extends: [.gpu], before_script: [!reference [.gpu, script]]}
build: {script: [make], artifacts: {paths: [dist/]}}
"""


def written():
    return yaml.safe_load(Path(".mrbot.yml").read_text())


def test_init_knows_a_megatron_tree_and_never_overwrites(mrbot):
    write(".", {"tests/functional_tests/test_cases/gpt/a/golden_values_dev.json": training()})
    assert mrbot("init").code == 0 and written()["preset"] == "megatron"
    write(".", {".mrbot.yml": "mine"})
    assert mrbot("init").code == 2 and written() == "mine"


def test_init_reads_a_checkout(mrbot):
    write(".", {".gitlab-ci.yml": CI, "tests/baselines/train-a.json": training()})
    assert mrbot("init").code == 0
    suite = {
        "jobs": "train-*",
        "artifact": "out/{job}/metrics.json",
        "golden": "tests/baselines/{job}.json",
    }
    assert written()["suites"] == [suite]


def test_init_says_when_it_only_guesses(mrbot):
    result = mrbot("init")
    assert result.code == 0 and "guesses" in result.out and written()["suites"]


def test_the_config_that_init_makes_from_a_pipeline_works(team, mrbot):
    pipeline = team.mr.pipeline()
    for name in ("train-a", "train-b"):
        files = {
            "config.json": '{"lr": 1}',
            "run-17/log.txt": "hello",
            "run-17/out.json": training(),
        }
        pipeline.start(name).end(files)
    for trigger in ("dev", "lts"):
        events = {f"logs/tb/{event_files.NAME}": event_files.of_series(curves())}
        pipeline.trigger(trigger).start("tune: [a, b]").end(events)
    pipeline.start("build").end({"dist/package.json": '{"size": 3}'})
    assert mrbot("init", "--pipeline", pipeline.id).code == 0
    assert written()["suites"][1]["artifact"] == "run-*/out.json"
    checks = team.run(pipeline, "--config", ".mrbot.yml").report["checks"]
    assert {check["golden"]: check["status"] for check in checks} == {
        "golden/train-a.json": "pass",
        "golden/train-b.json": "pass",
        "golden/dev/tune: [a, b].json": "no-golden",
        "golden/lts/tune: [a, b].json": "no-golden",
    }


def test_doctor_says_what_matched_and_why_the_rest_did_not(team, mrbot):
    pipeline = team.pipeline({"train-a": training(memory=2), "trian-b": training()})
    result = mrbot("doctor", "--pipeline", pipeline.id)
    assert (
        "`train-a`: suite 1, artifact `results/metrics.json`, golden `golden/train-a.json`"
        in result.out
    )
    assert "`trian-b` matches no suite: suite 1 takes `train-*`" in result.out
    assert result.code == 0 and not team.writes()
    pipeline.start("train-b").end({"other.json": training()})
    result = mrbot("doctor", "--pipeline", pipeline.id)
    assert result.code == 3 and "Nothing in the job's artifacts matches" in result.out


@pytest.mark.parametrize(
    ("facts", "code", "said"),
    [
        ({"scopes": ("read_api",)}, 4, "scope api"),
        ({"role": 20}, 4, "role Developer"),
        ({"role": 0}, 4, "sees no project"),
        ({"expires": datetime.now(UTC).date() + timedelta(days=5)}, 0, "Rotate it"),
    ],
)
def test_doctor_checks_the_token(team, mrbot, facts, code, said):
    result = mrbot("doctor", MRBOT_TOKEN=team.gitlab.user("other", **facts).token)
    assert result.code == code and said in result.out


def test_doctor_names_every_fault_at_once(mrbot):
    write(".", {".mrbot.yml": "suits: []"})
    result = mrbot("doctor", "--project", "a/b")
    assert result.code == 4 and "MRBOT_TOKEN" in result.out and "`suites`" in result.out


def test_init_takes_neither_a_golden_nor_a_passing_name_for_the_run(team, mrbot):
    pipeline = team.mr.pipeline()
    files = dict.fromkeys(("out/actual.json", "out/golden.json", "golden/train-a.json"), training())
    pipeline.start("train-a").end(files)
    stamped = f"runs/Dec25_09-08-43_runner-abc123/{event_files.NAME}"
    pipeline.start("train").end({stamped: event_files.of_series(curves())})
    mrbot("init", "--pipeline", pipeline.id)
    found = {suite["jobs"]: (suite["artifact"], suite["golden"]) for suite in written()["suites"]}
    assert found == {
        "train-a": ("out/actual.json", "golden/{job}.json"),
        "train": ("runs/*", "golden/{job}.json"),
    }


def test_init_tells_a_checkouts_results_from_its_goldens_docs_and_other_uploads(mrbot):
    ci = """
    train: {script: [a], artifacts: {paths: [checkpoints/, tests/golden/train.json, out.json]}}
    test: {script: [b], artifacts: {paths: [coverage/]}}
    """
    table = "| model | loss |\n|---|---|\n| a | 1 |\n"
    goldens = {"tests/golden/train.json": training(), "docs/reference/train.md": table}
    write(".", goldens | {".gitlab-ci.yml": ci})
    mrbot("init")
    suite = {"jobs": "train", "artifact": "out.json", "golden": "tests/golden/{job}.json"}
    assert written()["suites"] == [suite]


def test_doctor_minds_a_run_without_the_goldens_metrics_but_not_a_golden_to_come(team, mrbot):
    assert mrbot("doctor", "--pipeline", team.pipeline({"train-new": training()}).id).code == 0
    result = mrbot("doctor", "--pipeline", team.pipeline({"train-a": '{"other": 1}'}).id)
    assert result.code == 3 and "nothing was compared" in result.out


@pytest.mark.parametrize("fault", ["metrix: {}", "comment: {template: gone.j2}"])
def test_doctor_reads_the_default_branch_from_a_checkout_too(make_team, mrbot, fault):
    make_team({".mrbot.yml": CONFIG + fault})
    write(".", {".mrbot.yml": CONFIG})
    result = mrbot("doctor")
    assert result.code == 2 and "`main`" in result.out
