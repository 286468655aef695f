"""What else changed, how far a number has come, and what a new golden replaces."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from bot.pipelines import creep
from tests.support import CONFIG, LOSS, PEAK, SAME, Rendered, curves, series, training

PLAIN = "comment: {plots: false}\n" + CONFIG
DESCRIBED = PLAIN.replace('artifact: "**/metrics.json"', 'artifact: "*.json", environment: "env.*"')
WORSE = training(loss=1.2)
GOLDEN = "golden/train-a.json"


def ran(pipeline, name, metrics, env=None, runner=None, file="env.txt"):
    files = {"a.json": metrics} | ({file: env} if env else {})
    pipeline.start(name).end(files).runner = runner
    return pipeline


@pytest.fixture
def described(make_team):
    return make_team({".mrbot.yml": DESCRIBED})


@pytest.fixture
def finding(described):
    def of(before, after, metrics=WORSE, **more):
        ran(described.project.pipeline(), "train-a", training(), before, **more)
        result = described.run(ran(described.mr.pipeline(), "train-a", metrics, after, **more))
        [found] = result.report["findings"]
        return found

    return of


def differences(finding):
    return {each["name"]: (each["on_target"], each["actual"]) for each in finding["differences"]}


def test_a_finding_names_what_its_checks_share_and_passing_ones_lack(described):
    main, own = described.project.pipeline(), described.mr.pipeline()
    ran(main, "train-a", training(), "numpy==2.1\ntorch==2.9.0\nsix==1.16", "a100")
    ran(main, "train-b", training(), "numpy==2.1\ntorch==2.9.0", "a100")
    ran(own, "train-a", WORSE, "numpy==2.2\ntorch==2.10.0\nsix==1.16", "h100")
    ran(own, "train-b", training(), "numpy==2.2\ntorch==2.9.0", "a100")
    [found] = described.run(own).report["findings"]
    assert differences(found) == {
        "runner": ("a100", "h100"),
        "torch": ("2.9.0", "2.10.0"),
        "numpy": ("2.1", "2.2"),
    }
    assert found["cause"] == "regression"
    assert found["summary"].endswith(
        "Also changed: the runner from `a100` to `h100`, `torch` from `2.9.0` to `2.10.0`."
    )


def test_what_only_one_of_a_findings_checks_has_is_not_its_difference(described):
    main, own = described.project.pipeline(), described.mr.pipeline()
    for name, six in (("train-a", "1.16"), ("train-b", "1.17")):
        ran(main, name, training(), "torch==2.9\nsix==1.16")
        ran(own, name, WORSE, f"torch==2.10\nsix=={six}")
    [found] = described.run(own).report["findings"]
    assert differences(found) == {"torch": ("2.9", "2.10")}


def test_what_differs_in_every_job_is_not_named(finding):
    form = "CI_JOB_ID={0}\nGITLAB_USER_ID={0}\nHOSTNAME=pod-{0}\nSLURM_JOB_ID={0}\nOUT=/tmp/{0}\n"
    found = finding(form.format(1), form.format(2))
    assert differences(found).keys() == {"HOSTNAME", "SLURM_JOB_ID", "OUT"}
    assert "Also changed" not in found["summary"]


def test_no_secret_is_shown_whatever_its_name(finding, described):
    form = (
        "HF_TOKEN=open-{0}\nSTORE=open-sesame-{0}\nMIRROR=https://me:open-{0}@example.invalid\n"
        "KEY=-----BEGIN PRIVATE KEY-----\nopenQm9vYmFy{0}==\nNCCL_ALGO={0}\n"
    )
    found = finding(form.format("Ring"), form.format("Tree"))
    assert "open" not in json.dumps(found) and "sesame" not in described.comment
    assert differences(found)["STORE"] == ("(not shown)", "(changed)")
    assert found["summary"].endswith("Also changed: `NCCL_ALGO` from `Ring` to `Tree`.")


def test_json_describes_a_broken_run_too_and_is_no_metric(finding):
    def env(gpu, torch):
        return json.dumps({"gpu": {"name": gpu}, "pip": [{"name": "torch", "version": torch}]})

    before, after = env("NVIDIA A100-SXM4-80GB", "2.9"), env("NVIDIA H100 80GB HBM3", "2.10")
    found = finding(before, after, training(loss=float("nan")), file="env.json")
    assert found["cause"] == "broken"
    assert differences(found) == {
        "gpu.name": ("NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3"),
        "pip.torch": ("2.9", "2.10"),
    }


def test_a_file_that_the_target_did_not_write_is_no_difference(finding):
    assert finding(None, "torch==2.10")["differences"] == []


def test_a_library_that_fails_many_jobs_is_named_from_some_of_them(make_team):
    names = [f"train-{number}" for number in range(25)]
    team = make_team({".mrbot.yml": DESCRIBED} | {f"golden/{n}.json": training() for n in names})
    main, own = team.project.pipeline(), team.mr.pipeline()
    for name in names:
        ran(main, name, training(), "torch==2.9")
        ran(own, name, WORSE, "torch==2.10")
    [found] = team.run(own).report["findings"]
    assert "Also changed in the 20 checks looked at: `torch`" in found["summary"]


def test_the_nightly_sets_the_first_bad_run_beside_the_last_good_one(make_team):
    team = make_team({".mrbot.yml": DESCRIBED + "watch: {branches: [main]}\n"})
    for metrics, torch in (
        (training(), "2.8"),
        (training(), "2.9"),
        (WORSE, "2.10"),
        (WORSE, "3.0"),
    ):
        ran(team.project.pipeline("main", "schedule"), "train-a", metrics, f"torch=={torch}")
    team.poll()
    [issue] = team.project.issues.values()
    assert "Also changed: torch from 2.9 to 2.10." in Rendered(issue.description).in_view


def refreshed(team, *versions):
    """Each is a golden and its age in days. The merge request builds on the last."""
    repository, commits = team.project.repository, []
    for golden, days in versions:
        repository.clock = datetime.now(UTC) - timedelta(days)
        commits.append(repository.push("main", {GOLDEN: golden}))
    team.mr = team.project.open()
    return commits


def test_creep_counts_a_years_changes_of_that_number(make_team):
    team = make_team({".mrbot.yml": PLAIN})
    commits = refreshed(
        team,
        (training(memory=0.5), 500),
        (training(), 400),
        (training(memory=1.1), 300),
        ("{", 250),
        (training(memory=1.1, time=1.01), 200),
        (training(memory=1.2), 100),
    )
    result = team.run(team.pipeline({"train-a": training(memory=1.3, loss=1.2)}))
    expected = {"refreshes": 2, "since": commits[1].sha, "change": pytest.approx(0.3)}
    assert result.metric(PEAK)["creep"] == expected
    assert result.metric(LOSS)["creep"] is None


def test_a_changed_golden_has_its_creep_though_the_run_passes(team):
    refreshed(team, (training(memory=1.1), 9))
    team.mr.push({GOLDEN: training(memory=1.2)})
    result = team.run(team.pipeline({"train-a": training(memory=1.2)}))
    [change] = result.report["golden_changes"]
    [in_golden] = [metric["creep"] for metric in change["metrics"] if metric["creep"]]
    assert in_golden == result.metric(PEAK)["creep"]
    assert (result.code, in_golden["refreshes"], in_golden["change"]) == (0, 1, pytest.approx(0.2))


def test_creep_goes_on_through_a_change_of_steps(team):
    refreshed(team, (training(loss=1.1, steps=range(1, 51)), 9))
    result = team.run(team.pipeline({"train-a": training(loss=1.2, steps=range(1, 51))}))
    assert result.metric(LOSS)["creep"]["change"] == pytest.approx(0.2, abs=1e-4)


def test_a_pass_reads_no_version_and_a_failure_a_bounded_number(team, gitlab):
    refreshed(team, *((training(memory=1 + n / 100), 50 - n) for n in range(1, 41)))
    team.run(team.pipeline({"train-a": training(memory=1.4)}))
    assert not gitlab.seen("repository/commits$")
    result = team.run(team.pipeline({"train-a": training(memory=1.6)}))
    assert result.metric(PEAK)["creep"]["refreshes"] == creep.MOST_VERSIONS - 1
    read_at = {request.get("ref") for request in gitlab.seen("train-a.json/raw")}
    assert len(read_at - {team.mr.head.sha}) == creep.MOST_VERSIONS


def test_goldens_past_the_budget_are_counted_in_a_note(team, monkeypatch):
    monkeypatch.setattr(creep, "MOST_REQUESTS", 3)
    refreshed(team, (training(memory=1.1), 9))
    result = team.run(team.pipeline({"train-a": training(memory=1.9), "train-b": WORSE}))
    assert result.metric(PEAK, "train-a")["creep"]["refreshes"] == 1
    assert result.report["notes"][0].startswith("The earlier versions of 1 golden were not read.")


def test_new_goldens_are_set_beside_the_deleted_ones_that_they_replace(make_team):
    team = make_team({"golden/train-b.json": training(memory=3)})
    new = {
        "x": training(memory=3, loss=1.3),
        "y": training(),
        "z": series({"bleu": curves()[LOSS]}),
    }
    team.mr.push({GOLDEN: None, "golden/train-b.json": None})
    team.mr.push({f"golden/train-{name}.json": golden for name, golden in new.items()})
    report = team.run(team.pipeline({"train-x": new["x"]})).report
    changes = {change["name"][-6]: change for change in report["golden_changes"]}
    assert {name: c["status"] for name, c in changes.items()} == {
        "x": "fail",
        "y": "pass",
        "z": "no-golden",
    }
    assert changes["x"]["notes"] == ["It takes the place of `golden/train-b.json`, which is gone."]
    assert "+30.0%" in Rendered(team.comment).in_view
    assert "A new golden differs from the one that it replaces" in team.comment


def test_a_golden_with_other_metrics_replaces_nothing(team, gitlab):
    gitlab.site.diff_limit = 0  # so git names no rename
    team.mr.push({"golden/train-b.json": None, "golden/train-c.json": '{"bleu": 30}'})
    changes = team.run(team.pipeline(SAME)).report["golden_changes"]
    assert {c["problem"] for c in changes} == {"The golden is deleted.", "The golden is new."}


@pytest.mark.parametrize(
    "text",
    [
        '{"secrets": {"db": "%s"}}',
        '{"env": [{"name": "DB_PASSWORD", "value": "%s"}]}',
        '{"argv": ["--password", "%s"]}',
        "GPU_CREDENTIALS_EU=%s",
        "PASS=%s",
        "IMAGE_LOGIN=bob:%s",
        "DRIVER_URL=bob:%s@host",
    ],
)
def test_a_plain_word_is_not_shown_where_its_place_tells_of_a_secret(finding, text):
    assert "fish" not in json.dumps(finding(text % "swordfish", text % "catfish"))


def test_a_pipeline_with_no_merge_request_has_creep_too(team):
    refreshed(team, (training(memory=1.1), 9))
    creep = team.run(team.on_main({"train-a": training(memory=1.2)})).metric(PEAK)["creep"]
    assert (creep["refreshes"], creep["change"]) == (1, pytest.approx(0.2))
