"""What a visit finds out about a merge request's comment. It asks GitLab only what it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.gitlab.cache import Kind
from bot.pipelines import conflicts, failures, staleness
from bot.pipelines.carry import carried_to, unless_in_doubt
from bot.pipelines.commits import MergeRequestPipelines
from bot.pipelines.facts import Facts, clean_passes, facts_of, read, with_patch
from bot.pipelines.failures import Earlier
from bot.pipelines.jobs import PipelineJobs, digest
from bot.pipelines.merges import merges_of, without_replaced
from bot.pipelines.own_changes import for_merge_request, with_switched_off
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import Selection
from bot.pipelines.target import Target, head_of, retargeted_at
from bot.publish import comment, fingerprint
from bot.publish.marker import Digests, Fingerprint, Marker
from bot.publish.own_notes import Marked
from bot.visits.choose import Current, Outdated, Tested, choose

# What a clean pass would have said, where `comment.when` opens no comment for one.
UNPOSTED = Kind[Marker | None](5_000)


class Asked(NamedTuple):
    """What `mrbot run` has just read of its pipeline, for this merge request."""

    pipeline: int
    facts: Facts
    target: Target
    full_report: str | None  # the address of `report.html`
    may_fail: bool = False  # it runs in a job with `allow_failure`
    patch_url: str | None = None


@dataclass(frozen=True)
class Visit:
    """One visit to one comment."""

    project: Project
    mr: MergeRequest
    notes: list[Note]
    part: Part
    shared: fingerprint.OfTargets = field(default_factory=dict)  # by the visits of one round
    asked: Asked | None = None

    @cached_property
    def target(self) -> Target:
        return self.asked.target if self.asked else Target.of(self.project, self.mr, self.part)

    @cached_property
    def comments(self) -> list[Marked]:
        return comment.comments_in(self.project.connection, self.notes, self.part.name)

    @cached_property
    def stored(self) -> Marker | None:
        if self.comments:
            return Marker.read(self.comments[0].fields)
        return self.project.cache.recall(UNPOSTED, self.key)

    @property
    def text(self) -> str:
        return self.comments[0].text if self.comments else ""

    @property
    def key(self) -> tuple[int, int, str | None]:
        return self.project.id, self.mr.iid, self.part.name

    def remembered_passes(self, selection: Selection) -> list[Result]:
        if self.stored is None or self.part.given_config:
            return []
        return failures.passes_that_hold(selection, self.stored.earlier)

    def digest_of(self, pipelines: list[Pipeline]) -> str:
        return fingerprint.digest_of(self.mr, self.notes, pipelines, self.part)

    @property
    def target_runs_hold(self) -> bool:
        return all(
            fingerprint.target_runs_hold(self.project, self.mr.target_branch, listed, self.shared)
            for listed in (self.stored.target_runs if self.stored else ())
        )

    def target_goldens(self, roots: tuple[str, ...]) -> str:
        if not roots:
            return ""
        return fingerprint.target_goldens(self.project, self.mr.target_branch, roots, self.shared)


class NewReport(NamedTuple):
    facts: Facts
    earlier: Earlier  # what the next report must know of this one
    seen: Digests
    voids_a_pass: bool  # what was compared is not what would be merged
    own_roots: tuple[str, ...] = ()  # where the target's goldens may conflict with its own


class SameReport(NamedTuple):
    """The comment is right, but its status may not be."""

    selection: Selection


class LeftBehind(NamedTuple):
    """The comment has the last results there are, but the branch has moved on."""

    head: str


class Situation(NamedTuple):
    """All that `decide` goes by."""

    news: NewReport | SameReport | LeftBehind | None
    stored: Marker | None
    head: str | None
    by_commit: dict[str, list[PipelineJobs]]
    part: Part = Part()
    is_asked: bool = False
    wants_status: bool | None = None  # None if no config says
    # These go into the next fingerprint.
    pipelines: tuple[Pipeline, ...] = ()
    listings: tuple[PipelineJobs, ...] = ()  # all that the report rests on
    begun: Fingerprint = Fingerprint("")


def look(visit: Visit, listed: list[Pipeline]) -> Situation | None:
    """Return None if the fingerprint shows that nothing has happened."""
    stored, asked = visit.stored, visit.asked
    old, children_at = stored.fingerprint if stored and not asked else None, 0
    if old and old.pipelines == visit.digest_of(listed):
        children_at = fingerprint.children_updated_at(visit.project, old, listed)
        is_quiet = children_at == old.children_at and visit.target_runs_hold
        if is_quiet and old.target_goldens == visit.target_goldens(old.golden_roots):
            return None
    if not (listed or asked or stored):
        return None
    head = head_of(visit.project, visit.mr)
    listings = asked.facts.selection.listings if asked else []
    given = [replace(each, carried=None) if each.carried else each for each in listings]
    commits = _Commits(
        visit, head, MergeRequestPipelines(visit.project, listed, head, visit.part, given)
    )
    choice = choose(commits, head, stored, asked.pipeline if asked else None)
    news: NewReport | SameReport | LeftBehind | None = None
    begun = Fingerprint("", children_at=children_at)
    selection = choice.selection if choice else None
    has_news = selection is not None and commits.look_back(selection.commit)
    if head and isinstance(choice, Outdated) and not has_news:
        news = LeftBehind(head)
    elif selection:
        is_shown = isinstance(choice, Current) and not has_news and _holds(visit, selection, head)
        news = SameReport(selection) if is_shown else _new_report(visit, selection, commits)
        own_roots = news.own_roots if isinstance(news, NewReport) else stored and stored.own_roots
        roots = _watch_target(visit, selection, own_roots or ())
        begun = begun._replace(golden_roots=roots, target_goldens=visit.target_goldens(roots))
    return Situation(
        news,
        stored,
        head,
        commits.listings,
        visit.part,
        is_asked=asked is not None,
        wants_status=None if news is None else _wants_status(visit, commits),
        pipelines=tuple(commits.pipelines.pipelines),
        listings=commits.all_listings,
        begun=begun,
    )


@dataclass
class _Commits:
    """The merge request's commits, the head first. It keeps what was listed of them."""

    visit: Visit
    head: str | None
    pipelines: MergeRequestPipelines
    listings: dict[str, list[PipelineJobs]] = field(default_factory=dict)
    replaced: dict[str, list[PipelineJobs]] = field(default_factory=dict)
    earlier: dict[str, list[PipelineJobs]] = field(default_factory=dict)
    carried: list[PipelineJobs] = field(default_factory=list)

    def __iter__(self) -> Iterator[Tested]:
        visit = self.visit
        for commit, listings in self.pipelines.by_commit():
            if commit == self.head and listings and not any(each.relevant for each in listings):
                listings = with_switched_off(listings, _shared_target(visit), commit)
            kept = without_replaced(visit.project, visit.mr, visit.notes, listings)
            self.listings[commit] = listings
            self.replaced[commit] = [each for each in listings if each not in kept]
            if commit == self.head and any(other != commit for other in self.pipelines.commits()):
                target = _shared_target(visit)
                self.carried = carried_to(commit, kept, self.pipelines, target, visit.notes)
                kept = [*kept, *self.carried]
            yield Tested(commit, kept, merges_of(commit, kept))

    @property
    def known(self) -> Earlier:
        return self.visit.stored.earlier if self.visit.stored else Earlier()

    def look_back(self, commit: str) -> bool:
        """Return True if a job of another commit has ended since the last report."""
        others = failures.earlier_listings(self.pipelines, commit, self.known)
        self.earlier = {commit: self.replaced[commit], **others}
        return failures.last_end(self.earlier_listings) > self.known.until

    @property
    def earlier_listings(self) -> list[PipelineJobs]:
        return [each for listings in self.earlier.values() for each in listings]

    @property
    def all_listings(self) -> tuple[PipelineJobs, ...]:
        own = (each for listings in self.listings.values() for each in listings)
        every = (*self.carried, *own, *self.earlier_listings)
        return tuple({each.pipeline.id: each for each in every}.values())


def _shared_target(visit: Visit) -> Target:
    """Every merge request with no matching job asks, so a round reads it once."""
    key = visit.mr.target_branch, visit.part
    if key not in visit.shared:
        visit.shared[key] = visit.target
    target: Target = visit.shared[key]
    return replace(target, mr=visit.mr)


def _wants_status(visit: Visit, commits: _Commits) -> bool | None:
    """The target decides. Only if it has no usable config does the merge request's count."""
    own = (each.config for listings in commits.listings.values() for each in listings)
    config = visit.target.config or next(filter(None, own), None)
    return config.comment.commit_status if config else None


def _holds(visit: Visit, selection: Selection, head: str | None) -> bool:
    """Tell whether the comment, which shows these results, is right about the target too."""
    stored = visit.stored
    if stored is None or stored.shows == "old" or not visit.target_runs_hold:
        return False
    _watch_target(visit, selection, stored.own_roots)
    roots, shown = stored.own_roots, selection.within(stored.shown.pipelines)
    in_conflict = conflicts.conflicts_of(selection, visit.target, head, roots) if roots else []
    return stored.seen == _around(visit, shown, head, in_conflict)[1]


def _watch_target(visit: Visit, selection: Selection, own: tuple[str, ...]) -> tuple[str, ...]:
    """Call it before the target is examined, so that a push in between shows at the next visit."""
    roots = tuple(sorted({*own, *staleness.watched_roots(visit.project, selection)}))
    visit.target_goldens(roots)
    return roots


def _around(
    visit: Visit, selection: Selection, head: str | None, in_conflict: Sequence[str]
) -> tuple[staleness.Staleness, Digests]:
    stale = staleness.staleness(visit.project, visit.mr, visit.notes, selection)
    if head and selection.commit != head:
        stale.reasons.append(staleness.moved_on(head))
    config = fingerprint.config_digest(visit.part)
    around = visit.mr.target_branch, retargeted_at(visit.notes), config, *in_conflict
    return stale, Digests(selection.results_digest, digest(stale.reasons, around))


def _new_report(visit: Visit, selection: Selection, commits: _Commits) -> NewReport:
    known, asked = commits.known, visit.asked
    passes = visit.remembered_passes(selection)
    if asked and asked.facts.selection.listings == selection.listings and not passes:
        facts = asked.facts
    else:
        at_hand = (
            [r for r in asked.facts.results if r.job.archive_size is not None] if asked else []
        )
        results = unless_in_doubt(read(selection, known=[*at_hand, *passes]), selection)
        facts = for_merge_request(
            facts_of(selection, results, visit.part), visit.target, commits.head
        )
    if asked and _offered(facts) == _offered(asked.facts):
        facts = with_patch(facts, asked.patch_url)
    own_roots = conflicts.roots_to_watch(facts, visit.target)
    _watch_target(visit, selection, own_roots)
    facts = conflicts.with_conflicts(facts, visit.target, commits.head)
    facts, still_open = failures.with_open_failures(
        facts, commits.earlier, known, commits.pipelines, visit.target
    )
    stale, seen = _around(visit, facts.selection, commits.head, facts.context.conflicts)
    facts = replace(facts, context=replace(facts.context, out_of_date=stale.reasons))
    ended = failures.last_end(commits.all_listings) if facts.complete else 0
    earlier = Earlier(
        still_open,
        selection.commit,
        max(known.until, ended),
        failures.to_watch(commits.earlier_listings, still_open),
        frozenset() if visit.part.given_config else clean_passes(facts),
    )
    return NewReport(facts, earlier, seen, stale.voids_a_pass, own_roots)


def _offered(facts: Facts) -> tuple[str, set[str | None]]:
    """Say of which commit and jobs a refresh would take the numbers."""
    return facts.selection.commit, {c.url for c in facts.weighed_checks if c.refreshable}
