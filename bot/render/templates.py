"""Load the templates, which a wheel holds inside the package and a checkout beside it."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, select_autoescape
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bot.render import account, escape, lines
from bot.render.sections import LONG_COMMAND
from bot.text import count, one_line

_PACKAGE = Path(__file__).parent.parent
FOLDER = next(
    path for path in (_PACKAGE / "templates", _PACKAGE.parent / "templates") if path.is_dir()
)


def _fenced(commands: Iterable[str]) -> str:
    """Return shell lines as a code block, which none of them can end."""
    text = "\n".join(map(one_line, commands))
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}shell\n{text}\n{fence}"


@cache
def environment() -> ImmutableSandboxedEnvironment:
    jinja = ImmutableSandboxedEnvironment(
        loader=FileSystemLoader(FOLDER),
        autoescape=select_autoescape(["html.j2"], default_for_string=False),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.globals["long_command"] = LONG_COMMAND
    jinja.filters |= {
        "code": escape.code,
        "breakable": escape.breakable,
        "text": escape.text,
        "url": escape.url,
        "counted": count,
        "unchecked": account.sentence,
        "conflict": account.conflict,
        "fenced": _fenced,
        "one_line": one_line,
        "summary": lines.summary,
    }
    return jinja
