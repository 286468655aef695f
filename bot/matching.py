"""Match a name against the pieces of a glob, in time proportional to their two lengths.

A regular expression tries every way to share a name out among its wildcards, which for
`*a*a*a*a*a*b` never ends. So it gets only the names for which those ways are few. The others
are matched from the end, with all places in the name at once as the bits of a number.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from bot.errors import ConfigError
from bot.text import listed

_FEW_WAYS = 100_000
_SPARE_STEPS = 20_000  # only a capture that stands twice makes a match go back on its steps


@dataclass(frozen=True, slots=True)
class One:
    """One character of a set, which is written as in a regular expression."""

    characters: str


@dataclass(frozen=True, slots=True)
class Many:
    """As many characters of a set as will do, or as few if it is `lazy`."""

    characters: str
    least: int = 0  # or 1
    lazy: bool = False
    capture: str | None = None


@dataclass(frozen=True, slots=True)
class Again:
    """The text that a capture took."""

    capture: str


@dataclass(frozen=True, slots=True)
class After:
    """A place that follows a character of a set."""

    characters: str


@dataclass(frozen=True, slots=True)
class Either:
    """The first choice that will do. None of them captures."""

    choices: Sequence[Sequence["Piece"]]


Piece = str | One | Many | Again | After | Either


class Fit(Protocol):
    def groupdict(self) -> dict[str, str]: ...


class Matcher(Protocol):
    """A `Glob`, or a regular expression of mrbot's own."""

    def fullmatch(self, name: str, /) -> Fit | None: ...


class _Fit(NamedTuple):
    captures: dict[str, str]

    def groupdict(self) -> dict[str, str]:
        return self.captures


class Glob:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = tuple(pieces)
        self._texts = list(dict.fromkeys(piece for piece in pieces if isinstance(piece, str)))
        wildcards, branches = _ambiguity(pieces)
        self._longest_for_regex = -1.0
        if branches < _FEW_WAYS:
            self._longest_for_regex = (_FEW_WAYS / branches) ** (1 / max(wildcards, 1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Glob) and self.pieces == other.pieces

    def __hash__(self) -> int:
        return hash(tuple(self._texts))

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(_expression(self.pieces), re.DOTALL)

    def fullmatch(self, name: str) -> Fit | None:
        for text in self._texts:
            if text not in name:
                return None
        if len(name) <= self._longest_for_regex:
            return self._regex.fullmatch(name)
        return self.match_by_places(name)

    def match_by_places(self, name: str) -> Fit | None:
        """Give what the regular expression would, captures too."""
        places, starts = _Places(name), [1]
        for piece in reversed(self.pieces):
            starts.append(places.before(piece, starts[-1]))
            if not starts[-1]:
                return None
        if not starts[-1] >> len(name):
            return None
        if not any(isinstance(piece, Many) and piece.capture for piece in self.pieces):
            return _Fit({})
        goals = [places.spelt(bits) for bits in reversed(starts[:-1])]
        return _captures(self.pieces, name, goals)


def _ambiguity(pieces: Sequence[Piece]) -> tuple[int, int]:
    """Count the wildcards on the worst way through the pieces, and the ways."""
    wildcards, branches = 0, 1
    for piece in pieces:
        if isinstance(piece, Many | Again):
            wildcards += 1
        elif isinstance(piece, Either):
            inner = [_ambiguity(choice) for choice in piece.choices]
            wildcards += max((count for count, _ in inner), default=0)
            branches = min(branches * max(1, sum(ways for _, ways in inner)), _FEW_WAYS)
    return wildcards, branches


def _expression(pieces: Sequence[Piece]) -> str:
    parts = []
    for piece in pieces:
        match piece:
            case str():
                parts.append(re.escape(piece))
            case One(characters):
                parts.append(characters)
            case Many(characters, least, lazy, capture):
                many = f"{characters}{'+' if least else '*'}{'?' if lazy else ''}"
                parts.append(f"(?P<{capture}>{many})" if capture else many)
            case Again(capture):
                parts.append(f"(?P={capture})")
            case After(characters):
                parts.append(f"(?<={characters})")
            case Either(choices):
                parts.append(f"(?:{'|'.join(map(_expression, choices))})")
    return "".join(parts)


class _Places:
    """Sets of places in a name. Bit `n` is the place that has `n` characters after it."""

    def __init__(self, name: str) -> None:
        self._name, self._alphabet = name, set(name)
        self._masks: dict[str, int] = {}

    def spelt(self, places: int) -> str:
        """Write a `1` or a `0` at the index of each place."""
        return format(places, f"0{len(self._name) + 1}b")

    def _in_front_of(self, characters: str) -> int:
        if characters not in self._masks:
            is_one = re.compile(characters, re.DOTALL).match
            digits = {ord(each): "1" if is_one(each) else "0" for each in self._alphabet}
            self._masks[characters] = int(self._name.translate(digits) + "0", 2)
        return self._masks[characters]

    def before(self, piece: Piece, ends: int) -> int:
        """Return the places from which the piece reaches one of `ends`."""
        match piece:
            case str():
                for character in reversed(piece):
                    ends = (ends << 1) & self._in_front_of(re.escape(character))
                    if not ends:
                        break
                return ends
            case One(characters):
                return (ends << 1) & self._in_front_of(characters)
            case Many(characters, least):
                mask = self._in_front_of(characters)
                last = (ends << 1) & mask
                # The carry of the sum runs from each last character to the start of its stretch.
                starts = (((last + mask) ^ mask) | last) & mask
                return starts if least else starts | ends
            case Again():  # any text may be the one, until the captures are known
                return self.before(Many(".", 1), ends)
            case After(characters):
                return ends & (self._in_front_of(characters) >> 1)
            case Either(choices):
                starts = 0
                for choice in choices:
                    reached = ends
                    for inner in reversed(choice):
                        reached = self.before(inner, reached)
                    starts |= reached
                return starts


class _State(NamedTuple):
    piece: int
    place: int
    bound: tuple[tuple[int, int], ...]  # the spans of the captures that must come again


def _captures(pieces: Sequence[Piece], name: str, goals: Sequence[str]) -> Fit | None:
    """Walk forwards, and end each piece at the first of its `goals` that it prefers."""
    repeated = {piece.capture for piece in pieces if isinstance(piece, Again)}
    captures: dict[str, str] = {}
    dead_ends: set[_State] = set()
    trail = [(_State(0, 0, ()), _ends(pieces[0], name, 0, goals[0], captures))]
    for _ in range(len(pieces) + _SPARE_STEPS):
        state, ends = trail[-1]
        end = next(ends, None)
        if end is None:
            dead_ends.add(trail.pop()[0])
            if not trail:
                return None
            continue
        piece, bound = pieces[state.piece], state.bound
        if isinstance(piece, Many) and piece.capture:
            captures[piece.capture] = name[state.place : end]
            if piece.capture in repeated:
                bound = (*bound, (state.place, end))
        following = _State(state.piece + 1, end, bound)
        if following.piece == len(pieces):
            return _Fit(captures)
        if following not in dead_ends:
            index = following.piece
            trail.append((following, _ends(pieces[index], name, end, goals[index], captures)))
    raise ConfigError(
        f"A glob that repeats {listed(f'{{{each}}}' for each in sorted(repeated))} is past the"
        f" limit of {_SPARE_STEPS:,} steps to match {listed([name])}. Put fixed text between its"
        " wildcards, or repeat fewer captures."
    )


def _ends(
    piece: Piece, name: str, start: int, goal: str, captures: dict[str, str]
) -> Iterator[int]:
    """Yield the places that `goal` marks and at which the piece can end, the preferred first."""
    match piece:
        case str() | Again():
            text = piece if isinstance(piece, str) else captures[piece.capture]
            if name.startswith(text, start) and goal[start + len(text)] == "1":
                yield start + len(text)
        case One() | After():
            fit = re.compile(_expression([piece]), re.DOTALL).match(name, start)
            if fit and goal[fit.end()] == "1":
                yield fit.end()
        case Many(characters, least, lazy):
            stretch = re.compile(f"{characters}*", re.DOTALL).match(name, start)
            assert stretch
            low, high = start + least, stretch.end() + 1
            find = goal.find if lazy else goal.rfind
            while (end := find("1", low, high)) >= 0:
                yield end
                low, high = (end + 1, high) if lazy else (low, end)
        case Either(choices):
            for choice in choices:
                yield from _ends_of_all(choice, name, start, goal)


def _ends_of_all(pieces: Sequence[Piece], name: str, start: int, goal: str) -> Iterator[int]:
    if pieces:
        for middle in _ends(pieces[0], name, start, "1" * len(goal), {}):
            yield from _ends_of_all(pieces[1:], name, middle, goal)
    elif goal[start] == "1":
        yield start
