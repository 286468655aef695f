"""What a merge request's comment should be about. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.select import Merges, Selection, select
from bot.publish.marker import Marker


class Tested(NamedTuple):
    commit: str
    listings: list[PipelineJobs]  # newest first
    merges: Merges


@dataclass
class Publish:
    """These results need a new report."""

    selection: Selection


@dataclass
class Current:
    """The comment shows these results already."""

    selection: Selection


@dataclass
class Outdated:
    """The comment has the last results there are, but the branch has moved on."""

    selection: Selection | None = None  # None if their pipelines are gone


def choose(
    commits: Iterable[Tested], head: str | None, stored: Marker | None, asked: int | None = None
) -> Publish | Current | Outdated | None:
    """`commits` start with the head. No more of them are taken than is needed.

    `asked` is the pipeline that `mrbot run` was given, which gets a report whatever it holds.
    """
    was_carried = False
    for commit, listings, merges in commits:
        is_head = commit == head or head is None
        if stored and not is_head and all(s.pipeline.id < stored.order.pipeline for s in listings):
            break
        reportable = _reportable(listings, stored, asked)
        if not reportable:
            if stored and is_head and listings:
                was_carried = all(s.pipeline.id not in stored.shown.pipelines for s in listings)
            continue
        selection = select(commit, reportable, merges)
        shown = stored and stored.seen and stored.seen.results == selection.results_digest
        if not shown or any(listing.pipeline.id == asked for listing in reportable):
            return Publish(selection)
        return Current(selection) if is_head else Outdated(selection)
    return Outdated() if stored and head and (stored.commit != head or was_carried) else None


def _reportable(
    listings: list[PipelineJobs], stored: Marker | None, asked: int | None
) -> list[PipelineJobs]:
    """A pipeline with no results is reported only if its commit has none with any."""
    shown = stored.shown.pipelines if stored else ()
    with_results = any(listing.relevant for listing in listings)

    def has_a_say(listing: PipelineJobs) -> bool:
        if listing.pipeline.id == asked:
            return True
        if listing.waiting:
            return False
        # A trigger that no suite names may be about anything, so it opens no comment.
        failed = any(job.status == "failed" for job in listing.childless)
        broken = failed and (stored is not None or with_results)
        return bool(listing.matched) or broken or listing.pipeline.id in shown

    if any(listing.carried for listing in listings):
        return listings
    if with_results:
        return [s for s in listings if s.relevant or (s.reported and has_a_say(s))]
    return [listing for listing in listings if has_a_say(listing)]
