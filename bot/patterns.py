"""Globs with `{name}` captures, for jobs, metrics and paths."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
_TOKEN = re.compile(r"\*\*/|\*+|\?|\[!?[^\]\[]+\]|\{[A-Za-z_]\w*\}|.", re.DOTALL)


def translate(pattern: str, star: str, placeholder: Callable[[str], str] | None = None) -> str:
    """The regular expression for a glob. `star` is what one wild character may be."""
    parts = []
    for token in _TOKEN.findall(pattern):
        if token == "**/" and star != ".":
            parts.append("(?:.*/)?")
        elif token.startswith("*"):
            wild = (star if token == "*" else ".") + "*"
            parts.append(wild + "/" * token.endswith("/"))
        elif token == "?":
            parts.append(star)
        elif len(token) > 2 and token[0] == "[":
            parts.append(_brackets(token[1:-1], star, placeholder))
        elif len(token) > 2 and token[0] == "{" and placeholder:
            parts.append(placeholder(token[1:-1]))
        else:
            parts.append(re.escape(token))
    return "".join(parts)


def _brackets(inside: str, star: str, placeholder: Callable[[str], str] | None) -> str:
    """A set of characters, or the brackets that `parallel:matrix` puts in a job's name."""
    literal = rf"\[{translate(inside, star, placeholder)}\]"
    if not re.fullmatch(r"!?[\w.-]+", inside):
        return literal
    choice = f"[{inside.replace('!', '^')}]"
    try:
        re.compile(choice.replace("--", "z-a"))
    except re.error:
        return literal
    return f"(?:{literal}|{choice})"


@lru_cache(maxsize=4096)
def _compiled(pattern: str, captures: bool) -> re.Pattern[str]:
    seen = set()

    def group(name: str) -> str:
        if name in seen:
            return f"(?P={name})"
        seen.add(name)
        return f"(?P<{name}>.+?)"

    return re.compile(translate(pattern, ".", group if captures else None), re.DOTALL)


def matches(pattern: str, name: str) -> bool:
    return pattern == name or bool(_compiled(pattern, False).fullmatch(name))


def matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(matches(pattern, name) for pattern in patterns)


def chooses(patterns: Sequence[str], names: Iterable[str]) -> bool:
    """Whether a filter takes what goes by any of `names`. An empty filter takes everything."""
    return not patterns or any(matches_any(patterns, name) for name in names)


def capture(patterns: Iterable[str], name: str) -> dict[str, str] | None:
    """The captures of the first pattern that matches."""
    for pattern in patterns:
        if found := _compiled(pattern, True).fullmatch(name):
            return found.groupdict()
    return None


def fill(template: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values[found[1]], template)


def path_glob(pattern: str, values: Mapping[str, str]) -> re.Pattern[str]:
    """Compile a glob over paths. A placeholder with no value captures a part of one name.

    The values are plain text, so a `*` in a job's name is no wildcard.
    """
    captured = set()

    def placeholder(name: str) -> str:
        if name in values:
            return re.escape(values[name])
        if name in captured:
            return f"(?P={name})"
        captured.add(name)
        return f"(?P<{name}>[^/]+)"

    pattern = pattern.removeprefix("./").strip("/")
    return re.compile(translate(pattern, "[^/]", placeholder), re.DOTALL)


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


def numeric_order(text: str) -> list[tuple[str, int, str]]:
    """A sort key under which `iteration=9` comes before `iteration=10`."""
    pieces = re.findall(r"([^0-9]*)0*([0-9]*)", text)
    return [(word, len(digits), digits) for word, digits in pieces]
