"""Two versions of one golden, the new one judged as if it were a run."""

from dataclasses import replace

from bot.checks.comparison import compare, read_golden
from bot.compare import Subject, report_of
from bot.compare.conclusion import UNGATED
from bot.config import Config, Suite
from bot.errors import ConfigError
from bot.model import Check, Run
from bot.model.rules import Layer
from bot.readers import ReadOptions, Source

_NOTHING_REQUIRED: Layer = {"*": {"required": False}}


def compare_versions(
    path: str,
    old: bytes | None,
    new: bytes | None,
    config: Config,
    suite: Suite | None,
    test_config: bytes | None,
) -> Check:
    notes = []
    try:
        settings = config.settings(suite, None, test_config)
    except ConfigError as error:
        notes.append(str(error))
        settings = config.settings(suite)
    rules = replace(settings.rules, config=(*settings.rules.config, _NOTHING_REQUIRED))
    settings = replace(settings, rules=rules)

    def read_new(options: ReadOptions) -> Run:
        return read_golden([Source.of(path, new or b"")], settings, config.limits)

    subject, before = Subject(path, golden=path), [Source.of(path, old or b"")]
    evidence = compare(subject, before, read_new, settings, config.limits).evidence
    evidence.notes = notes + evidence.notes
    evidence.why_no_refresh = "it is a golden already"
    evidence.unchecked = []  # the pipeline's own checks account for its goldens
    if new is None:
        evidence.failure = "The golden is deleted."
    if evidence.no_golden:
        evidence.no_golden = "The golden is new."
    [check] = report_of([evidence]).checks  # with its signals, so that a leak is still called one
    check.notes = [note for note in check.notes if note != UNGATED]
    return check
