"""The real bot works on one nightly and one merge request of the fake GitLab."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from bot.demo.fake import FakeGitLab, Note, Pipeline
from bot.demo.jobs import CONFIG, demo_jobs, earlier_goldens, nightly_jobs
from bot.gitlab import Connection, Project
from bot.visits.pipeline import RunOptions, run_pipeline
from bot.visits.poller import Poller


class Story:
    def __init__(self, gitlab: FakeGitLab) -> None:
        self._jobs = demo_jobs()
        goldens = {job.golden_path: job.golden for job in self._jobs}
        self.project = gitlab.project("demo/models", {".mrbot.yml": CONFIG})
        repository = self.project.repository
        for month, earlier in enumerate(earlier_goldens()):
            repository.clock = datetime.now(UTC) - timedelta(days=30 * (6 - month))
            repository.push("main", goldens | earlier, "Refresh the goldens")
        repository.clock = None
        self.reviewer = gitlab.user("reviewer")
        self._bots_view = Project(Connection(gitlab.url, gitlab.bot.token), self.project.path)
        self._test_main(slow=False)
        self.project.open(title="Batch the chat requests").merge()
        self.project.open(title="Correct the README").merge()
        run_pipeline(self._bots_view, self._test_main(slow=True).id, RunOptions())
        [self.issue] = self.project.issues.values()
        self.mr = self.project.open(title="Fuse the attention kernels")

    def _test_main(self, *, slow: bool) -> Pipeline:
        pipeline = self.project.pipeline("main", "schedule")
        for job in nightly_jobs(slow=slow):
            pipeline.start(job.name).end(job.artifacts)
        return pipeline

    def test_the_branch(self) -> Pipeline:
        """Run a pipeline, and report it as `mrbot run` does."""
        pipeline = self.mr.pipeline()
        for job in self._jobs:
            pipeline.start(job.name).end(job.artifacts)
        run_pipeline(self._bots_view, pipeline.id, RunOptions())
        return pipeline

    def comment(self, text: str) -> Note:
        """Comment as the reviewer, and make a round as `mrbot poll --once` does."""
        note = self.mr.say(self.reviewer, text)
        failures = Poller(self._bots_view).once()
        if failures:
            raise failures[0]
        return note

    @property
    def untested(self) -> bool:
        return self.mr.pipelines[-1].commit is not self.mr.head


def tell(story: Story, show: Callable[[str, str], None]) -> None:
    """Play the story. At each stage, `show` is given a title and some markdown."""
    show("The nightly of main fails, and mrbot opens an issue", story.issue.description)
    story.test_the_branch()
    report = story.mr.notes[0].body
    show("A merge request's pipeline ends, and mrbot comments", report)
    [offered] = re.findall(r"`(/refresh-golden [^`]*--cause numerics[^`]*)`", report)
    command = story.comment(offered)
    show("A reviewer accepts the harmless finding, and no other", f"```\n{command.body}\n```")
    show(f"mrbot commits {story.mr.head.sha[:8]}", f"```\n{story.mr.head.message}```")
    show("mrbot replies", story.mr.notes[-1].body)
    story.test_the_branch()
    show("The next pipeline ends: the diverged loss is still red", story.mr.notes[0].body)
