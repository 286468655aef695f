"""Choose the tags of a run's event files whose points are kept."""

from bot.model import Run
from bot.model.defaults import EXTRA_TAG, is_megatrons
from bot.readers import bookkeeping, omissions, values
from bot.readers.base import Wanted


class Choice:
    """It is asked once about each tag. Only the tags tell that a run is Megatron-LM's."""

    def __init__(self, wanted: Wanted | None) -> None:
        self._wanted = wanted or Wanted(everything=True)
        self._is_megatrons = any(map(is_megatrons, self._wanted.names))

    def keeps(self, tag: str) -> bool:
        self._is_megatrons |= is_megatrons(tag)
        if self._wanted(tag):
            return True
        others = None if self._is_megatrons else self._wanted.others
        return others is not None and not _why_no_metric(tag) and others(self._wanted.prefix + tag)

    def leave_out(self, run: Run, tag: str) -> None:
        omissions.leave_out(run, tag, _why_no_metric(tag) or EXTRA_TAG)


def _why_no_metric(tag: str) -> str | None:
    if tag == "hp_metric":
        return "it is Lightning's placeholder"
    if bookkeeping.is_bookkeeping(tag):
        return omissions.BOOKKEEPING
    return omissions.CLOCK if values.is_clock(tag) else None
