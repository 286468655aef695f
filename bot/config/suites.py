"""Which suite takes a job, and which paths a suite calls golden."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bot import patterns
from bot.config.schema import Suite
from bot.patterns import Glob

CONFIG_PATH = ".mrbot.yml"
_NEVER_GOLDEN = re.compile(
    r"(?i)(^|/)\.(git|gitlab|github|mrbot|ci)(/|$)|(^|/)\.git[^/]*$|\.ya?ml$"
)
_PLATFORM = re.compile(r"(?i)env|platform|[cgtn]pu|device|hardware|cluster|accelerator|runner")


_PLAIN_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,98}[a-z0-9])?")
_RESERVED_ON_WINDOWS = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_ANY_NAME = f"{patterns.IN_A_NAME}+"
_WORDS = re.compile(r"[A-Za-z0-9_]+")


def slug(job: str) -> str:
    """Make a file name that is safe everywhere. A digest keeps apart names that had to change."""
    if _PLAIN_NAME.fullmatch(job) and not _RESERVED_ON_WINDOWS.fullmatch(job):
        return job
    digest = hashlib.sha256(job.encode(errors="replace")).hexdigest()[:6]
    return "-".join([*_WORDS.findall(job[:90]), digest])


@dataclass(frozen=True)
class Match:
    """A suite, with the text that its globs captured from one job."""

    suite: Suite
    values: dict[str, str]

    @property
    def open_captures(self) -> list[str]:
        """These captures of `artifact` have no value until the archive is read."""
        names = dict.fromkeys(patterns.PLACEHOLDER.findall(self.suite.artifact))
        return [name for name in names if name not in self.values]

    def with_captures(self, captures: Mapping[str, str]) -> "Match":
        return Match(self.suite, self.values | dict(captures))

    @property
    def golden(self) -> str | None:
        """It is None if the suite has none, or while a capture in the path is open."""
        template = _template(self.suite)
        if not template or set(patterns.PLACEHOLDER.findall(template)) - self.values.keys():
            return None
        return patterns.fill(template, self.values)

    def goldens_among(self, paths: Iterable[str]) -> list[str]:
        """List those that it has, or may have once its captures are known."""
        if self.golden:
            return [self.golden] if self.golden in paths else []
        return list(filter(_pattern(self.suite, _literally(self.values)).fullmatch, paths))

    @property
    def artifact(self) -> str:
        still_open = {name: f"{{{name}}}" for name in self.open_captures}
        return patterns.fill(self.suite.artifact, self.values | still_open)

    @property
    def environment(self) -> tuple[Glob, ...]:
        return tuple(patterns.path_glob(g, self.values) for g in self.suite.environment or ())


def match_job(suite: Suite, job: str, stage: str, triggers: Sequence[str]) -> Match | None:
    values = patterns.capture(suite.jobs, job)
    above = match_triggers(suite, triggers)
    if values is None or above is None or patterns.matches_any(suite.exclude or (), job):
        return None
    return Match(suite, {"job": job, "slug": slug(job), "stage": stage} | above | values)


def take_the_same_jobs(one: Suite, other: Suite) -> bool:
    keys = ("jobs", "bridges", "exclude")
    return all(set(getattr(one, key) or ()) == set(getattr(other, key) or ()) for key in keys)


def match_triggers(suite: Suite, triggers: Sequence[str]) -> dict[str, str] | None:
    """Return the captures of the innermost trigger job that the suite names."""
    if any(patterns.matches_any(suite.exclude or (), trigger) for trigger in triggers):
        return None
    if not suite.bridges:
        return {}
    captures = (patterns.capture(suite.bridges, trigger) for trigger in reversed(triggers))
    return next((values for values in captures if values is not None), None)


def _template(suite: Suite) -> str:
    return (suite.golden or "").removeprefix("./")


def golden_root(suite: Suite) -> str:
    return posixpath.dirname(patterns.PLACEHOLDER.split(_template(suite))[0])


def _pattern(suite: Suite, expressions: Mapping[str, str]) -> Glob:
    """Match a golden's path. A placeholder with no expression stands for any name."""
    pieces = []
    for index, text in enumerate(patterns.PLACEHOLDER.split(_template(suite))):
        is_placeholder = index % 2 == 1
        pieces.append(expressions.get(text, _ANY_NAME) if is_placeholder else re.escape(text))
    return Glob("".join(pieces), _template(suite))


def _literally(values: Mapping[str, str]) -> dict[str, str]:
    return {name: re.escape(text) for name, text in values.items()}


def golden_pattern(suite: Suite) -> Glob:
    """Match every path that the suite gives to some job. A slash may come only from `parallel`."""
    jobs = "|".join(
        patterns.expression_of(glob, patterns.IN_A_NAME, lambda _: _ANY_NAME) for glob in suite.jobs
    )
    slugs = "|".join(map(_slugs_of, suite.jobs))
    return _pattern(suite, {"job": f"(?:{jobs})(?:(?<=[0-9])/[0-9]+)?", "slug": f"(?:{slugs})"})


def _slugs_of(glob: str) -> str:
    """A slug keeps the words of its job's name, so it starts with those that the glob does."""
    fixed_start = re.split(r"[*?\[{]", glob)[0]
    words = "[.-]+".join(_WORDS.findall(fixed_start[:90]))
    return words + ("(?:-[0-9a-f]{6})?" if fixed_start == glob else f"{patterns.IN_A_NAME}*")


def sibling_pattern(match: Match) -> Glob:
    """Match the goldens of the same test on other platforms. Any capture may name a platform."""
    in_artifact = set(patterns.PLACEHOLDER.findall(match.suite.artifact))
    in_jobs = set(
        patterns.PLACEHOLDER.findall(" ".join([*match.suite.jobs, *(match.suite.bridges or ())]))
    )
    captures = set(patterns.PLACEHOLDER.findall(_template(match.suite))) - {"job", "slug", "stage"}
    captures -= in_artifact - in_jobs
    platforms = set(filter(_PLATFORM.search, captures)) or captures
    fixed = {name: text for name, text in match.values.items() if name not in platforms}
    return _pattern(match.suite, _literally(fixed))


def is_plain_path(path: str) -> bool:
    """Tell whether it is inside the repository, and spelt in the one way that git would."""
    outside = path.startswith(("/", "../")) or path in (".", "..")
    return (
        posixpath.normpath(path) == path and path.isprintable() and not outside and "\\" not in path
    )


def may_be_golden(path: str) -> bool:
    """No golden is YAML, so that rules out the config and every CI file, included ones too."""
    return is_plain_path(path) and not _NEVER_GOLDEN.search(path)
