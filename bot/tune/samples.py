"""What one run of a check can teach. Pure."""

from typing import NamedTuple

import numpy as np

from bot.judge.changes import Scope
from bot.judge.comparison import Comparison
from bot.judge.fit import Track

Label = tuple[str, str | None]  # a metric's name, and its row


class Sample(NamedTuple):
    name: str  # of the file or the pipeline
    tracks: dict[Label, Track]
    flaw: str | None = None  # why it teaches nothing


def sample_of(name: str, comparison: Comparison) -> Sample:
    evidence = comparison.evidence
    if flaw := comparison.why_broken(Scope()):
        return Sample(name, {}, flaw)
    if evidence.no_golden:
        return Sample(name, {}, "there is no golden")
    # A job that compares its own numbers fails by mere noise. Any other failure is a crash.
    if evidence.job_failed and not any(result.failed for result in evidence.metrics):
        return Sample(name, {}, "the job failed, and not by its numbers")
    tracks = {}
    for pair, results in comparison.judged:
        for result in results:
            if not (result.compared and result.rule.traits.has_distance):
                continue
            if result.curve is None:
                steps, sides = [0], [[result.golden], [result.actual]]
            else:
                assert pair.golden and pair.run
                steps = sorted(pair.golden.values.keys() & pair.run.values.keys())
                sides = [[side.values[step] for step in steps] for side in (pair.golden, pair.run)]
            golden, actual = np.array(sides, float)
            if np.isfinite(golden).all():
                # A curve's result holds the limit that it failed by; a row's holds its own rule.
                rule = pair.rule if result.curve else result.rule
                is_steady = result.status in ("identical", "within")
                tracks[result.name, result.row] = Track(
                    result.name, rule, np.array(steps), golden, actual, is_steady
                )
    return Sample(name, tracks)


def with_the_golden(name: str, samples: list[Sample]) -> list[Sample]:
    """A golden is a sound run too, unless it is just the copy of one of these."""
    sound = [sample for sample in samples if not sample.flaw]
    if not sound or sum(map(_equals_the_golden, sound)) == 1:
        return samples
    tracks = {
        label: t._replace(actual=t.golden, is_steady=True) for label, t in sound[0].tracks.items()
    }
    return [Sample(name, tracks), *samples]


def _equals_the_golden(sample: Sample) -> bool:
    return all(np.array_equal(track.golden, track.actual) for track in sample.tracks.values())
