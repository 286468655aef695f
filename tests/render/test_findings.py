"""What a finding says, in which order, and that a row's words fit its numbers."""

import json

import pytest

from tests.judge.test_causes import EXACT, SPREAD, ZEROS, curve, with_step
from tests.support import CONFIG, LOSS, PEAK, Rendered, series, training, write

FLAT, HIGHER, LOWER = [0] * 40, [0.03] * 40, [-0.03] * 40


def run_of(loss=FLAT, zeros=FLAT, memory=FLAT):
    return series({LOSS: curve(loss), ZEROS: curve(zeros, 1000), PEAK: curve(memory, 2**31)})


@pytest.fixture
def trees(mrbot, tmp_path):
    def compare(runs, golden=None, config=EXACT, form="json"):
        write(tmp_path, {".mrbot.yml": config})
        write(tmp_path / "old", {f"{name}.json": golden or run_of() for name in runs})
        write(tmp_path / "new", {f"{name}.json": run for name, run in runs.items()})
        result = mrbot("compare", "old", "new", "--format", form)
        return result.report["findings"] if form == "json" else Rendered(result.out)

    return compare


def names(findings):
    return [[name.removesuffix(".json") for name in finding["checks"]] for finding in findings]


SUMMARIES = [
    (
        run_of(HIGHER),
        "`lm loss` is higher than in `a.json`: +3.0% on average and at the end."
        " It differs from step 1: data, initialisation or the model.",
    ),
    (
        run_of([0] * 20 + [-0.04] * 20),
        "`lm loss` is lower than in `a.json`: -2.0% on average, -4.0% at the end."
        " It is equal at first, and differs from step 21.",
    ),
    (run_of(with_step(HIGHER, 1, 0)), "Step 1 is equal: the backward pass or the optimiser."),
    (run_of(with_step(HIGHER, 1, 0.0009)), "Step 1 is within 0.1%"),
    (run_of(with_step(HIGHER, 1, 0.0011)), "It differs from step 1"),
    (run_of(with_step(HIGHER, 9, 0.18)), "at the end, and +18.0% at the worst step."),
    (run_of(with_step(HIGHER, 9, 0.16)), "+3.0% at the end. It differs"),
    (run_of(with_step(LOWER, 9, 0.025)), "-3.0% at the end, but 2.5% worse at one step."),
    (run_of(SPREAD), "at most 0.1% in `lm loss`, and under 0.01% on average and at the end."),
    (run_of([0.0005] * 40), "at most 0.05% in `lm loss`, +0.05% on average and at the end."),
    (run_of(HIGHER, memory=[0.2] * 40), f"There is also a regression of `{PEAK}`: +20.0%."),
    (run_of(LOWER, zeros=[1] * 40), "`lm loss` is lower"),
    (run_of(LOWER, zeros=[1] * 40), "There is also a regression of `num-zeros`: +100.0%."),
    (run_of(HIGHER, zeros=FLAT[:39]), "a regression of `lm loss`: +3.0% on average."),
]


@pytest.mark.parametrize(("run", "words"), SUMMARIES, ids=[words for _, words in SUMMARIES])
def test_a_summary_says_how_much_and_from_where(trees, run, words):
    [finding] = trees({"a": run})
    assert words in finding["summary"]


def test_a_curve_that_starts_late_does_not_blame_the_data(trees):
    golden, run = (series({LOSS: {100: loss, 200: loss}}) for loss in (2.5, 2.6))
    assert trees({"a": run}, golden)[0]["summary"].endswith("It fails from step 100.")


def test_a_table_is_summed_up_over_its_rows(trees):
    def table(*latencies):
        return json.dumps({f"batch_{n}": {"latency_ms": ms} for n, ms in enumerate(latencies)})

    [finding] = trees({"a": table(11, 13, 10)}, table(10, 10, 10))
    assert finding["summary"] == "`latency_ms` is higher in 2 rows of `a.json`: +10.0% to +30.0%."


def test_the_gravest_come_first_and_a_chaotic_metric_last(trees):
    runs = {
        "a-zeros": run_of(zeros=[1] * 40),
        "b-jitter": run_of(SPREAD),
        "c-lower": run_of(LOWER),
        "d-short-zeros-and-higher": run_of(HIGHER, zeros=FLAT[:39]),
        "e-memory": run_of(memory=[0.5] * 40),
        "f-higher": run_of(HIGHER),
        "g-short": run_of(FLAT[:20]),
    }
    assert names(trees(runs)) == [[name] for name in reversed(runs)]


@pytest.mark.parametrize(
    ("usual", "far", "others", "alone"),
    [
        (0.01, 0.21, 3, True),
        (0.01, 0.19, 3, False),
        (0.03, 0.31, 3, True),
        (0.03, 0.29, 3, False),
        (0.01, 0.5, 2, False),
    ],
)
def test_an_outlier_stands_alone(trees, usual, far, others, alone):
    runs = {f"t{n}": run_of([usual] * 40) for n in range(others)}
    assert (names(trees(runs | {"z": run_of([far] * 40)}))[0] == ["z"]) == alone


@pytest.mark.parametrize(("far", "findings"), [(3, 4), (4, 1)])
def test_many_outliers_are_none(trees, far, findings):
    runs = {f"t{n}": run_of([0.5 if n < far else 0.01] * 40) for n in range(10)}
    assert len(trees(runs)) == findings


ROWS = {
    "fell": (with_step([-0.09] * 40, 1, 0.001), "-9.0%", "improved past the limit"),
    "dip": (with_step(FLAT, 9, -0.03), "-3.0%", "changed"),
    "fell, with a spike": (with_step([-0.09] * 40, 9, 0.9), "+90.0%", "regressed"),
    "rounding": ([0.00004] * 40, "+0.004%", "differs by rounding"),
    "short": (FLAT[:20], "", "short"),
}


@pytest.mark.parametrize(("loss", "change", "verb"), ROWS.values(), ids=ROWS)
def test_a_rows_words_fit_its_numbers(trees, loss, change, verb):
    _, row = trees({"a": run_of(loss)}, form="markdown").rows[:2]
    assert (row[3].partition(" (worst")[0], row[5][: len(verb)]) == (change, verb)


def test_a_short_run_shows_no_change_of_value(trees):
    assert trees({"a": run_of(FLAT[:20])}, form="markdown").rows[1][2] == "8.3"


def test_a_loss_that_regressed_is_shown_before_a_short_chaotic_metric(trees):
    assert trees({"a": run_of(HIGHER, zeros=FLAT[:39])}, form="markdown").rows[1][1] == LOSS


def test_a_short_run_is_told_of_allow_shrink(trees):
    assert "--allow-shrink" in trees({"a": run_of(FLAT[:20])}, form="markdown").in_view


def test_changed_tokens_are_told_by_their_place_and_not_by_a_checksum(trees):
    def inference(*tokens):
        return json.dumps({"0": {"generated_tokens": tokens, "generated_text": str(tokens)}})

    page = trees({"a": inference(5, 9)}, inference(5, 6), config="", form="markdown")
    assert "It fails from token 2." in page.in_view
    assert [row[2] for row in page.rows if "generated" in row[1]] == ["6 → 9", ""]


def test_a_sentence_for_many_rows_has_their_numbers(trees):
    runs = dict.fromkeys("abcde", run_of(ROWS["fell"][0]))
    config = f"metrics: {{{LOSS}: {{rtol: 0, two_sided: true, gate: false}}}}"
    assert "in 5 jobs: -9.0%." in trees(runs, config=config, form="markdown").in_view


def test_a_name_with_an_escaped_bar_prints_as_it_is(trees):
    assert trees({r"a\|b": run_of(HIGHER)}, form="markdown").rows[1][0] == r"a\|b.json"


@pytest.mark.parametrize(("failures", "shown"), [(12, 12), (13, 3)])
def test_few_rows_all_show(trees, failures, shown):
    page = trees({f"t{n}": run_of(HIGHER) for n in range(failures)}, form="markdown")
    assert page.in_view.count("regressed from") == shown


def test_many_failures_fit_on_a_screen_and_folds_say_what_they_hold(trees):
    kinds = [HIGHER, LOWER, SPREAD, FLAT[:20], with_step(HIGHER, 1, 0), with_step(FLAT, 9, 0.03)]
    runs = {f"{'long_' * 15}{n}": run_of(kinds[n % 6], memory=[0.02] * 40) for n in range(126)}
    config = f"metrics: {{{LOSS}: {{rtol: 0, two_sided: true}}}}"
    shown = trees(runs, config=config, form="markdown").in_view
    assert len(shown) < 4000
    assert f"{PEAK} in 126 checks: +2.0%." in shown


@pytest.fixture
def shared(trees, tmp_path):
    def of(tests, failing, setting, platforms=("h100",)):
        runs = {}
        for n in range(tests):
            write(tmp_path, {f"old/t{n}/test.yml": json.dumps({"--layers": 2} | setting(n))})
            runs |= {f"t{n}/{gpu}": run_of(HIGHER if n < failing else FLAT) for gpu in platforms}
        [finding] = trees(runs, config=EXACT + "test_config: {file: test.yml}")
        return finding["shared"]

    return of


@pytest.mark.parametrize(("tests", "expected"), [(21, ["--experts"]), (20, [])])
def test_a_setting_is_named_only_beyond_chance(shared, tests, expected):
    """Two settings could have picked 2 of 21 tests, which can be done in 210 ways."""
    assert shared(tests, 2, lambda n: {"--experts": 8} if n < 2 else {}) == expected


@pytest.mark.parametrize(("tests", "expected"), [(29, ["--experts"]), (28, [])])
def test_each_finding_is_another_chance_to_be_lucky(trees, tmp_path, tests, expected):
    write(tmp_path, {f"old/t{n}/test.yml": "--experts: 8" for n in range(2)})
    runs = {f"t{n}/a": run_of(HIGHER if n < 2 else FLAT) for n in range(tests)}
    findings = trees(runs | {"z/a": run_of(LOWER)}, config=EXACT + "test_config: {file: test.yml}")
    assert findings[0]["shared"] == expected


def test_a_value_is_named_if_all_have_the_key(shared):
    assert shared(16, 5, lambda n: {"--tp": 2 if n < 5 else 1}) == ["--tp=2"]


def test_a_setting_that_a_passing_test_has_is_not(shared):
    assert shared(16, 5, lambda n: {"--tp": 2 if n < 6 else 1}) == []


def test_one_test_on_several_platforms_is_one_piece_of_evidence(shared):
    assert shared(8, 1, lambda n: {"--seed": n}, platforms="abcd") == []


def test_a_stage_is_named_although_the_resume_checks_in_it_pass(make_team):
    goldens = {f"golden/train-{n}.json": training() for n in range(12)}
    team = make_team(goldens | {".mrbot.yml": CONFIG.replace('"}\n', '", resume: true}\n')})
    pipeline = team.mr.pipeline()
    for n in range(12):
        run = training(loss=1.2 if n < 5 else 1)
        job = pipeline.start(f"train-{n}", "moe" if n < 5 else "gpt")
        job.end({"metrics.json": run, "metrics_2nd.json": run})
    [finding] = team.run(pipeline, "--dry-run").report["findings"]
    assert finding["shared"] == ["stage=moe"]
