"""What a run says beside its numbers: that it failed, did less work, or keeps books."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bot.judge.metrics.collapse import way_out
from bot.judge.metrics.pairing import Judged
from bot.model import Metric, MetricResult, Row, Run, default_rule
from bot.model.defaults import is_difference, is_spread, words_of
from bot.model.packed import Packed, arrays, last_step
from bot.readers import bookkeeping, omissions, settings, values, verdicts
from bot.readers.json import step_series
from bot.text import listed

_LARGEST = (float(np.finfo(np.float64).max), float(np.finfo(np.float32).max))
_WORK = re.compile(
    r"((num|n|total)_)?((in|out)put_)?(samples|examples|tokens|prompts|requests|iters)(_.*)?"
)
_WITH_BLANKS = ("table", "jsonl", "json", "hf-trainer")  # formats that write NaN as a blank
_TRAINING_LOSS = frozenset({"loss", "train", "training", "lm", "total", "step"})


def without_bookkeeping(golden: Run, run: Run) -> Run:
    """Return the golden without what is no metric, so that a run does not lack it."""
    kept = {}
    for label, metric in golden.metrics.items():
        logged = run.metrics[label].values if label in run.metrics else {}
        if not logged and _is_no_metric(metric, run):
            continue
        kept[label] = metric
        if metric.shape == "table" and (lacking := metric.values.keys() - logged.keys()):
            gone = {row for row in lacking if _is_no_measurement(f"{row}/{metric.name}", run)}
            rest = {row: value for row, value in metric.values.items() if row not in gone}
            kept[label] = replace(metric, values=rest)
            if not rest:
                del kept[label]
    return replace(golden, metrics=kept) if kept else golden


def _is_no_metric(metric: Metric, run: Run) -> bool:
    reason = run.left_out.get(metric.name)
    if reason in omissions.NO_METRIC or (reason == omissions.EMPTY and not metric.values):
        return True
    return not run.selective and _is_no_measurement(metric.name, run)


def _is_no_measurement(path: str, run: Run) -> bool:
    parts = path.split("/")
    above = ("/".join(parts[:end]) for end in range(1, len(parts)))
    if any(run.left_out.get(each) == omissions.BOOKKEEPING for each in above):
        return True
    is_limit = bookkeeping.is_limit(path) and not any(map(bookkeeping.is_limit, run.metrics))
    return is_limit or bookkeeping.is_bookkeeping(path.lstrip("/"))


def with_infinities(run: Run, golden: Run) -> Run:
    """Some stores keep infinity as the largest float. Where the golden has it too, it stands."""
    changed = {}
    for label, metric in run.metrics.items():
        if _has_huge(metric):
            old = golden.metrics.get(label, Metric(label)).values
            points = {
                key: value * np.inf if _is_largest(value) and old.get(key) != value else value
                for key, value in metric.values.items()
            }
            changed[label] = replace(metric, values=points)
    return replace(run, metrics=run.metrics | changed) if changed else run


def _has_huge(metric: Metric) -> bool:
    if isinstance(metric.values, Packed):
        return bool((np.abs(arrays(metric.values)[1]) > 1e38).any())
    return max(map(abs, metric.values.values()), default=0) > 1e38


def _is_largest(value: float) -> bool:
    return any(abs(abs(value) / largest - 1) < 1e-5 for largest in _LARGEST)


def said(golden: Run, run: Run) -> Iterator[str]:
    """Yield each failure that the run states and the golden does not."""
    expected = golden.failures.keys() | _never_measured(golden, run)
    return (sentence for key, sentence in run.failures.items() if key not in expected)


def _never_measured(golden: Run, run: Run) -> list[tuple[str, str]]:
    """A step-series golden has no place for a row's failure, so it just lacks that row."""
    if not (run.failures and golden.metrics) or golden.format != step_series.FORMAT.name:
        return []
    metrics = (*golden.metrics.values(), *run.metrics.values())
    measured = {row for metric in metrics for row in settings.rows_of(metric, metric.values)}
    return [key for key in run.failures if key[0] not in measured and _is_case(key[0], run)]


def _is_case(row: str, run: Run) -> bool:
    """Tell a table's row, which has a place for a metric, from an object such as `summary`."""
    return bool(row) and not run.metrics.keys().isdisjoint(run.rows.get(row, Row()).record)


def notes_on_failures(golden: Run, run: Run) -> list[str]:
    rows = dict.fromkeys(row for row, _ in _never_measured(golden, run))
    return [f"{listed(rows, 3)} failed, and the golden has no numbers there."] if rows else []


def new_failure(golden: Run, run: Run, judged: Judged) -> str | None:
    """Say how the run failed. A failure that the golden has too is expected."""
    sentences = list(said(golden, run)) or list(_lost_successes(golden, run))
    if sentences:
        more = f" It says so in {len(sentences):,} places." if len(sentences) > 1 else ""
        how = "write it into the golden" if golden.metrics else "make the run's file the golden"
        return f"{sentences[0]}{more} If that is expected, {how} by hand."
    return _row_of_zeros(run, judged) or _blank_loss(golden, run, judged)


def _lost_successes(golden: Run, run: Run) -> Iterator[str]:
    """Look in the run's whole record, since a status such as `skipped` is no setting by itself."""
    for label, before in golden.rows.items():
        row = run.rows.get(label)
        if row is None or row.settings == before.settings:
            continue
        for name, old in before.settings.items():
            if name in row.settings or name in row.record:
                new = row.settings.get(name, settings.as_text(row.record.get(name)))
                if verdicts.turned_bad(name, old, new, label):
                    yield verdicts.sentence(name, new, label)


def _changed_settings(golden: Run, run: Run) -> Iterator[tuple[str, str, str, str]]:
    """Yield each change as its row, its name, the old text and the new."""
    for label, row in run.rows.items():
        if row.settings and (before := golden.rows.get(label, Row()).settings) != row.settings:
            for name, new in row.settings.items():
                if settings.is_change(name, before.get(name, new), new):
                    yield label, name, before[name], new


def notes_on_settings(golden: Run, run: Run) -> list[str]:
    """A changed setting explains a changed number."""
    rows: dict[str, list[str]] = defaultdict(list)
    for row, name, old, new in _changed_settings(golden, run):
        rows[f"The setting `{name}` changed from `{old}` to `{new}`"].append(row)
    return [
        f"{change} in {listed(labels, 3)}." if any(labels) else f"{change}."
        for change, labels in rows.items()
    ]


def less_work(golden: Run, run: Run) -> str | None:
    """Say that the run did half of the golden's work or less. Only a refresh accepts that."""
    for row, name, old, new in _changed_settings(golden, run):
        before, now = values.number(old), values.number(new)
        is_halved = before and now is not None and 0 <= now <= before / 2
        if is_halved and _WORK.fullmatch(values.plain_name(name)):
            where = f" in `{row}`" if row else ""
            return (
                f"The run did less work: `{name}` fell from {old} to {new}{where}."
                " If that is on purpose, refresh with `--all`."
            )
    return None


def _row_of_zeros(run: Run, judged: Judged) -> str | None:
    """A harness writes zeros for a case that crashed."""
    results = [r for pair, results in judged if pair.either.shape == "table" for r in results]
    suspects = {result.row for result in results if result.actual == 0 and _takes_some(result)}
    rows: dict[str | None, list[MetricResult]] = defaultdict(list)
    for result in results:
        if result.row in suspects and result.actual is not None:
            rows[result.row].append(result)
    measured = {result.name for result in results if result.actual} if rows and run.keys else ()
    for row, own in rows.items():
        if len(own) < 2 or any(result.actual for result in own):
            continue
        for result in filter(_takes_some, own):
            if result.golden or (result.golden is None and result.name in measured):
                where = f" in `{row}`" if row else ""
                return (
                    f"The run has only zeros{where}, as if it had crashed."
                    f" `{result.name}` is 0; {way_out(0)}."
                )
    return None


def _takes_some(result: MetricResult) -> bool:
    """Tell whether any work that is done makes this number more than zero."""
    rule, name = result.rule, result.name
    if not (rule.traits.is_speed or rule.traits.stays_positive) or rule.min is not None:
        return False
    return not (is_difference(name) or is_spread(name, result.row))


def _blank_loss(golden: Run, run: Run, judged: Judged) -> str | None:
    """Many writers leave the cell of a NaN blank."""
    if run.format not in _WITH_BLANKS:
        return None
    series = (pair for pair, _ in judged if pair.either.shape == "series")
    for pair in (pair for pair in series if _is_training_loss(pair.name)):
        step = _goes_blank(run.metrics.get(pair.run.label) if pair.run else None, run)
        if step is not None and _goes_blank(pair.golden, golden) is None:
            return (
                f"`{pair.name}` is blank after step {step} while the run goes on, as if it were"
                " NaN. Have the job log it to the end."
            )
    return None


def _is_training_loss(name: str) -> bool:
    return default_rule(name).kind == "loss" and _TRAINING_LOSS.issuperset(words_of(name))


def _goes_blank(loss: Metric | None, run: Run) -> int | None:
    """Return its last step, if a series that was logged with it goes on for longer than any gap."""
    if loss is None or loss.shape != "series" or len(loss.values) < 2:
        return None
    steps = arrays(loss.values)[0]
    last, gap = int(steps[-1]), int(np.diff(steps).max())
    beside = (m for m in run.metrics.values() if m.shape == "series" and m.row == loss.row)
    goes_on = any(last in m.values and last_step(m.values) > last + gap for m in beside)
    return last if goes_on else None
