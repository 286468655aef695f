"""Tell which columns of a table name its rows, which is the step, and which are metrics."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bot.errors import NoMetrics
from bot.model import default_rule
from bot.readers import bookkeeping, sweeps, values, verdicts
from bot.readers.document import Document
from bot.readers.omissions import WRAPPED
from bot.readers.settings import is_incidental
from bot.readers.tables.columns import SPELLED, WHOLE, Column, Columns, distinct
from bot.readers.values import plain_name
from bot.text import listed

if TYPE_CHECKING:
    from bot.readers.base import ReadOptions

_RANK = re.compile(r"((global|local)_)?rank(_id)?|(gpu|device)_(id|index)")
_IDENTITY = re.compile(
    r"(.*_)?(id|batch_size)|batch|bs|[tpdce]p|seq_?len(gth)?|world_size|(num_)?(gpus|nodes)"
    r"|concurrency|threads|layer|fold|seed|gpu|device"
)
_REMARK = re.compile(r"notes?|comments?|status|host(name)?|time|commit|sha|url")
_SIZE = re.compile(r"(?i)[\d.,]{1,30} ?[kmgt]i?b")
_TIME_OF_DAY = re.compile(
    r"(\d+ days?, |\d{4}-\d\d-\d\d[T ])?\d+:\d\d:\d\d([.,]\d+)?(Z|[-+][\d:]+)?"
)
# These are the step only in a table that has no other, and may stand under a prefix.
_OTHER_STEPS = (*values.STEP_NAMES, "total_timesteps", "timesteps", "total_steps", "env_steps")
_METRIC_NAME = ("metric", "tag", "name", "key", "metric_name")


@dataclass(frozen=True)
class Roles:
    step: str | None
    keys: tuple[str, ...]
    metrics: tuple[str, ...]
    settings: tuple[str, ...] = ()
    name: str | None = None  # in a table of `metric, value` rows, the column of the name
    counted: bool = False  # no column names a row, so rows count from 1
    unordered: bool = False  # its counted rows are separate results, and make no curve
    restarts: bool = False  # `table.keys` says that a repeated step replaces the earlier one
    bookkeeping: frozenset[str] = frozenset()

    @property
    def ranked(self) -> bool:
        return bool(self.keys) and is_rank(self.keys[-1]) and self.step is None


def is_rank(column: str) -> bool:
    return bool(_RANK.fullmatch(plain_name(column)))


def infer(columns: Columns, document: Document, options: "ReadOptions", may_count: bool) -> Roles:
    """Give each column its role. With `may_count`, rows that nothing names count from 1."""
    asked = {plain_name(key) for key in options.keys}
    books = frozenset(n for n in _bookkeeping(columns, options) if plain_name(n) not in asked)
    names = [name for name in columns if name not in books]
    by_plain = {plain_name(name): name for name in reversed(names)}
    versions = _versions(columns, names)
    numeric = {n for n in names if _holds_numbers(n, columns[n], by_plain) and n not in versions}
    judging = {n for n in names if n not in numeric and _holds_verdicts(n, columns[n])}
    clocks = {name for name in names if _is_clock(name, columns[name])}
    text_clocks = set() if options.plain else {n for n in names if _is_text_clock(n, columns[n])}
    clocks |= text_clocks
    step_columns = [by_plain[name] for name in values.STEP_NAMES if name in by_plain]
    step = step_columns[0] if step_columns else None
    given = _given_keys(options.keys, by_plain, names, step, document)
    if given and step and step not in given and _is_unique(columns, given):
        clocks.add(step)  # each row is one result, and its step only says when it was taken
        step = None
    _refuse_dressed_numbers(
        [n for n in names if n not in numeric and n not in given], columns, document
    )

    identities = {name for name in names if _is_identity(name)}
    candidates = [  # for naming rows
        name
        for name in names
        if name != step and name not in clocks and _may_name_rows(name, name in numeric)
        if name not in judging and _is_filled(columns[name])
    ]
    if not step and not given and columns.length > 1:
        step = None if candidates else by_plain.get("epoch")
        named_by = [step] if step else candidates
        if not options.plain and not (named_by and _is_unique(columns, named_by)):
            step = _other_step(columns, names) or step
    taken = {step, *given, *clocks, *identities, *step_columns}
    metrics = tuple(
        n for n in names if n in numeric and n not in taken and not values.is_setting(n)
    )
    if not metrics:
        has = listed(columns, 12)
        raise NoMetrics(f"`{document.name}` has no column of numbers; it has {has}.")

    name_column = _name_column(metrics, by_plain)
    base = [column for column in (step, name_column) if column]
    candidates = [column for column in candidates if column != name_column]
    likely = [by_plain.get(plain_name(key), "") for key in options.likely_keys]
    if not all(likely):
        likely = []
    if given:
        keys = [key for key in given if key not in base]
    elif step:
        keys = likely + _series_keys(columns, base + likely, candidates, metrics)
        keys += _interleaving(columns, step, base + keys, metrics, books, document)
    elif likely and _is_unique(columns, base + likely):
        keys = likely
    else:
        keys = _row_keys(columns, base, candidates)
        if not (options.plain and may_count) and not _is_unique(columns, base + keys):
            keys = _with_sizes(columns, base, keys, metrics, may_count)
    metrics = tuple(name for name in metrics if name not in keys)

    has_ids = any(not columns[name].is_numeric for name in books)
    if has_ids and not (step or given or name_column) and not _is_unique(columns, keys):
        keys = []  # only the ids told the rows apart
    unnamed = not (step or keys or name_column)
    may_count |= len(names) == 1 or bool(text_clocks) or has_ids
    counted = unnamed and columns.length > 1 and may_count
    if not step and not counted:
        _refuse_clash(columns, keys + base, names, document)
    described = [n for n in names if n in candidates or values.is_setting(n)]
    described = [n for n in described if not is_incidental(n)] + sorted(judging)
    return Roles(
        step,
        tuple(keys),
        metrics,
        tuple(name for name in described if name not in keys),
        name_column,
        counted,
        unordered=counted and has_ids and all(len(columns[n].words()) != 1 for n in books),
        restarts=step in given,
        bookkeeping=books,
    )


def _bookkeeping(columns: Columns, options: "ReadOptions") -> Iterator[str]:
    media = tuple(
        name.removesuffix("_type")
        for name, column in columns.items()
        if name.endswith(("/_type", "._type")) and any(map(bookkeeping.is_media, column.words()))
    )
    for name, column in columns.items():
        words = () if options.plain or column.is_numeric else column.words()
        is_random = words and all(map(bookkeeping.is_random_id, words))
        names_rows = options.plain and not column.is_numeric and len(column.words()) > 1
        is_named_so = bookkeeping.is_bookkeeping(name) and not names_rows
        if is_random or is_named_so or name.startswith(media):
            yield name


def _versions(columns: Columns, names: Sequence[str]) -> set[str]:
    """Where no other column has a metric's name, one named after a library holds its results."""
    spelled = (name for name in names if columns[name].kinds[0] == SPELLED)
    versions = {
        name
        for name in spelled
        if bookkeeping.is_version(name, columns[name].cell(0), name.rpartition("/")[0])
    }
    return versions if versions and any(default_rule(n).kind != "other" for n in names) else set()


def _holds_numbers(name: str, column: Column, by_plain: Mapping[str, str]) -> bool:
    """Words may outnumber them, as settings under `value` or as `OOM` in place of a number."""
    if column.is_numeric or not (column.kinds <= SPELLED).any():
        return column.is_numeric
    if _name_column([name], by_plain):
        return True
    return all(verdicts.is_failure_word(str(word)) for word in column.words())


def _holds_verdicts(name: str, column: Column) -> bool:
    if not verdicts.may_be_judged(name):
        return False
    words = column.words()
    if all(str(word).lower() in ("true", "false") for word in words):  # or an option, as `memory`
        return bool(words) and verdicts.may_tell(name)
    return any(verdicts.is_verdict(name, word) for word in words)


def _other_step(columns: Columns, names: Sequence[str]) -> str | None:
    """Find a column such as `train/step` that counts up through every row."""
    own = {name: plain_name(re.split(r"[/.]", name)[-1]) for name in names}
    found = (name for word in _OTHER_STEPS for name in names if own[name] == word)
    for name in found:
        steps = columns[name].numbers
        is_whole = len(steps) == columns.length and (steps == steps.round()).all()
        if is_whole and steps[0] < steps[-1] and (np.diff(steps) >= 0).all():
            return name
    return None


def _with_sizes(
    columns: Columns, base: list[str], keys: list[str], metrics: Sequence[str], may_count: bool
) -> list[str]:
    """Add the columns such as `img_size` that it takes to tell the rows apart, if any do."""
    if may_count and not keys and sweeps.has_loss(metrics):  # a log of steps with no number
        return keys
    wider = list(keys)
    for name in filter(sweeps.names_a_size, metrics):
        if distinct(columns.groups([*base, *wider, name])) > distinct(columns.groups(base + wider)):
            wider.append(name)
    is_enough = _is_unique(columns, base + wider) and set(metrics) - set(wider)
    return sorted(wider, key=is_rank) if is_enough else keys


def _given_keys(
    keys: Sequence[str],
    by_plain: Mapping[str, str],
    names: Sequence[str],
    step: str | None,
    document: Document,
) -> list[str]:
    """Return the columns that `table.keys` names, as this file spells them."""
    missing = [key for key in keys if plain_name(key) not in by_plain]
    if not missing:
        return [by_plain[plain_name(key)] for key in keys]
    if step is None:
        raise document.error(f"`table.keys` names {listed(missing)}; it has {listed(names, 12)}")
    return []  # the setting is about the project's tables, and this is a series


def _may_name_rows(name: str, is_numeric: bool) -> bool:
    if is_numeric and not _is_identity(name):
        return False
    return not values.is_clock(name) and not _REMARK.fullmatch(plain_name(name))


def _is_identity(name: str) -> bool:
    """Tell whether the column says what was run, even if it holds numbers."""
    return is_rank(name) or (bool(_IDENTITY.fullmatch(plain_name(name))) and "%" not in name)


def _name_column(metrics: Sequence[str], by_plain: Mapping[str, str]) -> str | None:
    """Return the column of the name, if this is a table of `metric, value` rows."""
    if [plain_name(name) for name in metrics] != ["value"]:
        return None
    return next((by_plain[name] for name in _METRIC_NAME if name in by_plain), None)


def _is_filled(column: Column) -> bool:
    return column.is_numeric or any(isinstance(c, str | int | float) for c in column.cells())


def _is_clock(name: str, column: Column) -> bool:
    is_unix_time = plain_name(name) == "time" and bool((column.numbers > 1e9).all())
    return is_unix_time or values.is_clock(name, column.numbers)


def _is_text_clock(name: str, column: Column) -> bool:
    """A clock such as `0:01:30` differs between any two runs and so cannot name a row."""
    if column.objects is None or values.is_clock(name) or (column.kinds <= WHOLE).any():
        return False
    cells = (cell for cell in column.objects if cell is not None)
    return all(isinstance(cell, str) and _TIME_OF_DAY.fullmatch(cell) for cell in cells)


def _is_unique(columns: Columns, keys: Sequence[str]) -> bool:
    return distinct(columns.groups(keys)) == columns.length


def _row_keys(columns: Columns, base: list[str], candidates: list[str]) -> list[str]:
    """Return the fewest columns from the left that tell the rows apart, with the rank last."""
    keys: list[str] = []
    for column in candidates:
        if not (keys or base) or not _is_unique(columns, base + keys) or is_rank(column):
            keys.append(column)
    return sorted(keys, key=is_rank)


def _series_keys(
    columns: Columns, base: list[str], candidates: list[str], metrics: Sequence[str]
) -> list[str]:
    """Return the columns, such as a split or a rank, by which a metric repeats at one step."""
    keys: list[str] = []
    for column in candidates:
        groups = columns.groups(base + keys)
        if distinct(groups) == columns.length:
            break
        finer = groups * columns.length + columns.groups([column])
        logged = (columns[metric].logged for metric in metrics)
        if any(distinct(finer[rows]) > distinct(groups[rows]) for rows in logged):
            keys.append(column)
    return keys


def _interleaving(
    columns: Columns,
    step: str,
    keys: list[str],
    metrics: Sequence[str],
    books: Collection[str],
    document: Document,
) -> list[str]:
    """Look for a column that cuts the rows of a repeated step into series that start alike."""
    rows = max((columns[metric].logged for metric in metrics), key=len)
    groups = columns.groups(keys)[rows]
    if distinct(groups) == len(rows):
        return []
    steps = columns.groups([step])[rows]
    for column in columns.record(int(rows[0])):
        if column in keys or column in books or default_rule(column).kind != "other":
            continue
        series = columns.groups([column])[rows]
        _, firsts, lengths = np.unique(series, return_index=True, return_counts=True)
        if distinct(steps[firsts]) > 1 or distinct(groups * columns.length + series) < len(rows):
            continue
        texts = columns.texts(column)
        if not all(texts[row] for row in rows[firsts]):
            continue
        if plain_name(column) == "epoch":
            return [column]
        if not values.is_clock(column) and not (lengths.min() < 2 and columns[column].is_numeric):
            raise document.error(
                f"each `{column}` has the same steps. Set `table.keys` to `{column}` if those are"
                f" separate series, or to `{step}` if the later rows replace the earlier"
            )
    return []


def _refuse_dressed_numbers(names: list[str], columns: Columns, document: Document) -> None:
    """Such a column would pass for a setting, and never be compared."""
    for name in names:
        if default_rule(name).kind == "other":
            continue
        cells = set(columns.texts(name)) - {""}
        sized = len(cells) > 1 and all(map(_SIZE.fullmatch, cells))  # one size is a card's
        if sized or (cells and all(map(WRAPPED.fullmatch, cells))):
            raise document.error(
                f"`{name}` holds `{min(cells)}`, which is no number. Write the number alone,"
                " or add the column to `table.keys` if it names rows"
            )


def _refuse_clash(columns: Columns, keys: list[str], names: list[str], document: Document) -> None:
    [(clash, times)] = Counter(columns.labels(keys)).most_common(1)
    if times > 1:
        cause = (
            f"{times} rows are named `{clash}` by {listed(keys)}"
            if keys
            else "no column names the rows"
        )
        advice = f"Set `table.keys` to the columns that do; it has {listed(names, 12)}"
        raise document.error(f"its rows cannot be told apart: {cause}. {advice}")
