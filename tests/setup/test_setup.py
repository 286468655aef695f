"""`mrbot doctor`."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import CONFIG, training, write


def test_doctor_says_what_matched_and_why_the_rest_did_not(team, mrbot):
    pipeline = team.pipeline({"train-a": training(memory=2), "trian-b": training()})
    result = mrbot("doctor", "--pipeline", pipeline.id)
    assert (
        "`train-a`: suite 1, artifact `results/metrics.json`, golden `golden/train-a.json`"
        in result.out
    )
    assert "`trian-b` matches no suite: suite 1 takes `train-*`" in result.out
    assert result.code == 0 and not team.writes()
    pipeline.start("train-b").end({"other.json": training()})
    result = mrbot("doctor", "--pipeline", pipeline.id)
    assert result.code == 3 and "Nothing in the job's artifacts matches" in result.out


@pytest.mark.parametrize(
    ("facts", "code", "said"),
    [
        ({"scopes": ("read_api",)}, 4, "scope api"),
        ({"role": 20}, 4, "role Developer"),
        ({"role": 0}, 4, "sees no project"),
        ({"expires": datetime.now(UTC).date() + timedelta(days=5)}, 4, "Rotate it"),
    ],
)
def test_doctor_checks_the_token(team, mrbot, facts, code, said):
    result = mrbot("doctor", MRBOT_TOKEN=team.gitlab.user("other", **facts).token)
    assert result.code == code and said in result.out


def test_doctor_names_every_fault_at_once(mrbot):
    write(".", {".mrbot.yml": "suits: []"})
    result = mrbot("doctor", "--project", "a/b")
    assert result.code == 4 and "MRBOT_TOKEN" in result.out and "`suites`" in result.out


def test_doctor_minds_a_run_without_the_goldens_metrics_but_not_a_golden_to_come(team, mrbot):
    assert mrbot("doctor", "--pipeline", team.pipeline({"train-new": training()}).id).code == 0
    result = mrbot("doctor", "--pipeline", team.pipeline({"train-a": '{"other": 1}'}).id)
    assert result.code == 3 and "nothing was compared" in result.out


@pytest.mark.parametrize("fault", ["metrix: {}", "comment: {template: gone.j2}"])
def test_doctor_reads_the_default_branch_from_a_checkout_too(make_team, mrbot, fault):
    make_team({".mrbot.yml": CONFIG + fault})
    write(".", {".mrbot.yml": CONFIG})
    result = mrbot("doctor")
    assert result.code == 2 and "`main`" in result.out
