"""A config over its preset."""

import posixpath
from collections.abc import Mapping, Sequence

from bot import patterns
from bot.config import parse, suites
from bot.config.schema import ConfigFile, Suite
from bot.config.settings import Settings, settings_of, test_config_of
from bot.config.suites import Match
from bot.limits import Limits

OWN_JOBS = "mrbot*"


class Config:
    def __init__(self, file: ConfigFile | None = None, limits: Limits | None = None) -> None:
        self.file = file or ConfigFile()
        self.limits = limits or Limits()
        self.preset = parse.preset(self.file.preset)
        self.suites = [*self.file.suites, *self.preset.suites]
        self.comment = self.file.comment
        self.refresh = self.file.refresh
        if "signoff" not in self.refresh.model_fields_set:
            self.refresh = self.refresh.model_copy(update={"signoff": self.preset.refresh.signoff})
        self._goldens = [(s, suites.golden_pattern(s)) for s in self.suites if s.golden]

    @classmethod
    def parse(cls, data: bytes, name: str, limits: Limits) -> "Config":
        return cls(parse.parse(data, name, limits), limits)

    def with_preset(self, name: str) -> "Config":
        parse.preset(name)
        return Config(self.file.model_copy(update={"preset": name}), self.limits)

    def match(self, job: str, stage: str, triggers: Sequence[str]) -> Match | None:
        if patterns.matches(OWN_JOBS, job):
            return None
        found = (suites.match_job(suite, job, stage, triggers) for suite in self.suites)
        return next(filter(None, found), None)

    def may_match_under(self, triggers: Sequence[str]) -> bool:
        """Whether a child pipeline of these trigger jobs could hold a job that a suite takes."""
        if patterns.matches(OWN_JOBS, triggers[-1]):
            return False
        return any(suites.match_triggers(suite, triggers) is not None for suite in self.suites)

    def names_trigger(self, triggers: Sequence[str]) -> bool:
        return any(
            s.bridges and suites.match_triggers(s, triggers) is not None for s in self.suites
        )

    def suites_of(self, golden: str) -> list[Suite]:
        """Those that give the path to some job."""
        return [suite for suite, pattern in self._goldens if pattern.fullmatch(golden)]

    @property
    def golden_roots(self) -> set[str]:
        """These are the deepest folders that hold all of a suite's goldens."""
        return {suites.golden_root(suite) for suite in self.suites if suite.golden}

    def suite_of_golden(self, path: str) -> Suite | None:
        return next(iter(self.suites_of(path)), None)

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
