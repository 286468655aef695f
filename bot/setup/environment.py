"""For `mrbot init`, find the files in a job's archive that describe its run."""

import posixpath
import re
from collections.abc import Collection

from bot.limits import MB
from bot.readers import environment
from bot.readers.locate import Files

_NAME = re.compile(
    r"(?i)((collect|print|job|ci|run|python|pip|conda)[_-]?)?"
    r"(env(iron(ment)?)?([_-]?(vars|info|dump))?|freeze|pip[_-]?list|packages|versions"
    r"|requirements([_-](freeze|frozen|lock))?|sys(tem)?[_-]?info)(\.(txt|json|log|out))?"
)


def files_in(archive: Files, committed: Collection[str]) -> list[str]:
    """A committed file, such as `requirements.txt`, says what was asked for and not what ran."""

    def describes(name: str) -> bool:
        source = archive.source(name)
        if source.size > MB:
            return False
        with source.open() as stream:
            return bool(environment.entries(stream.read(MB)))

    likely = (name for name in archive.names if _NAME.fullmatch(posixpath.basename(name)))
    return [name for name in likely if name not in committed and describes(name)]


def globs_for(names: Collection[str]) -> tuple[str, ...]:
    """A folder may be named after the job or the run, so any will do."""
    return tuple({f"**/{posixpath.basename(name)}" if "/" in name else name for name in names})
