"""Learning curves, and the curves and heat map of a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from study.report import canvas
from study.report.blocks import Chart, Gallery, chunks
from study.report.score_charts import draw_means
from study.report.view import COLOURS, GREY, Gain, View, unique
from study.report.wording import metric_name, setting, titled

PANELS = 16  # per kind of curve
POINTS = 150  # per curve
BAND = "Lines are means over the seeds that reached each epoch; bands span those seeds."


def learning_curves(view: View) -> Iterator[Gallery]:
    if view.epochs.empty or view.done.empty or view.epochs["epoch"].max() < 2:
        return
    epochs = view.epochs.merge(view.done[["run_id", "group", "variant"]])
    optimizers = {
        arm: setting(value)
        for arm, settings in view.settings.items()
        for key, value in settings.items()
        if key.rpartition(".")[2] == "optimizer"
    }
    used = {(group, name) for (group, _), name in optimizers.items()}
    if len(used) > len({group for group, _ in used}):  # some group compares optimizers
        yield _gallery(view, "Learning curves", epochs, ["dev_{}", "train_{}", "dev_loss"], {})
        yield _gallery(view, "Loss by optimizer", epochs, ["train_loss"], optimizers)
    else:
        yield _gallery(view, "Learning curves", epochs, ["dev_{}", "train_{}", "train_loss", "dev_loss"], {})


def _gallery(
    view: View, title: str, epochs: pd.DataFrame, wanted: list[str], optimizers: Mapping[tuple[str, str], str]
) -> Gallery:
    """A panel for each group, each wanted column, and each set of as many variants as there are colours.

    In `wanted`, {} stands for the group's metric.
    """
    rounds = chunks(view.variants[1:], len(COLOURS)) or [[]]
    charts, cut = [], ""
    for group in view.drawn_groups:
        own = epochs[epochs["group"] == group]
        columns = [
            column for column in unique(c.format(view.metric[group].name) for c in wanted) if column in own
        ]
        most = max(PANELS // len(view.drawn_groups) // max(len(columns), 1), 1)
        if len(rounds) > most:
            cut = f" The first {1 + most * len(COLOURS)} variants are drawn; epochs.parquet has all."
        for variants, column in product(rounds[:most], columns):
            names = [view.baseline, *variants]
            values = own[own["variant"].isin(names) & np.isfinite(own[column].astype(float))]
            if values.empty:
                continue
            curves = values.groupby(["variant", "epoch"])[column].agg(["mean", "min", "max"])
            names = [name for name in names if name in curves.index]
            legend = [(_with_optimizer(n, optimizers.get((group, n), "")), view.looks[n]) for n in names]
            split, _, metric = column.partition("_")
            subject = f"{split} {metric_name(metric)}"
            heading = titled(title if optimizers else subject[0].upper() + subject[1:], group)
            draw = partial(_draw_curves, view, curves, names, subject)
            charts.append(Chart(heading, heading, draw, 2.5, legend))
    return Gallery(title, BAND + cut, charts)


def _with_optimizer(variant: str, optimizer: str) -> str:
    return variant if optimizer.lower() in variant.lower() else f"{variant} ({optimizer})"


def _draw_curves(view: View, curves: pd.DataFrame, names: Sequence[str], subject: str, axes: Axes) -> None:
    for name in reversed(names):  # the baseline on top
        curve, look = curves.loc[name], view.looks[name]
        curve = curve.iloc[:: ceil(len(curve) / POINTS)]
        epochs = curve.index.to_numpy()
        axes.fill_between(
            epochs, curve["min"].to_numpy(), curve["max"].to_numpy(), color=look.colour, alpha=0.1, lw=0
        )
        axes.plot(
            epochs,
            curve["mean"].to_numpy(),
            color=look.colour,
            marker=look.marker,
            ms=3.5,
            markevery=ceil(len(curve) / 7),
        )
    if 0 < 50 * curves["min"].min() < curves["max"].max():
        canvas.logarithmic(axes, "y")
    canvas.whole_numbers(axes.xaxis)
    axes.set(xlabel="epoch", ylabel=canvas.label(subject))


def sweep_charts(view: View) -> Gallery:
    charts = []
    for manifest in view.manifests:
        sweep = {key: values for key, values in manifest.sweep.items() if len(values) > 1}
        swept = [name for name, overrides in manifest.variants.items() if sweep.keys() <= overrides.keys()]
        for group in view.drawn_groups if sweep else []:
            metric = view.metric[group]
            points = [(manifest.variants[gain.variant], gain) for gain in view.scored(group, swept)]
            for key in sweep if points else []:
                draw = partial(_draw_sweep, view, key, sweep[key], points)
                charts.append(
                    Chart(f"sweep-{key}-{group}", titled(f"{metric.label} against {key}", group), draw)
                )
            if len(sweep) > 1 and points:
                height = min(1.3 + 0.32 * len(next(iter(sweep.values()))), 6)
                draw = partial(_draw_grid, view, sweep, points)
                charts.append(
                    Chart(
                        f"sweep-grid-{group}",
                        titled(f"Mean {view.split} {metric.label}", group),
                        draw,
                        height,
                    )
                )
    note = "Each variant's mean ± standard deviation over seeds."
    if any(len(manifest.sweep) > 1 for manifest in view.manifests):
        note += " Lines and cells average over the swept settings that are not on an axis."
    return Gallery("Sweep", note, charts)


Points = Sequence[tuple[Mapping[str, Any], Gain]]  # a variant's overrides and its score


def _draw_sweep(view: View, key: str, values: list[Any], points: Points, axes: Axes) -> None:
    import seaborn as sns

    numeric = all(type(value) in (int, float) for value in values)
    names = [setting(value) for value in values]
    places = [own[key] if numeric else names.index(setting(own[key])) for own, _ in points]
    means = [gain.mean for _, gain in points]
    sns.lineplot(x=places, y=means, errorbar=None, color=GREY, lw=1.2, ls="-" if numeric else ":", ax=axes)
    draw_means(view, [(place, gain) for place, (_, gain) in zip(places, points, strict=True)], axes)
    if not numeric:
        canvas.categories(axes, names)
    elif 0 < 16 * min(values) <= max(values) and np.median(values) < max(values) / 3:
        canvas.logarithmic(axes, "x")
    elif all(type(value) is int for value in values):
        canvas.whole_numbers(axes.xaxis)
    axes.set_xlabel(canvas.label(key, 44))


def _draw_grid(view: View, sweep: Mapping[str, list[Any]], points: Points, axes: Axes) -> None:
    import seaborn as sns

    down, across = list(sweep)[:2]
    metric = view.metric[points[0][1].group]
    rows, columns = (unique(map(setting, sweep[key])) for key in (down, across))
    cells = pd.DataFrame([(setting(own[down]), setting(own[across]), gain.mean) for own, gain in points])
    grid = cells.pivot_table(index=0, columns=1, values=2).reindex(index=rows, columns=columns)
    numbers = grid.map(metric.scale) if len(columns) <= 8 and len(rows) <= 14 else None
    sns.heatmap(
        grid,
        annot=numbers,
        fmt="",
        annot_kws={"size": 8},
        cmap="viridis" if metric.sign > 0 else "viridis_r",  # brighter is better
        cbar=numbers is None,
        rasterized=numbers is None,
        xticklabels=False,
        yticklabels=False,
        ax=axes,
    )
    step = ceil(len(rows) / 24)
    axes.set_yticks(np.arange(0, len(rows), step) + 0.5, canvas.labels(rows[::step], 18, 1), rotation=0)
    canvas.categories(axes, columns, shift=0.5)
    axes.set(xlabel=canvas.label(across, 44), ylabel=canvas.label(down, 20))
    axes.grid(False)
