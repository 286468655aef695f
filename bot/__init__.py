"""mrbot compares the metrics of training and inference runs with golden files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bot.errors import MrbotError

if TYPE_CHECKING:
    from bot.model import Report

__all__ = ["MrbotError", "assert_matches_golden", "compare_files"]


def compare_files(
    golden: str | os.PathLike[str],
    actual: str | os.PathLike[str],
    *,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
) -> Report:
    """What `mrbot compare` does. The report's attributes are the keys of its JSON.

    Raises `MrbotError` for a path that cannot be read or a config that cannot be used.
    """
    # Imported here, so that `mrbot --help` loads nothing heavy.
    from bot.disk import trees
    from bot.limits import Limits

    for path in (golden, actual):
        trees.require(Path(path))
    limits = Limits.from_environment(os.environ)
    config_path = Path(config) if config else None
    loaded = trees.load_config(config_path, preset, limits)
    command = trees.update_command(Path(golden), Path(actual), preset, config_path)
    return trees.compare(Path(golden), Path(actual), loaded, command=command)[0]


def assert_matches_golden(
    golden: str | os.PathLike[str],
    actual: str | os.PathLike[str],
    *,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
) -> None:
    """Fail with the table unless everything was compared and passed."""
    __tracebackhide__ = True
    from bot.render.terminal import as_text

    report = compare_files(golden, actual, preset=preset, config=config)
    if report.verdict != "pass":
        raise AssertionError(f"{actual} does not match {golden}\n{as_text(report)}")
