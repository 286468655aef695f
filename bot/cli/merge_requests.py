"""The commands that read pipelines and write to merge requests."""

import os
import sys
import uuid
from pathlib import Path
from urllib.parse import quote

import click

from bot.cli import options
from bot.errors import Refusal, UsageError


def _from_ci(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def _runner_tags() -> frozenset[str]:
    """GitLab writes them as `["a", "b"]`, and older versions as `a, b`."""
    tags = os.environ.get("CI_RUNNER_TAGS", "").strip("[]").split(",")
    return frozenset(tag.strip(' "') for tag in tags)


def _artifact_link(folder: Path | None) -> str | None:
    """Where `report.html` will be, once this job has uploaded it."""
    job, root = (
        options.first_set("CI_JOB_URL"),
        Path(os.environ.get("CI_PROJECT_DIR", ".")).resolve(),
    )
    if not (job and folder and folder.resolve().is_relative_to(root)):
        return None
    inside = (folder.resolve() / "report.html").relative_to(root)
    return f"{job}/artifacts/file/{quote(inside.as_posix())}"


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
@options.output
@options.gitlab
def run(
    pipeline_id: int | None,
    iid: int | None,
    dry_run: bool,
    wait: bool,
    wait_minutes: float,
    form: str,
    output: Path | None,
    config: Path | None,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Compare a pipeline with its goldens, and post or update its comment."""
    from bot.local import trees
    from bot.visits.pipeline import RunOptions, run_pipeline

    pipeline_id = pipeline_id or _from_ci("CI_PIPELINE_ID")
    if pipeline_id is None:
        raise UsageError("Which pipeline? Give --pipeline N, with the id from its address.")
    asked = RunOptions(
        iid=iid,
        config=trees.load_config(config, None, options.limits()) if config else None,
        own_job=_from_ci("CI_JOB_ID"),
        own_tags=_runner_tags(),
        patience=60 * wait_minutes if wait else 0,
        dry_run=dry_run,
        full_report=_artifact_link(output),
        progress=lambda: options.progress("Reading jobs"),
        show=lambda report, command: options.show(report, form, output, command),
    )
    reported = run_pipeline(options.project(url, ca_file, project), pipeline_id, asked)
    verdict = reported.report.verdict
    sys.exit(options.EXIT_CODES[verdict] if reported.complete or verdict == "fail" else 4)


@click.command()
@options.pipeline(required=True)
@options.merge_request
@options.refresh
@click.option(
    "--bridge", "bridges", multiple=True, metavar="GLOB", help="Only under these trigger jobs."
)
@click.option("--local", is_flag=True, help="Write the files in this checkout, and commit nothing.")
@options.gitlab
def refresh(
    pipeline_id: int,
    iid: int | None,
    jobs: tuple[str, ...],
    everything: bool,
    metrics: tuple[str, ...],
    allow_shrink: bool,
    dry_run: bool,
    bridges: tuple[str, ...],
    local: bool,
    url: str | None,
    ca_file: str | None,
    project: str | None,
) -> None:
    """Commit a pipeline's numbers as the goldens: /refresh-golden from a shell."""
    from bot.pipelines import find
    from bot.pipelines.cache import RunCache
    from bot.pipelines.survey import survey
    from bot.refresh import commit, disk, guards
    from bot.refresh.syntax import Request

    home = options.project(url, ca_file, project)
    pipeline = find.pipeline_by_id(home, pipeline_id, iid)
    request = Request(jobs, everything, metrics, bridges, pipeline.id, dry_run, allow_shrink)
    if local:
        options.finish_refresh(
            disk.refresh_checkout(survey(home, pipeline), request, Path(), RunCache(0))
        )
    found = find.merge_requests_of(home, pipeline, iid)
    if not found:
        raise Refusal(
            f"Pipeline {pipeline.id} has no open merge request. --local writes the files here."
        )
    where, mr = found[0]
    asker = guards.Asker(where.connection.me, f"mrbot refresh {uuid.uuid4()}")
    with options.progress("Refreshing"):
        outcome = commit.refresh(where, mr.iid, request, asker, RunCache(0))
    options.finish_refresh(outcome)


@click.command()
@click.option("--once", is_flag=True, help="Make one pass, as from a scheduled pipeline.")
@click.option(
    "--interval", type=click.FloatRange(0.1), default=30, show_default=True, metavar="SECONDS",
    help="The pause between passes.",
)  # fmt: skip
@options.gitlab
def poll(
    once: bool, interval: float, url: str | None, ca_file: str | None, project: str | None
) -> None:
    """Keep the comments of open merge requests current and answer commands, with no webhook."""
    from bot.visits.poller import Poller

    poller = Poller(options.project(url, ca_file, project))
    if not once:
        poller.forever(interval)
    sys.exit(max((failure.exit_code for failure in poller.once()), default=0))


COMMANDS = [run, refresh, poll]
