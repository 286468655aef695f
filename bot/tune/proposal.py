"""Put learnt rules into a config, each where it applies to its own job alone. Pure."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from bot import patterns
from bot.config import Config, Match, Suite, parse
from bot.judge.fit import Fit
from bot.model.rules import names_metric
from bot.text import listed
from bot.tune import yaml_edit
from bot.tune.learn import Lesson
from bot.tune.runs import CheckRuns
from bot.tune.samples import Label
from bot.tune.yaml_edit import Commented, Edit, Prepended

Taught = tuple[CheckRuns, Lesson]
Entries = dict[str, Any]


class _Owner(NamedTuple):
    """Checks with the same owner can only share their rules."""

    job: str | None
    triggers: tuple[str, ...]


def config_text(present: str, config: Config, taught: Sequence[Taught]) -> str:
    written = yaml.safe_load(present) or {}
    header = [
        f"`{history.name}`: {' '.join(filter(None, [lesson.refusal, *lesson.notes]))}"
        for history, lesson in taught
        if lesson.refusal or lesson.notes
    ]
    edits: list[Edit] = []
    new_suites: list[Entries] = []
    by_owner: dict[_Owner, list[Taught]] = {}
    for history, lesson in taught:
        by_owner.setdefault(_owner(history), []).append((history, lesson))
    for owner, checks in by_owner.items():
        if not any(lesson.fits for _, lesson in checks):
            continue
        siblings = checks[0][0].siblings
        if owner.job is None or _is_its_own(siblings[0].suite, owner):
            edits += _in_place(checks, config, written, header)
        elif any(_cannot_be_copied(match.suite, config) for match in siblings):
            header += _only_advice(checks)
        else:
            new_suites += [_own_suite(match, owner, checks, config, written) for match in siblings]
    if new_suites:  # last, since it moves the suites that the other edits count
        edits.append((("suites",), Prepended(new_suites)))
    text = yaml_edit.edited(present, edits, header)
    Config.parse(text.encode(), "the tuned config", config.limits)  # never print a broken one
    return text


def _owner(history: CheckRuns) -> _Owner:
    match = history.match
    if match is None or "job" not in match.values:
        return _Owner(None, ())
    triggers = [_filled(glob, match.values) for glob in match.suite.bridges or ()]
    if history.trigger:
        triggers = [_literal(history.trigger)]
    return _Owner(_literal(match.values["job"]), tuple(triggers))


def _literal(name: str) -> str:
    return re.sub(r"[{}*]", "?", name)


def _filled(template: str, values: Mapping[str, str]) -> str:
    """Fill in the captures. A suite for one job still knows the rest."""
    captures = {key: text for key, text in values.items() if key not in ("job", "slug", "stage")}
    return patterns.PLACEHOLDER.sub(lambda name: captures.get(name[1], name[0]), template)


def _is_its_own(suite: Suite, owner: _Owner) -> bool:
    return suite.jobs == [owner.job] and tuple(suite.bridges or ()) == owner.triggers


def _position(suite: Suite, among: Sequence[Suite]) -> int | None:
    return next((index for index, other in enumerate(among) if other is suite), None)


def _cannot_be_copied(suite: Suite, config: Config) -> bool:
    """A preset's rules give way to the config's and the format's, and a copy of them would not."""
    return _position(suite, config.file.suites) is None and bool(suite.metrics or suite.test_config)


def _only_advice(checks: Sequence[Taught]) -> list[str]:
    return [
        f"`{history.name}`: Its suite is the preset's, so nothing was changed. In a suite of your"
        f" own, give `{name}` the rule {json.dumps(rule.value)}. {' '.join(rule.comments)}"
        for history, lesson in checks
        for name, rule in _rules([(history, lesson)], {}).items()
    ]


def _in_place(
    checks: Sequence[Taught], config: Config, written: Entries, header: list[str]
) -> list[Edit]:
    by_suite: dict[int | None, list[Taught]] = {}
    for history, lesson in checks:
        position = _position(history.match.suite, config.file.suites) if history.match else None
        if history.match and position is None:
            header += _only_advice([(history, lesson)])
            continue
        by_suite.setdefault(position, []).append((history, lesson))
        if lesson.fits and config.suites and _owner(history).job is None:
            reach = "every job" if position is None else "every job of its suite"
            header.append(
                f"`{history.name}`: Its job is not known, so its rules apply to {reach}."
                " `mrbot tune --branch` gives each job its own."
            )
    edits: list[Edit] = []
    for position, sharing in by_suite.items():
        path = () if position is None else ("suites", position)
        holder = written if position is None else written["suites"][position]
        rules = _rules(sharing, holder.get("metrics") or {})
        edits += [((*path, "metrics", name), rule) for name, rule in rules.items()]
    return edits


def _own_suite(
    match: Match, owner: _Owner, checks: Sequence[Taught], config: Config, written: Entries
) -> Entries:
    """Copy a suite for one job, with the rules that this job learnt under it."""
    position = _position(match.suite, config.file.suites)
    if position is None:
        preset = yaml.safe_load(parse.preset_text(config.file.preset))
        original = preset["suites"][_position(match.suite, config.preset.suites)]
    else:
        original = written["suites"][position]
    suite: Entries = {"jobs": owner.job}
    if owner.triggers:
        suite["bridges"] = list(owner.triggers)
    suite |= {k: v for k, v in original.items() if k not in ("jobs", "bridges", "metrics")}
    for key in suite.keys() & {"artifact", "golden"}:
        suite[key] = suite[key] and _filled(suite[key], match.values)
    if match.suite.table and match.suite.table.prefix:
        suite["table"] = suite["table"] | {
            "prefix": _filled(match.suite.table.prefix, match.values)
        }
    own = [each for each in checks if each[0].match and each[0].match.suite is match.suite]
    names = {name for history, _ in own for name in history.metrics}
    # A rule that is meant for another job would match nothing here, which `strict` minds.
    rules = {
        pattern: rule
        for pattern, rule in (original.get("metrics") or {}).items()
        if not names
        or (rule or {}).get("ignore")
        or any(names_metric(str(pattern), name) for name in names)
    }
    rules |= _rules(own, rules)
    return suite | {"metrics": rules} if rules else suite


def _rules(checks: Sequence[Taught], present: Entries) -> dict[str, Commented]:
    """Lay the learnt keys over the present ones. Of checks that share a rule, the noisiest wins."""
    fits: dict[Label, Fit] = {}
    for _, lesson in checks:
        for label, fit in lesson.fits.items():
            if label not in fits or fit.width > fits[label].width:
                fits[label] = fit
    rules: dict[str, Commented] = {}
    for (name, row), fit in fits.items():
        keys, reasons = rules.get(name) or (present.get(name) or {}, [])
        if row is None:
            rules[name] = Commented(keys | fit.keys, [*reasons, fit.reason])
        else:
            rows = keys.get("rows") or {}
            rows = rows | {row: (rows.get(row) or {}) | fit.keys}
            rules[name] = Commented(keys | {"rows": rows}, [*reasons, f"`{row}`: {fit.reason}"])
    for name, rule in rules.items():
        sharing = [history.name for history, _ in checks if name in history.metrics]
        if len(sharing) > 1:
            note = f"{listed(sharing)} share this rule, which fits the noisiest of them."
            rules[name] = Commented(rule.value, [*rule.comments, note])
    return rules
