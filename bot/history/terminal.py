"""Show in the terminal how a golden has moved over its history."""

from collections.abc import Sequence

from rich.console import Console

from bot import numbers
from bot.history.versions import History, Move, Trend
from bot.render.terminal import say, table
from bot.text import count, listed, shorten

_MOST_MOVES = 10  # of one metric
_FEW_FILES, _MOST_DRIFTS, _MOST_PROBLEMS = 5, 30, 10
_HEADER = ["Metric", "First → last", "Change", "Moves", "Limit now"]


def show(out: Console, histories: Sequence[History], full: bool) -> None:
    """Several files get a summary first. Many get only that, unless `full` is set."""
    if len(histories) > 1:
        _show_summary(out, histories)
    if full or len(histories) <= _FEW_FILES:
        for history in histories:
            _show_file(out, history)
        return
    _show_problems(out, histories)
    say(out, "Name a file to see the commits that moved it, or add --full to see every file.")


def _show_summary(out: Console, histories: Sequence[History]) -> None:
    dates = sorted(version.date for history in histories for version in history.versions)
    span = f", {dates[0]} to {dates[-1]}" if dates else ""
    say(out, f"{count(len(histories), 'file')}, {count(len(dates), 'version')}{span}", "bold")
    every = [(history.path, trend) for history in histories for trend in history.trends]
    drifted = [(path, trend) for path, trend in every if _has_drifted(trend)]
    drifted.sort(key=lambda each: -each[1].size)
    say(out, f"{len(drifted):,} of {count(len(every), 'metric')} differ from their first version.")
    if drifted:
        rows = ((str(path), *_summary(trend)) for path, trend in drifted[:_MOST_DRIFTS])
        table(out, ["File", *_HEADER], rows)
    if len(drifted) > _MOST_DRIFTS:
        say(out, f"Only the {_MOST_DRIFTS} largest changes are listed.")
    out.print()


def _has_drifted(trend: Trend) -> bool:
    return trend.total is not None and trend.total.old != trend.total.new


def _show_problems(out: Console, histories: Sequence[History]) -> None:
    files: dict[str, list[str]] = {}
    for history in histories:
        for problem in history.problems:
            files.setdefault(problem, []).append(str(history.path))
    for problem, paths in list(files.items())[:_MOST_PROBLEMS]:
        say(out, f"{listed(paths, 1)}: {problem}", "yellow")
    if len(files) > _MOST_PROBLEMS:
        say(out, f"and {len(files) - _MOST_PROBLEMS:,} more", "yellow")


def _show_file(out: Console, history: History) -> None:
    name, versions, trends, problems, _ = history
    dates = f", {versions[0].date} to {versions[-1].date}" if versions else ""
    say(out, f"{name}: {count(len(versions), 'version')}{dates}", "bold")
    trends = sorted(trends, key=lambda trend: -trend.size)
    if trends:
        table(out, _HEADER, map(_summary, trends))
    moves = [_row(move, trend) for trend in trends for move in _largest(trend.moves)]
    if moves:
        out.print()
        table(out, ["Metric", "Commit", "Date", "Old → new", "Change", "Subject"], moves)
    if any(len(trend.moves) > _MOST_MOVES for trend in trends):
        say(out, f"Only the {_MOST_MOVES} largest moves of a metric are listed.")
    for problem in problems:
        say(out, problem, "yellow")
    out.print()


def _largest(moves: list[Move]) -> list[Move]:
    """Return the largest moves, in the order in which they happened."""
    largest_first = sorted(range(len(moves)), key=lambda index: -moves[index].size)
    return [moves[index] for index in sorted(largest_first[:_MOST_MOVES])]


def _cells(move: Move, trend: Trend) -> tuple[str, str]:
    old, new = numbers.amounts([move.old, move.new], trend.rule.unit)
    values = old if old == new else f"{old} → {new}"
    return values, numbers.percent(move.change)


def _summary(trend: Trend) -> tuple[str, ...]:
    total = _cells(trend.total, trend) if trend.total else ("no step in common", "")
    return trend.name, *total, str(len(trend.moves)), numbers.limit(trend.rule)


def _row(move: Move, trend: Trend) -> tuple[str, ...]:
    commit, date, subject = move.version
    return trend.name, commit[:8], date, *_cells(move, trend), shorten(subject, 60)
