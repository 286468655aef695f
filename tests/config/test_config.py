import json

import jsonschema
import pytest
import yaml

from bot.config import Config
from bot.config.parse import PRESETS, json_schema, preset_text
from bot.limits import Limits
from tests.support import ROOT, training

BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


def parsed(text):
    return Config.parse(text.encode(), ".mrbot.yml", Limits())


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("metrics:\n  loss:\n    rtoll: 1", ["line 3", "`rtoll`", "nearest is `rtol`"]),
        ("suites:\n  - jobs: a\n    golden: b", ["line 2", "`artifact` is missing"]),
        ("metrics:\n  loss: {rtol: -1}", ["line 2", "rtol"]),
        ("metrics:\n  a: {}\n  a: {}", ["line 3", "twice"]),
        ("suites:\n  - jobs: *x", ["line 2", "quotes"]),
        ("suites: [{jobs: a, artifact: b, golden: '{env}'}]", ["`{env}` is not captured"]),
        ("version: 2", ["version"]),
        ("version:\u00a01\nmetrics:\n  a: {}", ["no-break space"]),
        ("refresh: {role: guest}", ["developer"]),
        (BOMB, ["MRBOT_MAX_CONFIG_MB"]),
    ],
)
def test_a_wrong_config_says_where_and_what(compare, config, said):
    result = compare(training(), training(), config=config)
    assert result.code == 2 and [words for words in said if words not in result.err] == []


def test_a_name_beats_a_glob_and_a_suite_beats_the_top_level():
    config = parsed(
        "metrics: {loss: {rtol: 1%}, 'l*': {rtol: 2%, atol: 3}}\n"
        "suites: [{jobs: a, artifact: b, golden: c, metrics: {'*': {rtol: 4%}}}]"
    )
    rule = config.settings().rules.for_metric("loss")
    assert (rule.rtol, rule.atol, rule.direction) == (0.01, 3, "lower")
    assert config.settings(config.suites[0]).rules.for_metric("loss").rtol == 0.04


def test_the_first_suite_takes_a_job_and_fills_its_golden():
    config = parsed(
        "suites:\n"
        "- {jobs: 't-{size}', bridges: 'run_{env}', artifact: a, golden: '{stage}/{size}_{env}'}\n"
        "- {jobs: '*', artifact: a, golden: '{job}'}"
    )
    assert config.matches("t-7b", "gpt", ["top", "run_dev"])[0].golden == "gpt/7b_dev"
    assert config.matches("t-7b", "gpt", [])[0].golden == "t-7b"
    assert config.matches("mrbot-report", "gpt", []) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(encoding):
    data = "metrics:\r\n  loss: {rtol: 7%}\r\n".encode(encoding)
    assert Config.parse(data, "c", Limits()).settings().rules.for_metric("loss").rtol == 0.07


def test_the_shipped_json_schema_is_in_step_with_the_models():
    shipped = json.loads((ROOT / "bot/config/mrbot.schema.json").read_text())
    assert shipped == json_schema(), "run scripts/make-schema"
    for name in PRESETS:
        jsonschema.validate(yaml.safe_load(preset_text(name)), shipped)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"metrics": {"loss": {"rtoll": 1}}}, shipped)
