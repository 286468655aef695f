"""A file reads the same in any encoding, and a refresh keeps the encoding."""

import pytest

from bot import readers
from bot.readers import ReadOptions, Source
from bot.refresh import rewrite


def read(data):
    return readers.read([Source.of("run.csv", data)], ReadOptions())


@pytest.mark.parametrize(
    "name, mark, encoding",
    [
        ("\u2713 b", "", "utf-8"),  # so short that it could pass for a Windows file
        ("\u20ac b", "", "cp1252"),
        ("a\x81b", "", "latin-1"),
        ("caf\xe9", "", "utf-16-le"),
        *(("caf\xe9", "\ufeff", e) for e in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-be")),
    ],
)
def test_a_name_is_read_right_and_written_back_as_it_was(name, mark, encoding):
    old, new = (f"{mark}name,loss\n{name},{n}\na b,822\n".encode(encoding) for n in (970, 971))
    golden, run = read(old), read(new)
    assert golden.metrics["loss"].values == {name: 970, "a b": 822}
    assert rewrite.updated(golden, run.metrics, run, ReadOptions()) == new
