"""Write the issue of a watched branch, and its notes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bot.model import Check, Report
from bot.model.watch import FailingPipeline, Span
from bot.render import escape, markdown, sections
from bot.render.templates import environment
from bot.text import count, listed


class PipelineView(NamedTuple):
    report: Report
    sections: sections.Sections
    headline: str
    spans: list[Span]
    images: Mapping[int, str]

    def spans_of(self, names: Sequence[str]) -> list[Span]:
        return [span for span in self.spans if not set(span.checks).isdisjoint(names)]

    @property
    def errors(self) -> list[str]:
        return [check.name for check in self.report.checks if check.status == "error"]


def title(branch: str, name: str | None) -> str:
    return f"Metrics differ from their goldens on {escape.in_a_title(branch)}" + (
        f": {name}" if name else ""
    )


def description(
    branch: str, failing: Sequence[FailingPipeline], images: Sequence[Mapping[int, str]]
) -> str:
    views = [
        PipelineView(
            each.report,
            sections.sort_out(each.report),
            sections.headline(each.report),
            each.spans,
            its,
        )
        for each, its in zip(failing, images, strict=True)
    ]
    template = environment().get_template("issue.md.j2")
    return markdown.fitted(template, {"branch": branch, "pipelines": views})


def news(branch: str, checks: Sequence[Check]) -> str:
    names = list(dict.fromkeys(check.name for check in checks))
    said = f"❌ A new failure on `{branch}`, in {count(len(names), 'check')}: {listed(names, 10)}."
    return f"{escape.text(said)} The description has the findings."


def recovered(branch: str) -> str:
    return escape.text(f"✅ Nothing fails on `{branch}` any more.")
