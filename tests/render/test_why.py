"""What a report says beside the numbers: creep, what else differs, conflicts and the patch."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest

from bot.model import Check, MetricResult, Report
from bot.model.report import Creep, Difference
from bot.render import account, markdown, output, page, terminal
from tests.render.test_render import failing, report_of
from tests.support import Rendered

ODD = "<b>@all ``` | \n/merge \x1b[2J"


def in_view(report):
    return re.sub(r"(?s)<details>.*?</details>", "", markdown.comment(report))


def everywhere(report):
    """The comment, the terminal's text and the page, in which odd text has stayed text."""
    comment, text, html = markdown.comment(report), terminal.as_text(report), page.html(report)
    assert "b" not in Rendered(comment).tags and "@all" not in Rendered(comment).outside_code
    assert "\n/merge" not in comment and "\x1b" not in text + html and "<b>@" not in html
    return comment, " ".join(text.split()), html


@pytest.mark.parametrize("jobs", [1, 40])
def test_creep_is_in_view_even_if_its_row_is_folded(jobs):
    checks = [failing(f"job{n:02}") for n in range(jobs)]
    checks[-1].metrics[0].creep = Creep(5, "abc", 1.34, datetime(2020, 3, 9, tzinfo=UTC))
    said = "+100.0% here, +134.0% over 5 refreshes since March 2020"
    for report in (report_of(checks), Report(golden_changes=checks)):
        assert in_view(report).count(said) == 1
        assert all("134.0%" in text for text in everywhere(report))


def test_what_else_differs_is_folded_under_its_finding():
    report = report_of([failing("a")])
    differences = [Difference("torch", "2.9", "2.10"), Difference(ODD, None, ODD)]
    report = replace(report, findings=[replace(report.findings[0], differences=differences)])
    comment, text, html = everywhere(report)
    assert ["torch", "2.9", "2.10"] in Rendered(comment).rows and "torch" not in in_view(report)
    assert "torch: 2.9 → 2.10" in text and "not set →" in html


def test_a_conflict_is_no_pass_anywhere():
    passing = Check("a", status="pass", metrics=[MetricResult("loss", compared=1)])
    report = Report([passing], conflicts=["golden/a.json"], conflict_commands=["git fetch", ODD])
    for text in everywhere(report):
        assert "so this report is no pass" in text and "git fetch" in text
    assert "match" not in account.title(report) and not account.is_clean(report)
    assert "````shell\ngit fetch\n" in in_view(report)
    assert ElementTree.fromstring(output.junit(report)).find("testsuite").get("errors") == "1"


@pytest.mark.parametrize("refreshable", [True, False])
def test_the_patch_is_offered_beside_a_refresh(refreshable):
    patch = {"patch_url": "https://g.test/refresh.patch", "patch_command": f"git apply {ODD}"}
    report = report_of([failing("a", refreshable=refreshable)], command="/refresh-golden", **patch)
    for text in everywhere(report):
        assert ("https://g.test/refresh.patch" in text) == ("git apply" in text) == refreshable
