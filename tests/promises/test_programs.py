"""What the manual of the release ac1620b shows to scripts, templates and plug-ins keeps working."""

import importlib
import inspect
import json
import os
import pkgutil
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import bot
from tests.promises import scenes
from tests.promises.scenes import STORED
from tests.support import MRBOT, ROOT, Result, write

INTERFACE = json.loads((STORED / "interface.json").read_text())
PROSE = ("problem", "note", "notes")  # these keys stay, but their wording may change


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_each_flag_is_still_offered(command, mrbot):
    usage = mrbot(command, "--help")
    assert usage.code == 0
    declarations = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", usage.out)
    offered = re.findall(r"--?[\w-]+", " ".join(declarations))
    assert set(INTERFACE["flags"][command]) - set(offered) == set()


@pytest.mark.parametrize(("command", "code"), INTERFACE["exit codes"].items())
def test_a_command_exits_as_it_did(command, code, mrbot):
    scenes.files_on_disk(".")
    assert mrbot(*command.split()).code == code


def test_output_has_the_same_files(mrbot):
    scenes.files_on_disk(".")
    mrbot("compare", "golden.json", "worse.json", "--output", "report")
    written = {path.name for path in Path("report").iterdir()}
    assert set(INTERFACE["output files"]) - written == set()


def test_the_component_takes_the_same_inputs():
    component = next(yaml.safe_load_all((ROOT / "templates/mrbot.yml").read_text()))
    assert set(INTERFACE["component inputs"]) - set(component["spec"]["inputs"]) == set()


def assert_holds(new, old, where="report"):
    """Everything in `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where} has lost {key}"
            if key.startswith("signal") and "loss" in old.get("name", ""):
                continue  # a loss that has shifted within its tolerance now signals
            if key in PROSE:
                assert type(new[key]) is type(value), f"{where}.{key}"
            else:
                assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, value in enumerate(old):
            assert_holds(new[index], value, f"{where}[{index}]")
    elif isinstance(old, float):
        assert new == pytest.approx(old), where
    else:
        assert new == old, where


def test_a_config_with_every_key_gives_the_same_json(gitlab, mrbot, stored):
    team, pipeline = scenes.with_every_key(gitlab)
    result = mrbot("run", "--pipeline", pipeline.id, "--format=json", **team.environment)
    assert_holds(result.report, json.loads(stored("report.json")))


@pytest.fixture
def comment_from(gitlab, mrbot):
    def post(template):
        team, pipeline = scenes.with_template(gitlab, template)
        mrbot("run", "--pipeline", pipeline.id, **team.environment)
        assert "own.md.j2" not in team.comment  # it is named only to say why it is not used
        return team.comment

    return post


@pytest.mark.parametrize("block", INTERFACE["blocks"])
def test_a_template_can_add_to_each_block(block, comment_from):
    template = '{% extends "comment.md.j2" %}{% block NAME %}{{ super() }}Ours.{% endblock %}'
    assert "Ours." in comment_from(template.replace("NAME", block))


def test_a_template_has_the_report_and_the_filters(comment_from):
    own = """{{ report.verdict }} {{ "a|b" | code }} {{ "*a* `b`" | text }} {{ "/a b" | url }}"""
    comment = comment_from(
        '{% extends "comment.md.j2" %}{% block footer %}' + own + "{% endblock %}"
    )
    assert r"fail `a|b` \*a\* `b` /a%20b" in comment


@pytest.mark.parametrize("module", INTERFACE["names"])
def test_each_python_name_can_be_imported(module):
    imported = importlib.import_module(module)
    assert [name for name in INTERFACE["names"][module] if not hasattr(imported, name)] == []


@pytest.mark.parametrize("name", INTERFACE["parameters"])
def test_each_call_that_worked_still_binds(name):
    old = INTERFACE["parameters"][name]
    signature = inspect.signature(pkgutil.resolve_name(name))
    positional = [each["name"] for each in old if each["kind"] == "POSITIONAL_OR_KEYWORD"]
    assert list(signature.bind(*positional).arguments) == positional
    everything = {each["name"]: None for each in old}
    assert signature.bind(**everything).arguments.keys() == everything.keys()
    required = {each["name"]: None for each in old if not each["optional"]}
    assert signature.bind(**required).arguments.keys() == required.keys()


def test_the_python_report_has_the_keys_of_the_json_as_attributes():
    scenes.files_on_disk(".")
    report = bot.compare_files("golden.json", Path("worse.json"), preset="default", config=None)
    old = json.loads((STORED / "report.json").read_text())
    check, old_check = report.checks[0], old["checks"][0]
    pairs = [(report, old), (check, old_check), (check.metrics[0], old_check["metrics"][0])]
    for value, keys in pairs:
        assert [key for key in keys if not hasattr(value, key)] == []
    assert report.to_dict()["verdict"] == "fail"


def test_python_raises_the_same_errors():
    scenes.files_on_disk(".")
    bot.assert_matches_golden("golden.json", "same.json")
    with pytest.raises(AssertionError, match="lm loss"):
        bot.assert_matches_golden("golden.json", "worse.json")
    with pytest.raises(bot.MrbotError):
        bot.compare_files("golden.json", "absent.json")


@pytest.fixture
def compare_tallies(tmp_path):
    """Formats are loaded once in a process, so this starts one that has the plug-in."""
    paths = [scenes.install_plug_in(tmp_path / "site"), ROOT]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}

    def run(actual, *more):
        write(".", {"golden.txt": "tally\nloss 1 10.0\n", "run.txt": f"tally\n{actual}\n"})
        command = [*MRBOT, "compare", "golden.txt", "run.txt", *more]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.mark.parametrize(("value", "status"), [(6, "within"), (4, "regressed")])
def test_a_plug_in_reads_and_brings_its_own_rule(compare_tallies, value, status):
    assert compare_tallies(f"loss 1 {value}", "--format=json").metric("loss")["status"] == status


def test_a_plug_in_writes_a_refresh(compare_tallies):
    assert compare_tallies("loss 1 4", "--update").code == 0
    assert Path("golden.txt").read_text() == "tally\nloss 1 4.0\n"


def test_a_plug_ins_error_is_reported(compare_tallies):
    result = compare_tallies("loss 1", "--format=json")
    assert result.code == 3
    assert "a line needs three words" in result.check()["problem"]
