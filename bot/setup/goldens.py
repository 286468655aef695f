"""For `mrbot init`, recognise the goldens that a repository has already."""

import re
from collections.abc import Iterable, Sequence

from bot import readers
from bot.config import suites
from bot.errors import ReadError
from bot.limits import Limits
from bot.readers import ReadOptions, Source

_MEGATRON_GOLDEN = re.compile(r"tests/functional_tests/test_cases/.*/golden_values[^/]*\.json")
_GOLDEN_WORDS = re.compile("golden|baseline|expected|reference", re.I)
_PROSE = re.compile(r"(?i)readme|(^|/)docs?/")
_DATA = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".md")


def is_megatron(paths: Iterable[str]) -> bool:
    return any(map(_MEGATRON_GOLDEN.fullmatch, paths))


def named_as_golden(path: str) -> bool:
    return bool(_GOLDEN_WORDS.search(path))


def likely(paths: Iterable[str]) -> list[str]:
    """Return the paths that look like goldens. Text files come last, and docs are left out."""
    named = (path for path in paths if named_as_golden(path) and path.endswith(_DATA))
    kept = (p for p in named if suites.may_be_golden(p) and not _PROSE.search(p))
    return sorted(kept, key=lambda path: path.endswith((".md", ".txt")))


def metrics_in(source: Source, limits: Limits) -> frozenset[str]:
    try:
        run = readers.read([source], ReadOptions(limits=limits))
    except ReadError:
        return frozenset()
    return frozenset(metric.name for metric in run.metrics.values())


def with_name(path: str, name: str, placeholder: str) -> str:
    """Put the placeholder where the name is a whole folder, or the file's name less its suffix."""
    return re.sub(rf"(?<![^/]){re.escape(name)}(?=/|\.\w+$|$)", placeholder, path)


def of_job(job: str, goldens: Sequence[str]) -> dict[str, str]:
    """Give each of a job's goldens, and its path with `{job}` or `{slug}` where possible.

    `train_golden.json` is a golden of `train`, but `train-large.json` is not. A job that ends in
    `*` stands for those that `parallel` makes of it.
    """
    if job.endswith("*"):
        job = job.removesuffix("*")
        made = {
            "{job}": rf"{re.escape(job)}(: \[.*\]| \d+/\d+)",
            "{slug}": rf"{re.escape(suites.slug(f'{job}:')[:-6])}[^/]*-[0-9a-f]{{6}}",
        }
    else:
        made = {"{job}": re.escape(job), "{slug}": re.escape(suites.slug(job))}
    for placeholder, name in made.items():
        whole = re.compile(rf"(?<![^/]){name}(?=/|\.\w+$)")
        if own := {path: whole.sub(placeholder, path) for path in goldens if whole.search(path)}:
            return own
    word = rf"[_.-]?(?:{_GOLDEN_WORDS.pattern}|values|metrics|results)s?[_.-]?"
    loose = re.compile(rf"(?i)(^|/)({word})*{re.escape(job)}({word})*\.\w+$")
    return {path: with_name(path, job, "{job}") for path in goldens if loose.search(path)}
