"""Golden + run + rules -> results. Pure."""

from bot.compare.runs import Judged, compare_resumed, compare_runs
from bot.compare.signals import add_signals

__all__ = ["Judged", "add_signals", "compare_resumed", "compare_runs"]
