"""`mrbot compare` and `mrbot extract`: files on disk, and no GitLab."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bot import patterns
from bot.config import CONFIG_PATH, Config, Settings, Suite
from bot.disk.folders import Entry, Folder, paired
from bot.errors import ConfigError, UsageError
from bot.judge import account
from bot.judge.check import Evidence, Subject, conclude_all
from bot.judge.commands import Command
from bot.judge.comparison import (
    NO_SECOND_RUN,
    Comparison,
    compare_resume,
    compare_with_golden,
    unreadable,
    wanted,
)
from bot.judge.report import Context, judge
from bot.limits import MB, Limits
from bot.model import Report, Run, Unchecked
from bot.readers import ReadOptions, events, locate


def load_config(path: Path | None, preset: str | None, limits: Limits) -> Config:
    """Read `path`, else `.mrbot.yml` in the working directory, else the defaults."""
    path = path or (Path(CONFIG_PATH) if Path(CONFIG_PATH).is_file() else None)
    config = (
        Config.parse(_config_bytes(path, limits), str(path), limits)
        if path
        else Config(None, limits)
    )
    return config.with_preset(preset) if preset else config


def _config_bytes(path: Path, limits: Limits) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(limits.config_mb * MB + 1)
    except OSError as error:
        raise UsageError(f"`{path}` cannot be read: {error.strerror}.") from None


def require(path: Path, if_missing: str = "") -> None:
    if not os.access(path, os.R_OK):
        missing = f"there is no such file or folder. {if_missing}".rstrip()
        reason = "permission denied." if path.exists() else missing
        raise UsageError(f"`{path}` cannot be read: {reason}")


def settings_of(path: Path, config: Config) -> Settings:
    return config.settings(_suite_of(path, config))


def extract(path: Path, globs: Sequence[str], config: Config) -> Run:
    require(path)
    settings = settings_of(path, config)
    aliases = {alias: name for name, alias in settings.rules.aliases().items()}
    asked = replace(
        wanted(settings.rules),
        names=frozenset(map(str.casefold, aliases)),
        globs=tuple(glob.casefold() for glob in globs),
        defaults=False,
        everything=not globs,
    )
    options = ReadOptions(
        keys=settings.keys, wanted=asked, limits=config.limits, select=settings.select
    )
    run = Entry.at(path).read(options)
    free = {alias: name for alias, name in aliases.items() if name not in run.metrics}
    metrics = [replace(m, name=free.get(m.name, m.name)) for m in run.metrics.values()]
    kept = (m for m in metrics if patterns.chooses(globs, (m.name, m.label)))
    return replace(run, metrics={metric.label: metric for metric in kept})


def _suite_of(golden: Path, config: Config) -> Suite | None:
    """The repository's root is not known here, so any tail of the path may be the golden's."""
    parts = golden.absolute().parts
    tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
    return next(filter(None, map(config.suite_of_golden, tails)), None)


def update_command(golden: Path, actual: Path, preset: str | None, config: Path | None) -> str:
    chosen = [
        *(["--preset", preset] if preset else []),
        *(["--config", str(config)] if config else []),
    ]
    return shlex.join(["mrbot", "compare", str(golden), str(actual), *chosen, "--update"])


def compare(
    golden: Path,
    actual: Path,
    config: Config,
    progress: Callable[[int, int], None] | None = None,
    command: str | None = None,
) -> tuple[Report, list[Comparison]]:
    """Compare two files, or each pair of files in two trees."""
    in_trees = _are_trees(golden, actual)
    if in_trees:
        pairs = list(paired(Folder(golden), Folder(actual), config))
    else:
        pairs = [_single_pair(golden, actual)]
    comparisons, judged, switched_off = [], [], []
    for done, (name, path, old, new) in enumerate(pairs, 1):
        if progress:
            progress(done, len(pairs))
        subject = Subject(
            name, name, path.relative_to(golden).as_posix() if in_trees else str(golden)
        )
        try:
            suite, test_config = suite_and_test_config(path, config)
            settings = config.settings(suite, None, test_config)
        except ConfigError as error:
            comparisons.append(unreadable(subject, str(error)))
            judged.append(account.UnderSuite(comparisons[-1].evidence, None))
            continue
        if settings.skip:
            entry = Unchecked("job", name, account.SWITCHED_OFF)
            switched_off.append(account.by_policy(entry, config, suite))
            continue
        is_second_run = locate.is_second_run(path.name)
        if settings.resume and in_trees and old is None and is_second_run:
            continue  # it is checked against the first run, and needs no golden
        if in_trees and old and is_second_run and config.file.preset.startswith("megatron"):
            continue  # that project's downloader commits these, and none of its checks reads them
        comparison = _compare(subject, old, new, settings, config.limits)
        comparisons.append(comparison)
        judged.append(account.UnderSuite(comparison.evidence, suite))
        if settings.resume and new and not is_second_run:
            resumed = _resumed(subject, new, settings, config.limits)
            if resumed.error == NO_SECOND_RUN:  # on disk, it may not have been copied
                comparison.evidence.notes.append(f"Resuming is not checked. {resumed.error}")
            else:
                judged.append(account.UnderSuite(resumed, suite))
    # A config with suites is for many jobs, of which one file is only one.
    partial = bool(switched_off) or (bool(config.suites) and not in_trees)
    context = Context(
        unchecked=[
            *account.useless_rules(judged, config, partial=partial, every_golden=not partial),
            *account.within_checks(judged, config),
            *switched_off,
        ],
        not_run=[entry.name for entry in switched_off],
        command=Command(command) if command else None,
    )
    return judge(conclude_all(each.evidence for each in judged), context), comparisons


def _are_trees(golden: Path, actual: Path) -> bool:
    """A folder of event files is one run, and no tree."""
    if not (golden.is_dir() and actual.is_dir()):
        return False
    return not any(events.is_event_file(path.name) for path in golden.iterdir())


def _single_pair(golden: Path, actual: Path) -> tuple[str, Path, Entry | None, Entry | None]:
    if actual.is_dir() and not golden.exists() and not golden.suffix:
        raise UsageError(f"`{golden}` does not exist. Make the folder, or name a golden file.")
    old = Entry.at(golden) if golden.exists() else None
    return golden.name or str(golden), golden, old, Entry.at(actual)


def suite_and_test_config(golden: Path, config: Config) -> tuple[Suite | None, bytes | None]:
    suite = _suite_of(golden, config)
    beside = Path(config.test_config_path(suite, golden.as_posix()) or "")
    return suite, _config_bytes(beside, config.limits) if beside.is_file() else None


def _compare(
    subject: Subject, old: Entry | None, new: Entry | None, settings: Settings, limits: Limits
) -> Comparison:
    if new is None:
        return unreadable(subject, "There is no run for this golden. Run its test, or delete it.")
    read = locate.read_first_run if settings.resume else locate.read_run
    golden = old.sources() if old else []
    return compare_with_golden(
        subject, golden, lambda o: read(new.files, new.names, o), settings, limits
    )


def _resumed(subject: Subject, new: Entry, settings: Settings, limits: Limits) -> Evidence:
    return compare_resume(
        subject,
        lambda options: locate.read_resumed(new.files, new.names, options),
        settings,
        limits,
    )
