"""From the runs of one check to its rules, and the reasons for them. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.text import count, listed
from bot.tune import fit, noise
from bot.tune.fit import Fit, Level
from bot.tune.samples import Label, Sample, Track

FEWEST_RUNS = 5


@dataclass
class Lesson:
    fits: dict[Label, Fit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refusal: str | None = None  # why no rule was learnt


def learn(samples: Sequence[Sample]) -> Lesson:
    """The samples are of one golden, the oldest first."""
    lesson = Lesson(notes=_flaws(samples))
    sound = [sample for sample in samples if not sample.flaw]
    while True:
        if len(sound) < FEWEST_RUNS:
            have = count(len(sound), "sound run")
            lesson.refusal = f"Too few runs: it has {have}, and needs at least {FEWEST_RUNS}."
            return lesson
        tracks = _shared_tracks(sound)
        noisy = {
            label: each
            for label, each in tracks.items()
            if each[0].rule.gate and not fit.is_steady(each)
        }
        levels = {label: fit.level_of(each) for label, each in noisy.items()}
        lesson.refusal = _step_change(levels, sound) or _stale_golden(levels)
        if lesson.refusal:
            return lesson
        outlying = _odd_runs(noisy, levels)
        if outlying is None:
            break
        label, odd = outlying
        lesson.notes.append(
            f"Left out {listed(sound[index].name for index in odd)}: {_named([label])} is too far"
            " from the other runs for noise. That is a fault or a step change."
        )
        sound = [sample for index, sample in enumerate(sound) if index not in odd]
    lesson.fits = {label: fit.fit(each, len(noisy)) for label, each in noisy.items()}
    steady = [label for label, each in tracks.items() if each[0].rule.gate and label not in noisy]
    if steady:
        lesson.notes.append(f"Steady over {len(sound)} runs, and left strict: {_named(steady)}.")
    if ungated := [label for label, each in tracks.items() if not each[0].rule.gate]:
        lesson.notes.append(f"Not gated, and left alone: {_named(ungated)}.")
    return lesson


def _flaws(samples: Sequence[Sample]) -> list[str]:
    names: dict[str, list[str]] = {}
    for sample in samples:
        if sample.flaw:
            names.setdefault(sample.flaw, []).append(sample.name)
    return [f"Left out {listed(alike, 3)}: {flaw}." for flaw, alike in names.items()]


def _shared_tracks(samples: Sequence[Sample]) -> dict[Label, list[Track]]:
    """A test's own settings may have changed, so the newest run's rule stands for all."""
    return {
        label: [sample.tracks[label]._replace(rule=newest.rule) for sample in samples]
        for label, newest in samples[-1].tracks.items()
        if all(label in sample.tracks for sample in samples)
    }


def _named(labels: Sequence[Label]) -> str:
    return listed(f"{name} [{row}]" if row else name for name, row in labels)


def _step_change(levels: dict[Label, Level], samples: Sequence[Sample]) -> str | None:
    for label, level in levels.items():
        if stretch := noise.step_change(level.runs, len(levels)):
            before, after = np.delete(level.runs, stretch).mean(), level.runs[stretch].mean()
            return (
                f"There is a step change: {_named([label])} moves from {before:.4g} to {after:.4g}"
                f" at `{samples[stretch.start].name}`. That is no noise. Mend it or refresh the"
                " golden, and tune on the runs after that."
            )
    return None


def _stale_golden(levels: dict[Label, Level]) -> str | None:
    for label, level in levels.items():
        others = level.runs
        if (own := np.flatnonzero(others == level.golden)).size:
            others = np.delete(others, own[0])
        if noise.is_apart(level.golden, others, len(levels)):
            return (
                f"There is a step change since the golden: it has {_named([label])} at"
                f" {level.golden:.4g}, and the runs at {others.min():.4g} to {others.max():.4g}."
                " That is no noise. Mend it or refresh the golden, and tune again."
            )
    return None


def _odd_runs(
    noisy: dict[Label, list[Track]], levels: dict[Label, Level]
) -> tuple[Label, list[int]] | None:
    """Find a few runs that lie far from the others in some metric. They would widen its rule."""
    for label, tracks in noisy.items():
        if odd := noise.outliers(levels[label].runs) or fit.lone_failures(tracks):
            return label, odd
    return None
