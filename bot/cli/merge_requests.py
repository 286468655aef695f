"""The commands that read pipelines and write to merge requests."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from bot.cli import options
from bot.errors import UsageError


def _from_ci(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def _runner_tags() -> frozenset[str]:
    """GitLab writes them as `["a", "b"]`, and older versions as `a, b`."""
    tags = os.environ.get("CI_RUNNER_TAGS", "").strip("[]").split(",")
    return frozenset(tag.strip(' "') for tag in tags)


def _artifact_link(folder: Path | None, name: str, view: str) -> str | None:
    """Return where a file of `--output` will be, once this job has uploaded it."""
    job, root = (
        options.first_set("CI_JOB_URL"),
        Path(os.environ.get("CI_PROJECT_DIR", ".")).resolve(),
    )
    if not (job and folder and folder.resolve().is_relative_to(root)):
        return None
    inside = (folder.resolve() / name).relative_to(root)
    return f"{job}/artifacts/{view}/{quote(inside.as_posix())}"


def _save_patch(path: Path, patch: bytes) -> None:
    """With nothing to refresh there is no file, so that an earlier run's is not applied."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if patch:
            path.write_bytes(patch)
    except OSError as error:
        raise UsageError(
            f"--output: `{path.parent}` cannot be written: {error.strerror}."
        ) from None


@click.command()
@options.pipeline(help="[default: in CI, the job's own]")
@options.merge_request
@click.option("--dry-run", is_flag=True, help="Write nothing to GitLab.")
@click.option(
    "--wait", is_flag=True, help="Wait for jobs and child pipelines that are not finished."
)
@click.option(
    "--wait-minutes", type=click.FloatRange(0), default=720, show_default=True, metavar="N",
    help="When --wait gives up and reports the rest as pending.",
)  # fmt: skip
@options.name
@options.output
@options.gitlab
def run(
    pipeline_id: int | None,
    iid: int | None,
    dry_run: bool,
    wait: bool,
    wait_minutes: float,
    name: str | None,
    form: str,
    output: Path | None,
    config: Path | None,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Compare a pipeline with its goldens, and post or update its comment."""
    from bot.refresh import patch
    from bot.visits.pipeline import RunOptions, run_pipeline

    pipeline_id = pipeline_id or _from_ci("CI_PIPELINE_ID")
    if pipeline_id is None:
        raise UsageError("Which pipeline? Give --pipeline N, with the id from its address.")
    asked = RunOptions(
        iid=iid,
        part=options.part(name, config),
        own_job=_from_ci("CI_JOB_ID"),
        own_tags=_runner_tags(),
        patience=60 * wait_minutes if wait else 0,
        dry_run=dry_run,
        full_report=_artifact_link(output, "report.html", "file"),
        progress=lambda: options.progress("Reading jobs"),
        show=lambda report: options.show(report, form, output),
        save_patch=partial(_save_patch, output / patch.NAME) if output else None,
        patch_url=_artifact_link(output, patch.NAME, "raw"),
    )
    ran = run_pipeline(options.project(url, ca_file, project), pipeline_id, asked)
    verdict = ran.report.verdict
    if verdict == "pass" and ran.lacks_status:
        verdict = "incomplete"
    sys.exit(options.EXIT_CODES[verdict] if ran.complete or verdict == "fail" else 4)


@click.command()
@click.option(
    "--pipeline", "pipelines", type=options.ID, metavar="N", required=True, multiple=True,
    help="Repeat it for several pipelines of one commit.",
)  # fmt: skip
@options.merge_request
@options.refresh
@click.option(
    "--bridge", "bridges", multiple=True, metavar="GLOB", help="Only under these trigger jobs."
)
@click.option("--local", is_flag=True, help="Write the files in this checkout, and commit nothing.")
@click.option(
    "--open-mr",
    is_flag=True,
    help="For a branch's pipeline: commit to a new branch, and open a merge request.",
)
@options.name
@options.config
@options.gitlab
def refresh(
    iid: int | None,
    local: bool,
    open_mr: bool,
    config: Path | None,
    url: str | None,
    ca_file: str | None,
    project: str | None,
    **arguments: Any,
) -> None:
    """Commit a pipeline's numbers as the goldens: /refresh-golden from a shell."""
    from bot.refresh.syntax import Request
    from bot.visits import refreshing

    asked_of, request = options.project(url, ca_file, project), Request(**arguments)
    if local and open_mr:
        raise click.UsageError("Give --local or --open-mr, not both.")
    carry_out = refreshing.from_shell
    if local:
        carry_out = refreshing.into_checkout
    elif open_mr:
        carry_out = refreshing.into_new_merge_request
    with options.progress("Refreshing"):
        outcome = carry_out(asked_of, iid, request, options.part(request.name, config))
    options.finish_refresh(outcome)


@click.command()
@click.option("--once", is_flag=True, help="Make one round, as from a job.")
@click.option(
    "--mr", "iids", type=options.ID, metavar="IID", multiple=True,
    help="Visit this merge request alone; repeatable.  [default: all that are open]",
)  # fmt: skip
@click.option(
    "--interval", type=click.FloatRange(0.1), default=30, show_default=True, metavar="SECONDS",
    help="The pause between rounds.",
)  # fmt: skip
@options.name
@options.config
@options.gitlab
def poll(
    once: bool,
    iids: tuple[int, ...],
    interval: float,
    name: str | None,
    config: Path | None,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Keep the comments of open merge requests current and answer commands, with no webhook."""
    from bot.visits.poller import Poller

    polled = options.project(url, ca_file, project)
    poller = Poller(polled, replace(options.part(name, config), answers_commands=True), iids)
    if not once:
        poller.forever(interval)
    sys.exit(max((failure.exit_code for failure in poller.once()), default=0))


COMMANDS = [run, refresh, poll]
