"""A config over its preset."""

import posixpath
from collections.abc import Mapping, Sequence

from bot import patterns
from bot.config import parse, suites
from bot.config.schema import ConfigFile, Suite
from bot.config.settings import Settings, settings_of, test_config_of
from bot.config.suites import Match
from bot.limits import Limits
from bot.model.metrics import STRICT_BY_DEFAULT, Unchecked

OWN_JOBS = "mrbot*"


class Config:
    def __init__(
        self,
        file: ConfigFile | None = None,
        limits: Limits | None = None,
        path: str = suites.CONFIG_PATH,
    ) -> None:
        self.path = path
        self.file = file or ConfigFile()
        self.limits = limits or Limits()
        self.preset = parse.preset(self.file.preset)
        self.suites = [*self.file.suites, *self.preset.suites]
        self.comment = self.file.comment
        self.baseline = self.file.baseline
        self.watch = self.file.watch
        self.refresh = self.file.refresh
        if "signoff" not in self.refresh.model_fields_set:
            self.refresh = self.refresh.model_copy(update={"signoff": self.preset.refresh.signoff})
        self._goldens = [(s, suites.golden_pattern(s)) for s in self.suites if s.golden]

    @classmethod
    def parse(cls, data: bytes, name: str, limits: Limits) -> "Config":
        return cls(parse.parse(data, name, limits), limits, name)

    def with_preset(self, name: str) -> "Config":
        parse.preset(name)
        return Config(self.file.model_copy(update={"preset": name}), self.limits, self.path)

    def matches(self, job: str, stage: str, triggers: Sequence[str]) -> list[Match]:
        """The first suite that takes a job applies, and so do the others with the same jobs."""
        if patterns.matches(OWN_JOBS, job):
            return []
        for listed in (self.file.suites, self.preset.suites):
            each = (suites.match_job(suite, job, stage, triggers) for suite in listed)
            if matches := [match for match in each if match]:
                return [m for m in matches if suites.take_the_same_jobs(m.suite, matches[0].suite)]
        return []

    def is_strict_about(self, entry: Unchecked, suite: Suite | None) -> bool:
        chosen = self.file.strict if suite is None or suite.strict is None else suite.strict
        if chosen is None:
            return entry.kind in STRICT_BY_DEFAULT and not entry.maybe_elsewhere
        return entry.kind in chosen

    def may_match_under(self, triggers: Sequence[str]) -> bool:
        """Tell whether a child of these trigger jobs could hold a job that a suite takes."""
        if patterns.matches(OWN_JOBS, triggers[-1]):
            return False
        return any(suites.match_triggers(suite, triggers) is not None for suite in self.suites)

    def names_trigger(self, triggers: Sequence[str]) -> bool:
        return any(
            s.bridges and suites.match_triggers(s, triggers) is not None for s in self.suites
        )

    def suites_of(self, golden: str) -> list[Suite]:
        """List those that give the path to some job."""
        return [suite for suite, pattern in self._goldens if pattern.fullmatch(golden)]

    @property
    def golden_roots(self) -> set[str]:
        """These are the deepest folders that hold all of a suite's goldens."""
        return {suites.golden_root(suite) for suite in self.suites if suite.golden}

    def suite_of_golden(self, path: str) -> Suite | None:
        return next(iter(self.suites_of(path)), None)

    def calls_golden(self, path: str, job: str, stage: str, triggers: Sequence[str]) -> bool:
        """Tell whether a suite gives the path to that job, or to any other."""
        matches = self.matches(job, stage, triggers)
        return bool(self.suites_of(path)) or any(match.goldens_among([path]) for match in matches)

    def test_config_path(self, suite: Suite | None, golden: str | None) -> str | None:
        spec = test_config_of(self.file, self.preset, suite)
        return posixpath.join(posixpath.dirname(golden), spec.file) if spec and golden else None

    def settings(
        self,
        suite: Suite | None = None,
        values: Mapping[str, str] | None = None,
        test_config: bytes | None = None,
    ) -> Settings:
        """`values` are a job's captures, and `test_config` is the file beside its golden."""
        return settings_of(self.file, self.preset, suite, values, test_config, self.limits)
