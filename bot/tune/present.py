"""The config that tuning starts from, as text and as a value."""

import codecs
from pathlib import Path

from bot.config import CONFIG_PATH, Config
from bot.errors import UsageError
from bot.gitlab import Project
from bot.limits import MB, Limits


def on_disk(path: Path | None, limits: Limits) -> tuple[str, Config]:
    if path is None and not Path(CONFIG_PATH).is_file():
        return "", Config(None, limits)
    path = path or Path(CONFIG_PATH)
    try:
        with path.open("rb") as stream:
            data = stream.read(limits.config_mb * MB + 1)
    except OSError as error:
        raise UsageError(f"`{path}` cannot be read: {error.strerror}.") from None
    return _parsed(data, str(path), limits)


def head_of(project: Project, branch: str) -> str:
    tip = project.repository.branch(branch)
    if tip is None:
        raise UsageError(f"`{project.full_path}` has no branch `{branch}`.")
    return tip.head


def on_branch(project: Project, branch: str, head: str) -> tuple[str, Config]:
    limits = project.connection.limits
    data = project.repository.read(head, CONFIG_PATH, limits.config_mb * MB)
    if data is None:
        raise UsageError(
            f"`{branch}` has no `{CONFIG_PATH}`. Write one with `mrbot init`, and give `--config`."
        )
    return _parsed(data, CONFIG_PATH, limits)


def _parsed(data: bytes, name: str, limits: Limits) -> tuple[str, Config]:
    config = Config.parse(data, name, limits)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
    return data.decode("utf-16" if is_wide else "utf-8-sig"), config
