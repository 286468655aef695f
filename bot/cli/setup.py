"""The commands for trying mrbot and setting it up."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli import options
from bot.text import one_line

if TYPE_CHECKING:
    from bot.gitlab import Project
    from bot.setup.doctor import Diagnosis


@click.command()
@click.option("--serve", is_flag=True, help="Show the merge request in a browser, and type in it.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="For --serve.  [default: any]"
)
def demo(serve: bool, port: int) -> None:
    """Watch mrbot at work on a made-up merge request. It needs no account."""
    from bot.demo.fake import FakeGitLab
    from bot.demo.show import show
    from bot.demo.story import Story, tell

    logging.getLogger("bot").setLevel(logging.WARNING)
    with FakeGitLab() as gitlab:
        story = Story(gitlab)
        if not serve:
            tell(story, show)
            click.echo("\nFor the plots, and to type the command yourself, add --serve.")
            return
        from bot.demo.show import application
        from bot.server.web import listen

        serve_for_ever, address = listen(application(story), "127.0.0.1", port, options.limits())
        story.test_the_branch()
        click.echo(f"The merge request is at {address}/ (Ctrl-C ends the demo)")
        with suppress(KeyboardInterrupt):
            serve_for_ever()


@click.command()
@options.pipeline(help="Look at this pipeline's jobs and artifacts, not at the checkout.")
@options.gitlab
def init(
    pipeline_id: int | None, url: str | None, ca_file: str | None, project: str | None
) -> None:
    """Write a first .mrbot.yml in this folder. An existing one is never touched."""
    from bot.pipelines import find
    from bot.setup import init

    init.refuse_existing(Path())
    if pipeline_id:
        home = options.project(url, ca_file, project)
        with options.progress("Looking into the artifacts"):
            proposed = init.from_pipeline(home, find.pipeline_by_id(home, pipeline_id))
    else:
        proposed = init.from_checkout(Path(), options.limits())
    init.write(Path(), proposed.text, options.limits())
    lines = ["Wrote .mrbot.yml:", "", *proposed.text.splitlines(), "", *proposed.remarks]
    click.echo("\n".join(map(one_line, lines)))


@click.command()
@options.pipeline(help="Also show what each job of this pipeline matches.")
@click.option(
    "--rehearse", is_flag=True,
    help="Comment and refresh for real, on scratch branches that are then deleted.",
)  # fmt: skip
@options.config
@options.gitlab
def doctor(
    pipeline_id: int | None,
    rehearse: bool,
    config: Path | None,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Check the token, the config and a pipeline. Exits with 0 only when all is well."""
    from bot.setup import doctor, rehearsal

    exit_codes = [0]

    def say(diagnosis: doctor.Diagnosis) -> None:
        exit_codes.append(_say(diagnosis))

    def connect() -> "Project":
        return options.project(url, ca_file, project)

    if not rehearse:
        for diagnosis in doctor.examine(connect, config, pipeline_id, options.limits()):
            say(diagnosis)
        sys.exit(max(exit_codes))
    # A rehearsal brings its own config, so it works before the project has one.
    home = connect()
    for diagnosis in doctor.examine_token(home):
        say(diagnosis)
    if not max(exit_codes):
        logging.getLogger("bot").setLevel(logging.ERROR)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
        rehearsal.rehearse(home, pipeline_id, say)
    sys.exit(max(exit_codes))


@click.command()
@options.pipeline(help="The pipeline to learn from.  [default: the default branch's newest]")
@click.option("--dry-run", is_flag=True, help="Say all that it would do, and write nothing.")
@options.gitlab
def install(
    pipeline_id: int | None,
    dry_run: bool,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Set a project up: open one merge request, and give the bot a token.

    Run it with a Maintainer's own token in MRBOT_TOKEN. That token is not stored.
    """
    from bot.setup.install import install

    home = options.project(url, ca_file, project)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it leaves no token behind
    sys.exit(max(map(_say, install(home, pipeline_id, dry_run=dry_run))))


def _say(diagnosis: "Diagnosis") -> int:
    """Print it, and return its exit code."""
    from bot.render import terminal

    out = terminal.console()
    if diagnosis.exit_code:
        terminal.say(out, f"FIX  {diagnosis.text}", "red")
    elif diagnosis.remark:
        terminal.say(out, f"note {diagnosis.text}", "dim")
    else:
        terminal.say(out, f"ok   {diagnosis.text}")
    return diagnosis.exit_code


COMMANDS = [demo, install, init, doctor]
