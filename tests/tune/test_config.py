"""Where `mrbot tune` puts its rules, and what it keeps of the present config."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support import LOSS, training, write
from tests.tune.test_learn import SCALES

WIDENED = {"rtol": "15%", "two_sided": True, "guard": 2.2}
SUITE = '{jobs: "train-*", artifact: metrics.json, golden: "golden/{job}.json"}'


@pytest.fixture
def tune(mrbot):
    def run(config, golden="golden.json", run=lambda scale: training(loss=scale)):
        runs = {f"{index}.json": run(scale) for index, scale in enumerate(SCALES)}
        write(".", runs | {".mrbot.yml": config, golden: run(1)})
        result = mrbot("tune", golden, *runs)
        assert result.code == 0, result.err
        return result.out

    return run


@pytest.mark.parametrize(
    "config",
    [
        "# mine\n",
        "strict: true  # mine",
        "# mine\nmetrics:\nstrict: true\n",
        "metrics: {other: {gate: false}}  # mine\r\n",
        "metrics:\n  other:\n    gate: false  # mine\n# more\nstrict: true\n",
        "---\nmetrics:\n    # mine\n    lm loss:\n        max: 20\n\n    other: {gate: false}\n",
    ],
)
def test_the_present_config_is_kept_with_its_comments(tune, config):
    text = tune(config)
    tuned, present = yaml.safe_load(text), yaml.safe_load(config) or {"version": 1}
    rule = (present.get("metrics") or {}).get(LOSS, {}) | WIDENED
    assert tuned == present | {"metrics": (present.get("metrics") or {}) | {LOSS: rule}}
    assert "# mine" in text


def test_a_rule_that_shares_an_anchor_is_changed_alone(tune):
    tuned = yaml.safe_load(tune("metrics:\n  lm loss: &tight {rtol: 1%}\n  other: *tight\n"))
    assert tuned["metrics"] == {LOSS: WIDENED, "other": {"rtol": "1%"}}


@pytest.mark.parametrize("form", ["suites: [{}]", "suites:\n- {}", "suites:\n  # mine\n  - {}"])
def test_a_goldens_job_gets_a_suite_of_its_own(tune, form):
    own, general = yaml.safe_load(tune(form.format(SUITE), "golden/train-a.json"))["suites"]
    assert general == yaml.safe_load(SUITE)
    assert own == general | {"jobs": "train-a", "metrics": {LOSS: own["metrics"][LOSS]}}


def test_tuning_again_changes_that_suite_and_replaces_the_reason(tune):
    first = tune(f"suites:\n  - {SUITE}\n", "golden/train-a.json")
    second = tune(first, "golden/train-a.json", lambda scale: training(loss=3 * scale - 2))
    assert [suite["jobs"] for suite in yaml.safe_load(second)["suites"]] == ["train-a", "train-*"]
    assert second.count("The smallest") == second.count("Steady") == 1
    assert "rtol: 15%" not in second


def test_a_presets_suite_is_copied_for_one_test_and_platform(tune):
    golden = "tests/functional_tests/test_cases/gpt/small/golden_values_dev.json"
    [suite] = yaml.safe_load(tune("preset: megatron", golden))["suites"]
    assert (suite["jobs"], suite["bridges"]) == ("small", ["functional:run_dev"])
    assert suite["golden"].endswith("{stage}/{job}/golden_values_dev.json")


def test_a_metrics_name_stays_text(tune):
    name = "loss: #\n\x1b[31m{a}"
    text = tune("", run=lambda scale: json.dumps({name: scale, f"steady {name}": 1}))
    assert list(yaml.safe_load(text)["metrics"]) == [name]
    assert "\x1b" not in text


def test_trees_are_tuned_golden_by_golden(mrbot):
    write(".", {".mrbot.yml": f"suites: [{SUITE}]"})
    for index, scale in enumerate(SCALES):
        files = {"train-a.json": training(loss=scale), "train-b.json": training()}
        write(f"run-{index}" if index else "golden", files)
    tuned = yaml.safe_load(mrbot("tune", "golden", *sorted(Path().glob("run-*"))).out)
    assert [suite["jobs"] for suite in tuned["suites"]] == ["train-a", "train-*"]


def test_suites_that_share_anchors_are_tuned_one_by_one(mrbot):
    config = """
suites:
  - &first
    jobs: a
    artifact: m.json
    golden: golden/{job}.json
    metrics: &rules
      lm loss: {max: 20}
  - {<<: *first, jobs: b}
  - jobs: c
    artifact: m.json
    golden: golden/{job}.json
    metrics: *rules
"""
    write(".", {".mrbot.yml": config})
    for index, scale in enumerate(SCALES):
        files = {f"{job}.json": training(loss=1 if job == "b" else scale) for job in "abc"}
        write(f"run-{index}" if index else "golden", files)
    tuned = yaml.safe_load(mrbot("tune", "golden", *sorted(Path().glob("run-*"))).out)
    rules = [suite["metrics"][LOSS] for suite in tuned["suites"]]
    widened = {"max": 20} | WIDENED
    assert rules == [widened, {"max": 20}, widened]


def test_a_comment_stays_above_its_entry(tune):
    config = f"suites:\n  # all jobs\n  - {SUITE}\n# on purpose\nstrict: true\n"
    assert f"  # all jobs\n  - {SUITE}\n# on purpose\nstrict" in tune(config, "golden/train-a.json")
    text = tune("metrics:\n  other:\n    gate: false\n# on purpose\nstrict: true\n")
    assert text.index("other:") < text.index(f"{LOSS}:") < text.index("# on purpose\nstrict")
