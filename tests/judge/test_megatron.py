"""The presets, resume checks and inference goldens."""

import json
import math

import pytest

from bot.config import Config
from bot.demo import event_files
from tests.support import LOSS, PEAK, TIME, curves, series, write

CASES = "tests/functional_tests/test_cases"
APPROXIMATE = "ENV_VARS: {NVTE_ALLOW_NONDETERMINISTIC_ALGO: '1'}"


def five(steps=range(1, 51), **scaled):
    found = curves(steps=steps, **scaled)
    return found | {
        "num-zeros": dict.fromkeys(steps, 1800.0),
        "mem-allocated-bytes": dict(found[PEAK]),
    }


@pytest.fixture
def judge(compare):
    def run(golden, actual, preset="megatron", test_config="", more=(), config=None):
        write(".", {"model_config.yaml": test_config})
        return compare(series(golden), series(actual), "--preset", preset, *more, config=config)

    return run


@pytest.mark.parametrize(
    ("preset", "test_config", "scaled", "code"),
    [
        ("megatron", "", {"loss": 1.01}, 1),
        ("megatron", APPROXIMATE, {"loss": 1.01}, 0),
        ("megatron", "ENV_VARS: {NON_DETERMINSTIC_RESULTS: 1}", {"loss": 1.01}, 0),
        ("megatron", APPROXIMATE, {"loss": 0.9}, 1),
        ("megatron", "", {"memory": 1.5, "time": 1.5}, 0),
        ("megatron", f"METRICS: [{PEAK}]", {"memory": 1.06}, 1),
        ("megatron", f"METRICS: [{TIME}]", {"time": 0.9}, 1),
        ("megatron", f"METRICS: [{TIME}]", {"loss": 2}, 0),
        ("megatron", "METRICS: [total loss]", {}, 1),
        ("megatron", "ENV_VARS: {SKIP_PYTEST: 1}", {"loss": 2}, 3),
        ("megatron-2025-01", "", {"time": 3}, 0),
        ("megatron-2025-01", "", {"time": 6}, 1),
        ("megatron-2025-01", "", {"memory": 1.051}, 0),
        ("megatron-2025-01", "", {"memory": 1.052}, 1),
    ],
)
def test_the_verdicts_of_each_preset(judge, preset, test_config, scaled, code):
    assert judge(five(), five(**scaled), preset, test_config).code == code


def test_a_rise_within_the_looser_tolerance_is_still_a_regression(judge):
    near = judge(five(), five(loss=1.01))
    assert near.metric(LOSS)["drifted"] and near.check()["cause"] == "regression"
    assert judge(five(), five(loss=1.00001)).check()["cause"] == "numerics"


def test_a_config_overrides_one_key_and_a_printed_preset_is_a_config(judge, compare, mrbot):
    assert judge(five(), five(loss=0.99), config="metrics: {lm loss: {rtol: 2%}}").code == 0
    assert judge(five(), five(loss=0.97), config="metrics: {lm loss: {rtol: 2%}}").code == 1
    printed = mrbot("preset", "megatron").out
    assert compare(series(five()), series(five(loss=1.01)), config=printed).metric(LOSS)["drifted"]


def test_where_it_differs_from_upstream_on_purpose(judge):
    def changed(metric, points, **scaled):
        found = five(**scaled)
        return found | {metric: found[metric] | points}

    gap = judge(changed(PEAK, {7: "nan"}), five(memory=2), "megatron-2025-01")
    assert gap.metric(PEAK)["status"] == "regressed"
    blank = changed(LOSS, dict.fromkeys(range(1, 51), "nan"))
    assert not judge(blank, five()).metric(LOSS)["passed"] and judge(blank, blank).code == 1
    assert judge(five(), changed(LOSS, {7: math.nan}), test_config=APPROXIMATE).code == 1
    seven = range(1, 8)
    one_miss = judge(five(seven), changed(LOSS, {3: 99}, steps=seven), test_config=APPROXIMATE)
    assert one_miss.metric(LOSS)["passed"]
    assert judge(five(), five(range(50, 0, -1)), "megatron-2025-01").code == 0


def _resumed(layout, second):
    first = five()
    if layout == "json":
        return {"golden_values_dev_2nd.json": series(second)}
    names = {"one folder": ["events.out.tfevents.1.a", "events.out.tfevents.2.a"]}
    names["folders"] = [f"run_{n}/events.out.tfevents.1.a" for n in (1, 2)]
    runs = map(event_files.of_series, (first, second))
    return {f"1/tensorboard/{name}": run for name, run in zip(names[layout], runs, strict=True)}


@pytest.mark.parametrize("layout", ["json", "one folder", "folders"])
@pytest.mark.parametrize(("loss", "status"), [(1, "pass"), (0.8, "fail")])
def test_the_preset_alone_handles_a_pipeline_with_a_resume_test(make_team, layout, loss, status):
    case = f"{CASES}/gpt/tp2"
    files = {f"{case}/golden_values_dev.json": series(five()), ".mrbot.yml": "preset: megatron"}
    team = make_team(files | {f"{case}/model_config.yaml": "TEST_TYPE: ckpt-resume"})
    pipeline = team.mr.pipeline("merge")
    results = {"golden_values_dev.json": series(five())} | _resumed(
        layout, five(range(26, 51), loss=loss)
    )
    assets = "results/iteration=0/restart=0/assets/basic/tp2-dev"
    job = pipeline.trigger("functional:run_dev").start("tp2", "gpt")
    job.end({f"{assets}/{name}": data for name, data in results.items()})
    pipeline.trigger("functional:run_lts").start("empty-pipeline-placeholder-job").end(None)
    pipeline.trigger("functional:smoke-h100").start("tp2", "gpt").end(None)
    result = team.run(pipeline)
    assert result.statuses == {"tp2": "pass", "tp2 (resume)": status}
    assert result.metric(PEAK, "tp2 (resume)")["compared"] == 25
    command = team.say("/refresh-golden --all")
    team.poll()
    assert team.commits_since(pipeline.commit.parents[1]) == 0
    assert ("no refresh can make it pass" in team.replies(command)[0]) == (status == "fail")


def inference(tokens=(5, 6, 7), logprob=-0.5, throughput=100, memory=1000, latency=1):
    request = {"generated_tokens": tokens, "logprobs": [-0.1, logprob], "latency": latency}
    return json.dumps({"0": request, "throughput": [1, throughput, throughput], PEAK: memory})


@pytest.mark.parametrize("preset", ["default", "megatron", "megatron-2025-01"])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"logprob": -0.5009, "throughput": 119, "memory": 1049, "latency": 1.9}, 0),
        ({"tokens": (5, 6, 8)}, 1),
        ({"tokens": (5, 6, 7, 8)}, 1),
        ({"logprob": -0.502}, 1),
        ({"throughput": 89}, 1),
        ({"throughput": 121}, 1),
        ({"memory": 1051}, 1),
    ],
)
def test_inference_rules_hold_under_every_preset(compare, preset, change, code):
    assert compare(inference(), inference(**change), "--preset", preset).code == code


def test_the_first_token_that_differs_is_shown(compare):
    tokens = compare(inference(), inference((5, 9, 900))).metric("generated_tokens", row="0")
    assert (tokens["first_step"], tokens["golden"], tokens["actual"]) == (2, 6, 9)


def test_a_trees_resume_check_fails_and_no_update_makes_it_pass(mrbot):
    files = {"g/t/v.json": series(five()), "g/t/model_config.yaml": "TEST_TYPE: ckpt-resume"}
    write(".", files | {"r/t/v.json": series(five())})
    both = "compare", "g", "r", "--preset", "megatron", "--format=json"
    assert "Resuming is not checked" in mrbot(*both).check()["notes"][0]
    write(".", {"r/t/v_2nd.json": series(five(range(26, 51), loss=2))})
    assert mrbot(*both, "--update", "--all").code == 1
    assert mrbot(*both).statuses == {"t/v.json": "pass", "t/v.json (resume)": "fail"}


@pytest.mark.parametrize(("old", "new", "code"), [([1000], [1050], 1), ([], [5], 1), ([], [], 0)])
def test_tokens_are_equal_whatever_a_glob_allows(compare, old, new, code):
    sides = (json.dumps({"0": {"generated_tokens": t, "logprobs": [-1]}}) for t in (old, new))
    assert compare(*sides, config='metrics: {"*": {rtol: 10%}}').code == code


@pytest.mark.parametrize("second_run", [{}, {"a_2nd.json": series(five(range(26, 51)))}])
def test_a_stale_golden_of_a_second_run_fails_no_tree(mrbot, second_run):
    stale = {"a_2nd.json": series(five(loss=2)), "model_config.yaml": "TEST_TYPE: ckpt-resume"}
    write("old", {"a.json": series(five())} | stale)
    write("new", {"a.json": series(five())} | second_run)
    assert mrbot("compare", "old", "new", "--preset", "megatron").code == 0


@pytest.mark.parametrize(
    ("test_config", "code"),
    [("METRICS: [logprobs]", 0), ("METRICS: [logprobs, throughput]", 1), ("MODE: inference", 1)],
)
def test_an_inference_test_gates_what_it_lists(compare, test_config, code):
    write(".", {"model_config.yaml": test_config})
    golden, run = (
        json.dumps({"0": {"logprobs": [-0.5]}, "throughput": [1, rate, rate]}) for rate in (100, 80)
    )
    assert compare(golden, run, "--preset", "megatron").code == code


@pytest.mark.parametrize("job", ["moe_perf", "gpt_inference_server_smoke_tp1_pp1_dp8_583m"])
def test_a_job_that_never_writes_metrics_is_left_alone(job):
    preset = Config().with_preset("megatron")
    assert not preset.matches(job, "gpt", ["functional:run_dev_dgx_h100"])


@pytest.mark.parametrize(("preset", "code"), [("default", 1), ("megatron", 0)])
def test_a_preset_keeps_upstreams_verdict_on_a_latency_that_it_does_not_gate(compare, preset, code):
    assert compare(inference(), inference(latency=50), "--preset", preset).code == code
