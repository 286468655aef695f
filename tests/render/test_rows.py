"""A row says which numbers it shows, and a large report stays small."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

import bot
from bot.model import Check, MetricResult, Report
from bot.render import markdown, output, page, terminal
from bot.render.lines import Line
from tests.render.test_render import failing, report_of
from tests.support import LOSS, PEAK, TIME, series, training, write

STEPS = range(1, 51)


def compared(name, golden, run):
    sides = [series({name: {step: side(step) for step in STEPS}}) for side in (golden, run)]
    write(".", {"g.json": sides[0], "r.json": sides[1]})
    return bot.compare_files("g.json", "r.json")


def line_of(*sides):
    [check] = compared(*sides).checks
    return Line(check, check.metrics[0])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "change"),
    [(LOSS, "+50.0% (worst, step 50)"), (TIME, "+27.5% (median)"), (PEAK, "+50.0% (peak)")],
)
def test_a_change_says_which_number_it_is_of(name, change):
    line = line_of(name, lambda _: 2.0**30, lambda step: 2**30 * (1 + step / 100))
    assert (line.change_with_basis, line.trend) == (change, "worse")


def test_an_improvement_does_not_point_at_its_one_slow_step():
    line = line_of(TIME, lambda _: 0.5, lambda step: 0.9 if step == 48 else 0.3)
    assert (line.detail, line.trend) == ("improved", "better")
    assert (line.result.first_step, line.result.misses) == (None, 0)


@pytest.mark.parametrize("first", [1, 7])
def test_a_nan_stands_beside_the_goldens_value_at_its_step(first):
    line = line_of(LOSS, lambda step: 99 - step, lambda step: math.nan if step >= first else 1)
    assert line.values == f"{99 - first} → NaN"


def test_a_lone_job_is_not_beyond_other_jobs():
    assert line_of(TIME, lambda _: 0.5, lambda _: 0.54).detail.endswith("its noise explains")


def test_a_job_among_others_is_set_against_them():
    runs = {f"{n}.json": 0.51 if n else 0.54 for n in range(6)}
    for folder, times in (("g", dict.fromkeys(runs, 0.5)), ("r", runs)):
        write(folder, {name: series({TIME: dict.fromkeys(STEPS, t)}) for name, t in times.items()})
    assert "+5.9% beyond the other jobs" in markdown.comment(bot.compare_files("g", "r"))


@pytest.mark.parametrize(
    ("on_target", "said"),
    [
        (1.6, "; +25.0% from the target branch's 1.6"),
        (2, "; the same on the target branch"),
        (1, ""),
        (1.00001, ""),
        (math.nan, ""),
    ],
)
def test_a_row_sets_the_run_against_a_target_that_has_left_the_golden(on_target, said):
    check = failing("a")
    assert Line(check, replace(check.metrics[0], on_target=on_target)).detail == f"changed{said}"


def test_a_tip_is_given_once_and_what_a_command_takes_each_time():
    report = report_of([failing("a")])
    advice = "If it is meant to vary, give `a. b` an `rtol`. Accepting it takes a reason."
    report = replace(report, findings=[replace(report.findings[0], advice=advice)] * 2)
    for text in (markdown.comment(report), terminal.as_text(report)):
        assert (text.count("rtol"), text.count("Accepting it takes a reason.")) == (1, 2)


def test_a_table_fits_a_log_and_breaks_no_name():
    names = [f"tests/{'long_' * 18}{n}/golden.json" for n in range(3)]
    text = terminal.as_text(report_of([failing(name, "a metric " * 8) for name in names]))
    table = text[text.index("Golden → new") :].splitlines()
    assert max(map(len, table)) <= 120 and all(name in "\n".join(table) for name in names)


def test_float32_rounding_is_not_where_a_curve_first_differs():
    line = line_of(LOSS, lambda _: 2.12346, lambda step: 2.1234562 if step < 30 else 2.12356)
    assert page.chart(line.result)["marks"][0] == (30, "first differs")


def data_of(report):
    return json.loads(page.html(report).partition('id="data">')[2].partition("</script>")[0])


def test_the_page_keeps_the_worst_of_very_many_passing_rows_and_says_so():
    ranks = [
        MetricResult("m", f"tp2/{n}", "within", golden=1, actual=1 + n / 1e6, change=n / 1e6)
        for n in range(1, 5001)
    ]
    report = Report([Check("a", status="pass", metrics=ranks), failing("b")])
    rows = data_of(report)["rows"]
    assert len(rows) == 3002 and [row["metric"] for row in rows[:2]] == [LOSS, "m [tp2/5000]"]
    assert rows[-1]["detail"].startswith("2,000 more rows left out")


def test_the_page_of_very_many_failures_says_what_it_leaves_out(monkeypatch):
    monkeypatch.setattr(page, "_MOST_FAILING", 20)
    check = replace(failing("a"), metrics=[failing("a", f"m{n}").metrics[0] for n in range(25)])
    rows = data_of(report_of([check]))["rows"]
    assert len(rows) == 21 and rows[-1]["detail"].startswith("5 more rows left out")


def test_the_page_says_a_shared_start_of_names_once():
    report = report_of([failing(f"tests/functional/gpt_{n}/golden.json") for n in "ab"])
    assert [check["start"] for check in data_of(report)["checks"]] == ["tests/functional/"] * 2
    assert "lm loss in gpt_a/golden.json and 1 more</option>" in page.html(report)


def test_the_json_file_is_the_report():
    report = compared(LOSS, lambda _: 2.0, lambda step: math.nan if step == 9 else 3.0)
    output.write_folder(Path("out"), report)
    assert json.loads(Path("out/report.json").read_text()) == report.to_dict()


@pytest.mark.parametrize(("option", "holds"), [(" --dry-run", "would hold"), ("", "now holds")])
def test_only_a_real_refresh_says_that_the_golden_holds_a_bug(team, option, holds):
    runs = {"train-a": training(loss=1.08)}
    team.on_main(runs)
    team.run(team.pipeline(runs))
    command = team.say(f"/refresh-golden{option}")
    team.poll()
    assert f"the golden {holds} it" in team.replies(command)[0]
