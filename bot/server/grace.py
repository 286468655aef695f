"""An end to the wait for the work in hand."""

import logging
import os
import threading

log = logging.getLogger(__name__)


def leave_after(seconds: float) -> None:
    """A visit may be killed at any point, and the next start makes it again."""

    def leave() -> None:
        log.warning("Leaving work unfinished after %d s. The next start takes it up.", seconds)
        os._exit(0)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
