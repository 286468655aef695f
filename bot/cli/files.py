"""The commands that need no GitLab."""

import sys
from pathlib import Path
from typing import Any

import click

from bot.cli import options
from bot.errors import ReadError, UsageError
from bot.text import listed


@click.command()
@click.argument("golden", type=options.PATH)
@click.argument("actual", type=options.PATH)
@click.option("--preset", metavar="NAME", help="default, megatron or megatron-2025-01.")
@options.output
@click.option(
    "--update", is_flag=True, help="Refresh the goldens on disk; takes the options below."
)
@options.refresh
def compare(
    golden: Path,
    actual: Path,
    preset: str | None,
    form: str,
    output: Path | None,
    config: Path | None,
    update: bool,
    **arguments: Any,
) -> None:
    """Compare a run with its golden, or a tree of runs with a tree of goldens."""
    from bot.disk import trees

    if not update and any(arguments.values()):
        raise UsageError(
            "JOB-GLOB, --all, --metric and the other options of a refresh go with --update."
        )
    if not update:  # an update may make the golden
        trees.require(golden, "To make a first golden from this run, add --update.")
    trees.require(actual)
    loaded = trees.load_config(config, preset, options.limits())
    command = trees.update_command(golden, actual, preset, config)
    with options.progress("Comparing") as progress:
        report, comparisons = trees.compare(golden, actual, loaded, progress, command)
    if not update:
        options.show(report, form, output)
        sys.exit(options.EXIT_CODES[report.verdict])
    from bot.refresh import disk
    from bot.refresh.syntax import Request

    if form != "table" or output:
        options.show(report, form, output)
    if not report.checks and not report.not_run:
        raise ReadError(f"Neither `{golden}` nor `{actual}` holds a file of metrics.")
    request = Request(**arguments)
    options.finish_refresh(
        disk.update(golden, report, comparisons, request, loaded), to_stderr=form != "table"
    )


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--metric", "globs", multiple=True, metavar="GLOB", help="Print only these.")
@click.option("--explain", is_flag=True, help="Say how each is judged, and what is left out.")
@options.config
def extract(path: Path, globs: tuple[str, ...], explain: bool, config: Path | None) -> None:
    """Print what mrbot reads in a file or a run's folder, as a golden file."""
    from bot.disk import trees
    from bot.disk.explain import explanation
    from bot.readers.json import step_series

    loaded = trees.load_config(config, None, options.limits())
    with options.progress("Reading"):
        run = trees.extract(path, globs, loaded)
    if explain:
        click.echo("\n".join(explanation(run, trees.settings_of(path, loaded))))
    else:
        sys.stdout.writelines(step_series.printed(run))
    if problems := run.damage + run.cut_off:
        raise ReadError(" ".join(problems))
    if not run.metrics:
        raise ReadError(
            f"`{path}` holds no metric{f' that matches {listed(globs)}' if globs else 's'}."
        )


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@click.option("--metric", "globs", multiple=True, metavar="GLOB", help="Show only these.")
@click.option("--full", is_flag=True, help="Show every file, however many there are.")
@click.option(
    "--output", type=options.PATH, metavar="DIR", help="Also write history.html, with charts, here."
)
@options.config
def history(
    paths: tuple[Path, ...],
    globs: tuple[str, ...],
    full: bool,
    output: Path | None,
    config: Path | None,
) -> None:
    """Show how golden files drifted over the local git history."""
    from bot.disk import trees
    from bot.history import page
    from bot.history.terminal import show
    from bot.history.versions import of_paths
    from bot.render import terminal

    loaded, out = trees.load_config(config, None, options.limits()), terminal.console()
    histories = list(of_paths(paths, globs, loaded))
    show(out, histories, full)
    if not any(history.trends for history in histories):
        raise ReadError(
            f"No version holds a metric that matches {listed(globs)}."
            if globs
            else "No version holds a metric."
        )
    if output:
        terminal.say(out, f"The charts are in `{page.write(output, histories)}`.")


@click.command()
@click.argument("name")
def preset(name: str) -> None:
    """Print a preset as config: default, megatron or megatron-2025-01."""
    from bot.config.parse import preset_text

    click.echo(preset_text(name), nl=False)


COMMANDS = [compare, extract, history, preset]
