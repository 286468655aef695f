"""`mrbot doctor --rehearse`: the whole loop on the real server, with made-up numbers."""

import json
from collections.abc import Callable
from contextlib import suppress

from bot.config import CONFIG_PATH, Config
from bot.errors import ConfigError, GitLabError, MrbotError
from bot.gitlab import Conversation, MergeRequest, Note, Project
from bot.pipelines import find
from bot.pipelines.part import WHOLE
from bot.publish import comment, own_notes
from bot.setup import made_up
from bot.setup.doctor import Diagnosis
from bot.setup.made_up import Scratch
from bot.text import count
from bot.visits.merge_request import visit

GOLDEN = "mrbot-rehearsal/golden/rehearsal.json"
_FIRST_RUN, _SECOND_RUN = made_up.metrics(1.1), made_up.metrics(1.2)


class Surprise(GitLabError):
    """GitLab took every request, but the result is not what mrbot relies on."""


def rehearse(project: Project, pipeline_id: int | None, say: Callable[[Diagnosis], None]) -> None:
    """Say one line for each step. Stop at the first that fails, and always clean up."""
    rehearsal = _Rehearsal(project)
    steps = [
        ("Commit a golden in a folder", rehearsal.commit_golden),
        ("Open a draft merge request", rehearsal.open_merge_request),
        ("Post a comment with a plot", rehearsal.post_comment),
        ("Edit the comment", rehearsal.edit_comment),
        ("Refresh on a command", rehearsal.refresh),
        ("React to the command", rehearsal.check_reaction),
        ("Reply, and resolve the thread", rehearsal.check_reply),
        ("Show the changed golden", rehearsal.show_golden_change),
    ]
    if pipeline_id:
        steps.append(("Read artifacts", lambda: _read_artifacts(project, pipeline_id)))
    try:
        for name, step in steps:
            try:
                say(Diagnosis(f"{name}: {step()}."))
            except MrbotError as error:
                server = f"(GitLab {project.connection.version})"
                say(Diagnosis(f"{name}: {error} {server}", error.exit_code))
                return
    finally:
        say(_cleaned_up(rehearsal.scratch))


def _cleaned_up(scratch: Scratch) -> Diagnosis:
    errors = scratch.clean_up()
    if not errors:
        return Diagnosis("Clean up: no branch and no open merge request is left.")
    advice = f"Delete the branches `{scratch.source}` and `{scratch.target}` if they are there."
    return Diagnosis(f"Clean up: {errors[0]} {advice}", errors[0].exit_code)


def _read_artifacts(project: Project, pipeline_id: int) -> str:
    pipeline = find.pipeline_by_id(project, pipeline_id)
    home = project.of(pipeline.project_id)
    jobs = [job for each in (pipeline, *home.descendants(pipeline)) for job in home.jobs(each)]
    uploaded = [job for job in jobs if job.archive_size is not None]
    if not uploaded:
        raise Surprise(f"No job of pipeline {pipeline.id} has artifacts. Name another pipeline.")
    job = max(uploaded, key=lambda job: job.archive_size or 0)
    with home.archive(job) as archive:
        for source in sorted(map(archive.source, archive.names), key=lambda s: s.size)[:1]:
            with source.open() as stream:
                stream.read()  # to its end, where its checksum is verified
        how = "by Range" if archive.by_range else "whole, since the server ignores Range"
        return f"`{job.name}` has {count(len(archive.names), 'file')}, and is read {how}"


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Surprise(otherwise)


class _Rehearsal:
    _mr: MergeRequest
    _conversation: Conversation
    _command: Note

    def __init__(self, project: Project) -> None:
        config = None
        with suppress(ConfigError):  # doctor has said so
            config = WHOLE.config_at(project, f"refs/heads/{project.default_branch}")
        # The project's own, so that its push rules are tried.
        self._settings = (config or Config()).refresh
        self._project = made_up.MadeUpPipelines(project)
        self.scratch = Scratch(project, self._settings.subject.replace("{files}", "1 golden file"))

    def commit_golden(self) -> str:
        suite = {"jobs": made_up.JOB, "artifact": made_up.ARTIFACT, "golden": GOLDEN}
        refresh = {"subject": self._settings.subject, "signoff": self._settings.signoff}
        comment = {"commit_status": False}  # GitLab does not know the made-up pipelines
        config = json.dumps({"suites": [suite], "refresh": refresh, "comment": comment}).encode()
        golden = made_up.metrics(1)
        commit = self.scratch.start({GOLDEN: golden, CONFIG_PATH: config})
        _expect(self._golden_at(commit.sha) == golden, "It reads back as other bytes.")
        return f"`{GOLDEN}` is on `{self.scratch.target}`"

    def open_merge_request(self) -> str:
        self.scratch.push({"mrbot-rehearsal/change.txt": b"A change.\n"})
        self._mr = self.scratch.open()
        self._conversation = self._project.merge_requests.conversation(self._mr.iid)
        return self._mr.url

    def post_comment(self) -> str:
        body = self._report(_FIRST_RUN).body
        _expect("+10.0%" in body, f"The comment lacks the loss's change. It is: {body[:400]}")
        if "/uploads/" not in body:
            # A visit goes on without a plot, so ask again to learn what GitLab says.
            self._project.upload("plot.png", b"")
            raise Surprise("The comment has no plot.")
        return "it shows the loss at +10%"

    def edit_comment(self) -> str:
        first = self._comment()
        second = self._report(_SECOND_RUN)
        _expect(second.id == first.id and "+20.0%" in second.body, "It was not changed in place.")
        return "it shows the loss at +20%"

    def refresh(self) -> str:
        tested = self._head()
        self._conversation.post("/refresh-golden")
        posted = [note for note in self._conversation.notes() if note.body == "/refresh-golden"]
        _expect(posted, "GitLab did not keep the command as a comment.")
        self._command = posted[0]
        self._visit()
        head = self._head()
        _expect(head != tested, f"Nothing was committed. The reply is: {self._reply()}")
        parents = self._project.repository.commit(head).parents
        _expect(parents == (tested,), "The commit is not on top of the tested one.")
        _expect(self._golden_at(head) == _SECOND_RUN, "The golden holds other numbers.")
        return f"commit {head[:8]} holds the numbers of the comment"

    def check_reaction(self) -> str:
        if "eyes" not in self._conversation.reactions(self._command):
            self._conversation.react(self._command, "eyes")
            raise Surprise("The command has no reaction.")
        return "it has the emoji"

    def check_reply(self) -> str:
        _expect(self._head()[:8] in self._reply(), "No reply names the commit.")
        if any(note.unresolved for note in self._conversation.notes()):
            self._conversation.resolve(self._command.thread)
            raise Surprise("The thread is not resolved.")
        return "the reply names the commit"

    def show_golden_change(self) -> str:
        body = self._report(_SECOND_RUN).body
        shown = "1 passed" in body and "+20.0%" in body
        _expect(shown, f"The comment does not show it. It is: {body[:400]}")
        return "the next report passes, and shows it"

    def _report(self, results: bytes) -> Note:
        self._project.add_pipeline(self._head(), self.scratch.source, results, self._mr.url)
        self._visit()
        return self._comment()

    def _visit(self) -> None:
        """GitLab tells a merge request of a push in the background, so give it half a minute."""
        head = self._head()
        for _ in range(30):
            self._mr = self._project.merge_requests.get(self._mr.iid) or self._mr
            if self._mr.sha == head:
                break
            self._project.connection.sleep(1)
        visit(self._project, self._mr, rehearsing=True)

    def _head(self) -> str:
        branch = self._project.repository.branch(self.scratch.source)
        if branch is None:
            raise Surprise(f"The branch `{self.scratch.source}` is not there.")
        return branch.head

    def _golden_at(self, sha: str) -> bytes | None:
        file = self._project.repository.files(sha, [GOLDEN, CONFIG_PATH]).get(GOLDEN)
        return file.data if file else None

    def _comment(self) -> Note:
        comments = comment.comments_in(self._project.connection, self._conversation.notes(), None)
        _expect(len(comments) == 1, f"There are {count(len(comments), 'comment')}, not one.")
        return comments[0].note

    def _reply(self) -> str:
        replies = own_notes.own(self._project.connection, self._conversation.notes(), "reply")
        return " ".join(
            reply.text for reply in replies if reply.note.thread == self._command.thread
        )
