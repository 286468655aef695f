"""`mrbot init`."""

import json
from pathlib import Path

import pytest
import yaml

from bot.config.suites import slug
from bot.demo import event_files
from tests.support import curves, training, write

CI = """
.gpu: {script: [train], artifacts: {paths: ["out/$CI_JOB_NAME/metrics.json"]}}
train-a: {extends: .gpu}
train-b: {extends: [.gpu], before_script: [!reference [.gpu, script]]}
build: {script: [make], artifacts: {paths: [dist/]}}
"""
NOT_SET_UP = dict.fromkeys([".mrbot.yml", "golden/train-a.json", "golden/train-b.json"])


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
        "golden/dev/tune-a-b-b4186c.json": "no-golden",
        "golden/lts/tune-a-b-b4186c.json": "no-golden",
    }


def test_init_takes_the_files_that_describe_a_run(team, mrbot):
    pipeline = team.mr.pipeline()
    files = {"m.json": training(), "out/pip-freeze.txt": "torch==2.9", "env.log": "Starting."}
    pipeline.start("train-a").end(files | {"env.json": '{"gpu_memory_mb": 81559}'})
    pipeline.start("train-b").end(files)
    assert mrbot("init", "--pipeline", pipeline.id).code == 0
    [suite] = written()["suites"]
    assert (suite["artifact"], suite["environment"]) == (
        "m.json",
        ["**/pip-freeze.txt", "env.json"],
    )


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


def run_jobs(team, jobs):
    pipeline = team.mr.pipeline()
    for name, files in jobs.items():
        pipeline.start(name).end(files)
    return pipeline


@pytest.fixture
def adopt(make_team, mrbot):
    """Run init, commit its config and refresh once. Return init's output and the next report."""

    def run(jobs, next_jobs=None, goldens=None):
        team = make_team(NOT_SET_UP | (goldens or {}))
        result = mrbot("init", "--pipeline", run_jobs(team, jobs).id)
        assert result.code == 0
        team.mr.push({".mrbot.yml": Path(".mrbot.yml").read_text()})
        team.run(run_jobs(team, jobs))
        team.say("/refresh-golden")
        team.poll()
        return result.out, team.run(run_jobs(team, next_jobs or jobs))

    return run


def loss(value):
    return json.dumps({"loss": value})


def trainer_state(steps):
    history = [{"step": step, "loss": 1 / step} for step in range(1, steps + 1)]
    return json.dumps({"global_step": steps, "log_history": history})


def test_every_result_of_a_job_is_checked_and_passes_after_one_refresh(adopt):
    files = {
        "out/fit/metrics.json": training(),
        "out/eval/metrics.json": '{"accuracy": 0.9}',
        "bench.csv": "model,latency_ms\na,3\nb,4\n",
    }
    _, result = adopt({"fit": files})
    assert written()["strict"] is True
    assert result.statuses == dict.fromkeys(
        ["fit [bench]", "fit [out-eval-metrics]", "fit [out-fit-metrics]"], "pass"
    )
    assert result.report["verdict"] == "pass"


def test_results_that_differ_in_one_folder_share_a_capture(adopt):
    files = {f"out/seed-{seed}/metrics.json": training() for seed in (1, 2)}
    _, result = adopt({"fit": files}, {"fit": files | {"out/seed-3/metrics.json": training()}})
    assert result.statuses == {
        "fit [seed-1]": "pass",
        "fit [seed-2]": "pass",
        "fit [seed-3]": "no-golden",
    }


def test_a_curve_is_preferred_to_its_summary_and_its_checkpoints(adopt):
    files = {
        "output/trainer_state.json": trainer_state(8),
        "output/checkpoint-4/trainer_state.json": trainer_state(4),
        "output/checkpoint-8/trainer_state.json": trainer_state(8),
        "output/all_results.json": '{"loss": 0.125, "eval_mem_cpu_alloc_delta": 4096}',
        "output/vocab.json": '{"loss": 17}',
    }
    out, result = adopt({"fit": files})
    assert [suite["artifact"] for suite in written()["suites"]] == ["output/trainer_state.json"]
    assert "`output/all_results.json`: each repeats what `output/trainer_state.json` holds" in out
    assert result.code == 0


def test_a_summary_with_a_metric_of_its_own_is_a_result(adopt):
    summary = '{"loss": 0.125, "peak_memory_mb": 512}'
    _, result = adopt({"fit": {"trainer_state.json": trainer_state(8), "summary.json": summary}})
    assert result.statuses == {"fit [summary]": "pass", "fit [trainer_state]": "pass"}


def test_of_checkpoints_alone_the_last_is_meant(adopt):
    files = {f"checkpoint-{steps}/trainer_state.json": trainer_state(steps) for steps in (9, 10)}
    _, result = adopt({"fit": files})
    assert written()["suites"][0]["pick"] == "last"
    assert result.code == 0


def test_a_date_in_a_files_name_may_change(adopt):
    _, result = adopt(
        {"score": {"out/results_2026-01-02T10-11-12.345.json": loss(1)}},
        {"score": {"out/results_2027-03-04T09-00-00.1.json": loss(1)}},
    )
    assert result.code == 0


def test_a_short_commit_hash_in_a_path_may_change(adopt):
    _, result = adopt(
        {"score": {"out/3f9a1c2b/metrics.json": loss(1)}},
        {"score": {"out/b7e04d11/metrics.json": loss(1)}},
    )
    assert result.code == 0


def test_init_says_what_to_export_from_a_wandb_file(adopt):
    said, _ = adopt({"fit": {"metrics.json": loss(1), "wandb/run-a.wandb": b":W&B\xe1\xbe\0"}})
    assert "wandb-summary.json" in said


def test_a_matrix_value_added_later_is_taken_and_a_sibling_without_metrics_is_not(adopt):
    def job(model):
        return {f"fit: [{model}, fp16]": {f"out/{model}/metrics.json": loss(1)}}

    jobs = job("mlp") | {"fit: [lint, fp16]": {"lint.txt": "fine"}}
    out, result = adopt(jobs, jobs | job("cnn"))
    assert result.statuses == {"fit: [mlp, fp16]": "pass", "fit: [cnn, fp16]": "no-golden"}
    assert written()["suites"][0]["golden"] == "golden/{slug}.json"
    assert "`fit: [lint, fp16]` has no metrics in its artifacts." in out


def test_a_matrix_job_with_other_results_gets_suites_of_its_own(adopt):
    jobs = {f"fit: [{model}]": {"metrics.json": loss(1)} for model in "ab"}
    jobs["fit: [c]"] = {"metrics.json": loss(1), "speed.csv": "model,latency_ms\na,3\n"}
    _, result = adopt(jobs, jobs | {"fit: [d]": {"metrics.json": loss(1)}})
    assert list(result.statuses.values()).count("pass") == 4
    assert result.statuses["fit: [d]"] == "no-golden"


def test_existing_goldens_go_to_the_results_that_have_their_metrics(adopt):
    goldens = {"baselines/fit/a.json": '{"accuracy": 0.9}', "baselines/fit/b.json": training()}
    files = {"curve.json": training(), "scores/final.json": '{"accuracy": 0.9}'}
    _, result = adopt({"fit": files}, goldens=goldens)
    assert {check["golden"] for check in result.report["checks"]} == set(goldens)
    assert result.code == 0


@pytest.mark.parametrize("name", ["fit: [a, b]", "fit-a-b-{digest}"])
def test_a_matrix_jobs_golden_is_found_under_either_name(adopt, name):
    path = f"expected/{name.format(digest=slug('fit: [a, b]')[-6:])}.json"
    _, result = adopt({"fit: [a, b]": {"metrics.json": loss(1)}}, goldens={path: loss(1)})
    assert result.check()["golden"] == path


def test_strict_leaves_out_what_the_pipeline_would_trip_and_says_so(adopt):
    jobs = {name: {"metrics.json": training()} for name in ("train-a", "train-c")}
    out, result = adopt(jobs, goldens={f"golden/train-{x}.json": training() for x in "ab"})
    assert written()["strict"] == ["job", "file", "metric", "steps", "rule", "new"]
    assert "`golden/train-b.json` was checked by no job." in out
    assert result.report["verdict"] == "pass"


def test_a_trigger_job_that_starts_no_tests_is_excluded(team, mrbot):
    pipeline = team.pipeline({"train-a": training(), "train-b": training()})
    pipeline.trigger("deploy")
    assert "`deploy` starts no job with metrics" in mrbot("init", "--pipeline", pipeline.id).out
    assert team.run(pipeline, "--config", ".mrbot.yml").code == 0


def test_a_checkouts_matrix_job_keeps_its_goldens_and_all_its_results(mrbot):
    ci = """
    fit: {script: [a], parallel: {matrix: [{M: [a, b]}]}, artifacts: {paths: [metrics.json]}}
    serve: {script: [b], artifacts: {paths: [out/perf.csv, out/results.json]}}
    lint: {script: [c]}
    """
    write(".", {".gitlab-ci.yml": ci, "expected/fit: [a].json": loss(1)})
    result = mrbot("init")
    assert [(suite["artifact"], suite["golden"]) for suite in written()["suites"]] == [
        ("metrics.json", "expected/{job}.json"),
        ("out/perf.csv", "golden/{slug}/perf.csv"),
        ("out/results.json", "golden/{slug}/results.json"),
    ]
    assert "`lint` uploads nothing that is named like a result." in result.out


def test_a_job_that_was_not_started_is_taken_with_its_siblings(team, mrbot):
    pipeline = team.pipeline({"train-a": training(), "train-b": training()})
    pipeline.start("train-big").end(None, "manual")
    assert mrbot("init", "--pipeline", pipeline.id).code == 0
    [suite] = written()["suites"]
    assert suite["jobs"] == "train-*" and "exclude" not in suite
