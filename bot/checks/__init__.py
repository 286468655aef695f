"""One golden against one run. Files on disk and pipelines both come through here."""

from bot.checks.comparison import Comparison, compare, failed, read_golden, wanted
from bot.checks.resume import NO_SECOND_RUN, compare_resume
from bot.checks.versions import compare_versions

__all__ = [
    "NO_SECOND_RUN",
    "Comparison",
    "compare",
    "compare_resume",
    "compare_versions",
    "failed",
    "read_golden",
    "wanted",
]
