"""What a comment is about. Its hidden first line is all the state that mrbot keeps."""

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, cast, get_args

from bot.judge.other_runs import Listed
from bot.limits import MB
from bot.model.shown import ShownJobs
from bot.pipelines.failures import Earlier, Failure
from bot.publish.own_notes import number

Shows = Literal["pass", "fail", "incomplete", "empty", "old"]
State = Literal["success", "failed", "pending"]
_MOST_EARLIER_REPORTS = 8


class Order(NamedTuple):
    """It only ever grows, so that a slow reader cannot replace a later report."""

    pipeline: int
    newest_job: int
    jobs_ended: int


class Digests(NamedTuple):
    results: str  # of the jobs that the report names
    context: str  # of the target branch, as far as the report tells of it


class Fingerprint(NamedTuple):
    """What lets a visit see in three requests that nothing has happened."""

    pipelines: str  # a digest of the merge request and its list of pipelines
    parents: tuple[int, ...] = ()  # the pipelines that have children
    children_at: int = 0  # when the last of those changed
    golden_roots: tuple[str, ...] = ()  # the folders to watch on the target
    target_goldens: str = ""  # a digest of those


@dataclass(frozen=True)
class Marker:
    order: Order
    commit: str
    shows: Shows  # `empty` has no check at all; `old` is about a commit that the branch has left
    shown: ShownJobs
    seen: Digests | None = None  # None: make the report again
    fingerprint: Fingerprint | None = None  # None: look at the jobs again
    status: State | None = None  # the commit status that goes with the report
    earlier: Earlier = Earlier()  # noqa: RUF009
    shown_earlier: tuple[tuple[int, ShownJobs], ...] = ()  # each with the last note that saw it
    name: str | None = None
    by_given_config: bool = False
    target_runs: tuple[Listed, ...] = ()  # the report is made again when these change
    own_roots: tuple[str, ...] = ()  # the goldens' folders, if the merge request changes any

    def after(self, stored: "Marker", newest_note: int) -> "Marker":
        """Remember what the authors of the notes so far were shown."""
        before = stored.shown_earlier
        seen_by_anyone = not before or before[-1][0] < newest_note
        if stored.shown != self.shown and seen_by_anyone:
            before = (*before, (newest_note, stored.shown))[-_MOST_EARLIER_REPORTS:]
        return replace(self, shown_earlier=before)

    def shown_at(self, note: int) -> ShownJobs:
        """Return what the report showed when that note was posted."""
        return next((shown for last, shown in self.shown_earlier if note <= last), self.shown)

    def fields(self) -> dict[str, object]:
        more = {
            "offer": _shown_as_json(self.shown),
            "earlier": [(note, _shown_as_json(shown)) for note, shown in self.shown_earlier],
            "stamp": self.fingerprint,
            "failures": self.earlier.failures,
            "until": self.earlier.until,
            "watched": self.earlier.watched,
            "passed": _gaps(self.earlier.passed),
        }
        if self.target_runs:
            more["target"] = self.target_runs
        if self.own_roots:
            more["roots"] = self.own_roots
        packed = zlib.compress(json.dumps(more, separators=(",", ":")).encode(), 9)
        return {
            "pipeline": self.order.pipeline,
            "newest": self.order.newest_job,
            "ended": self.order.jobs_ended,
            "results": self.seen and self.seen.results,
            "context": self.seen and self.seen.context,
            "status": self.status,
            "commit": self.commit,
            "verdict": self.shows,
            "name": self.name,
            "given": int(self.by_given_config),
            # With no `-`, so that it cannot end the HTML comment.
            "more": base64.b64encode(packed, b"._").decode().rstrip("="),
        }

    @classmethod
    def read(cls, fields: Mapping[str, str]) -> "Marker":
        """Read any version. What cannot be read only causes the report to be made again."""
        order = Order(*(number(fields, name) for name in ("pipeline", "newest", "ended")))
        shows, status = fields.get("verdict"), fields.get("status")

        def shown_until(key: str) -> ShownJobs:
            until = number(fields, key) or None
            return ShownJobs(
                (order.pipeline,), order.pipeline, frozenset(), order.newest_job, until
            )

        # Version 1 has no `more`, and keeps one earlier shown.
        since = number(fields, "since")
        marker = cls(
            order,
            fields.get("commit", ""),
            cast(Shows, shows) if shows in get_args(Shows) else "incomplete",
            shown_until("until"),
            status=cast(State, status) if status in get_args(State) else None,
            shown_earlier=((since, shown_until("before")),) if since else (),
            name=fields.get("name"),
            by_given_config="given" in fields,
        )
        try:
            more = _unpacked(fields["more"])
            failures = [Failure(tuple(key), *rest) for key, *rest in more["failures"]]
            watched, passed = tuple(more["watched"]), frozenset(accumulate(more["passed"]))
            return replace(
                marker,
                shown=_shown_from(more["offer"]),
                shown_earlier=tuple((note, _shown_from(o)) for note, o in more["earlier"]),
                seen=Digests(fields["results"], fields["context"]) if "results" in fields else None,
                fingerprint=Fingerprint(*_tuples(more["stamp"])) if more["stamp"] else None,
                earlier=Earlier(failures, marker.commit, more["until"], watched, passed),
                target_runs=tuple(Listed(*each) for each in more.get("target", ())),
                own_roots=tuple(more.get("roots", ())),
            )
        except (LookupError, ValueError, TypeError, zlib.error):
            return marker


def _gaps(ids: frozenset[int]) -> list[int]:
    """The ids of a pipeline's jobs are close together, so their differences pack far better."""
    return [later - earlier for earlier, later in pairwise([0, *sorted(ids)])]


def _shown_as_json(shown: ShownJobs) -> list[object]:
    return [shown.pipelines, shown.reached, _gaps(shown.jobs), shown.newest_job, shown.until]


def _shown_from(values: list[Any]) -> ShownJobs:
    pipelines, reached, gaps, newest_job, until = values
    return ShownJobs(tuple(pipelines), reached, frozenset(accumulate(gaps)), newest_job, until)


def _unpacked(text: str) -> Any:
    return json.loads(
        zlib.decompressobj().decompress(base64.b64decode(f"{text}==", b"._"), 16 * MB)
    )


def _tuples(values: list[Any]) -> list[Any]:
    return [tuple(value) if isinstance(value, list) else value for value in values]
