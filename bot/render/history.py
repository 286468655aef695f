"""Show in the terminal how a golden has moved over its history."""

from collections.abc import Sequence

from rich.console import Console

from bot.compare.history import Drift, Move, Version
from bot.render import numbers
from bot.render.terminal import say, table
from bot.text import count, shorten

_MOST_MOVES = 10  # of one metric


def show(out: Console, name: str, versions: Sequence[Version], drifts: Sequence[Drift]) -> None:
    dates = f", {versions[0].date} to {versions[-1].date}" if versions else ""
    say(out, f"{name}: {count(len(versions), 'version')}{dates}", "bold")
    drifts = sorted(drifts, key=lambda drift: -_size(drift.total))
    if drifts:
        header = ["Metric", "First → last", "Drift", "Moves", "Limit now", "Suggested rtol"]
        table(out, header, map(_summary, drifts))
    moves = [_row(move, drift) for drift in drifts for move in _largest(drift.moves)]
    if moves:
        out.print()
        table(out, ["Metric", "Commit", "Date", "Old → new", "Change", "Subject"], moves)
    if any(len(drift.moves) > _MOST_MOVES for drift in drifts):
        say(out, f"Only the {_MOST_MOVES} largest moves of a metric are listed.")


def _size(move: Move | None) -> float:
    return abs(move.change or 0) if move else 0


def _largest(moves: list[Move]) -> list[Move]:
    """Return the largest moves, in the order in which they happened."""
    largest_first = sorted(range(len(moves)), key=lambda index: -_size(moves[index]))
    return [moves[index] for index in sorted(largest_first[:_MOST_MOVES])]


def _cells(move: Move, drift: Drift) -> tuple[str, str]:
    old, new = numbers.amounts([move.old, move.new], drift.rule.unit)
    values = old if old == new else f"{old} → {new}"
    return values, numbers.percent(move.change)


def _summary(drift: Drift) -> tuple[str, ...]:
    total = _cells(drift.total, drift) if drift.total else ("no step in common", "")
    suggested = numbers.share(drift.suggested) if drift.suggested else "too few versions"
    return drift.name, *total, str(len(drift.moves)), numbers.limit(drift.rule), suggested


def _row(move: Move, drift: Drift) -> tuple[str, ...]:
    commit, date, subject, _ = move.version
    return drift.name, commit, date, *_cells(move, drift), shorten(subject, 60)
