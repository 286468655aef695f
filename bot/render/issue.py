"""Write the issue of a watched branch, and its notes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bot.model import Check, Report
from bot.model.watch import FailingPipeline, Span
from bot.render import escape, markdown, sections
from bot.render.lines import Line, lines_of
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

    @property
    def refreshable(self) -> bool:
        return any(check.refreshable for check in self._failing)

    @property
    def also_taken(self) -> list[Line]:
        """These are the new and the better metrics of failing checks. No finding shows them."""
        lines = lines_of(check for check in self._failing if check.refreshable)
        return [line for line in lines if line.result.needs_refresh and not line.result.failed]

    @property
    def _failing(self) -> list[Check]:
        return [check for check in self.report.checks if check.status in ("fail", "error")]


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


def news(branch: str, names: Sequence[str]) -> str:
    said = f"❌ A new failure on `{branch}`, in {count(len(names), 'check')}: {listed(names, 10)}."
    return f"{escape.text(said)} The description has the findings."


def recovered(branch: str) -> str:
    return escape.text(f"✅ Nothing fails on `{branch}` any more.")
