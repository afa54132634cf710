"""Gains with intervals, and every seed's score."""

from collections.abc import Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from study.report import canvas
from study.report.blocks import Chart, Gallery, chunks
from study.report.view import GREY, INK, Gain, View
from study.report.wording import titled

PANELS = 10  # the most panels of gains; each has a panel of seeds beside it
CROWD = 150  # more variants than this are drawn as plain dots
TALLEST = 7.5  # inches of rows in one panel, so that it fits a printed page


def gain_charts(view: View) -> Gallery:
    """Each group's gains beside its seeds."""
    charts = []
    rows, most = int(TALLEST / canvas.row_height(view.variants)), PANELS // len(view.drawn_groups)
    for group in view.drawn_groups:
        panels = chunks(view.scored(group, view.variants), rows)
        for some in panels[:most]:
            gains = [gain for gain in some if gain.variant == view.baseline or isfinite(gain.diff)]
            seeds = [*some, *view.scored(group, view.references)]
            over = f"Gain over {canvas.label(view.baseline, 36, 1)}"
            for slug, title, draw, own in (
                ("gains", over, _draw_gains, gains),
                ("seeds", "Every seed", _draw_seeds, seeds),
            ):
                if slug == "seeds" or any(gain.variant != view.baseline for gain in own):
                    height = canvas.rows_height([gain.variant for gain in own])
                    charts.append(
                        Chart(f"{slug}-{group}", titled(title, group), partial(draw, view, own), height)
                    )
    note = "A dot per finished seed and a bar at their mean; the dotted line is the baseline's."
    if view.references:
        note += " Grey bars are untrained references."
    if len(view.variants) > rows * most:
        note += f" The first {rows * most} variants are drawn."
    if len(view.variants) == 1:
        return Gallery("Every seed's score", note, charts)
    has_margin = any(manifest.margin for manifest in view.manifests)
    band = " The shaded band is the margin of equivalence." if has_margin else ""
    note = f"Gains have Holm intervals; a hollow mark means no evidence either way.{band} Seeds: a{note[1:]}"
    return Gallery("Gains and every seed's score", note, charts)


def _draw_gains(view: View, gains: Sequence[Gain], axes: Axes) -> None:
    metric = view.metric[gains[0].group]
    axes.axvline(0, color=INK, lw=1)
    for row, gain in enumerate(gains):
        look = view.looks[gain.variant]
        span = [gain.holm_low, gain.diff, gain.holm_high]
        if gain.variant == view.baseline:
            span[1] = 0
        elif margin := view.home(gain.variant).manifest.margin:
            axes.fill_between([-margin, margin], row - 0.5, row + 0.5, color=GREY, alpha=0.16, lw=0)
        fill = "white" if gain.verdict == "no evidence" else look.colour
        mark: dict[str, Any] = {"marker": look.marker, "markevery": [1], "mfc": fill, "mew": 1.6, "ms": 6.5}
        axes.plot(span, [row] * 3, color=look.colour, lw=2, **mark)
    canvas.name_rows(axes, [gain.variant for gain in gains])
    direction = f", {'right' if metric.sign > 0 else 'left'} is better" if metric.has_direction else ""
    axes.set_xlabel(canvas.label(f"difference in {metric.label}{direction}", 44))


def _draw_seeds(view: View, gains: Sequence[Gain], axes: Axes) -> None:
    import seaborn as sns

    group, metric = gains[0].group, view.metric[gains[0].group]
    score = f"{view.split}_{metric.name}"
    rows = {gain.variant: row for row, gain in enumerate(gains)}
    runs = view.done[(view.done["group"] == group) & view.done["variant"].isin(rows)]
    if len(runs) and score in runs:
        # Seeds are fanned out in order, so that equal scores stay visible.
        by_variant = runs.groupby("variant")["seed"]
        fan = (by_variant.rank() - 0.5) / by_variant.transform("size") - 0.5
        colours = [view.looks[name].colour for name in runs["variant"]]
        places = runs["variant"].map(rows) + 0.55 * fan
        sns.scatterplot(
            x=runs[score].to_numpy(float), y=places.to_numpy(float), c=colours, s=26, alpha=0.85, ax=axes
        )
    means, places = [gain.mean for gain in gains], np.arange(len(gains))
    colours = [view.looks[gain.variant].colour if gain.variant in view.looks else GREY for gain in gains]
    axes.vlines(means, places - 0.36, places + 0.36, colors=colours, lw=2)
    for baseline in view.scored(group, [view.baseline]):
        axes.axvline(baseline.mean, color=INK, lw=0.8, ls=":")
    canvas.name_rows(axes, list(rows))
    axes.set_xlabel(canvas.label(f"{view.split} {metric.label}", 44))


def draw_means(view: View, points: Sequence[tuple[float, Gain]], axes: Axes) -> None:
    """Each variant's mean ± sd at its place along the x axis."""
    axes.set_ylabel(canvas.label(f"{view.split} {view.metric[points[0][1].group].label}"))
    if len(points) > CROWD:
        colours = [view.looks[gain.variant].colour for _, gain in points]
        axes.scatter([x for x, _ in points], [gain.mean for _, gain in points], 10, colours, rasterized=True)
        return
    for x, gain in points:
        look = view.looks[gain.variant]
        ends = [gain.mean - gain.sd, gain.mean, gain.mean + gain.sd]
        axes.plot([x] * 3, ends, color=look.colour, lw=1.2, marker=look.marker, markevery=[1], ms=6)
