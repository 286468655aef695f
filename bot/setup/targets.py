"""For `mrbot init`, give each result of a job its `artifact` and its `golden`, with no I/O."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from bot import patterns
from bot.config import suites
from bot.readers import locate
from bot.setup.goldens import with_name

_FOLDER = "{part}"
_ROOT = "/"  # of the archive
# These differ from one run of a job to the next.
_PASSING = re.compile(
    r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_[^/]*"  # PyTorch's date and host
    r"|(?<=run-)\d{8}_\d{6}-\w+"  # Weights & Biases
    r"|(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d([-_T.:]?\d)*"
    r"|(?<![^\W_])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,40}|\d{7,})(?![^\W_])"
    # A commit's short hash. Settings such as `1e4b128` may look alike, but GitLab's has eight.
    r"|(?<![^\W_])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8}(?![^\W_])"
    r"|(?<=sglang_)[01]\d[0-3]\d(?=_)"  # the month and the day
    r"|(?<=\.benchmarks/)[^/]+|(?<=bit/)\d{4}_[^/]*(?=\.json$)"  # pytest-benchmark's saved runs
    r"|(?:(?<=checkpoint-)|(?<=version_)|(?<=iteration=)|(?<=global_step_))\d+"
)
_NUMBER_IN_FOLDER = re.compile(r"(?<![A-Za-z\d])\d+(?=[^/]*/)")
_MATRIX = re.compile(r".*?: \[(.*)\]")


class Target(NamedTuple):
    """A suite, less its jobs."""

    artifact: str
    golden: str | None = None  # None until a place is chosen for a new one
    pick_last: bool = False
    label: str = ""  # what tells its golden from the job's others


class Golden(NamedTuple):
    template: str
    metrics: frozenset[str]


def of_job(
    job: str,
    results: Mapping[str, frozenset[str]],
    names: Sequence[str],
    goldens: Sequence[Golden],
) -> list[Target]:
    """`results` has the metrics by path, and `names` are all the files in the job's archive."""
    values = {"job": job, "slug": suites.slug(job)}

    def matches(glob: str) -> int:
        return len(locate.find_all(names, patterns.path_glob(glob, values)))

    metrics = {}
    for path in results:
        narrow = _PASSING.sub("*", _as_glob(path, job, results)) or _ROOT
        wide = _NUMBER_IN_FOLDER.sub("*", _without_matrix_values(narrow, job))
        wide = re.sub(r"\*([-_.]?\*)+", "*", wide)
        metrics[wide if matches(wide) == matches(narrow) else narrow] = results[path]
    targets = [
        target._replace(pick_last=matches(target.artifact) > 1)
        for target in with_goldens(metrics, goldens)
    ]
    joined = _joined(targets)
    if joined and matches(joined.artifact) == len(targets):
        return [joined]
    return targets


def with_goldens(metrics: Mapping[str, frozenset[str]], goldens: Sequence[Golden]) -> list[Target]:
    """Make a target of each `artifact`, given the names of its metrics."""
    labels = _labels(list(metrics))
    existing = _paired(metrics, labels, goldens)
    return [Target(each, existing.get(each), label=labels[each]) for each in sorted(metrics)]


def _as_glob(path: str, job: str, results: Iterable[str]) -> str:
    """Put a placeholder for the job's name, unless a result only happens to be called that."""
    plain = re.sub(r"[{}]", "?", path)
    glob = with_name(with_name(plain, job, "{job}"), suites.slug(job), "{slug}")
    namesakes = filter(patterns.path_glob(glob, {}).fullmatch, results)
    return plain if len(list(namesakes)) > 1 else glob


def _without_matrix_values(glob: str, job: str) -> str:
    matrix = _MATRIX.fullmatch(job)
    for value in filter(None, matrix[1].split(", ") if matrix else ()):
        glob = re.sub(rf"(?<![^\W_])(?<!\{{){re.escape(value)}(?![^\W_])(?=.*[./])", "*", glob)
    return glob


def _pieces(glob: str) -> list[str]:
    """Split a path into its folders, its stem and its suffix, with the slashes between them."""
    suffix = PurePosixPath(glob).suffix
    return [*re.split("(/)", glob.removesuffix(suffix)), suffix]


def _labels(artifacts: Sequence[str]) -> dict[str, str]:
    """Name each by the words of its path that not all the others have."""
    if len(artifacts) == 1:
        return {artifacts[0]: ""}
    stems = {artifact: _pieces(artifact)[:-1:2] for artifact in artifacts}
    shared = set.intersection(*map(set, stems.values()))
    labels: dict[str, str] = {}
    for artifact in sorted(artifacts):
        own = [piece for piece in stems[artifact] if piece not in shared] or stems[artifact][-1:]
        label = "-".join(re.findall(r"[A-Za-z0-9]+(?:[_.][A-Za-z0-9]+)*", " ".join(own)))
        label = label or "result"
        while label.casefold() in map(str.casefold, labels.values()):
            label += "-other"
        labels[artifact] = label
    return labels


def _paired(
    metrics: Mapping[str, frozenset[str]], labels: Mapping[str, str], goldens: Sequence[Golden]
) -> dict[str, str]:
    """Give each golden to the result that has most of its metrics, and then to its namesake."""

    def fit(pair: tuple[str, Golden]) -> tuple[float, bool]:
        artifact, golden = pair
        share = len(golden.metrics & metrics[artifact]) / max(len(golden.metrics), 1)
        return share, labels[artifact] in _pieces(golden.template)

    paired: dict[str, str] = {}
    pairs = [(artifact, golden) for artifact in metrics for golden in goldens]
    for artifact, golden in sorted(pairs, key=fit, reverse=True):
        if artifact not in paired and golden.template not in paired.values():
            paired[artifact] = golden.template
    return paired


def _joined(targets: Sequence[Target]) -> Target | None:
    """Return one target with a capture, if the paths differ in only one name."""
    split = [_pieces(target.artifact) for target in targets]
    if len({len(pieces) for pieces in split}) > 1 or any(target.pick_last for target in targets):
        return None
    differing = [i for i, column in enumerate(zip(*split, strict=True)) if len(set(column)) > 1]
    if len(differing) != 1 or differing[0] == len(split[0]) - 1:
        return None
    [index] = differing
    folders = [pieces[index] for pieces in split]
    if any(patterns.is_glob(folder) or "{" in folder for folder in folders):
        return None
    templates = {
        with_name(target.golden, folder, _FOLDER)
        for target, folder in zip(targets, folders, strict=True)
        if target.golden
    }
    if len(templates) > 1 or any(_FOLDER not in template for template in templates):
        return None
    artifact = "".join([*split[0][:index], _FOLDER, *split[0][index + 1 :]])
    return Target(artifact, next(iter(templates), None), label=_FOLDER)


def new_golden(target: Target, by_trigger: bool) -> str:
    _, suffix = posixpath.splitext(target.artifact)
    if suffix not in (".csv", ".tsv", ".jsonl"):
        suffix = ".json"
    folders = ["golden", "{trigger}"] if by_trigger else ["golden"]
    return "/".join(filter(None, [*folders, "{slug}", target.label])) + suffix
