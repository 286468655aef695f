"""What a merge request's comment should be about. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.pipelines.commits import Tested
from bot.pipelines.standing import Standing
from bot.pipelines.survey import Survey
from bot.publish.marker import Marker


@dataclass
class Publish:
    """These results need a new report."""

    standing: Standing


@dataclass
class Current:
    """The comment shows these results already."""

    standing: Standing


@dataclass
class Outdated:
    """The comment has the last results there are, but the branch has moved on."""

    standing: Standing | None = None  # None if their pipelines are gone


class Nothing:
    """There is nothing to say."""


def choose(
    commits: Iterable[Tested], head: str | None, stored: Marker | None, asked: int | None = None
) -> Publish | Current | Outdated | Nothing:
    """`commits` start with the head. No more of them are taken than is needed.

    `asked` is the pipeline that `mrbot run` was given, which gets a report whatever it holds.
    """
    for commit, surveys in commits:
        is_head = commit == head or head is None
        if stored and not is_head and all(s.pipeline.id < stored.order.pipeline for s in surveys):
            break
        reportable = _reportable(surveys, stored, asked)
        if not reportable:
            continue
        standing = Standing.of(commit, reportable)
        shown = stored and stored.seen and stored.seen.results == standing.results_digest
        if not shown or any(survey.pipeline.id == asked for survey in reportable):
            return Publish(standing)
        return Current(standing) if is_head else Outdated(standing)
    return Outdated() if stored and head and stored.commit != head else Nothing()


def _reportable(surveys: list[Survey], stored: Marker | None, asked: int | None) -> list[Survey]:
    """A pipeline with no results is reported only if its commit has none with any."""
    shown = stored.offer.pipelines if stored else ()
    with_results = any(survey.relevant for survey in surveys)

    def has_a_say(survey: Survey) -> bool:
        if survey.pipeline.id == asked:
            return True
        if survey.waiting:
            return False
        # A trigger that no suite names may be about anything, so it opens no comment.
        failed = any(job.status == "failed" for job in survey.childless)
        broken = failed and (stored is not None or with_results)
        return bool(survey.matched) or broken or survey.pipeline.id in shown

    if with_results:
        return [s for s in surveys if s.relevant or (s.reported and has_a_say(s))]
    return [survey for survey in surveys if has_a_say(survey)]
