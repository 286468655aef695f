"""Whether GitLab may be asked. What one thread learns of that holds for the whole process."""

import threading
import time
from collections.abc import Callable

from bot.errors import GitLabError

LONGEST_PAUSE = 3600.0  # seconds; no limit of GitLab's is counted over a longer time
PROBE_EVERY = 5.0  # seconds, while GitLab is down

Probe = Callable[[], bool]  # makes one small request, and tells whether GitLab served it


class Availability:
    """During an outage a request fails unsent.

    It does not wait, because what its visit has read would be stale by the time it is sent.
    """

    def __init__(self) -> None:
        self.outages = 0  # how often GitLab was found down, or asked for a long pause
        self._outage: tuple[str, int] | None = None  # the message and status of its error
        self._until = 0.0
        self._probe: Probe | None = None
        self._lock = threading.Lock()

    def pause(self, seconds: float, status: int) -> None:
        message = f"GitLab answered {status}, and takes no more requests for {seconds:.0f} s."
        self._begin(message, status, min(seconds, LONGEST_PAUSE), None)

    def is_down(self, probe: Probe, status: int) -> bool:
        """A request keeps failing. Find out whether every other would fail too."""
        if probe():
            return False
        how = f"answers {status} to every request" if status else "does not answer any request"
        self._begin(f"GitLab is down: it {how}.", status, PROBE_EVERY, probe)
        return True

    def _begin(self, message: str, status: int, seconds: float, probe: Probe | None) -> None:
        with self._lock:
            self.outages += 1
            if seconds > self.seconds_left:
                self._outage, self._probe = (message, status), probe
                self._until = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        """Tell how long it is until GitLab is asked again."""
        return max(0.0, self._until - time.monotonic())

    def outage(self) -> GitLabError | None:
        """Return the error that a request would meet now, or None if it may be sent."""
        with self._lock:
            if self._outage and not self.seconds_left:
                if self._probe and not self._probe():
                    self._until = time.monotonic() + PROBE_EVERY
                else:
                    self._outage = None
            return GitLabError(*self._outage) if self._outage else None

    def require(self) -> None:
        if error := self.outage():
            raise error
