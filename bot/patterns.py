"""Globs with `{name}` captures, for jobs, metrics and paths."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from bot.errors import ConfigError
from bot.text import listed

if TYPE_CHECKING:
    import regex

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
ANY, IN_A_NAME = ".", "[^/]"  # what one wild character may be
MATCH_SECONDS = 1.0
_TOKEN = re.compile(r"\*\*/|\*+|\?|\[[^\]\[]+\]|\{[A-Za-z_]\w*\}|[^*?\[{]+|.", re.DOTALL)
Placeholder = Callable[[str], str]  # from the name in braces to its regular expression


@dataclass(frozen=True)
class Glob:
    """A glob's regular expression, with a limit on time: with `re`, `*a*a*a*a*b` may never end."""

    expression: str
    written: str = field(compare=False)

    @cached_property
    def _regex(self) -> "regex.Pattern[str]":
        import regex

        return regex.compile(self.expression, regex.DOTALL)

    def fullmatch(self, name: str) -> "regex.Match[str] | None":
        try:
            # The library counts the whole process's time, so other threads wait meanwhile.
            return self._regex.fullmatch(name, concurrent=False, timeout=MATCH_SECONDS)
        except TimeoutError:
            raise ConfigError(
                f"The glob {listed([self.written])} is past the limit of {MATCH_SECONDS:g} s to"
                f" match {listed([name])}. Use fewer wildcards, or repeat fewer captures."
            ) from None


Matcher = Glob | re.Pattern[str]


def expression_of(pattern: str, wild: str, placeholder: Placeholder | None = None) -> str:
    """Translate a glob. With no `placeholder`, a name in braces is plain text."""

    def translate(token: str) -> str:
        if token == "**/":
            return ".*/" if wild == ANY else "(?:.*/)?"
        if token.startswith("*"):
            return f"{wild}*" if token == "*" else ".*"
        if token == "?":
            return wild
        if len(token) > 2 and token[0] == "[":
            if characters := _set_of(token[1:-1]):
                return f"(?:{re.escape(token)}|{characters})"
            # These are the brackets that `parallel:matrix` puts in a job's name.
            return rf"\[{expression_of(token[1:-1], wild, placeholder)}\]"
        if len(token) > 2 and token[0] == "{" and placeholder:
            return placeholder(token[1:-1])
        return re.escape(token)

    return "".join(map(translate, _TOKEN.findall(pattern)))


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


def _capturing(text: str, values: Mapping[str, str]) -> Placeholder:
    captured = set()

    def placeholder(name: str) -> str:
        if name in values:
            return re.escape(values[name])
        if name in captured:
            return f"(?P={name})"
        captured.add(name)
        return f"(?P<{name}>{text})"

    return placeholder


@lru_cache(maxsize=16_384)
def _compiled(pattern: str, captures: bool) -> Glob:
    return Glob(expression_of(pattern, ANY, _capturing(".+?", {}) if captures else None), pattern)


def matches(pattern: str, name: str) -> bool:
    return pattern == name or (is_glob(pattern) and bool(_compiled(pattern, False).fullmatch(name)))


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
    """Compile a glob over paths. A placeholder with no value captures within one name.

    The values are plain text, so a `*` in a job's name is no wildcard.
    """
    pattern = pattern.removeprefix("./").strip("/")
    return Glob(expression_of(pattern, IN_A_NAME, _capturing(f"{IN_A_NAME}+", values)), pattern)


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def numeric_order(text: str) -> list[tuple[str, int, str]]:
    """A sort key under which `iteration=9` comes before `iteration=10`."""
    pieces = re.findall(r"([^0-9]*)0*([0-9]*)", text)
    return [(word, len(digits), digits) for word, digits in pieces]
