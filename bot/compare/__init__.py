"""From a golden, a run and rules to a check. Everything here is pure."""

from bot.compare.conclusion import conclude, report_of
from bot.compare.evidence import Evidence, Subject
from bot.compare.pairing import Judged
from bot.compare.runs import compare_resumed, compare_runs

__all__ = [
    "Evidence",
    "Judged",
    "Subject",
    "compare_resumed",
    "compare_runs",
    "conclude",
    "report_of",
]
