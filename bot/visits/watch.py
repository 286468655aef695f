"""A visit to a watched branch: answer the commands in its issue, and make that issue current."""

import logging
import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from bot.config import Config
from bot.errors import ConfigError, GitLabError
from bot.gitlab import Project
from bot.model.watch import FailingPipeline
from bot.pipelines import baseline, commands, suspects, watched
from bot.pipelines.branch_runs import Identity
from bot.pipelines.cache import RunCache
from bot.pipelines.part import Part
from bot.pipelines.reporting import Reported, make_report
from bot.pipelines.standing import Standing
from bot.pipelines.survey import Survey, digest
from bot.pipelines.suspects import Began, Failure
from bot.publish import issue
from bot.publish.comment import upload_plots
from bot.publish.issue import IssueMarker, Kept
from bot.render import issue as words
from bot.visits.refreshing import InIssue
from bot.visits.replies import TOO_OLD, Commands

log = logging.getLogger(__name__)


def watched_branches(project: Project, part: Part) -> list[str]:
    """Only the default branch's config says which, so that no other branch can ask for an issue."""
    if project.default_branch is None:
        return []
    try:
        config = part.config_at(project, f"refs/heads/{project.default_branch}")
    except ConfigError as error:
        log.warning("No branch is watched while the default branch's config is broken: %s", error)
        return []
    return list(dict.fromkeys(config.watch.branches)) if config else []


class _Failing(NamedTuple):
    reported: Reported
    failures: list[Failure]


@dataclass
class Watcher:
    """It is safe to repeat, and to kill at any point."""

    project: Project
    branch: str
    part: Part
    cache: RunCache
    asked: Reported | None = None  # the report that `mrbot run` has just made

    def visit(self, *, last_try: bool = True) -> None:
        """Commands go first, while the issue is as their authors saw it."""
        kept = issue.find(self.project, self._first_marker)
        if kept and kept.issue.has_notes and _may_have_commands(kept):
            conversation = self.project.issues.conversation(kept.issue.iid)
            answerer = Commands(self.project, conversation, kept.issue.url)
            refresher = InIssue(self.project, self.branch, kept, self.part, self.cache)
            for command in answerer.unanswered(conversation.notes()):
                conversation.acknowledge(command.note)
                answerer.answer(command, refresher, last_try=last_try)
        self._keep_current(kept)

    def keep_current(self) -> None:
        self._keep_current(issue.find(self.project, self._first_marker))

    @property
    def _first_marker(self) -> IssueMarker:
        return IssueMarker.first(self.branch, self.part.name)

    def _keep_current(self, kept: Kept | None) -> None:
        opened = kept if kept and kept.issue.is_open else None
        # Of a closed issue, all that counts is up to when it has dealt with results.
        old = (
            opened.marker
            if opened
            else replace(self._first_marker, until=kept.marker.until if kept else 0)
        )
        branch = self.project.repository.branch(self.branch)
        if branch is None:
            log.warning("There is no branch `%s` to watch.", self.branch)
            return
        config = self._config_at(branch.head)
        given = self.asked.standing.surveys if self.asked else []
        surveys = watched.recent_surveys(
            self.project, self.branch, old.pipelines, given, self.part, self.cache
        )
        ended = {s.pipeline.id: max((j.finished_ms for j in s.jobs), default=0) for s in surveys}
        standing = watched.standing_in(surveys, old.jobs)
        if config:
            standing = watched.still_wanted(standing, self.project, branch.head, config, self.cache)
        seen = digest([(each.pipeline.id, [job.id for job in each.jobs]) for each in standing])
        memo = self.project.id, self.branch, self.part
        if opened and seen == old.seen:
            if old.offered != old.until:
                self._describe(opened, old, opened.text)
            return
        if not opened and seen == self.cache.watched.recall(memo):
            return
        oldest_failing = min(old.pipelines, default=math.inf)
        failing = self._failing_in(
            [
                s
                for s in standing
                if s.pipeline.id >= oldest_failing or ended[s.pipeline.id] > old.until
            ]
        )
        until = max([old.until, *(ended[each.pipeline.id] for each in standing)])
        marker = replace(old, seen=seen, until=until, offered=until)
        if failing:
            self._publish(opened, failing, marker, config or Config())
            return
        if opened:
            self._close(opened, marker)
        self.cache.watched.keep(memo, seen)

    def _config_at(self, head: str) -> Config | None:
        try:
            return self.part.config_at(self.project, head)
        except ConfigError:
            return None

    def _failing_in(self, surveys: list[Survey]) -> list[_Failing]:
        """`surveys` are newest first, and each check counts in the first that has it."""
        failing, judged = [], set[Identity]()
        for survey in surveys:
            standing = Standing.of(survey.pipeline.sha, [survey])
            known = self.asked.results if self.asked else ()
            reported = make_report(standing, self.cache, known=known)
            if not reported.complete:  # it must neither open the issue nor close it
                raise GitLabError(f"Pipeline {survey.pipeline.id} could not be read in full.")
            identities = {
                evidence.subject.name: Identity.of(result, evidence)
                for result in reported.results
                for evidence in result.evidence
            }
            report = reported.report
            report.checks = [c for c in report.checks if identities.get(c.name) not in judged]
            judged.update(identities.values())
            reported = baseline.with_other_runs(reported, None, self.part, self.cache)
            if failures := suspects.failures_of(reported):
                failing.append(_Failing(reported, failures))
        return failing

    def _publish(
        self, opened: Kept | None, failing: list[_Failing], marker: IssueMarker, config: Config
    ) -> None:
        began: dict[str, Began] = {}
        new, shown = [], []
        for reported, failures in failing:
            pipeline, report = reported.standing.newest.pipeline, reported.report
            unknown = [failure for failure in failures if failure.key not in marker.began]
            began |= {f.key: marker.began[f.key] for f in failures if f.key in marker.began}
            began |= suspects.look_back(unknown, self.project, pipeline, self.part, self.cache)
            new += [failure for failure in unknown if not watched.has_expired(failure.job)]
            commands.offer_as_a_command(report, reported.standing, self.part.name, config.refresh)
            spans = suspects.spans_of(failures, began, self.project, pipeline)
            shown.append(FailingPipeline(report, spans))
        marker = replace(
            marker,
            pipelines=tuple(each.reported.standing.newest.pipeline.id for each in failing),
            jobs=tuple(sorted({f.job.id for each in failing for f in each.failures})),
            began=began,
        )
        old_text, plots = opened.text if opened else "", config.comment.plots
        images = [upload_plots(self.project, e.report, old_text) if plots else {} for e in shown]
        text = words.description(self.branch, shown, images)
        if opened is None:
            made = issue.open_once(
                self.project, words.title(self.branch, self.part.name), marker, text
            )
            log.info(
                "`%s` fails: %s", self.branch, made.issue.url if made else "its issue is closed"
            )
            return
        # The note goes first: once the description has a failure, it is no longer news.
        if new and self._is_as_read(opened):
            key = digest(sorted((failure.key, failure.job.id) for failure in new))
            note = words.news(self.branch, [failure.check for failure in new])
            issue.announce(self.project, opened.issue, key, note)
        if text != opened.text or replace(marker, offered=0) != replace(opened.marker, offered=0):
            self._describe(opened, marker, text)

    def _is_as_read(self, opened: Kept) -> bool:
        """Another bot may have written meanwhile, and about later results."""
        now = issue.find(self.project, opened.marker)
        return now is not None and now.issue.is_open and now.marker == opened.marker

    def _describe(self, opened: Kept, marker: IssueMarker, text: str) -> None:
        conversation = self.project.issues.conversation(opened.issue.iid)
        waiting = Commands(self.project, conversation, opened.issue.url).unanswered(
            conversation.notes()
        )
        marker = replace(marker, offered=opened.marker.offered if waiting else marker.until)
        if (marker, text) != (opened.marker, opened.text) and self._is_as_read(opened):
            self.project.issues.describe(opened.issue.iid, marker.over(text))

    def _close(self, opened: Kept, marker: IssueMarker) -> None:
        if not self._is_as_read(opened):
            return
        note = words.recovered(self.branch)
        issue.announce(self.project, opened.issue, digest("recovered", marker.seen), note)
        text = f"{note} This is what failed.\n\n{opened.text}"
        self.project.issues.close(opened.issue.iid, marker.over(text))
        log.info("`%s` passes again, so %s is closed.", self.branch, opened.issue.url)


def _may_have_commands(kept: Kept) -> bool:
    return kept.issue.is_open or kept.issue.updated_at > datetime.now(UTC) - TOO_OLD
