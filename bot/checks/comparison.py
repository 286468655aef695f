"""Read a golden and a run, and compare them. Files on disk and pipelines both come through here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot import patterns, readers
from bot.checks.changes import Scope, changes, why_broken
from bot.compare import Judged, compare_resumed, compare_runs
from bot.compare.runs import UNGATED
from bot.config import Config, Settings, Suite
from bot.errors import ConfigError, ReadError
from bot.limits import Limits
from bot.model import Check, Rules, Run
from bot.model.rules import Layer, loosely
from bot.readers import ReadOptions, Source, Wanted

NO_SECOND_RUN = (
    "There is no second run. It is looked for as `_2nd.json` beside the results, as folders"
    " `run_1` and `run_2` of event files, and as two event files in one folder."
)
# With no golden to name them, these are compared beside whatever the rules name.
_ALWAYS_RESUMED: Layer = {"*loss": {}, "mem-allocated-bytes": {}, "mem-max-allocated-bytes": {}}


@dataclass
class Comparison:
    """A check, with what a refresh needs."""

    check: Check
    options: ReadOptions = field(default_factory=ReadOptions)
    golden: Run = field(default_factory=Run)  # the whole file
    seen: Run = field(default_factory=Run)  # the rows of it that this job answers for
    run: Run = field(default_factory=Run)
    judged: Judged = field(default_factory=list)
    prefix: str | None = None

    def why_broken(self, scope: Scope) -> str | None:
        if self.check.status == "error" or not self.judged:
            return (self.check.problem or "it was not compared").rstrip(".")
        return why_broken(self.judged, self.seen, self.run, scope)


def wanted(rules: Rules, golden: Run | None = None) -> Wanted:
    """What the golden or a rule names; with no golden, also what picks a default."""
    asked = [loosely(name) for name in (*rules.named(), *rules.aliases().values())]
    names = {loosely(metric.name) for metric in golden.metrics.values()} if golden else set()
    globs = tuple(filter(patterns.is_glob, asked))
    return Wanted(frozenset(names.union(asked)), globs, defaults=not names)


def read_golden(sources: Sequence[Source], settings: Settings, limits: Limits) -> Run:
    """`format` is about the run. The golden may share it, or be in any other."""
    options = ReadOptions(keys=settings.keys, wanted=wanted(settings.rules), limits=limits)
    if not sources:
        return Run()
    if settings.format in readers.formats() and not readers.is_step_series(sources, options):
        try:
            return readers.read(sources, replace(options, format=settings.format))
        except ReadError:
            pass
    return readers.read(sources, options)


def compare(
    check: Check,
    golden_files: Sequence[Source],
    read_run: Callable[[ReadOptions], Run],
    settings: Settings,
    limits: Limits,
) -> Comparison:
    """A file that cannot be read costs this check alone."""
    try:
        golden = read_golden(golden_files, settings, limits)
    except ReadError as error:
        return failed(check, f"The golden cannot be read: {error}")
    options = ReadOptions(
        settings.format, settings.keys, golden.keys, wanted(settings.rules, golden), limits
    )
    try:
        run = read_run(options)
    except ReadError as error:
        return failed(check, str(error))
    if set(run.keys) > set(golden.keys) and golden.content is not None:
        # A new row can take one more column to tell the rows apart, in the golden too.
        wider = replace(options, likely_keys=run.keys)
        with suppress(ReadError):
            again = readers.read(golden_files, replace(wider, format=golden.format or None))
            golden, options = (again, wider) if again.keys == run.keys else (golden, options)
    seen = golden
    if settings.prefix:
        seen, run = _rows_under(golden, settings.prefix), _prefixed(run, settings.prefix)
    rules = settings.rules_over_format if golden.own_rules or run.own_rules else settings.rules
    judged = compare_runs(check, seen, run, rules)
    comparison = Comparison(check, options, golden, seen, run, judged, settings.prefix)
    stale = any(result.failed or result.status == "new" for result in check.metrics)
    check.sound = not comparison.why_broken(Scope())
    check.refreshable = stale and check.sound and bool(changes(judged, seen, Scope()))
    return comparison


def failed(check: Check, problem: str) -> Comparison:
    check.status, check.problem = "error", problem
    return Comparison(check)


def resume_check(
    like: Check,
    read_both: Callable[[ReadOptions], tuple[Run, Run] | None],
    settings: Settings,
    limits: Limits,
) -> Check:
    check = Check(f"{like.name} (resume)", like.job, url=like.url)
    rules = replace(settings.rules, config=(*settings.rules.config, _ALWAYS_RESUMED))
    options = ReadOptions(settings.format, settings.keys, (), wanted(rules), limits)
    try:
        if (both := read_both(options)) is None:
            return failed(check, NO_SECOND_RUN).check
    except ReadError as error:
        return failed(check, str(error)).check
    compare_resumed(check, *both, rules)
    return check


def compare_versions(
    path: str,
    old: bytes | None,
    new: bytes | None,
    config: Config,
    suite: Suite | None,
    test_config: bytes | None,
) -> Check:
    """Two versions of one golden, the new one judged as if it were a run."""
    check = Check(path, golden=path)
    try:
        settings = config.settings(suite, None, test_config)
    except ConfigError as error:
        check.notes.append(str(error))
        settings = config.settings(suite)
    lenient = (*settings.rules.config, {"*": {"required": False}})
    settings = replace(settings, rules=replace(settings.rules, config=lenient))

    def read_new(options: ReadOptions) -> Run:
        return read_golden([Source.of(path, new or b"")], settings, config.limits)

    compare(check, [Source.of(path, old or b"")], read_new, settings, config.limits)
    check.refreshable, check.notes = False, [note for note in check.notes if note != UNGATED]
    if new is None:
        check.status, check.problem = "fail", "The golden is deleted."
    elif check.status == "no-golden":
        check.problem = "The golden is new."
    return check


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
