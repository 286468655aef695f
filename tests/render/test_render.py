"""The comment and the files of `--output`."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from prometheus_client.openmetrics.parser import text_string_to_metric_families

import bot
from bot import numbers
from bot.judge.findings import findings_of
from bot.model import Check, MetricResult, Report
from bot.render import markdown, output, plots, terminal
from tests.samples import SAMPLES
from tests.support import LOSS, PEAK, TIME, Rendered, curves, series, training, write

_PIECES = [
    *"|`\\*_[]()<>!\n\r$:",
    "@all",
    "#1",
    "<b>",
    "\n/merge",
    "-->",
    "https://x.test",
    "\x1b[2J",
    "a",
]


def failing(name, metric=LOSS, **more):
    result = MetricResult(metric, status="regressed", passed=False, golden=1, actual=2, change=1)
    return Check(name, status="fail", cause="regression", metrics=[result], **more)


def report_of(checks, **more):
    return Report(checks, findings=findings_of(checks), **more)


@given(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=8).map("".join))
@example("a\\|b")
def test_names_stay_text(name):
    broken = Check(f"{name}2", status="error", problem=f"`{name}` is cut off.")
    report = report_of([failing(name, name, url="https://g.test/1"), broken], not_run=[name])
    text = markdown.comment(report)
    page = Rendered(text)
    assert [len(row) for row in page.rows] == [6, 6] and page.rows[1][2] == "1 → 2"
    assert not page.tags & {"b", "em", "img", "del"} and "\n/" not in text
    unescaped = Rendered(text.replace("\\@", "").replace("\\#", "")).outside_code
    assert "@all" not in unescaped and "#1" not in unescaped
    assert "\x1b" not in terminal.as_text(report)
    assert len(ElementTree.fromstring(output.junit(report)).findall(".//testcase")) == 3
    [family] = text_string_to_metric_families(output.metrics(report))
    assert [sample.value for sample in family.samples] == [2]


@given(
    st.floats(allow_nan=False),
    st.floats(allow_nan=False),
    st.sampled_from([None, "bytes", "ns", "s"]),
)
@example(2.0**31, 2.0**31 + 1, "bytes")
def test_two_different_numbers_never_print_the_same(old, new, unit):
    assert len(set(numbers.amounts([old, new], unit))) == len({old, new})


def test_failures_come_worst_first_with_where_they_began(compare):
    run = curves(memory=1.08)
    run[LOSS] |= {45: 11.0, 50: 10.5}
    rows = Rendered(compare(training(), series(run), "--format=markdown").out).rows
    assert [row[1] for row in rows[1:]] == [LOSS, PEAK]
    assert rows[1][5] == "regressed from step 45 (2 of 11) ▁▁▁▁▁▁▁▁▁██"


def test_passing_rows_go_first_and_what_is_left_out_is_counted():
    passing = [
        Check(f"{'long-name-' * 9}{i}", status="pass", metrics=[MetricResult(LOSS)])
        for i in range(1500)
    ]
    text = markdown.comment(report_of([*passing, *(failing(f"bad-{i}") for i in range(100))]))
    assert len(text) < 64_000 and all(f"`bad-{i}`" in text for i in range(100))
    assert "1,200 more rows left out" in text and "--output" in text


def test_the_comment_always_fits_gitlab():
    checks = [failing(f"{'x' * 190}{i}", "m" * 190) for i in range(4000)]
    text = markdown.comment(report_of(checks))
    assert 64_000 < len(text) < 1_000_000 and "left out" in text


@pytest.mark.parametrize(
    ("sample", "kind"), [("tsv", "curve"), ("ranks", "ranks"), ("mlperf records", "percentiles")]
)
def test_each_kind_of_result_gets_its_kind_of_plot(sample, kind):
    write(".", {"golden": SAMPLES[sample].text(), "run $\\x$": SAMPLES[sample].text(60.5)})
    report = bot.compare_files("golden", "run $\\x$")
    report = report_of([replace(report.checks[0], name="$\\nonsense$")])
    [plot] = plots.for_findings(report).values()
    assert plot.kind == kind and plot.png().startswith(b"\x89PNG")


def test_the_widgets_files(mrbot):
    write("g", {"good.json": training(), "bad.json": training(), "lost.json": training()})
    write("r", {"good.json": training(), "bad.json": training(memory=2)})
    mrbot("compare", "g", "r", "--output", "out")
    cases = ElementTree.parse("out/junit.xml").findall(".//testcase")
    kinds = {case.get("name"): [child.tag for child in case] for case in cases}
    assert kinds == {"good.json": [], "bad.json": ["failure"], "lost.json": ["error"]}
    line = f'mrbot_value{{check="bad.json",metric="{PEAK}"}} 4294967296.0'
    assert line in Path("out/metrics.txt").read_text().splitlines()


def test_a_long_name_can_wrap_in_its_cell_and_still_reads_whole():
    name = "gpt3_mr_mcore_te_tp2_pp1_resume_torch_dist_multi_dist_optimizer_instances_dgx_a100"
    text = markdown.comment(report_of([failing(name, url="https://g.test/1")]))
    assert Rendered(text).rows[1][0] == name and text.count("<wbr>") == 2


def test_the_warm_up_does_not_flatten_a_sparkline(compare):
    run = curves()
    run[TIME] |= {1: 60.0} | dict.fromkeys(range(25, 51, 5), 1.0)
    assert " ▁▁▁▁██████ " in compare(training(), series(run), "--format=markdown").out


@pytest.mark.parametrize(("last", "gap"), [("NaN", "NaN or infinity"), ('"nan"', "not in the run")])
def test_a_run_that_died_looks_dead_in_its_plot_and_has_no_value_in_the_widget(last, gap):
    write(".", {"golden": '{"loss": [3, 2, 1]}', "run": f'{{"loss": [3, 2, {last}]}}'})
    report = bot.compare_files("golden", "run")
    [plot] = plots.for_findings(report).values()
    assert (plot.x, plot.golden, plot.gap) == ([1, 2, 3], [3, 2, 1], gap) and plot.png()
    assert "loss" not in output.metrics(report)


@pytest.mark.parametrize("name", ["{} percentile latency", "p{}_latency_ms"])
def test_failing_percentiles_share_one_plot(name):
    for side, factor in (("golden", 1), ("run", 2)):
        write(".", {side: json.dumps({name.format(p): p * factor for p in (99.9, 50, 90)})})
    write(".", {".mrbot.yml": 'metrics: {"*": {gate: true}}'})
    [plot] = plots.for_findings(bot.compare_files("golden", "run")).values()
    assert plot.x == ["p50", "p90", "p99.9"]


@pytest.mark.parametrize("verdict", ["### All good\n", "{{ super() }}"])
def test_a_template_with_its_own_verdict_still_says_that_the_report_is_out_of_date(verdict):
    report = report_of(checks=[], out_of_date=["A golden changed on the target branch."])
    source = '{% extends "comment.md.j2" %}{% block verdict %}' + verdict + "{% endblock %}"
    text = markdown.comment(report, template=("own.md.j2", source))
    assert "is not used" not in text
    assert text.count("\n> ⚠️ **Out of date.** A golden changed on the target branch.") == 1


def test_a_template_that_extends_nothing_gets_the_warning_too():
    report = report_of(checks=[], out_of_date=["A golden changed."])
    text = markdown.comment(report, template=("own.md.j2", "All good"))
    assert text == "> ⚠️ **Out of date.** A golden changed.\n\nAll good"
