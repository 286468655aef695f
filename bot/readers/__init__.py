"""Readers turn bytes into metrics. A `Format` is listed in `registry` or by an entry point."""

from bot.readers.base import Edit, Format, ReadOptions, Source, Wanted
from bot.readers.document import Document
from bot.readers.registry import formats, is_step_series, read

__all__ = [
    "Document",
    "Edit",
    "Format",
    "ReadOptions",
    "Source",
    "Wanted",
    "formats",
    "is_step_series",
    "read",
]
