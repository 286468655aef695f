"""Read a golden and a run, and compare them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot import patterns, readers, secrets
from bot.checks.broken import why_broken, why_not_compared
from bot.checks.changes import Scope, changes
from bot.compare import Evidence, Judged, Subject, compare_runs, conclude
from bot.config import Settings
from bot.errors import ReadError
from bot.limits import Limits
from bot.model import Check, Rules, Run
from bot.model.rules import loosely
from bot.readers import ReadOptions, Source, Wanted, plain_reading, units


@dataclass
class Comparison:
    """The evidence of a check, with what a refresh needs."""

    evidence: Evidence
    options: ReadOptions = field(default_factory=ReadOptions)
    golden: Run = field(default_factory=Run)  # the whole file
    seen: Run = field(default_factory=Run)  # the rows of it that this job answers for
    run: Run = field(default_factory=Run)
    judged: Judged = field(default_factory=list)
    prefix: str | None = None

    @property
    def subject(self) -> Subject:
        return self.evidence.subject

    @property
    def check(self) -> Check:
        return conclude(self.evidence)

    def why_broken(self, scope: Scope) -> str | None:
        """Say why the run may not become a golden, or return None if it may."""
        if self.run.broken:
            return self.run.broken[0].rstrip(".")
        if reason := why_not_compared(self.evidence, self.judged):
            return reason
        return why_broken(self.judged, self.seen, self.run, scope, self.evidence.job_failed)


def wanted(rules: Rules, golden: Run | None = None) -> Wanted:
    """Ask for what the golden or a rule names; with no golden, also for the usual metrics."""
    asked = [loosely(name) for name in (*rules.named(), *rules.aliases().values())]
    names = {loosely(metric.name) for metric in golden.metrics.values()} if golden else set()
    globs = tuple(filter(patterns.is_glob, asked))
    return Wanted(
        frozenset(names.union(asked)),
        globs,
        defaults=not names,
        in_rules=tuple(asked),
        with_own_rule=tuple(name for name in rules.named() if not rules.for_metric(name).rows),
    )


def read_golden(sources: Sequence[Source], settings: Settings, limits: Limits) -> Run:
    """`format` is about the run. The golden may share it, or be in any other."""
    options = ReadOptions(keys=settings.keys, wanted=wanted(settings.rules), limits=limits)
    options = replace(options, select=settings.select)
    if not sources:
        return Run()
    if settings.format in readers.formats() and not readers.is_step_series(sources, options):
        try:
            return readers.read(sources, replace(options, format=settings.format))
        except ReadError:
            pass
    return readers.read(sources, options)


def compare(
    subject: Subject,
    golden_files: Sequence[Source],
    read_run: Callable[[ReadOptions], Run],
    settings: Settings,
    limits: Limits,
) -> Comparison:
    """A file that cannot be read costs this check alone."""
    try:
        golden = read_golden(golden_files, settings, limits)
    except ReadError as error:
        return failed(subject, f"The golden cannot be read: {error}")
    options = ReadOptions(
        settings.format, settings.keys, golden.keys, wanted(settings.rules, golden), limits
    )
    options = replace(options, select=settings.select)
    try:
        run = read_run(replace(options, must_select=True))
        run = plain_reading.fitting(golden, run, options)
    except ReadError as error:
        return failed(subject, str(error))
    if set(run.keys) > set(golden.keys) and golden.content is not None:
        # A new row can take one more column to tell the rows apart, in the golden too.
        wider = replace(options, likely_keys=run.keys)
        with suppress(ReadError):
            again = readers.read(golden_files, replace(wider, format=golden.format or None))
            if again.keys == run.keys:
                golden, options = again, wider
    try:
        run = units.in_units_of(golden, run, settings.prefix)
    except ReadError as error:
        return failed(subject, str(error))
    seen = golden
    if settings.prefix:
        seen, run = _rows_under(golden, settings.prefix), _prefixed(run, settings.prefix)
    rules = settings.rules_over_format if golden.own_rules or run.own_rules else settings.rules
    evidence, judged = compare_runs(subject, seen, run, rules)
    comparison = Comparison(evidence, options, golden, seen, run, judged, settings.prefix)
    evidence.settings = secrets.hide_values(settings.of_test)
    evidence.why_no_refresh = comparison.why_broken(Scope())
    if not evidence.why_no_refresh and any(m.needs_refresh for m in evidence.metrics):
        evidence.would_change = bool(changes(judged, seen, Scope()))
    return comparison


def failed(subject: Subject, problem: str) -> Comparison:
    return Comparison(Evidence(subject, error=problem))


def _rows_under(golden: Run, prefix: str) -> Run:
    def own(key: object) -> bool:
        return f"{key}/".startswith(f"{prefix}/")

    metrics = {
        label: replace(metric, values=values)
        for label, metric in golden.metrics.items()
        if (values := {key: value for key, value in metric.values.items() if own(key)})
    }
    return replace(golden, metrics=metrics)


def _prefixed(run: Run, prefix: str) -> Run:
    def under(label: object) -> str:
        return f"{prefix}/{label}".removesuffix("/")

    metrics = {
        label: replace(
            metric, shape="table", values={under(k): v for k, v in metric.values.items()}
        )
        for label, metric in run.metrics.items()
    }
    return replace(run, metrics=metrics, rows={under(k): row for k, row in run.rows.items()})
