"""One golden against one run. Files on disk and pipelines both come through here."""

from bot.checks.comparison import (
    NO_SECOND_RUN,
    Comparison,
    compare,
    compare_versions,
    failed,
    read_golden,
    resume_check,
)

__all__ = [
    "NO_SECOND_RUN",
    "Comparison",
    "compare",
    "compare_versions",
    "failed",
    "read_golden",
    "resume_check",
]
