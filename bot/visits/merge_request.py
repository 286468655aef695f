"""A visit to a merge request: make the comment current, and answer every command."""

from collections.abc import Iterator

from bot.errors import MrbotError
from bot.gitlab import MergeRequest, Note, Project
from bot.pipelines.part import WHOLE, Part
from bot.publish import own_notes
from bot.publish.fingerprint import OfTargets
from bot.publish.marker import Marker
from bot.visits.former_token import fold_former_comments
from bot.visits.look import Visit
from bot.visits.refreshing import OnBranch
from bot.visits.replies import Commands
from bot.visits.update import update, warn_if_left_behind

MOST_COMMANDS = 50  # in one visit, so that the other merge requests get their turn


def visit(
    project: Project,
    mr: MergeRequest,
    *,
    part: Part = WHOLE,
    last_try: bool = True,
    of_targets: OfTargets | None = None,
    rehearsing: bool = False,
) -> bool:
    """It is safe to repeat, and to kill at any point. Return True if nothing more is expected.

    On the `last_try`, a command that a failing request stops is told so. An outage is no try.
    """
    if mr.is_rehearsal and not rehearsing:  # its command is for `doctor --rehearse` to answer
        return True
    conversation = project.merge_requests.conversation(mr.iid)
    notes = conversation.notes()
    commands = Commands(project, conversation, mr.url)
    waiting = commands.unanswered(notes)
    settled, failures = len(waiting) <= MOST_COMMANDS, []
    waiting = waiting[:MOST_COMMANDS]
    for command in waiting:
        conversation.acknowledge(command.note)
    if mr.state == "opened":
        shared = {} if of_targets is None else of_targets
        listed = None
        for each, has_config in _parts(project, notes, part):
            try:
                to_comment = Visit(project, mr, notes, each, shared)
                if has_config:
                    updated = update(to_comment, listed)
                    listed, settled = updated.listed, updated.settled and settled
                    fold_former_comments(to_comment)
                else:
                    warn_if_left_behind(to_comment)
            except MrbotError as error:
                failures.append(error)
    refresher = OnBranch(project, mr, notes, part)
    for command in waiting:
        try:
            commands.answer(command, refresher, last_try=last_try)
        except MrbotError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return settled


def _parts(project: Project, notes: list[Note], own: Part) -> Iterator[tuple[Part, bool]]:
    """A bot with no name looks after the named reports too. Say whose config it can read."""
    yield own, True
    if own.name is None:
        reports = own_notes.own(project.connection, notes, "report")
        markers = {marker.name: marker for marker in (Marker.read(r.fields) for r in reports)}
        for name, marker in markers.items():
            if name:
                yield Part(name), not marker.by_given_config
