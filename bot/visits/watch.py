"""A visit to a watched branch: answer the commands in its issue, and make that issue current."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from bot.config import Config
from bot.errors import ConfigError, Forbidden, GitLabError
from bot.gitlab import Project
from bot.gitlab.cache import Kind
from bot.gitlab.issues import TURNED_OFF
from bot.model.watch import FailingPipeline
from bot.pipelines import suspects, watched
from bot.pipelines.branch_failures import (
    Failing,
    Judged,
    check_of,
    explained,
    judge_branch,
    with_gaps,
)
from bot.pipelines.facts import Facts
from bot.pipelines.failures import last_end
from bot.pipelines.find import pipelines_of
from bot.pipelines.gaps import KEY_START, Gap, Schedules
from bot.pipelines.jobs import PipelineJobs, digest, has_expired
from bot.pipelines.part import Part
from bot.pipelines.select import Selection, select_for_branch
from bot.publish import issue
from bot.publish.comment import upload_plots
from bot.publish.issue import IssueMarker, OpenedIssue
from bot.render import issue as words
from bot.visits.in_issue import InIssue
from bot.visits.replies import TOO_OLD, Commands

log = logging.getLogger(__name__)
_PASSED = Kind[str](1_000)  # the digest of a branch's results, if they all passed


def watched_branches(project: Project, part: Part) -> list[str]:
    """Only the default branch's config says which, so that no other branch can ask for an issue."""
    if project.default_branch is None:
        return []
    try:
        config = part.config_at(project, f"refs/heads/{project.default_branch}")
    except ConfigError as error:
        log.warning("The default branch's config is broken: %s", error)
        config = _last_sound_config(project, project.default_branch, part)
    return list(dict.fromkeys(config.watch.branches)) if config else []


def _last_sound_config(project: Project, branch: str, part: Part) -> Config | None:
    """A broken config must not end the watch, since it is what the issue has to report."""
    commits = project.repository.recent_commits(f"refs/heads/{branch}", watched.RECENT)
    scheduled = pipelines_of(project, branch, watched.RECENT, source="schedule")
    for sha in dict.fromkeys([*(c.sha for c in commits[1:]), *(p.sha for p in scheduled)]):
        with suppress(ConfigError):
            return part.config_at(project, sha)
    return None


def visit_watched(
    project: Project, part: Part, *, last_try: bool = True
) -> Iterator[tuple[str, Exception]]:
    """Visit each watched branch, whatever happens to the others. Yield what failed, and why."""
    try:
        branches = watched_branches(project, part)
    except GitLabError as error:
        yield "watch", error
        return
    for branch in branches:
        try:
            Watcher(project, branch, part).visit(last_try=last_try)
        except Exception as error:
            yield branch, error


class _Results(NamedTuple):
    """A branch's recent pipelines, newest first. Nothing of them has been downloaded."""

    whole: list[PipelineJobs]
    selections: list[Selection]
    config: Config  # at the branch's head
    gaps: list[Gap]

    @property
    def digest(self) -> str:
        def jobs(selection: Selection) -> list[int]:
            return list(dict.fromkeys(each.job.id for each in selection.assignments))

        results = [(each.newest.pipeline.id, jobs(each)) for each in self.selections]
        gaps = [(gap.listing.pipeline.id, [e.error for e in gap.problems]) for gap in self.gaps]
        return digest([*results, *gaps])

    @property
    def ended(self) -> dict[int, int]:
        """Tell when the last compared job ended, of each pipeline with a result that counts."""
        numbers = {selection.newest.pipeline.id for selection in self.selections}
        return {s.pipeline.id: last_end([s]) for s in self.whole if s.pipeline.id in numbers}

    def to_read(self, old: IssueMarker) -> list[Selection]:
        """Leave out what is older than every known failure, and has been dealt with."""
        oldest_failing, ended = min(old.pipelines, default=math.inf), self.ended
        return [
            selection
            for selection in self.selections
            if (number := selection.newest.pipeline.id) >= oldest_failing
            or ended[number] > old.until
        ]

    def unsettled(self, old: IssueMarker, judged: Judged) -> IssueMarker:
        """Keep a slowdown that lasts, and failures whose job has vanished and not run since."""
        listed = {a.id for s in self.whole for job in s.jobs for a in (*job.earlier, job)}
        vanished = tuple(number for number in old.jobs if number not in listed)
        began = {
            key: its
            for key, its in old.began.items()
            if check_of(key) not in judged.checks and not key.startswith(KEY_START)
        }
        slow = {key: its for key, its in old.began.items() if key in judged.still_slow}
        if vanished and began:
            return replace(old, jobs=vanished, began=began | slow)
        return replace(old, jobs=(), began=slow)


@dataclass
class Watcher:
    """It is safe to repeat, and to kill at any point."""

    project: Project
    branch: str
    part: Part
    asked: Facts | None = None  # the report that `mrbot run` has just made

    def visit(self, *, last_try: bool = True) -> None:
        """Commands go first, while the issue is as their authors saw it."""
        kept = self._find()
        if kept and kept.issue.has_notes and _may_have_commands(kept):
            conversation = self.project.issues.conversation(kept.issue.iid)
            answerer = Commands(self.project, conversation, kept.issue.url)
            refresher = InIssue(self.project, self.branch, kept, self.part)
            for command in answerer.unanswered(conversation.notes()):
                conversation.acknowledge(command.note)
                answerer.answer(command, refresher, last_try=last_try)
        self._keep_current(kept)

    def keep_current(self) -> None:
        self._keep_current(self._find())

    @property
    def _first_marker(self) -> IssueMarker:
        return IssueMarker.first(self.branch, self.part.name)

    @property
    def _title(self) -> str:
        return words.title(self.branch, self.part.name)

    def _find(self) -> OpenedIssue | None:
        return issue.find(self.project, self._first_marker, self._title)

    def _keep_current(self, kept: OpenedIssue | None) -> None:
        old, opened = self._first_marker, None
        if kept and kept.issue.is_open:
            old, opened = kept.marker, kept
        elif kept:  # all that counts of a closed issue is up to when it has dealt with results
            old = old.blank(kept.marker.until)
        results = self._results(old)
        if results is None:
            log.warning("There is no branch `%s` to watch.", self.branch)
            return
        memo = self.project.id, self.branch, self.part
        if results.digest != (old.seen if opened else self.project.cache.recall(_PASSED, memo)):
            fails = self._take_in(results, opened, old)
            self.project.cache.keep(_PASSED, memo, "" if fails else results.digest)
        elif opened and old.shown_until != old.until:  # the commands that saw less are answered
            self._describe(opened, old, opened.text)

    def _results(self, old: IssueMarker) -> _Results | None:
        project = self.project
        branch = project.repository.branch(self.branch)
        if branch is None:
            return None
        try:
            config = self.part.config_at(project, branch.head)
        except ConfigError:
            config = None
        given = self.asked.selection.listings if self.asked else []
        whole = watched.recent_listings(project, self.branch, old.pipelines, given, self.part)
        selections = select_for_branch(whole, old.jobs)
        if config:
            selections = [watched.still_wanted(s, project, branch.head, config) for s in selections]
        selections = [each for each in selections if each.assignments]
        schedules = Schedules(
            project, self.branch, self.part, branch.head, config, whole, old.began, old.pipelines
        )
        # One that an issue had when it was closed by hand is no news.
        gaps = [gap for gap in schedules.gaps() if old.seen or gap.ended_ms > old.until]
        return _Results(whole, selections, config or Config(), gaps)

    def _take_in(self, results: _Results, opened: OpenedIssue | None, old: IssueMarker) -> bool:
        """Read the results, and open, update or close the issue. Tell whether the branch fails."""
        known = self.asked.results if self.asked else []
        judged = judge_branch(
            results.to_read(old), results.whole, known, self.part, results.config.refresh
        )
        until = max([old.until, *results.ended.values(), *(gap.ended_ms for gap in results.gaps)])
        marker = results.unsettled(old, judged)
        marker = replace(marker, seen=results.digest, until=until, shown_until=until)
        if failing := with_gaps(judged.failing, results.gaps, self.part):
            self._publish(opened, failing, marker, results.config)
        elif opened and marker.began:
            self._describe(opened, marker, opened.text)
        elif opened:
            self._close(opened, marker)
        return bool(failing or marker.began)

    def _publish(
        self,
        opened: OpenedIssue | None,
        failing: list[Failing],
        marker: IssueMarker,
        config: Config,
    ) -> None:
        """`marker` holds only the unsettled failures yet."""
        if opened is None and not self.project.has_issues():
            raise Forbidden(TURNED_OFF, 403)
        known = opened.marker.began if opened else {}
        began, shown = dict(marker.began), []
        for each in failing:
            _, failures, gap = each
            began |= suspects.remembered(failures, known)
            unknown = [failure for failure in failures if failure.key not in began]
            began |= suspects.look_back(unknown, self.project, each.pipeline, self.part)
            if gap:
                began[gap.key] = gap.began
            spans = suspects.spans_of(each, began, self.project)
            shown.append(FailingPipeline(explained(each, began, self.project, self.part), spans))
        failures = [failure for each in failing for failure in each.failures]
        marker = replace(
            marker,
            pipelines=tuple(each.pipeline.id for each in failing),
            jobs=tuple(sorted({*marker.jobs, *(failure.job.id for failure in failures)})),
            began=began,
        )
        text = self._description(shown, opened.text if opened else "", config)
        if opened:
            # The note goes first: once the description has a failure, it is no longer news.
            self._announce(opened, failing)
            self._describe(opened, marker, text)
        elif made := issue.open_once(self.project, self._title, marker, text):
            log.info("`%s` fails: %s", self.branch, made.issue.url)

    def _description(self, shown: list[FailingPipeline], old_text: str, config: Config) -> str:
        plots = config.comment.plots
        images = [upload_plots(self.project, e.report, old_text) if plots else {} for e in shown]
        return words.description(self.branch, shown, images)

    def _announce(self, opened: OpenedIssue, failing: list[Failing]) -> None:
        known, keys, names = opened.marker.began, [], []
        for _, failures, gap in failing:
            new = [f for f in failures if f.key not in known and not has_expired(f.job)]
            keys += [(failure.key, failure.job.id) for failure in new]
            names += [failure.check.name for failure in new]
            if gap and gap.key not in known:
                keys.append((gap.key, gap.listing.pipeline.id))
                names += [each.subject.name for each in gap.problems]
        if keys and self._is_as_read(opened):
            note = words.news(self.branch, list(dict.fromkeys(names)))
            issue.announce(self.project, opened.issue, digest(sorted(keys)), note)

    def _is_as_read(self, opened: OpenedIssue) -> bool:
        """Another bot may have written meanwhile, and about later results."""
        now = self._find()
        return now is not None and now.issue.is_open and now.marker == opened.marker

    def _describe(self, opened: OpenedIssue, marker: IssueMarker, text: str) -> None:
        conversation = self.project.issues.conversation(opened.issue.iid)
        waiting = Commands(self.project, conversation, opened.issue.url).unanswered(
            conversation.notes()
        )
        marker = replace(marker, shown_until=opened.marker.shown_until if waiting else marker.until)
        if (marker, text) != (opened.marker, opened.text) and self._is_as_read(opened):
            self.project.issues.describe(opened.issue.iid, marker.over(text))

    def _close(self, opened: OpenedIssue, marker: IssueMarker) -> None:
        if not self._is_as_read(opened):
            return
        note = words.recovered(self.branch)
        issue.announce(self.project, opened.issue, digest("recovered", marker.seen), note)
        text = f"{note} This is what failed.\n\n{opened.text}"
        self.project.issues.close(opened.issue.iid, marker.over(text))
        log.info("`%s` passes again, so %s is closed.", self.branch, opened.issue.url)


def _may_have_commands(kept: OpenedIssue) -> bool:
    return kept.issue.is_open or kept.issue.updated_at > datetime.now(UTC) - TOO_OLD
