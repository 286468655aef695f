"""From the runs of one check to its rules, and the reasons for them. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.judge import fit, noise
from bot.judge.fit import Fit, Track
from bot.judge.noise import FEWEST_RUNS
from bot.text import count, listed
from bot.tune.samples import Label, Sample


@dataclass
class Lesson:
    fits: dict[Label, Fit] = field(default_factory=dict)
    steady: list[Label] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusal: str | None = None  # why no rule was learnt


def learn(samples: Sequence[Sample]) -> Lesson:
    """The samples are of one golden, the oldest first."""
    sound = [sample for sample in samples if not sample.flaw]
    rules = {
        label: track.rule
        for label, track in (sound[-1].tracks if sound else {}).items()
        if all(label in sample.tracks for sample in sound)
    }
    gated = [label for label, rule in rules.items() if rule.gate]
    lesson = _learn_together(gated, sound)
    lesson.notes[:0] = _flaws(samples)
    if lesson.refusal:
        return lesson
    left_alone = []
    for label, rule in rules.items():
        if rule.gate:
            continue
        if not rule.traits.is_speed or rule.is_switched_off:
            left_alone.append(label)
            continue
        # A busy machine says nothing of a run's other numbers, so each speed is learnt alone.
        own = _learn_together([label], sound)
        lesson.fits |= own.fits
        about = " ".join(filter(None, [*own.notes, own.refusal]))
        if own.refusal:
            lesson.notes.append(f"{_named([label])} is not tuned. {about}")
        elif about:
            lesson.notes.append(f"For {_named([label])} alone: {about}")
        elif not own.fits:
            lesson.steady.append(label)
    if lesson.steady:
        lesson.notes.append(f"Steady, and left strict: {_named(lesson.steady)}.")
    if left_alone:
        lesson.notes.append(f"Not gated, and left alone: {_named(left_alone)}.")
    return lesson


def _learn_together(labels: Sequence[Label], samples: Sequence[Sample]) -> Lesson:
    """A run that is odd in one of these metrics teaches none of them."""
    lesson = Lesson()
    while len(samples) >= FEWEST_RUNS:
        tracks = _tracks(labels, samples)
        noisy = {
            label: each for label, each in tracks.items() if not all(t.is_steady for t in each)
        }
        changes = (_change(label, each, samples, len(noisy)) for label, each in noisy.items())
        lesson.refusal = next(filter(None, changes), None)
        if lesson.refusal:
            return lesson
        for label, each in noisy.items():
            if odd := fit.odd_runs(each):
                lesson.notes.append(
                    f"Left out {listed(samples[index].name for index in odd)}: {_named([label])} is"
                    " too far from the other runs for noise. That is a fault or a step change."
                )
                samples = [sample for index, sample in enumerate(samples) if index not in odd]
                break
        else:
            lesson.fits = {label: fit.fit(each, len(noisy)) for label, each in noisy.items()}
            lesson.steady = [label for label in labels if label not in noisy]
            return lesson
    have = count(len(samples), "sound run")
    lesson.refusal = f"Too few runs: it has {have}, and needs at least {FEWEST_RUNS}."
    return lesson


def _flaws(samples: Sequence[Sample]) -> list[str]:
    names: dict[str, list[str]] = {}
    for sample in samples:
        if sample.flaw:
            names.setdefault(sample.flaw, []).append(sample.name)
    return [f"Left out {listed(alike, 3)}: {flaw}." for flaw, alike in names.items()]


def _tracks(labels: Sequence[Label], samples: Sequence[Sample]) -> dict[Label, list[Track]]:
    """A test's own settings may have changed, so the newest run's rule stands for all."""
    newest = samples[-1].tracks
    return {
        label: [sample.tracks[label]._replace(rule=newest[label].rule) for sample in samples]
        for label in labels
    }


def _named(labels: Sequence[Label]) -> str:
    return listed(f"{name} [{row}]" if row else name for name, row in labels)


def _change(
    label: Label, tracks: Sequence[Track], samples: Sequence[Sample], metrics: int
) -> str | None:
    """Say how a metric has moved, if noise does not explain it."""
    level, name = fit.level_of(tracks), _named([label])
    runs, offsets = level.runs, level.offsets
    others = np.delete(np.arange(len(runs)), np.flatnonzero(offsets == 0)[:1])  # less the golden
    change = noise.change(offsets, metrics)
    if change == "creep":
        what = f"a steady creep: {name} moves from {runs[0]:.4g} to {runs[-1]:.4g} over these runs"
    elif change:
        what = (
            f"a step change: {name} moves from {np.delete(runs, change).mean():.4g} to"
            f" {runs[change].mean():.4g} at `{samples[change.start].name}`"
        )
    elif noise.is_apart(0, offsets[others], metrics):
        what = (
            f"a step change since the golden: it has {name} at {level.golden:.4g}, and the runs at"
            f" {runs[others].min():.4g} to {runs[others].max():.4g}"
        )
    else:
        return None
    return (
        f"There is {what}. That is no noise. Mend it or refresh the golden, and tune on the runs"
        " after that."
    )
