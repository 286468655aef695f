"""Options that several commands share, and the settings that come from the environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bot.errors import TokenError, UsageError
from bot.limits import Limits

if TYPE_CHECKING:
    from bot.gitlab import Connection, Project
    from bot.model import Report
    from bot.model.outcome import Outcome
    from bot.pipelines.part import Part

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path, readable=False)
ID = click.IntRange(1, 2**63)
EXIT_CODES = {"pass": 0, "fail": 1, "incomplete": 3}


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


server = _together(
    click.option(
        "--url", help="GitLab's address.  [default: MRBOT_URL, CI_SERVER_URL, or gitlab.com]"
    ),
    click.option("--ca-file", help="The PEM file of a private CA.  [default: MRBOT_CA_FILE]"),
)
gitlab = _together(
    server,
    click.option("--project", help="Its id or path.  [default: MRBOT_PROJECT, CI_PROJECT_ID]"),
)
pipeline = partial(click.option, "--pipeline", "pipeline_id", type=ID, metavar="N")
merge_request = click.option(
    "--mr", "iid", type=ID, metavar="IID", help="The merge request, if there are several."
)
name = click.option(
    "--name", metavar="NAME", help="A part of a monorepo, with a comment and a status of its own."
)
config = click.option("--config", type=PATH, help="Use this file instead of .mrbot.yml.")
output = _together(
    click.option(
        "--format", "form", type=click.Choice(["table", "markdown", "json"]), default="table",
        show_default=True, help="How the report is printed.",
    ),
    click.option(
        "--output", type=PATH, metavar="DIR",
        help="Also write report.md, report.json, report.html, junit.xml and metrics.txt here."
        " `run` adds refresh.patch.",
    ),
    config,
)  # fmt: skip
refresh = _together(
    click.argument("jobs", nargs=-1, metavar="[JOB-GLOB]..."),
    click.option("--all", is_flag=True, help="Refresh every metric that differs."),
    click.option("--metric", "metrics", multiple=True, metavar="GLOB", help="Refresh only these."),
    click.option("--cause", "causes", multiple=True, metavar="CAUSE", help="Only such checks."),
    click.option("--exclude", "excluded", multiple=True, metavar="GLOB", help="Not these jobs."),
    click.option("--pick", "picks", multiple=True, metavar="CHECK=METRIC", help="Exactly these."),
    click.option("--reason", metavar="TEXT", help="Goes into the reply and the commit."),
    click.option("--allow-shrink", is_flag=True, help="Let a golden lose steps or metrics."),
    click.option("--extend", is_flag=True, help="Also take the steps past a golden's end."),
    click.option("--dry-run", is_flag=True, help="Say what a refresh would change."),
)


def first_set(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def limits() -> Limits:
    return Limits.from_environment(os.environ)


def connection(url: str | None, ca_file: str | None) -> Connection:
    from bot.gitlab import Connection
    from bot.gitlab.workers import share_one_heap

    share_one_heap()
    variable = next((name for name in ("MRBOT_TOKEN", "GITLAB_TOKEN") if first_set(name)), None)
    if variable is None:
        raise TokenError(
            "There is no token. Set MRBOT_TOKEN to an access token with the scope api;"
            " CI_JOB_TOKEN cannot write comments. A protected variable does not reach a"
            " merge request's pipeline."
        )
    return Connection(
        url or first_set("MRBOT_URL", "CI_SERVER_URL") or "https://gitlab.com",
        os.environ[variable],
        token_variable=variable,
        ca_file=ca_file
        or first_set("MRBOT_CA_FILE", "CI_SERVER_TLS_CA_FILE", "REQUESTS_CA_BUNDLE"),
        limits=limits(),
    )


def project(url: str | None, ca_file: str | None, name: str | None) -> Project:
    from bot.gitlab import Project

    name = name or first_set("MRBOT_PROJECT", "CI_PROJECT_ID")
    if not name:
        raise UsageError("Which project? Give --project GROUP/NAME, or set MRBOT_PROJECT.")
    return Project(connection(url, ca_file), name)


def part(name: str | None, config: Path | None) -> Part:
    from bot.disk import trees
    from bot.pipelines.part import Part

    return Part(name, trees.load_config(config, None, limits()) if config else None)


def show(report: Report, form: str, folder: Path | None) -> None:
    """The files come first, since a reader of the output may keep it waiting."""
    from bot.render import output

    try:
        if folder:
            output.write_folder(folder, report)
    finally:
        _print(report, form)


def _print(report: Report, form: str) -> None:
    from bot.render import markdown, output, terminal

    if form == "json":
        sys.stdout.write(output.as_json(report))
    elif form == "markdown":
        sys.stdout.write(markdown.comment(report, whole=report.pipeline is None) + "\n")
    else:
        terminal.show_report(terminal.console(), report)
    sys.stdout.flush()


def finish_refresh(outcome: Outcome, *, to_stderr: bool = False) -> None:
    from bot.render import terminal

    terminal.show_outcome(terminal.console(sys.stderr if to_stderr else None), outcome)  # type: ignore[arg-type]
    sys.exit(1 if outcome.skipped else 0)


@contextmanager
def progress(what: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on a terminal, and in a CI log a line for each tenth of a long job."""
    if not sys.stderr.isatty():

        def line(done: int, total: int) -> None:
            if total >= 50 and done * 10 // total > (done - 1) * 10 // total:
                click.echo(f"{what}: {done} of {total}", err=True)

        yield line
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
