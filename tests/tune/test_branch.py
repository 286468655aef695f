"""`mrbot tune --branch`."""

import pytest
import yaml

from bot.demo.fake.state import Pipeline
from tests.support import CONFIG, LOSS, training
from tests.tune.test_learn import SCALES, comments


def on_main(team):
    return Pipeline(team.project, team.project.repository.branches["main"], "main")


def end(pipeline, job, data, **how):
    pipeline.start(job).end({"results/metrics.json": data}, **how)


def noisy_a(team, scales=SCALES):
    for scale in scales:
        pipeline = on_main(team)
        end(pipeline, "train-a", training(loss=scale))
        end(pipeline, "train-b", training())


@pytest.fixture
def tune(mrbot):
    def run(team):
        result = mrbot("tune", "--branch", "main")
        assert result.code == 0, result.err
        assert not team.writes()
        team.mr.push({".mrbot.yml": result.out})
        return result

    return run


def suites(result):
    return yaml.safe_load(result.out)["suites"]


def test_a_noisy_job_is_widened_and_a_steady_one_stays_strict(team, tune):
    noisy_a(team)
    tune(team)
    pipeline = team.pipeline(dict.fromkeys(["train-a", "train-b"], training(loss=1.07)))
    assert team.run(pipeline).statuses == {"train-a": "pass", "train-b": "fail"}
    assert team.run(team.pipeline({"train-a": training(loss=1.3)})).code == 1


def test_one_name_under_two_triggers_is_two_jobs(make_team, tune):
    config = 'suites: [{jobs: "*", bridges: "on-{env}", artifact: "*/*.json", golden: "g/{env}"}]'
    team = make_team({".mrbot.yml": config, "g/dev": training(), "g/lts": training()})
    for scale in SCALES:
        pipeline = on_main(team)
        end(pipeline.trigger("on-dev"), "fit: [a, b]", training(loss=scale))
        end(pipeline.trigger("on-lts"), "fit: [a, b]", training())
    tune(team)
    pipeline = team.mr.pipeline()
    for trigger in ("on-dev", "on-lts"):
        end(pipeline.trigger(trigger), "fit: [a, b]", training(loss=1.07))
    checks = team.run(pipeline).report["checks"]
    assert {c["golden"]: c["status"] for c in checks} == {"g/dev": "pass", "g/lts": "fail"}


def test_a_job_keeps_its_other_suites_and_drops_the_rules_of_other_jobs(make_team, tune):
    config = CONFIG + (
        '  - {jobs: "train-*", artifact: results/metrics.json, golden: "other/{job}-x.json",\n'
        "     metrics: {lm loss: {rtol: 50%}, only_in_c: {rtol: 1%}}}\n"
    )
    team = make_team({".mrbot.yml": config, "other/train-a-x.json": training()})
    noisy_a(team)
    first, second, *_ = suites(tune(team))
    assert (first["jobs"], first["metrics"][LOSS]["rtol"]) == ("train-a", "15%")
    assert (second["jobs"], second["metrics"]) == ("train-a", {LOSS: {"rtol": "50%"}})


def test_a_crashed_job_teaches_nothing_but_one_that_failed_by_its_numbers_does(team, tune):
    noisy_a(team, SCALES[:3])
    end(on_main(team), "train-a", training(), status="failed")
    end(on_main(team), "train-a", training(loss=1.07), status="failed")
    on_main(team).start("train-a").end({"log.txt": "Killed"}, status="failed")
    result = tune(team)
    assert "`train-a` is not tuned. Too few runs: it has 4 sound runs" in result.err
    assert "the job failed, and not by its numbers" in comments(result)


@pytest.mark.parametrize("runs_since", [0, 3])
def test_runs_before_a_refresh_widen_no_rule(team, tune, runs_since):
    noisy_a(team)
    team.project.repository.push("main", {"golden/train-a.json": training(loss=1.06)})
    noisy_a(team, SCALES[:runs_since])
    result = tune(team)
    assert suites(result) == yaml.safe_load(CONFIG)["suites"]
    assert "the golden has been refreshed since" in comments(result)


@pytest.mark.parametrize(
    ("branch", "code", "said"), [("mian", 2, "no branch"), ("main", 3, "No job")]
)
def test_a_branch_with_nothing_to_learn_from_is_an_error(team, mrbot, branch, code, said):
    result = mrbot("tune", "--branch", branch)
    assert (result.code, result.out) == (code, "")
    assert said in result.err
