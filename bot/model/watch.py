"""What the issue of a watched branch says."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bot.model.report import PipelineInfo, Report


class Began(NamedTuple):
    """Two pipelines' ids. The last good one is 0 if none is known."""

    last_good: int
    first_bad: int


class Suspect(NamedTuple):
    """A merge request, or a commit that was pushed without one."""

    title: str
    url: str
    number: int | None = None
    author: str = ""  # a username


@dataclass
class Span:
    """The pipelines between which some checks began to fail."""

    last_good: PipelineInfo | None  # None if no passing run is in reach
    first_bad: PipelineInfo
    checks: list[str] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)  # newest first
    remark: str | None = None  # why the suspects are not all listed


@dataclass
class FailingPipeline:
    """A pipeline in which some job's newest result on the branch fails, or that has a gap."""

    report: Report
    spans: list[Span] = field(default_factory=list)
