"""Read TensorBoard event files. `framing` finds the records, and `decoding` reads them."""

from bot.readers.events.folder import NAME, in_order, is_event_file, read
from bot.readers.events.framing import starts_record

__all__ = ["NAME", "in_order", "is_event_file", "read", "starts_record"]
