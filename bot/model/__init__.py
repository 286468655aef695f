"""The words that every layer shares. No I/O."""

from bot.model.defaults import default_rule
from bot.model.metrics import SCALAR, Key, Metric, Row, Run, Unchecked
from bot.model.report import Check, Coverage, Curve, Finding, MetricResult, PipelineInfo, Report
from bot.model.rule import Misses, Rule, RuleKeys, Window
from bot.model.rules import Rules

__all__ = [
    "SCALAR",
    "Check",
    "Coverage",
    "Curve",
    "Finding",
    "Key",
    "Metric",
    "MetricResult",
    "Misses",
    "PipelineInfo",
    "Report",
    "Row",
    "Rule",
    "RuleKeys",
    "Rules",
    "Run",
    "Unchecked",
    "Window",
    "default_rule",
]
