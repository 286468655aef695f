"""The configs and paths of docs/recipes.md."""

import json
import posixpath
import re
from pathlib import Path

import pytest
import yaml

from bot.demo import event_files
from tests import samples
from tests.setup.test_init import NOT_SET_UP
from tests.support import ROOT, curves

SECTIONS = (ROOT / "docs/recipes.md").read_text().split("\n## ")
RECIPES = [section for section in SECTIONS if "# .mrbot.yml" in section]
HISTORY = [{"step": step, "loss": 1 / step} for step in (1, 2, 3)]
SAMPLES = {
    "trainer_state.json": json.dumps({"global_step": 3, "log_history": HISTORY}),
    "eval_results.json": '{"eval_accuracy": 0.9}',
    "metrics.csv": "step,train_loss\n1,2.5\n2,2.0\n",
    "metrics.json": '{"train": {"loss": 2.0}}',
    "loss.tsv": "step\tloss\n0\t2.5\n1\t2.0\n",
    "loss": "1700000000000 2.5 0\n1700000000001 2.0 1\n",
    "meta.yaml": "status: 3\n",
    "results_2026-01-02T10-11-12.123456.json": samples.SAMPLES["lm-eval"].text(),
    "vllm-infqps-model-20260102-101112.json": samples.SAMPLES["vllm"].text(),
    "sglang_0102_100_512_128.jsonl": samples.SAMPLES["sglang"].text(),
    "0001_main.json": samples.SAMPLES["pytest-benchmark"].text(),
}


@pytest.fixture
def team(make_team):
    return make_team(NOT_SET_UP)


def rows(section):
    """Give the names in backticks of each table row's last two cells."""
    lines = [line for line in section.splitlines() if re.match(r"\|.*\| `.*` \|$", line)]
    return [[re.findall("`(.*?)`", cell) for cell in line.split("|")[-3:-1]] for line in lines]


def files_at(paths):
    events = event_files.of_series(curves())
    return {path: SAMPLES.get(posixpath.basename(path), events) for path in paths}


def report_after_one_refresh(team, config, jobs):
    def run():
        pipeline = team.mr.pipeline()
        for name, paths in jobs.items():
            pipeline.start(name).end(files_at(paths))
        return team.run(pipeline).report

    team.mr.push({".mrbot.yml": config})
    run()
    team.say("/refresh-golden")
    team.poll()
    return run()


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_each_recipe_passes_after_one_refresh(recipe, team):
    config = re.search(r"(?s)# \.mrbot\.yml\n(.*?)```", recipe)[1]
    jobs = {job: paths for [job], paths in rows(recipe)}
    report = report_after_one_refresh(team, config, jobs)
    assert report["verdict"] == "pass"
    assert len({check["golden"] for check in report["checks"]}) == 2


@pytest.mark.parametrize(("paths", "artifact"), rows(SECTIONS[-1]), ids=lambda cell: cell[0])
def test_init_finds_each_tools_artifact_and_it_passes(paths, artifact, team, mrbot):
    (pipeline := team.mr.pipeline()).start("fit").end(files_at(paths))
    mrbot("init", "--pipeline", pipeline.id)
    config = Path(".mrbot.yml").read_text()
    assert [suite["artifact"] for suite in yaml.safe_load(config)["suites"]] == artifact
    assert report_after_one_refresh(team, config, {"fit": paths})["verdict"] == "pass"
