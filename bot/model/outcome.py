"""What a refresh did, for its reply."""

from dataclasses import dataclass, field

from bot.model import Check
from bot.text import count


@dataclass
class Outcome:
    changes: list[Check] = field(default_factory=list)  # old golden against new, worst first
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a check's name, and why
    stale: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    commit: str | None = None
    commit_url: str | None = None
    dry_run: bool = False
    refusal: str | None = None
    usage: str | None = None
    reason: str | None = None  # that the asker gave
    merge_request_url: str | None = None  # of the one that holds the commit, if mrbot opened it

    @property
    def headline(self) -> str:
        files = count(len(self.changes), "golden file")
        if self.merge_request_url and not self.changes and not self.skipped:
            return "Refreshed already"
        if self.refusal or (self.skipped and not self.changes):
            return "Nothing was refreshed"
        if not self.changes:
            return "Nothing to refresh"
        return f"Dry run: would refresh {files}" if self.dry_run else f"Refreshed {files}"

    @property
    def advice(self) -> str | None:
        if self.refusal or self.changes or self.skipped or self.merge_request_url:
            return None
        return (
            "The goldens already hold what was asked for. Unless the command has `--all` or names"
            " jobs, it takes only the metrics that fail or are new."
        )

    def skipped_by_reason(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, reason in self.skipped:
            names.setdefault(reason, []).append(name)
        return names
