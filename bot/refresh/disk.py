"""A refresh that ends in files on disk: `mrbot compare --update` and `mrbot refresh --local`."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bot.config import Config, Settings
from bot.disk import folders, trees
from bot.errors import ReadError, UsageError
from bot.judge.comparison import Comparison, compare_versions, read_golden
from bot.model import Report, Run
from bot.model.outcome import Outcome
from bot.model.severity import worst_first
from bot.pipelines.carry import configs_of_other_parts, is_golden
from bot.pipelines.part import Part
from bot.pipelines.select import Selection
from bot.pipelines.target import Target
from bot.refresh import guards
from bot.refresh.plan import Plan, plan_refresh, refuse_unmatched
from bot.refresh.prepare import prepare
from bot.refresh.syntax import Request

_DRAFT_LIFE = 3600  # seconds, after which a draft is stray even if its process id is in use again


def update(
    golden: Path,
    report: Report,
    comparisons: Sequence[Comparison],
    request: Request,
    config: Config,
) -> Outcome:
    """`golden` is the file or the tree that was compared."""
    root = golden if golden.is_dir() else None

    def place(path: str) -> Path:
        return root / path if root else golden

    refuse_unmatched(request, [comparison.subject.name for comparison in comparisons], [])
    chosen = [comparison for comparison in comparisons if request.takes([comparison.subject.name])]
    neighbours = [comparison.golden for comparison in comparisons]
    if root is None and not any(run.metrics for run in neighbours):
        neighbours = _beside(golden, config)
    checks = [check for check in report.checks if request.takes([check.job or ""])]
    plan = plan_refresh(checks, chosen, request, neighbours)
    old = {path: sources[0].golden.content for path, sources in plan.sources.items()}
    if not request.dry_run:
        _remove_strays(place(each.subject.golden or "") for each in comparisons)
    _write(plan, place, root or golden.parent, request.dry_run)
    changes = [
        compare_versions(
            path, old[path], data, config, *trees.suite_and_test_config(place(path), config)
        )
        for path, data in plan.files.items()
    ]
    return Outcome(
        changes=worst_first(changes),
        skipped=plan.skipped,
        dry_run=request.dry_run,
        reason=request.reason,
    )


def _beside(golden: Path, config: Config) -> list[Run]:
    runs = []
    for path in sorted(golden.parent.glob(f"*{golden.suffix}"))[:10]:
        with suppress(ReadError):
            runs.append(read_golden([folders.source(path)], Settings(), config.limits))
    return runs


class Checkout(NamedTuple):
    root: Path
    head: str


def checkout_at(folder: Path) -> Checkout:
    answer = _git(folder, "rev-parse", "--show-toplevel", "HEAD")
    if answer is None:
        raise UsageError("--local must be run in a git checkout of the pipeline's branch.")
    root, head = answer.splitlines()
    return Checkout(Path(root), head)


def _git(folder: Path, *words: str) -> str | None:
    try:
        done = subprocess.run(["git", *words], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def _differs_in_goldens(root: Path, selection: Selection, target: Target | None) -> bool:
    """Tell whether nothing else has changed since. The checkout's commits may not be pushed."""
    changed = _git(root, "diff-tree", "-r", "-z", "--name-only", selection.commit, "HEAD") or ""
    others = [target.config, *configs_of_other_parts(target)] if target else []
    configs = [config for config in (selection.config, *others) if config]
    paths = changed.split("\0")[:-1]
    return bool(paths) and all(is_golden(path, *configs) for path in paths)


def refresh_checkout(
    selection: Selection, request: Request, folder: Path, part: Part, target: Target | None
) -> Outcome:
    """For forks and protected branches: make the same change, for its owner to commit."""
    root, head = checkout_at(folder)
    if not (guards.is_of(selection, head) or _differs_in_goldens(root, selection, target)):
        raise guards.not_tested(selection, head)
    refresh = prepare(selection, request, None, part, target)
    for path in list(refresh.plan.files):
        tested = refresh.results_for(path)[0].golden_file
        here = (root / path).read_bytes() if (root / path).is_file() else None
        if reason := guards.why_never_written(path):
            refresh.plan.skip(path, reason)
        elif here != (tested.data if tested else None):
            refresh.plan.skip(path, f"`{path}` is not the version that the pipeline tested")
    if not request.dry_run:
        _remove_strays(root / path for path in (*refresh.goldens, *refresh.plan.files))
    _write(refresh.plan, root.joinpath, root, request.dry_run)
    return refresh.outcome()


def _write(plan: Plan, place: Callable[[str], Path], root: Path, dry_run: bool) -> None:
    for path, data in list(plan.files.items()):
        target = place(path)
        below_root = [target, *target.parents[: len(target.parents) - len(root.parents) - 1]]
        if link := next((part for part in below_root if part.is_symlink()), None):
            plan.skip(path, f"`{link}` is a symbolic link")
        elif not dry_run:
            try:
                _replace(target, data)
            except OSError as error:
                plan.skip(path, f"`{target}` cannot be written: {error.strerror}")


def _remove_strays(goldens: Iterable[Path]) -> None:
    """Remove the drafts that a killed refresh left beside these goldens."""
    for folder in {golden.parent for golden in goldens}:
        for draft in folder.glob(".mrbot-*.tmp"):
            writer = draft.stem.removeprefix(".mrbot-")
            with suppress(OSError):
                is_old = time.time() - draft.lstat().st_mtime > _DRAFT_LIFE
                if writer.isdecimal() and (is_old or not _is_another_process(int(writer))):
                    draft.unlink()


def _is_another_process(number: int) -> bool:
    if number == os.getpid():  # in a container, every run has the same
        return False
    if os.name != "posix":  # where signal 0 is no mere question
        return True
    try:
        os.kill(number, 0)
    except (ProcessLookupError, OverflowError):
        return False
    return True


def _replace(target: Path, data: bytes) -> None:
    """Write it whole or not at all, whenever the process dies."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".mrbot-{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
