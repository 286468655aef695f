"""Argument parsing and exit codes. Commands import their work when called, so `--help` is quick."""

import logging
import os
import sys

import click

from bot.cli import files, merge_requests, service, setup, tune
from bot.errors import MrbotError
from bot.text import one_line

INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:  # click would exit with 1, which is a failed gate
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="mrbot")
def mrbot() -> None:
    """Compare the metrics of GitLab pipelines with golden files, and refresh them.

    \b
    Exit codes: 0 passed or done; 1 a gate failed or a refresh was refused; 2 wrong usage or
    config; 3 something could not be compared; 4 GitLab was unreachable or refused the token.
    """


for _module in (files, merge_requests, service, setup, tune):
    for _command in _module.COMMANDS:
        mrbot.add_command(_command)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return one_line(record.message)


def main() -> None:
    debug = bool(os.environ.get("MRBOT_DEBUG"))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("bot").setLevel(logging.DEBUG if debug else logging.INFO)
    try:
        mrbot(prog_name="mrbot")
    except MrbotError as error:
        click.echo(f"mrbot: {one_line(str(error))}", err=True)
        sys.exit(error.exit_code)
    except Exception as error:
        if debug:
            raise
        advice = "That is a bug in mrbot. MRBOT_DEBUG=1 shows where."
        click.echo(f"mrbot: {one_line(f'{type(error).__name__}: {error}')}. {advice}", err=True)
        sys.exit(3)
