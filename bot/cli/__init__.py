"""Argument parsing and exit codes. Commands import their work when called, so `--help` is quick."""

import logging
import os
import sys
import threading
from typing import NoReturn

import click

from bot.cli import files, merge_requests, service, setup, streams, tune
from bot.errors import MrbotError, UsageError, shortage
from bot.text import one_line

INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:  # click would exit with 1, which is a failed gate
            _leave_at_once(INTERRUPTED)


def _leave_at_once(code: int) -> NoReturn:
    """Python's own exit would wait for the threads that still download."""
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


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
    outlet = streams.shield()
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("bot").setLevel(logging.DEBUG if debug else logging.INFO)
    code = _run(debug)
    sys.stdout.flush()
    # A reader that has had enough, such as `head`, is no fault.
    if outlet and outlet.failure and not isinstance(outlet.failure, BrokenPipeError):
        _complain(f"Standard output cannot be written: {outlet.failure.strerror}.")
        code = code or UsageError.exit_code
    sys.exit(code)


def _run(debug: bool) -> int | str | None:
    """Return the exit code."""
    try:
        mrbot(prog_name="mrbot")
    except SystemExit as ending:
        return ending.code
    except MrbotError as error:
        _complain(str(error))
        return error.exit_code
    except Exception as error:
        if debug and not shortage(error):
            raise
        advice = "That is a bug in mrbot. MRBOT_DEBUG=1 shows where."
        _complain(shortage(error) or f"{type(error).__name__}: {error}. {advice}")
        return 3
    return 0


def _complain(message: str) -> None:
    click.echo(f"mrbot: {one_line(message)}", err=True)
