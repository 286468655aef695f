"""Draw a plot as a PNG. Import this on first use, since matplotlib is slow to load."""

import io
import logging
import threading
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bot.render.plots import PlotData

# Okabe and Ito's colours, and a dash or a hatch too, for readers who cannot tell colours apart.
GOLDEN, RUN, TARGET, INK = "#0072B2", "#D55E00", "#999999", "#222222"
_DRAWING = threading.Lock()  # matplotlib shares its fonts between figures
logging.getLogger("matplotlib").setLevel(logging.ERROR)


def draw(plot: PlotData) -> bytes:
    with _DRAWING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about letters that the font lacks
        # An opaque background, so that it reads the same on light and dark themes.
        figure = Figure(
            (7.2, 3.5 if plot.kind == "curve" else 2.8),
            100,
            facecolor="white",
            layout="constrained",
        )
        axes = _curve(figure, plot) if plot.kind == "curve" else _rows(figure, plot)
        if plot.bound is not None:
            axes.axhline(plot.bound, color=INK, linestyle="-.", linewidth=1, label="bound")
        axes.set_title(plot.title, loc="left", fontsize=9, parse_math=False)
        axes.set_ylabel(plot.unit, parse_math=False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        for each in figure.axes:
            each.spines[["top", "right"]].set_visible(False)
            each.tick_params(labelsize=8)
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        return png.getvalue()


def _curve(figure: Figure, plot: PlotData) -> Any:
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    golden, actual, band = np.array(plot.golden), np.array(plot.actual), np.array(plot.band)
    top.plot(plot.x, golden, color=GOLDEN, linestyle="--", linewidth=1.4, label="golden", zorder=3)
    top.plot(plot.x, actual, color=RUN, linewidth=1.6, label="run")
    bottom.plot(plot.x, actual - golden, color=RUN, linewidth=1.4)
    bottom.axhline(0, color=GOLDEN, linestyle="--", linewidth=1)
    for axes, middle in ((top, golden), (bottom, 0 * golden)):
        if (band > 0).any():
            axes.fill_between(
                plot.x,
                middle - band,
                middle + band,
                color=GOLDEN,
                alpha=0.14,
                linewidth=0,
                label=plot.band_label,
            )
        if plot.first_step is not None:
            axes.axvline(
                plot.first_step,
                color=INK,
                linestyle=":",
                linewidth=1,
                label=f"from step {plot.first_step}",
            )
    if plot.on_target:
        steps, lowest, highest = np.array(plot.on_target).T
        beside = golden[np.isin(plot.x, steps)]
        for axes, less in ((top, 0), (bottom, beside)):
            # Its edge keeps a band of one run, or of equal runs, visible.
            style = {"color": TARGET, "alpha": 0.4, "linewidth": 4, "zorder": 1}
            axes.fill_between(steps, lowest - less, highest - less, label="target branch", **style)
    if plot.gap:
        lacking = np.isnan(actual)
        steps = np.array(plot.x)[lacking]
        top.plot(steps, golden[lacking], "x", color=INK, markersize=4, label=plot.gap, zorder=4)
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    bottom.set_xlabel("step", fontsize=9)
    bottom.set_ylabel("run - golden", fontsize=8)
    return top


def _rows(figure: Figure, plot: PlotData) -> Any:
    axes, places = figure.subplots(), np.arange(len(plot.x))
    if plot.kind == "ranks":
        axes.bar(
            places - 0.2,
            plot.golden,
            0.4,
            facecolor="white",
            edgecolor=GOLDEN,
            hatch="////",
            label="golden",
        )
        axes.bar(places + 0.2, plot.actual, 0.4, color=RUN, label="run")
        axes.set_xlabel("rank", fontsize=9)
    else:
        axes.plot(places, plot.golden, "o--", color=GOLDEN, markerfacecolor="white", label="golden")
        axes.plot(places, plot.actual, "s-", color=RUN, label="run")
        values = plot.actual + plot.golden
        lowest, highest = np.nanmin(values), np.nanmax(values)
        if lowest > 0 and highest > 20 * lowest:
            axes.set_yscale("log")  # a tail of minutes would flatten the percentile that gates
    failed = np.flatnonzero(plot.marked)
    offset = 0.2 if plot.kind == "ranks" else 0
    axes.plot(
        failed + offset, np.array(plot.actual)[failed], "x", color=INK, markersize=9, label="failed"
    )
    every = max(1, len(places) // 32)
    axes.set_xticks(places[::every], [str(x) for x in plot.x[::every]], parse_math=False)
    return axes
