"""The keys of `.mrbot.yml`. The JSON Schema is generated from these models."""

import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from bot import patterns
from bot.model import Misses, RuleKeys, Window
from bot.model.metrics import UncheckedKind
from bot.model.rule import Kind
from bot.text import listed

SETTING = re.compile(r"\{([\w.-]+)\}")  # a key of a test's own config file


def _ratio(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write a number such as 0.05, or 5%")
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            return float(Decimal(value.strip()[:-1]) / 100)
        except InvalidOperation:
            raise ValueError("write a number such as 0.05, or 5%") from None
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _kinds(value: Any) -> Any:
    if isinstance(value, bool):
        return list(get_args(UncheckedKind)) if value else []
    return _as_list(value)


def _misses(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    return {"share": value} if str(value).endswith("%") else {"min": value}


Ratio = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    BeforeValidator(_ratio),
    WithJsonSchema({"type": ["number", "string"], "minimum": 0, "pattern": r"^[\d.eE+-]+ ?%?$"}),
]
Number = Annotated[float, Field(allow_inf_nan=False)]
Names = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=str | list[str]),
]


Strict = Annotated[
    list[UncheckedKind], BeforeValidator(_kinds, json_schema_input_type=bool | list[UncheckedKind])
]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: v for k, v in value.items() if v is not None or k not in cls.model_fields}
        return {} if value is None else value


class MissesConfig(Model):
    share: Ratio = 0
    min: NonNegativeInt = 0
    max: NonNegativeInt | None = None


class WindowConfig(Model):
    first: int
    last: int
    if_ends_by: int | None = None
    or_next: NonNegativeInt = 0


class Tolerance(Model):
    """What "close" means. Also the looser rule under which a failure is called drift."""

    rtol: Ratio | None = None
    atol: Annotated[Number, Field(ge=0)] | None = None
    relative_to: Literal["golden", "mean"] | None = None
    misses: (
        Annotated[
            MissesConfig, BeforeValidator(_misses, json_schema_input_type=int | str | MissesConfig)
        ]
        | None
    ) = None

    def rule_keys(self) -> RuleKeys:
        """Return only the keys that were written."""
        keys = {name: getattr(self, name) for name in self.model_fields_set}
        if self.misses:
            keys["misses"] = Misses(self.misses.min, self.misses.share, self.misses.max)
        if "window" in keys:
            keys["window"] = tuple(Window(**window.model_dump()) for window in keys["window"])
        if "drift" in keys:
            keys["drift"] = keys["drift"].rule_keys()
        if "rows" in keys:
            keys["rows"] = {row: rule.rule_keys() for row, rule in keys["rows"].items()}
        return cast(RuleKeys, keys)


class RuleConfig(Tolerance):
    direction: Literal["lower", "higher", "none"] | None = None
    gate: bool | None = None
    reduce: Literal["steps", "max", "min", "mean", "median", "last"] | None = None
    warmup: int | None = None
    min: Number | None = None
    max: Number | None = None
    required: bool | None = None
    ignore: bool | None = None
    alias: str | None = None
    unit: str | None = None
    two_sided: bool | None = None
    rtol_better: Ratio | None = None
    window: (
        Annotated[
            list[WindowConfig],
            BeforeValidator(_as_list, json_schema_input_type=WindowConfig | list[WindowConfig]),
        ]
        | None
    ) = None
    trim: tuple[NonNegativeInt, NonNegativeInt] | None = None
    guard: Annotated[Number, Field(gt=1)] | None = None
    drift: Tolerance | None = None
    gate_signal: bool | None = None
    kind: Kind | None = None
    rows: "dict[str, RuleConfig] | None" = None


def fill_settings(value: Any, lookup: Any) -> Any:
    """Replace each `{KEY}` in the strings of `value` with `lookup(KEY)`."""
    if isinstance(value, dict):
        return {key: fill_settings(item, lookup) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_settings(item, lookup) for item in value]
    if isinstance(value, str):
        return SETTING.sub(lambda setting: str(lookup(setting[1])), value)
    return value


class Case(Model):
    """What changes for the tests whose own config matches one of the `when` keys."""

    when: dict[str, Any] = Field(min_length=1)
    metrics: dict[str, dict[str, Any]] = {}
    resume: bool | None = None
    skip: bool | None = None

    @field_validator("metrics")
    @classmethod
    def _rules_are_sound(cls, metrics: dict[str, Any]) -> dict[str, Any]:
        for rule in metrics.values():
            RuleConfig.model_validate(fill_settings(rule, lambda key: 1))
        return metrics


class GateList(Model):
    key: str
    default: list[str] = []


class PerTestConfig(Model):
    """A file beside each golden that holds that test's own settings."""

    file: str
    gate: GateList | None = None
    cases: list[Case] = []


class TableConfig(Model):
    keys: Names | None = None
    prefix: str | None = None


class Suite(Model):
    jobs: Names
    bridges: Names | None = None
    exclude: Names | None = None
    artifact: str
    golden: str | None = None
    environment: Names | None = None
    format: str | None = None
    select: str | None = None
    pick: Literal["last"] | None = None
    strict: Strict | None = None
    resume: bool = False
    metrics: dict[str, RuleConfig] = {}
    table: TableConfig | None = None
    test_config: PerTestConfig | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.golden is None and not self.resume:
            raise ValueError("a suite needs `golden`, the path of a job's golden file")
        known = {"job", "slug", "stage"}
        for globs in filter(None, (self.jobs, self.bridges)):
            known |= set.intersection(*(set(patterns.PLACEHOLDER.findall(g)) for g in globs))
        templates = [self.golden or "", (self.table and self.table.prefix) or ""]
        used = set(patterns.PLACEHOLDER.findall(" ".join(templates)))
        captures = set(patterns.PLACEHOLDER.findall(self.artifact)) - known
        if self.golden and (unused := captures - used):
            raise ValueError(
                f"`{{{min(unused)}}}` in `artifact` gives a check for each match, so `golden` needs"
                " it too; or write `*`"
            )
        known |= captures
        for template in (*templates, *(self.environment or ())):
            if unknown := set(patterns.PLACEHOLDER.findall(template)) - known:
                raise ValueError(
                    f"`{{{min(unknown)}}}` is not captured by every glob of `jobs` or `bridges`,"
                    f" nor by `artifact`; there are {listed(f'{{{n}}}' for n in sorted(known))}"
                )
        return self


# Nothing below Developer: the bot lends nobody a right to push.
Role = Literal["developer", "maintainer", "owner"]


class RegressionsConfig(Model):
    """What it takes to accept a regression, beyond what any refresh takes."""

    role: Role = "developer"
    reason: bool = False

    @property
    def demands(self) -> str | None:
        demands = []
        if self.role != "developer":
            demands.append(f"the role {self.role.title()}")
        if self.reason:
            demands.append("`--reason 'WHY'`")
        return " and ".join(demands) or None


class RefreshConfig(Model):
    role: Role = "developer"
    regressions: RegressionsConfig = RegressionsConfig()
    signoff: bool = False
    subject: str = "Refresh {files}"

    @field_validator("subject")
    @classmethod
    def _is_one_line(cls, subject: str) -> str:
        if not subject.strip() or not subject.isprintable():
            raise ValueError("write one line of text")
        if unknown := set(patterns.PLACEHOLDER.findall(subject)) - {"files"}:
            raise ValueError(f"`{{{min(unknown)}}}` is not known; there is only `{{files}}`")
        if re.search(r"(?i)\[(ci[ _-]skip|skip[ _-]ci)\]", subject):
            raise ValueError("it may not skip the pipeline, which checks the new goldens")
        return subject.strip()


class CommentConfig(Model):
    when: Literal["always", "needed"] = "always"
    plots: bool = True
    commit_status: bool | None = None  # unset: on, unless GitLab refuses it or mrbot's job may fail
    template: str | None = None


class BaselineConfig(Model):
    """How failures are set against the target branch's own runs."""

    pipelines: Annotated[int, Field(ge=0, le=100)] = 10
    inherited: Literal["fail", "pass"] = "fail"


class WatchConfig(Model):
    """The branches for which an issue is kept while they fail."""

    branches: Annotated[
        list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])
    ] = []


class ConfigFile(Model):
    """The file `.mrbot.yml` at the root of a repository."""

    version: Annotated[Literal[1], BeforeValidator(lambda given: 1 if given == "1" else given)] = 1
    preset: Literal["default", "megatron", "megatron-2025-01"] = "default"
    strict: Strict | None = None
    suites: list[Suite] = []
    metrics: dict[str, RuleConfig] = {}
    table: TableConfig | None = None
    test_config: PerTestConfig | None = None
    refresh: RefreshConfig = RefreshConfig()
    comment: CommentConfig = CommentConfig()
    baseline: BaselineConfig = BaselineConfig()
    watch: WatchConfig = WatchConfig()
