"""Which suite takes a job, and which paths a suite calls golden."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot import patterns
from bot.config.schema import Suite

CONFIG_PATH = ".mrbot.yml"
_NEVER_GOLDEN = re.compile(
    r"(?i)(^|/)\.(git|gitlab|github|mrbot|ci)(/|$)|(^|/)\.git[^/]*$|\.ya?ml$"
)
_PLATFORM = re.compile(r"(?i)env|platform|[cgtn]pu|device|hardware|cluster|accelerator|runner")


@dataclass(frozen=True)
class Match:
    """A suite, with the text that its globs captured from one job."""

    suite: Suite
    values: dict[str, str]

    @property
    def golden(self) -> str | None:
        return self.suite.golden and patterns.fill(_template(self.suite), self.values)

    @property
    def artifact(self) -> str:
        return patterns.fill(self.suite.artifact, self.values)


def match_job(suite: Suite, job: str, stage: str, triggers: Sequence[str]) -> Match | None:
    values = patterns.capture(suite.jobs, job)
    above = match_triggers(suite, triggers)
    if values is None or above is None or patterns.matches_any(suite.exclude or (), job):
        return None
    return Match(suite, {"job": job, "stage": stage} | above | values)


def match_triggers(suite: Suite, triggers: Sequence[str]) -> dict[str, str] | None:
    """The captures of the innermost trigger job that the suite names."""
    if any(patterns.matches_any(suite.exclude or (), trigger) for trigger in triggers):
        return None
    if not suite.bridges:
        return {}
    found = (patterns.capture(suite.bridges, trigger) for trigger in reversed(triggers))
    return next((values for values in found if values is not None), None)


def _template(suite: Suite) -> str:
    return (suite.golden or "").removeprefix("./")


def golden_root(suite: Suite) -> str:
    return posixpath.dirname(patterns.PLACEHOLDER.split(_template(suite))[0])


def golden_pattern(suite: Suite) -> re.Pattern[str]:
    """Every path that the suite gives to some job. A slash may come only from `parallel`."""

    def anything(name: str) -> str:
        return "[^/]+"

    jobs = "|".join(patterns.translate(glob, "[^/]", anything) for glob in suite.jobs)
    pieces = patterns.PLACEHOLDER.split(_template(suite))
    wild = {"job": f"(?:{jobs})(?:(?<=[0-9])/[0-9]+)?"}
    parts = (wild.get(p, "[^/]+") if i % 2 else re.escape(p) for i, p in enumerate(pieces))
    return re.compile("".join(parts))


def sibling_pattern(match: Match) -> re.Pattern[str]:
    """The goldens of the same test on other platforms. Any capture may be one, if none says so."""
    pieces = patterns.PLACEHOLDER.split(_template(match.suite))
    captures = set(pieces[1::2]) - {"job", "stage"}
    platforms = set(filter(_PLATFORM.search, captures)) or captures
    fixed = {name: re.escape(text) for name, text in match.values.items() if name not in platforms}
    parts = (fixed.get(p, "[^/]+") if i % 2 else re.escape(p) for i, p in enumerate(pieces))
    return re.compile("".join(parts))


def is_plain_path(path: str) -> bool:
    """Inside the repository, and spelt in the one way that git would."""
    outside = path.startswith(("/", "../")) or path in (".", "..")
    return (
        posixpath.normpath(path) == path and path.isprintable() and not outside and "\\" not in path
    )


def may_be_golden(path: str) -> bool:
    """No golden is YAML, so that rules out the config and every CI file, included ones too."""
    return is_plain_path(path) and not _NEVER_GOLDEN.search(path)
