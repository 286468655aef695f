"""Read a golden and a run, two runs of a job, or two versions of a golden, and compare them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot import patterns, readers, secrets
from bot.config import Config, Settings, Suite
from bot.errors import ConfigError, ReadError
from bot.judge.broken import why_broken, why_not_compared
from bot.judge.changes import Scope, changes
from bot.judge.check import UNGATED, Evidence, Subject, conclude, conclude_all
from bot.judge.metrics import circumstances, unchecked
from bot.judge.metrics.pairing import Judged
from bot.judge.metrics.runs import compare_resumed, compare_runs
from bot.limits import Limits
from bot.model import Check, Rules, Run
from bot.model.rules import Layer, loosely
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
    reported: Check | None = None

    @property
    def subject(self) -> Subject:
        return self.evidence.subject

    @property
    def check(self) -> Check:
        return self.reported or conclude(self.evidence)

    def as_reported(self, check: Check) -> "Comparison":
        """Take the report's results, which know of the other jobs and the other runs."""
        final = iter(check.metrics)
        judged = [(pair, [next(final) for _ in results]) for pair, results in self.judged]
        return replace(self, judged=judged, reported=check)

    def why_broken(self, scope: Scope) -> str | None:
        """Say why the run may not become a golden, or return None if it may."""
        if self.run.broken:
            return self.run.broken[0].rstrip(".")
        if failure := circumstances.new_failure(self.seen, self.run, self.judged):
            return failure.rstrip(".")
        if not scope.every_difference and (less := circumstances.less_work(self.seen, self.run)):
            return less.rstrip(".")
        if reason := why_not_compared(self.evidence, self.judged):
            return reason
        reason = why_broken(self.judged, self.seen, self.run, scope, self.evidence.job_failed)
        if not reason and self.evidence.must_be_named and not (scope.names_jobs or scope.picked):
            return "the job failed, so its run becomes a first golden only if the command names it"
        return reason


@dataclass(frozen=True)
class _NotIgnored:
    """Unlike a lambda it equals its like, which lets the cache of runs find what was read."""

    rules: Rules = field(hash=False)

    def __call__(self, tag: str) -> bool:
        return not self.rules.for_metric(tag).ignore


def wanted(rules: Rules, golden: Run | None = None) -> Wanted:
    """Ask for every tag that is not ignored.

    Of Megatron-LM's, ask for what the golden or a rule names, and with no golden for the usual.
    """
    asked = [loosely(name) for name in (*rules.named(), *rules.aliases().values())]
    names = {loosely(metric.name) for metric in golden.metrics.values()} if golden else set()
    globs = tuple(filter(patterns.is_glob, asked))
    return Wanted(
        frozenset(names.union(asked)),
        globs,
        defaults=not names,
        others=None if rules.of_preset else _NotIgnored(rules),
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


def compare_with_golden(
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
        return unreadable(subject, f"The golden cannot be read: {error}")
    options = ReadOptions(
        settings.format, settings.keys, golden.keys, wanted(settings.rules, golden), limits
    )
    options = replace(options, select=settings.select)
    try:
        run = read_run(replace(options, must_select=True))
        run = plain_reading.fitting(golden, run, options)
        golden, run, options = plain_reading.by_ids(golden, run, options)
    except ReadError as error:
        return unreadable(subject, str(error))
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
        return unreadable(subject, str(error))
    seen = golden
    if settings.prefix:
        seen, run = _rows_under(golden, settings.prefix), _prefixed(run, settings.prefix)
    rules = settings.rules_over_format if golden.own_rules or run.own_rules else settings.rules
    evidence, judged = compare_runs(subject, seen, run, rules)
    comparison = Comparison(evidence, options, golden, seen, run, judged, settings.prefix)
    evidence.notes += unchecked.note_on_extra_tags(judged, run, rules)
    evidence.settings = secrets.hide_values(settings.of_test)
    evidence.why_no_refresh = comparison.why_broken(Scope())
    if not evidence.why_no_refresh and any(m.needs_refresh for m in evidence.metrics):
        evidence.would_change = bool(changes(judged, seen, Scope()))
    return comparison


def unreadable(subject: Subject, problem: str) -> Comparison:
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


NO_SECOND_RUN = (
    "There is no second run. It is looked for as `_2nd.json` beside the results, as folders"
    " `run_1` and `run_2` of event files, and as two event files in one folder."
)
# With no golden to name them, these are compared beside whatever the rules name.
_ALWAYS_RESUMED: Layer = {"*loss": {}, "mem-allocated-bytes": {}, "mem-max-allocated-bytes": {}}


def compare_resume(
    first: Subject,
    read_both: Callable[[ReadOptions], tuple[Run, Run] | None],
    settings: Settings,
    limits: Limits,
) -> Evidence:
    subject = Subject(f"{first.name} (resume)", first.job, url=first.url)
    rules = replace(settings.rules, preset=(*settings.rules.preset, _ALWAYS_RESUMED))
    options = ReadOptions(settings.format, settings.keys, (), wanted(rules), limits)
    try:
        both = read_both(options)
    except ReadError as error:
        return Evidence(subject, error=str(error))
    if both is None:
        return Evidence(subject, error=NO_SECOND_RUN)
    evidence = compare_resumed(subject, *both, rules)
    evidence.rules = settings.rules  # nobody wrote the others
    evidence.settings = secrets.hide_values(settings.of_test)
    evidence.why_no_refresh = "a resume check has no golden"
    return evidence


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
    evidence = compare_with_golden(subject, before, read_new, settings, config.limits).evidence
    evidence.notes = notes + evidence.notes
    evidence.why_no_refresh = "it is a golden already"
    evidence.unchecked = []  # the pipeline's own checks account for its goldens
    if new is None:
        evidence.failure = "The golden is deleted."
    if evidence.no_golden:
        evidence.no_golden = "The golden is new."
    [check] = conclude_all([evidence]).checks  # with its signals, so that a leak is called one
    return replace(check, notes=[note for note in check.notes if note != UNGATED])
