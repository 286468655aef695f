"""Read TensorBoard event files. `framing` finds the records, and `decoding` reads them."""

from bot.readers.events.folder import NAME, in_order, is_event_file
from bot.readers.events.framing import starts_record
from bot.readers.events.subfolders import is_run, of_one_run, read

__all__ = ["NAME", "in_order", "is_event_file", "is_run", "of_one_run", "read", "starts_record"]
