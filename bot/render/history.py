"""Show in the terminal how a golden has moved over its history."""

from collections.abc import Sequence

from rich.console import Console

from bot.compare.history import Move, Trend, Version
from bot.render import numbers
from bot.render.terminal import say, table
from bot.text import count, shorten

_MOST_MOVES = 10  # of one metric


def show(out: Console, name: str, versions: Sequence[Version], trends: Sequence[Trend]) -> None:
    dates = f", {versions[0].date} to {versions[-1].date}" if versions else ""
    say(out, f"{name}: {count(len(versions), 'version')}{dates}", "bold")
    trends = sorted(trends, key=lambda trend: -_size(trend.total))
    if trends:
        header = ["Metric", "First → last", "Change", "Moves", "Limit now", "Suggested rtol"]
        table(out, header, map(_summary, trends))
    moves = [_row(move, trend) for trend in trends for move in _largest(trend.moves)]
    if moves:
        out.print()
        table(out, ["Metric", "Commit", "Date", "Old → new", "Change", "Subject"], moves)
    if any(len(trend.moves) > _MOST_MOVES for trend in trends):
        say(out, f"Only the {_MOST_MOVES} largest moves of a metric are listed.")


def _size(move: Move | None) -> float:
    return abs(move.change or 0) if move else 0


def _largest(moves: list[Move]) -> list[Move]:
    """Return the largest moves, in the order in which they happened."""
    largest_first = sorted(range(len(moves)), key=lambda index: -_size(moves[index]))
    return [moves[index] for index in sorted(largest_first[:_MOST_MOVES])]


def _cells(move: Move, trend: Trend) -> tuple[str, str]:
    old, new = numbers.amounts([move.old, move.new], trend.rule.unit)
    values = old if old == new else f"{old} → {new}"
    return values, numbers.percent(move.change)


def _summary(trend: Trend) -> tuple[str, ...]:
    total = _cells(trend.total, trend) if trend.total else ("no step in common", "")
    suggested = numbers.share(trend.suggested) if trend.suggested else "too few versions"
    return trend.name, *total, str(len(trend.moves)), numbers.limit(trend.rule), suggested


def _row(move: Move, trend: Trend) -> tuple[str, ...]:
    commit, date, subject, _ = move.version
    return trend.name, commit, date, *_cells(move, trend), shorten(subject, 60)
