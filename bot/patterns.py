"""Globs with `{name}` captures, for jobs, metrics and paths."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from bot.matching import Again, Either, Glob, Many, One, Piece

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
ANY, IN_A_NAME = ".", "[^/]"  # what one wild character may be
_TOKEN = re.compile(r"\*\*/|\*+|\?|\[[^\]\[]+\]|\{[A-Za-z_]\w*\}|[^*?\[{]+|.", re.DOTALL)
_FOLDERS = Either([[Many(ANY), "/"], []])
Placeholder = Callable[[str], Piece]


def pieces_of(pattern: str, wild: str, placeholder: Placeholder | None = None) -> list[Piece]:
    """Take a glob apart. With no `placeholder`, a name in braces is plain text."""
    pieces: list[Piece] = []
    for token in _TOKEN.findall(pattern):
        if token == "**/":
            pieces += [Many(ANY), "/"] if wild == ANY else [_FOLDERS]
        elif token.startswith("*"):
            pieces.append(Many(wild if token == "*" else ANY))
        elif token == "?":
            pieces.append(One(wild))
        elif len(token) > 2 and token[0] == "[":
            if characters := _set_of(token[1:-1]):
                pieces.append(Either([[token], [One(characters)]]))
            else:  # the brackets that `parallel:matrix` puts in a job's name
                pieces += ["[", *pieces_of(token[1:-1], wild, placeholder), "]"]
        elif len(token) > 2 and token[0] == "{" and placeholder:
            pieces.append(placeholder(token[1:-1]))
        else:
            pieces.append(token)
    return pieces


def _set_of(inside: str) -> str | None:
    """Return None if what stands in the brackets is no set of characters."""
    if not re.fullmatch(r"!?[\w.-]+", inside):
        return None
    characters = f"[{inside.replace('!', '^')}]"
    try:
        re.compile(characters.replace("--", "z-a"))
    except re.error:
        return None
    return characters


def _capturing(wild: str, values: Mapping[str, str], *, lazy: bool) -> Placeholder:
    captured = set()

    def placeholder(name: str) -> Piece:
        if name in values:
            return values[name]
        if name in captured:
            return Again(name)
        captured.add(name)
        return Many(wild, 1, lazy, name)

    return placeholder


@lru_cache(maxsize=16_384)
def _compiled(pattern: str, captures: bool) -> Glob:
    return Glob(pieces_of(pattern, ANY, _capturing(ANY, {}, lazy=True) if captures else None))


def matches(pattern: str, name: str) -> bool:
    return pattern == name or _compiled(pattern, False).fullmatch(name) is not None


def matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(matches(pattern, name) for pattern in patterns)


def chooses(patterns: Sequence[str], names: Iterable[str]) -> bool:
    """Whether a filter takes what goes by any of `names`. An empty filter takes everything."""
    return not patterns or any(matches_any(patterns, name) for name in names)


def capture(patterns: Iterable[str], name: str) -> dict[str, str] | None:
    """The captures of the first pattern that matches."""
    for pattern in patterns:
        if fit := _compiled(pattern, True).fullmatch(name):
            return fit.groupdict()
    return None


def fill(template: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], template)


def path_glob(pattern: str, values: Mapping[str, str]) -> Glob:
    """Compile a glob over paths. A placeholder with no value captures a part of one name.

    The values are plain text, so a `*` in a job's name is no wildcard.
    """
    pattern = pattern.removeprefix("./").strip("/")
    return Glob(pieces_of(pattern, IN_A_NAME, _capturing(IN_A_NAME, values, lazy=False)))


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


def numeric_order(text: str) -> list[tuple[str, int, str]]:
    """A sort key under which `iteration=9` comes before `iteration=10`."""
    pieces = re.findall(r"([^0-9]*)0*([0-9]*)", text)
    return [(word, len(digits), digits) for word, digits in pieces]
