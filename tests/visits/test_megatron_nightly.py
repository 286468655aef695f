"""The baseline and the nightly in Megatron-LM's layout, on GitLab 16 with object storage."""

import pytest

from tests.support import STEPS, Rendered, curves, series, values_in

TEST = "tests/functional_tests/test_cases/gpt/gpt3_a"
GOLDEN = f"{TEST}/golden_values_dev_dgx_h100.json"
CONFIG = """
preset: megatron
strict: true
watch: {branches: [main]}
baseline: {inherited: pass}
comment: {plots: false}
"""


def run(loss):
    return series(curves(loss=loss) | {"num-zeros": dict.fromkeys(STEPS, 1000.0)})


def filled(pipeline, first, resumed):
    name = "results/0/golden_values_dev_dgx_h100"
    job = pipeline.trigger("functional:run_dev_dgx_h100").start("gpt3_a", "gpt")
    job.end(
        {f"{name}.json": run(first), f"{name}_2nd.json": run(resumed)},
        "success" if first == resumed == 1 else "failed",
    )
    return pipeline


@pytest.fixture
def team(make_team, gitlab):
    gitlab.site.version = (16, 11)
    gitlab.use_object_storage()
    files = {GOLDEN: run(1), f"{TEST}/model_config.yaml": "TEST_TYPE: ckpt-resume\n"}
    team = make_team({".mrbot.yml": CONFIG, **files})
    filled(team.project.pipeline("main", "schedule"), 1, 1)
    team.project.open(title="/close @all `x` ](http://example.invalid) !1").merge()
    return team


@pytest.mark.parametrize(
    ("first", "resumed", "code", "causes"),
    [
        (1.01, 1.02, 0, ["inherited", "inherited"]),
        (1.01, 1.03, 1, ["inherited", "regression"]),
        (1.0101, 1.02, 1, ["regression", "regression"]),
    ],
)
def test_a_fork_inherits_only_the_very_same_numbers(team, gitlab, first, resumed, code, causes):
    filled(team.project.pipeline("main", "schedule"), 1.01, 1.02)
    mr = team.project.open(source=gitlab.fork(team.project, "someone/models"))
    result = team.run(filled(mr.pipeline(), first, resumed))
    assert (result.code, [check["cause"] for check in result.report["checks"]]) == (code, causes)


def test_the_nightlys_merge_request_passes_and_the_next_nightly_closes_the_issue(team):
    filled(team.project.pipeline("main", "schedule"), 1.01, 1.01)
    team.poll()
    [issue] = team.project.issues.values()
    assert "@all" not in Rendered(issue.description).outside_code
    issue.say(team.developer, "/refresh-golden")
    team.poll()
    *_, mr = team.project.merge_requests.values()
    assert values_in(mr.head.files[GOLDEN]) == values_in(run(1.01))
    own = filled(mr.pipeline(), 1.01, 1.01)
    own.jobs[0].child.jobs[0].status = "success"
    assert team.run(own).code == 0
    mr.merge()
    nightly = filled(team.project.pipeline("main", "schedule"), 1.01, 1.01)
    nightly.jobs[0].child.jobs[0].status = "success"
    team.poll()
    assert issue.state == "closed"
