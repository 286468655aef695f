"""A green report has checked everything in reach, or names what it left out."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.config.suites import slug
from bot.demo.fake import FakeGitLab
from tests.support import CONFIG, LOSS, PEAK, SAME, STEPS, Rendered, curves, series, training, write

BOTH = SAME | {"train-b": training()}


def unchecked(result):
    return [(entry["kind"], entry["name"]) for entry in result.report["unchecked"]]


@pytest.mark.parametrize(
    ("config", "code"),
    [
        (CONFIG, 0),
        (CONFIG + "strict: true", 3),
        (CONFIG + "strict: [golden]", 3),
        (CONFIG + "strict: [rule, job]", 0),
        (CONFIG.replace("{jobs", "{strict: true, jobs"), 3),
        (CONFIG.replace("{jobs", "{strict: false, jobs") + "strict: true", 0),
    ],
)
def test_a_golden_that_no_job_checked(make_team, config, code):
    team = make_team({".mrbot.yml": config})
    result = team.run(team.pipeline(SAME))
    assert (result.code, unchecked(result)) == (code, [("golden", "golden/train-b.json")])
    assert "1 of 2 goldens checked" in Rendered(team.comment).in_view


def test_a_long_list_is_folded_but_a_useless_rule_is_not(make_team):
    goldens = {f"golden/train-{number}.json": training() for number in range(9)}
    team = make_team(goldens | {".mrbot.yml": CONFIG + "metrics: {lm_loss: {rtol: 0}}"})
    team.run(team.pipeline(SAME))
    page = Rendered(team.comment)
    assert "lm_loss is a rule that matches no metric; the nearest is lm loss" in page.in_view
    assert "train-7" in page.text
    assert "train-7" not in page.in_view


def test_a_rule_for_a_job_that_did_not_run_is_not_called_useless(make_team):
    team = make_team({".mrbot.yml": CONFIG + "metrics: {ttft_ms: {gate: true}}"})
    assert ("rule", "ttft_ms") not in unchecked(team.run(team.pipeline(SAME)))
    assert ("rule", "ttft_ms") in unchecked(team.run(team.pipeline(BOTH)))


@pytest.mark.parametrize("allowed", [False, True])
def test_a_failed_job_whose_numbers_match_is_no_pass(team, allowed):
    pipeline = team.pipeline(SAME)
    pipeline.jobs[0].status, pipeline.jobs[0].allow_failure = "failed", allowed
    assert team.run(pipeline).statuses == {"train-a": "error"}


@pytest.mark.parametrize(("build", "code"), [("failed", 3), ("canceled", 3), ("manual", 0)])
@pytest.mark.parametrize("is_trigger", [False, True])
def test_a_skipped_job_passes_only_if_nothing_failed(team, build, code, is_trigger):
    pipeline = team.pipeline(SAME)
    pipeline.start("build", "build").end(None, build)
    pipeline.start("train-b", is_trigger=is_trigger).end(None, "skipped")
    assert team.run(pipeline).code == code


def run_with(make_team, suites, goldens, files):
    team = make_team({".mrbot.yml": f"suites: [{suites}]"} | goldens)
    pipeline = team.mr.pipeline()
    pipeline.start("t").end(files)
    return team, team.run(pipeline)


RANKS = {"rank0/m.json": training(memory=2), "rank1/m.json": training()}


def test_a_match_that_was_passed_over_is_in_view(make_team):
    suite = '{jobs: t, artifact: "rank*/m.json", golden: g.json}'
    team, result = run_with(make_team, suite, {"g.json": training()}, RANKS)
    assert unchecked(result) == [("file", "rank0/m.json")]
    assert "rank0/m.json" in Rendered(team.comment).in_view


def test_a_capture_gives_a_check_for_each_match_and_misses_none(make_team):
    suite = '{jobs: t, artifact: "rank{n}/m.json", golden: "g/{job}/{n}.json"}'
    goldens = {f"g/t/{number}.json": training() for number in range(3)}
    team, result = run_with(make_team, suite, goldens, RANKS | {"rank3/m.json": training()})
    assert result.statuses == {
        "t [0]": "fail",
        "t [1]": "pass",
        "t [2]": "error",
        "t [3]": "no-golden",
    }
    team.say("/refresh-golden 't [0]'")
    team.poll()
    assert team.mr.head.changed_since(team.mr.head.parents[0]) == ["g/t/0.json"]


def test_suites_with_the_same_jobs_all_apply(make_team):
    suites = ", ".join(f"{{jobs: t, artifact: rank{n}/m.json, golden: g{n}.json}}" for n in (0, 1))
    _, result = run_with(
        make_team, suites, dict.fromkeys(("g0.json", "g1.json"), training()), RANKS
    )
    assert result.statuses == {"t [g0]": "fail", "t [g1]": "pass"}


@pytest.mark.parametrize(("artifact", "status"), [("**/t.json", "fail"), ("g/t.json", "pass")])
def test_a_golden_in_the_archive_is_the_run_only_by_its_very_path(make_team, artifact, status):
    suite = f'{{jobs: t, artifact: "{artifact}", golden: g/t.json}}'
    files = {"a/t.json": training(memory=2), "g/t.json": training(), "src/g/t.json": training()}
    assert run_with(make_team, suite, {"g/t.json": training()}, files)[1].statuses == {"t": status}


def test_doctor_shows_a_shadowed_suite(team, mrbot):
    write(".", {".mrbot.yml": CONFIG + "  - {jobs: train-a, artifact: eval.json, golden: e.json}"})
    result = mrbot("doctor")
    assert (result.code, "Suite 2 is shadowed" in result.out) == (2, True)


def test_slugs_are_safe_and_distinct():
    names = ["train-a", "Train-a", "t: [a, b]", "t: [a/b]", "t 1/2", "nul", "..", "é" * 300]
    slugs = [slug(name) for name in names]
    assert slugs[0] == "train-a"
    assert len({each.lower() for each in slugs}) == len(names)
    assert not {*"".join(slugs)} & {*'<>:"/\\|?* .é'}


@pytest.mark.parametrize(
    "files",
    [
        {".mrbot.yml": CONFIG + "metrics: {lm loss: {rtol: 50%}}"},
        {".mrbot.yml": CONFIG.replace("train-*", "train-b")},
    ],
)
def test_what_only_its_own_rules_pass_is_shown(team, files):
    team.mr.push(files)
    result = team.run(team.pipeline(BOTH | {"train-a": training(loss=1.3)}))
    [check] = result.report["under_target_rules"]
    assert [metric["name"] for metric in check["metrics"]] == [LOSS]
    assert "✅" not in team.comment
    assert LOSS in Rendered(team.comment).in_view


def test_a_golden_edit_is_judged_by_the_targets_rules(team):
    ignored = CONFIG + "metrics: {lm loss: {ignore: true}}"
    team.mr.push({".mrbot.yml": ignored, "golden/train-a.json": training(loss=1.3)})
    [change] = team.run(team.pipeline(SAME)).report["golden_changes"]
    assert change["status"] == "fail"


@pytest.mark.parametrize(
    ("golden", "run", "said"),
    [
        (training(), training(time=1.6), "1 ungated metric got far worse"),
        (training(), training(time=1.12), "Metrics match"),
    ],
)
def test_the_title_claims_a_match_only_if_there_is_one(compare, golden, run, said):
    assert said in compare(golden, run, "--format=markdown").out.splitlines()[0]


def test_the_title_says_if_nothing_is_gated(compare):
    ungated = "metrics: {'*': {gate: false}}"
    result = compare(training(), training(), "--format=markdown", config=ungated)
    assert "Nothing is gated" in result.out.splitlines()[0]


CHANGES = ["drop job", "rename job", "drop file", "drop metric", "rename metric", "drop steps"]
CHANGES += ["more steps", "double", "zero", "nan", "crash", "second file", "add pipeline"]


@settings(max_examples=40)
@given(
    change=st.sampled_from(CHANGES),
    job=st.sampled_from(sorted(BOTH)),
    metric=st.sampled_from(sorted(curves())),
    step=st.sampled_from(STEPS[2:]),
)
def test_every_change_to_a_passing_pipeline_fails_or_is_named(make_team, change, job, metric, step):
    run, name, status, files = curves(), job, "success", None
    if change == "rename job":
        name = job.replace("train", "fit")
    elif change == "drop file":
        files = {"log.txt": ""}
    elif change in ("drop metric", "rename metric"):
        values = run.pop(metric)
        run |= {f"{metric} 2": values} if change == "rename metric" else {}
    elif change == "drop steps":
        run[metric] = {s: value for s, value in run[metric].items() if s < step}
    elif change == "more steps":
        run = curves(steps=[*STEPS, 55, 60])
    elif change in ("double", "add pipeline"):
        run[metric] = {s: 2 * value for s, value in run[metric].items()}
    elif change == "zero":
        metric = PEAK if metric == PEAK else LOSS
        run[metric] = dict.fromkeys(run[metric], 0.0)
    elif change == "nan":
        run[metric][step] = math.nan
    elif change == "crash":
        status = "failed"
    elif change == "second file":
        files = {"a/metrics.json": training(loss=2), "b/metrics.json": training()}
    with FakeGitLab() as gitlab:
        team = make_team({".mrbot.yml": CONFIG + "comment: {plots: false}"}, on=gitlab)
        others = {other: data for other, data in BOTH.items() if other != job}
        pipeline = team.pipeline(others)
        if change != "drop job":
            pipeline.start(name).end(files or {"metrics.json": series(run)}, status)
        if change == "add pipeline":
            team.pipeline(others, "branch")
        team.poll()
        page = Rendered(team.comment)
    assert "✅" not in page.in_view or "Not checked" in page.in_view
    assert job in page.in_view


@pytest.mark.parametrize(
    ("strict", "runs", "code"), [("", BOTH, 3), ("", SAME, 0), ("strict: [rule]", SAME, 3)]
)
def test_by_default_a_rule_counts_only_if_every_golden_was_compared(make_team, strict, runs, code):
    team = make_team({".mrbot.yml": f"{CONFIG}metrics: {{lm_loss: {{rtol: 0}}}}\n{strict}"})
    team.mr.push({".mrbot.yml": f"{CONFIG}metrics: {{lm_loss: {{rtol: 1%}}}}\n{strict}"})
    result = team.run(team.pipeline(runs))
    assert (result.code, result.report["under_target_rules"]) == (code, [])
    assert ("rule", "lm_loss") in unchecked(result)


@pytest.mark.parametrize("preset", ["default", "megatron"])
def test_by_default_steps_past_the_goldens_end_are_no_pass(compare, preset):
    golden, run = ({LOSS: curves(steps=steps)[LOSS]} for steps in (STEPS, [*STEPS, 55, 60]))
    run[LOSS][60] = 900.0
    others = {"num-zeros": dict.fromkeys(STEPS, 5.0)}
    result = compare(series(golden | others), series(run | others), "--preset", preset)
    assert (result.code, unchecked(result)) == (3, [("steps", LOSS)])


@pytest.mark.parametrize(
    ("config", "code", "entries"),
    [
        ("", 0, []),
        ("strict: true", 3, [("new", "accuracy")]),
        ("strict: true\nmetrics: {accuracy: {gate: false}}", 0, []),
    ],
)
def test_a_gated_metric_with_no_golden_value(compare, config, code, entries):
    result = compare('{"loss": 2.0}', '{"loss": 2.0, "accuracy": 0.9}', config=config)
    assert (result.code, unchecked(result)) == (code, entries)


def test_new_rows_share_an_entry(compare):
    golden = "model,accuracy\na,0.9\nb,0.8\n"
    result = compare(golden, golden + "c,0.7\nd,0.6\n", config="strict: [new]", suffix=".csv")
    [entry] = result.report["unchecked"]
    assert entry["reason"] == "has no golden value yet in `c`, `d`; a refresh adds it"


def test_the_command_on_offer_gives_a_new_metric_its_golden(make_team):
    team = make_team({".mrbot.yml": CONFIG + "strict: true"})
    runs = BOTH | {"train-a": series(curves() | {"accuracy": dict.fromkeys(STEPS, 0.9)})}
    assert team.run(team.pipeline(runs)).code == 3
    team.say(team.offered_command())
    team.poll()
    assert team.run(team.pipeline(runs)).code == 0
