"""`mrbot tune` on files: what it learns, and what it refuses to."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import yaml

from bot.tune import noise
from tests.support import write

SCALES = (1, 1.06, 0.95, 1.03, 0.93, 1.07, 0.98, 1.04, 0.96, 1.01)


def noisy(seed, level=1.0, **others):
    """A falling loss with a tenth of noise at each step, and a steady peak of memory."""
    jitter = np.random.default_rng(seed).normal(1, 0.1, 60)
    loss = level * np.linspace(3, 1, 60) * jitter
    return {"loss": loss.tolist(), "peak_memory": [100.0] * 60, **others}


@pytest.fixture
def tune(mrbot):
    def run(runs, *more):
        files = {f"{index:02}.json": json.dumps(run) for index, run in enumerate(runs)}
        write(".", files)
        result = mrbot("tune", *files, *more)
        assert result.code == 0, result.err
        Path("tuned.yml").write_text(result.out)
        return result

    return run


@pytest.fixture
def passes(mrbot):
    def run(metrics):
        write(".", {"new.json": json.dumps(metrics)})
        return mrbot("compare", "00.json", "new.json", "--config", "tuned.yml").code == 0

    return run


def rules(result):
    return yaml.safe_load(result.out).get("metrics", {})


def comments(result):
    return " ".join(line.partition("# tune: ")[2] for line in result.out.splitlines())


@pytest.mark.parametrize(("freedom", "chance", "size"), [(10, 0.01, 3.169), (3, 0.001, 12.924)])
def test_students_t_is_that_of_the_tables(freedom, chance, size):
    assert noise.student(freedom, chance) == pytest.approx(size, rel=1e-3)


def test_a_noisy_curve_is_compared_by_its_late_level_both_ways(tune, passes):
    result = tune(map(noisy, range(11)))
    rule = rules(result)["loss"]
    assert (rule["reduce"], rule["trim"], rule["two_sided"]) == ("mean", [30, 0], True)
    assert f"The smallest change that this sees is {rule['rtol']}" in comments(result)
    assert all(passes(noisy(seed)) for seed in range(20, 30))
    assert not passes(noisy(40, level=1.15))
    assert not passes(noisy(40, level=0.85))


def test_a_nan_in_the_first_half_still_fails(tune, passes):
    tune(map(noisy, range(11)))
    run = noisy(0)
    run["loss"][3] = math.nan
    assert not passes(run)


def test_a_steady_or_ungated_metric_keeps_its_rule(tune):
    result = tune(noisy(seed, step_time=[scale] * 60) for seed, scale in enumerate(SCALES))
    assert list(rules(result)) == ["loss"]
    assert "left strict: `peak_memory`" in comments(result)


def test_a_curve_that_moves_as_a_whole_is_still_compared_at_each_step(tune, passes):
    tune({"loss": [3 * scale, 2 * scale, scale, scale]} for scale in SCALES)
    assert passes({"loss": [3.2, 2.15, 1.07, 1.07]})
    assert not passes({"loss": [4.5, 2, 1, 1]})


def test_a_curve_with_spikes_is_compared_by_its_median(tune):
    def spiky(seed):
        chance = np.random.default_rng(seed)
        return {"grad_norm": (chance.normal(1, 0.02, 60) + 5 * (chance.random(60) < 0.1)).tolist()}

    assert rules(tune(map(spiky, range(11))))["grad_norm"]["reduce"] == "median"


def test_a_number_near_zero_gets_an_absolute_tolerance(tune, passes):
    tune({"reward": scale - 1} for scale in SCALES)
    assert passes({"reward": -0.1})
    assert not passes({"reward": -0.5})


def test_only_the_noisy_row_of_a_table_is_widened(tune, passes):
    def table(small, large):
        return [{"model": "small", "accuracy": small}, {"model": "large", "accuracy": large}]

    tune(table(0.5 * scale, 0.9) for scale in SCALES)
    assert passes(table(0.46, 0.9))
    assert not passes(table(0.5, 0.83))


def test_under_five_runs_teach_nothing(tune):
    result = tune(map(noisy, range(4)))
    assert rules(result) == {}
    assert "it has 4 sound runs, and needs at least 5" in result.err


@pytest.mark.parametrize(
    ("levels", "said"),
    [
        ([1] * 5 + [1.3] * 5, "at `05.json`"),
        ([1] * 3 + [1.5] * 3, "at `03.json`"),
        ([1] * 4 + [1.3] * 3 + [1] * 4, "at `04.json`"),
        ([1] + [1.3] * 8, "since the golden"),
    ],
)
def test_a_step_change_is_named_and_widens_no_rule(tune, levels, said):
    result = tune(noisy(seed, level) for seed, level in enumerate(levels))
    assert rules(result) == {}
    assert "step change" in comments(result)
    assert said in result.err


@pytest.mark.parametrize(
    "odd", [noisy(5, level=2), {"loss": [3.0, 2.9]}, noisy(5) | {"loss": [math.nan] * 60}]
)
def test_a_broken_or_outlying_run_teaches_nothing(tune, odd):
    sound = [noisy(seed) for seed in range(10)]
    result = tune([*sound, odd])
    assert rules(result) == rules(tune(sound))
    assert "Left out `10.json`" in comments(result)


def test_one_runs_spike_costs_a_steady_curve_none_of_its_steps(tune):
    result = tune([{"loss": [3, 2, 1, 1]}] * 6 + [{"loss": [9, 2, 1, 1]}])
    assert rules(result) == {}
    assert "Left out `06.json`" in comments(result)


def test_the_run_that_the_golden_was_copied_from_counts_once(tune):
    assert "it has 4 sound runs" in tune(map(noisy, [0, 0, 1, 2, 3])).err


@pytest.mark.parametrize("arguments", [[], ["a.json"], ["a.json", "b.json", "--branch", "main"]])
def test_wrong_usage_is_refused(mrbot, arguments):
    write(".", {"a.json": '{"loss": 1}', "b.json": '{"loss": 1}'})
    assert mrbot("tune", *arguments).code == 2
