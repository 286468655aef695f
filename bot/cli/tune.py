"""The command that fits rules to noise."""

from pathlib import Path

import click

from bot.cli import options
from bot.errors import UsageError
from bot.text import count, one_line


@click.command()
@click.argument("files", nargs=-1, type=options.PATH, metavar="[GOLDEN RUN...]")
@click.option("--branch", metavar="NAME", help="Learn from this branch's pipelines, job by job.")
@click.option(
    "--pipelines", type=click.IntRange(1, 100), default=20, show_default=True, metavar="N",
    help="How many of the branch's newest pipelines to read.",
)  # fmt: skip
@options.config
@options.gitlab
def tune(
    files: tuple[Path, ...],
    branch: str | None,
    pipelines: int,
    config: Path | None,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Print the config, with rules that fit the noise of sound runs. Give the oldest run first."""
    from bot.tune import learn, present, proposal, runs

    if bool(files) == bool(branch):
        raise UsageError("Give either a golden and some sound runs, or --branch.")
    if branch:
        home = options.project(url, ca_file, project)
        head = present.head_of(home, branch)
        text, loaded = (
            present.on_disk(config, options.limits())
            if config
            else present.on_branch(home, branch, head)
        )
        with options.progress("Reading pipelines") as progress:
            histories = runs.on_branch(home, branch, head, loaded, pipelines, progress)
    else:
        text, loaded = present.on_disk(config, options.limits())
        histories = runs.on_disk(files[0], files[1:], loaded)
    taught = [(history, learn.learn(history.samples)) for history in histories]
    click.echo(proposal.config_text(text, loaded, taught), nl=False)
    for history, lesson in taught:
        if lesson.refusal:
            click.echo(one_line(f"`{history.name}` is not tuned. {lesson.refusal}"), err=True)
    tuned = sum(bool(lesson.fits) for _, lesson in taught)
    click.echo(f"Learnt rules for {tuned} of {count(len(taught), 'check')}.", err=True)


COMMANDS = [tune]
