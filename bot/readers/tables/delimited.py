"""Read and rewrite CSV, TSV, markdown tables and two bare columns."""

from bot.model import Run
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.tables.columnar import quickly
from bot.readers.tables.long_csv import LongCsv
from bot.readers.tables.sheet import Sheet


def _read(document: Document, options: ReadOptions) -> Run:
    return quickly(
        lambda: LongCsv(document, options).read(), lambda: Sheet(document, options).read()
    )


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    return quickly(
        lambda: LongCsv(document, options).rewritten(edit),
        lambda: Sheet(document, options).rewritten(edit),
    )


FORMAT = Format("table", lambda document: not document.looks_like_json, _read, _write)
