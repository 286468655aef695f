"""Load the templates, which a wheel holds inside the package and a checkout beside it."""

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
        "fenced": escape.fenced,
        "one_line": one_line,
        "summary": lines.summary,
    }
    return jinja
