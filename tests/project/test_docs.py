"""The examples in the README and the manual."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml

from bot import cli
from bot.config import Config
from bot.config.parse import json_schema
from bot.config.schema import CommentConfig, RefreshConfig, RuleConfig, Suite
from bot.demo import event_files
from bot.limits import Limits
from bot.readers import formats
from tests.support import CONFIG, ROOT, curves, git, training, write

PAGES = {p.name: p.read_text() for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# test_tutorial.py follows the tutorial from its start.
EVERYTHING = "\n".join(text for name, text in PAGES.items() if name != "tutorial.md")


def blocks(language, text=EVERYTHING):
    fenced = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text)
    return [body for name, body in fenced if re.fullmatch(language, name)]


@pytest.fixture
def files():
    run = training(time=1.01)
    write(".", {"golden.json": training(), "run.json": run, "golden/train-a.json": run})


@pytest.mark.parametrize("config", [b for b in blocks("yaml") if b.startswith("# .mrbot.yml")])
def test_each_config_is_valid(config):
    assert Config.parse(config.encode(), "example", Limits()).file.version == 1
    jsonschema.validate(yaml.safe_load(config), json_schema())


@pytest.mark.parametrize("block", [b for b in blocks("sh") if re.search("(?m)^mrbot ", b)])
def test_each_command_works(block, team, mrbot, files):
    for command in ("init", "add .", "commit -m Start"):
        git(*command.split())
    start = team.on_main if re.search("--open-mr|mrbot install", block) else team.pipeline
    pipeline = start({"train-a": training(time=1.01)})
    for line in re.findall("(?m)^mrbot (.*)", block.replace("1234", str(pipeline.id))):
        name, *arguments = shlex.split(line, comments=True)
        if name in ("serve", "worker"):  # they never end; test_server.py runs them
            assert cli.mrbot.commands[name].make_context(name, arguments).params
        else:
            user = team.gitlab.user("maintainer", role=40) if name == "install" else team.gitlab.bot
            result = mrbot(name, *arguments, MRBOT_TOKEN=user.token)
            assert result.code == 0, (line, result)


@pytest.mark.parametrize("code", blocks("python"))
def test_each_piece_of_python_runs(code, files):
    names = {}
    exec(code, names)
    assert names.keys() & {"bot", "FORMAT"}


_FORMATS = [s for s in PAGES["formats.md"].split("\n## ") if blocks("yaml", s)]


@pytest.mark.parametrize("section", _FORMATS, ids=lambda section: section.partition(":")[0])
def test_each_formats_suite_gives_a_first_golden_that_then_passes(section, make_team):
    [config], samples = blocks("yaml", section), blocks("json|csv|text", section)
    name = re.search("`(.*?)`", section)[1]
    path = yaml.safe_load(config)["suites"][0]["artifact"]
    events = {f"{path}/{event_files.NAME}": event_files.of_series(curves())}
    artifacts = {path: samples[0]} if samples else events
    team = make_team({".mrbot.yml": config})
    team.mr.pipeline().start("train-new").end(artifacts)
    team.say("/refresh-golden")
    team.poll()
    (pipeline := team.mr.pipeline()).start("train-new").end(artifacts)
    assert team.run(pipeline).statuses == {"train-new": "pass"}
    named = yaml.safe_load(config)
    named["suites"][0]["format"] = name
    Path("named.yml").write_text(json.dumps(named))
    assert team.run(pipeline, "--config", "named.yml").code == 0


def test_the_template_example(make_team):
    [template] = blocks("jinja")
    team = make_team({".mrbot.yml": CONFIG + "comment: {template: t.j2}", "t.j2": template})
    team.run(team.pipeline({"train-a": training(memory=2)}))
    assert "/refresh-golden" in team.comment and "Unsure about `train-a`?" in team.comment


def test_every_command_key_input_and_format_is_in_the_manual():
    component = next(yaml.safe_load_all((ROOT / "templates/mrbot.yml").read_text()))
    keys = [
        key
        for model in (RuleConfig, Suite, RefreshConfig, CommentConfig)
        for key in model.model_fields
    ]
    names = [*cli.mrbot.commands, *keys, *component["spec"]["inputs"], *formats()]
    assert [name for name in names if not re.search(f"[`.]{name}[` ]", EVERYTHING)] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = folder / (path or page)
        assert target.is_file()
        titles = re.findall("(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
