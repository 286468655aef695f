"""`mrbot tune` on files: what it learns, and what it refuses to."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import yaml

from bot.judge import noise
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


def blown_up(seed, factor):
    run = noisy(seed)
    run["loss"][5:25] = [factor * value for value in run["loss"][5:25]]
    return run


@pytest.mark.parametrize("factor", [50, 1 / 50])
@pytest.mark.parametrize("taught", [noisy(10), blown_up(10, 50)])
def test_a_guard_watches_the_steps_that_the_level_leaves_out(tune, passes, taught, factor):
    tune([*map(noisy, range(10)), taught])
    assert passes(noisy(20))
    assert not passes(blown_up(20, factor))


def test_a_score_that_starts_by_chance_may_start_at_zero(tune, passes):
    def run(first, scale):
        return {"accuracy": [first, *[0.8 * scale] * 9]}

    tune(run(0.1 * scale**20, scale) for scale in SCALES)
    assert passes(run(0, 1))


def test_a_loss_of_one_number_fails_both_ways(tune, passes):
    tune({"loss": scale} for scale in SCALES)
    assert passes({"loss": 0.92})
    assert not passes({"loss": 0.7})


def test_a_steady_or_ungated_metric_keeps_its_rule(tune):
    write(".", {".mrbot.yml": "metrics: {step_time: {gate: false}}"})
    result = tune(noisy(seed, step_time=[scale**9] * 60) for seed, scale in enumerate(SCALES))
    assert rules(result).keys() == {"step_time", "loss"}
    assert rules(result)["step_time"] == {"gate": False}
    assert "left strict: `peak_memory`" in comments(result)


def scattered(seed, scatter, level=1.0):
    jitter = np.random.default_rng(seed).normal(level, scatter, 60)
    return {"loss": (np.linspace(3, 1, 60) * jitter).tolist()}


@pytest.mark.parametrize("scatter", [0, 1e-6, 0.01])
def test_a_job_that_passes_by_default_gets_no_rule(tune, scatter):
    assert rules(tune(scattered(seed, scatter) for seed in range(11))) == {}


def test_a_loss_that_shifts_a_little_with_its_seed_gets_a_small_tolerance(tune, passes):
    tune(scattered(0, 0, scale**0.1) for scale in SCALES)
    assert passes(scattered(0, 0, 1.008))
    assert not passes(scattered(0, 0, 1.03))


@pytest.mark.parametrize(("scatter", "bug"), [(0, 0.01), (1e-4, -0.01), (0.1, 0.3)])
def test_reverted_bugs_are_left_out_and_named(tune, passes, scatter, bug):
    sizes = [0, 0, 1, 0, 2, 0, 0, 1.5, 0, 1, 0]
    result = tune(scattered(seed, scatter, 1 + bug * size) for seed, size in enumerate(sizes))
    assert "Left out `02.json`, `04.json`, `07.json`" in comments(result)
    assert passes(scattered(20, scatter))
    assert not passes(scattered(20, scatter, 1 + bug))


@pytest.mark.parametrize("runs", [5, 11, 20])
def test_a_steady_creep_is_named_and_widens_no_rule(tune, runs):
    result = tune({"peak_memory": 100 + 2 * run} for run in range(runs))
    assert rules(result) == {}
    assert "a steady creep: `peak_memory` moves from 100 to" in result.err


@pytest.mark.parametrize(("name", "sign"), [("step_time", 1), ("tokens_per_second", -1)])
def test_a_noisy_speed_is_fitted(tune, passes, name, sign):
    def run(slowdown):
        return {"loss": 1, name: [slowdown**sign] * 20}

    tune(run(scale**12) for scale in SCALES)
    assert passes(run(2.5))
    assert not passes(run(12))
    assert not passes(run(1 / 100))


def test_a_speed_that_has_changed_does_not_stop_the_others_from_being_tuned(tune):
    result = tune(noisy(seed, step_time=[1 + (seed > 5) / 2] * 60) for seed in range(11))
    assert list(rules(result)) == ["loss"]
    assert "`step_time` is not tuned. There is a step change" in comments(result)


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
