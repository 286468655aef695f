"""A refreshed golden is the record of a run that was."""

import json
from pathlib import Path

import pytest

from tests.readers.test_account import state
from tests.samples import MLPERF, SAMPLES


@pytest.fixture
def refreshed(compare):
    def refresh(golden, run, *more, suffix=".json", config=None):
        assert compare(golden, run, "--update", *more, suffix=suffix, config=config).code == 0
        return Path(f"golden{suffix}").read_text()

    return refresh


@pytest.mark.parametrize(
    "template",
    [
        "model,precision,batch_size,peak_mem,loss\ngpt,%s,%d,%d,%s\nbert,bf16,8,100,2\n",
        "step,precision,batch_size,peak_mem,loss\n1,%s,%d,%d,%s\n",
        '{"precision": "%s", "batch_size": %d, "peak_mem": %d, "loss": %s}',
        '{"config": {"precision": "%s", "batch_size": %d}, "out": {"peak_mem": %d, "loss": %s}}',
        '[{"model": "a", "precision": "%s", "seed": %d, "peak_mem": %d, "loss": %s}]',
    ],
)
def test_settings_move_with_all_their_numbers(refreshed, template):
    old, new = template % ("bf16", 8, 9000, 2.01), template % ("fp32", 16, 17000, 2.02)
    assert refreshed(old, new, suffix=".txt") == new


def test_a_row_that_is_not_refreshed_keeps_its_settings(refreshed):
    table = "model,precision,peak_mem\ngpt,bf16,{}\nbert,{},100\n".format
    assert refreshed(table(5, "bf16"), table(9, "fp16"), suffix=".csv") == table(9, "bf16")


def test_mlperf_settings_move_too(refreshed):
    new = json.dumps([MLPERF | {"target_qps": 80, "Scheduled samples per second": 79.5}])
    assert refreshed(json.dumps([MLPERF]), new) == new
    summary = SAMPLES["mlperf summary"]
    new = summary.text(60.5).replace("130000000", "140000000")
    assert refreshed(summary.text(), new, suffix=".txt") == new


def test_a_shrunk_series_keeps_only_the_gaps_that_the_run_has(refreshed):
    old = {"loss": {"start_step": 1, "values": {"1": "nan", "2": 2.0, "3": "nan", "4": 1.0}}}
    new = {"loss": {"start_step": 2, "values": {"2": 2.0, "3": "nan", "4": 1.0}}}
    assert json.loads(refreshed(json.dumps(old), json.dumps(new), "--all")) == old
    assert json.loads(refreshed(json.dumps(old), json.dumps(new), "--all", "--allow-shrink")) == new


def test_a_shortened_trainer_state_keeps_its_summary(refreshed):
    shorter = json.loads(refreshed(state(30), state(20), "--allow-shrink"))
    assert shorter["global_step"] == 20
    assert [(e["step"], e["train_runtime"]) for e in shorter["log_history"][-1:]] == [(20, 200)]


def request(**more):
    return json.dumps({"0": {"generated_text": "a b", "generated_tokens": [1, 2]} | more})


SAMPLED = {"routing_indices_token_indices": [1], "routing_indices": [[[3, 4]]]}
GATED = "metrics: {generated_text: {gate: true}, routing_indices: {gate: true}}"


@pytest.mark.parametrize(
    ("run", "code"),
    [
        ({"routing_indices": [[[1, 2]], [[4, 3]]]}, 0),
        ({"routing_indices": [[[1, 2]], [[3, 5]]]}, 1),
        (SAMPLED | {"generated_text": "a"}, 1),
    ],
)
def test_text_and_the_routing_of_the_sampled_tokens_must_be_equal(compare, run, code):
    assert compare(request(**SAMPLED), request(**run), config=GATED).code == code


def test_routing_past_the_last_sampled_token_is_not_called_unchecked(compare):
    run = request(routing_indices=[[[1, 2]], [[3, 4]], [[5, 6]], [[7, 8]]])
    assert json.loads(compare(request(**SAMPLED), run, "--format=json").out)["unchecked"] == []


def test_text_and_routing_are_refreshed_with_the_tokens(refreshed):
    new = {"generated_tokens": [8, 9], "generated_text": "c"}
    run = request(**new, routing_indices=[[[5, 6]], [[7, 8]]])
    expected = request(**new, **SAMPLED | {"routing_indices": [[[7, 8]]]})
    assert refreshed(request(**SAMPLED), run) == expected
