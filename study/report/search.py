"""What each search tried and found."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import log, log1p, nan
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from study.report import canvas
from study.report.blocks import Block, Cell, Chart, Column, Gallery, TableBlock, TextBlock, chunks
from study.report.view import COLOURS, MetricStyle, View, unique
from study.report.wording import MISSING, setting, titled
from study.store.manifest import Dimension, SearchSummary

EDGE = 0.05  # a winner within this share of either end is on the edge
STRETCHES: dict[str, Callable[[float], float]] = {"log": log, "log_int": log, "near_one": lambda x: log1p(-x)}
DRAWN_SEARCHES = len(COLOURS) + 1  # in one panel: the baseline, and one for each colour
PROGRESS_PANELS = 4  # the most panels of progress for one group
SLICES = 32  # the most panels that plot trials against one setting


def search_blocks(view: View) -> Iterator[Block]:
    if not view.searches:
        return
    yield _winners(view, each_search=False)
    if _has_repeats(view):
        yield _winners(view, each_search=True)
    yield TextBlock(
        "Winners on the edge of their range, where a better value may lie beyond it", list(_edges(view))
    )
    progress, importance, slices = [], [], []
    for group in view.drawn_groups:
        own = [search for search in view.searches if search.group == group]
        for searches in chunks(own, DRAWN_SEARCHES)[:PROGRESS_PANELS]:
            names = [search.variant for search in searches]
            trials = view.trials[(view.trials["group"] == group) & view.trials["variant"].isin(names)]
            trials = trials[
                trials["state"].isin(["complete", "pruned"]) & np.isfinite(trials["value"].astype(float))
            ]
            if trials.empty:
                continue
            legend = view.legend(names) if len(view.variants) > 1 else []
            draw = partial(_draw_progress, view, trials)
            progress.append(Chart(f"search-{group}", titled("Best so far", group), draw, legend=legend))
            if keys := unique(key for search in searches for key in search.importance):
                height = canvas.rows_height(keys) + 0.04 * len(keys) * (len(searches) - 1)
                draw = partial(_draw_importance, view, searches)
                importance.append(
                    Chart(f"importance-{group}", titled("Importance", group), draw, height, legend)
                )
            for key, dimension in {k: d for search in searches for k, d in search.space.items()}.items():
                if key in trials and trials[key].notna().any():
                    draw = partial(_draw_slice, view, trials[trials[key].notna()], searches, key, dimension)
                    slices.append(
                        Chart(f"slice-{key}-{group}", titled(f"Trials by {key}", group), draw, 2.2, legend)
                    )
    note = (
        f"The best dev {view.label(view.groups)} among completed trials, and each setting's estimated "
        "share of the variation between trials. With few trials, the shares are rough."
    )
    if len({search.variant for search in view.searches}) > PROGRESS_PANELS * DRAWN_SEARCHES:
        note += f" The first {PROGRESS_PANELS * DRAWN_SEARCHES} variants are drawn."
    yield Gallery("Progress and importance", note, progress + importance)
    note = "Each trial's best dev epoch. A cross is a trial that was stopped early; a ring marks a winner."
    if len(slices) > SLICES:
        note += f" The first {SLICES} panels are drawn; trials.parquet has every trial."
    yield Gallery("One setting at a time", note, slices[:SLICES])


def _winners(view: View, each_search: bool) -> TableBlock:
    """A row for each variant's best winner, or for the winner of each of its searches."""
    keys = unique(key for search in view.searches for key in search.space)
    bodies: dict[str, list[list[Cell]]] = {}
    data = []
    for search in view.searches:
        trials = view.trials_of(search)
        shown = [(search.winner, search.best, trials, search.budget)]
        if each_search:
            shown = [
                (each.winner, each.best, trials[trials["search"] == repeat], each.budget)
                for repeat, each in enumerate(search.repeats)
            ]
        for winner, best, own, budget in shown:
            value = float(next(iter(own.loc[own["number"] == winner, "value"]), nan))
            ended = [
                f"{n} {state}" for state, n in own["state"].value_counts().items() if state != "complete"
            ]
            row = [
                view.name_cell(search.variant),
                Cell(f"{len(own)} of {budget}", ", ".join(ended)),
                Cell(view.metric[search.group].scale(value)),
                *(Cell(setting(best[key]) if key in best else MISSING, tone="code") for key in keys),
            ]
            bodies.setdefault(search.group, []).append(row)
            data.append(
                {"group": search.group, "variant": search.variant, "trials": len(own), "value": value, **best}
            )
    columns = [Column("Variant", "name"), Column("Trials"), Column(f"Dev {view.label(view.groups)}")]
    columns += [Column(key.rpartition(".")[2], over=key.rpartition(".")[0]) for key in keys]
    name, title, note = "winners", "Winning settings", _winners_note(view)
    if each_search:
        name, title = "searches", "The winner of each search"
        note = (
            "Each search had its own training seed. Where their winners differ much, more trials would help."
        )
    return TableBlock(
        name, title, columns, list(bodies.items()), note, pd.DataFrame(data), folded=each_search
    )


def _winners_note(view: View) -> str:
    note = "A winner's dev score is the best of many, so it is optimistic. The gain table comes from fresh seeds."
    if _has_repeats(view):
        note += (
            " These are the settings of best.yaml: of each variant's winners, the one with the best dev mean."
        )
    if any(search.shared for search in view.searches) and len(view.variants) > 1:
        note += " Only the baseline was tuned and the variants took its settings, which favours the baseline."
    return note


def _has_repeats(view: View) -> bool:
    return any(len(search.repeats) > 1 for search in view.searches)


def edge(value: Any, dimension: Dimension) -> str:
    """Which open end of its range a value is at, or "". Choices have ends when they are three numbers or more."""
    if not all(type(number) in (int, float) for number in (value, *dimension.values)):
        return ""
    low, high = min(dimension.values), max(dimension.values)
    places = {"choice": len(dimension.values), "int": high - low + 1}.get(dimension.kind, 3)
    if low == high or places < 3:
        return ""
    stretch = STRETCHES.get(dimension.kind, float)
    share = (stretch(value) - stretch(low)) / (stretch(high) - stretch(low))
    reach = 0 if dimension.kind == "choice" else EDGE
    # Nothing need lie beyond a dropout of 0, a count of 1 or a share of 1.
    is_whole = all(type(number) is int for number in dimension.values) and dimension.kind not in (
        "float",
        "log",
    )
    if share <= reach and low != 0 and not (low == 1 and is_whole):
        return "lower"
    return "upper" if share >= 1 - reach and high not in (0, 1) else ""


def _edges(view: View) -> Iterator[Cell]:
    for search in view.searches:
        remarks = [
            f"{key} = {setting(search.best[key])} is at the {end} end of "
            f"{setting(min(d.values))} to {setting(max(d.values))}"
            for key, d in search.space.items()
            if (end := edge(search.best.get(key), d))
        ]
        if remarks:
            yield Cell(f"{'; '.join(remarks)}.", titled(search.variant, search.group))


def _draw_progress(view: View, trials: pd.DataFrame, axes: Axes) -> None:
    metric = view.metric[trials["group"].iloc[0]]
    for variant, own in trials.sort_values("number").groupby("variant"):
        complete, colour = own[own["state"] == "complete"], view.looks[variant].colour
        best = metric.sign * (metric.sign * own["value"].where(own["state"] == "complete")).cummax().ffill()
        axes.step(own["number"] + 1, best, where="post", color=colour)
        axes.scatter(complete["number"] + 1, complete["value"], color=colour, s=10, alpha=0.45, lw=0)
    _fit_outliers(metric, trials["value"], axes)
    canvas.whole_numbers(axes.xaxis)
    axes.set(xlabel="trial", ylabel=canvas.label(f"dev {metric.label}"))


def _draw_importance(view: View, searches: Sequence[SearchSummary], axes: Axes) -> None:
    import seaborn as sns

    rows = [(s.variant, key, share) for s in searches for key, share in s.importance.items()]
    shares = pd.DataFrame(rows, columns=["variant", "key", "share"])
    order = list(shares.groupby("key")["share"].mean().sort_values(ascending=False).index)
    palette = {search.variant: view.looks[search.variant].colour for search in searches}
    sns.barplot(
        shares,
        x="share",
        y="key",
        hue="variant",
        order=order,
        palette=palette,
        saturation=1,
        errorbar=None,
        legend=False,
        lw=0,
        ax=axes,
    )
    canvas.name_rows(axes, order)
    axes.set_xlabel("share of the variation")


def _draw_slice(
    view: View,
    trials: pd.DataFrame,
    searches: Sequence[SearchSummary],
    key: str,
    dimension: Dimension,
    axes: Axes,
) -> None:
    if dimension.kind == "choice":
        tried = [setting(value) for value in trials[key]]
        names = unique([*map(setting, dimension.values), *tried])
        # Trials of one choice are fanned out in the order they ran.
        fan = 0.4 * (trials["number"].to_numpy(float) / max(trials["number"].max(), 1) - 0.5)
        places = np.array([names.index(name) for name in tried]) + fan
    else:
        places = trials[key].to_numpy(float)
    values, metric = trials["value"].to_numpy(float), view.metric[searches[0].group]
    colours = np.array([view.looks[variant].colour for variant in trials["variant"]])
    for state, style in (
        ("pruned", {"marker": "x", "s": 14, "linewidth": 0.8, "alpha": 0.55}),
        ("complete", {"s": 22, "linewidth": 0, "alpha": 0.85}),
    ):
        if (chosen := (trials["state"] == state).to_numpy()).any():
            axes.scatter(places[chosen], values[chosen], c=colours[chosen], **style)
    winners = {(s.variant, s.winner) for s in searches}
    winners |= {(s.variant, each.winner) for s in searches for each in s.repeats}
    won = np.array([trial in winners for trial in zip(trials["variant"], trials["number"], strict=True)])
    axes.scatter(places[won], values[won], s=100, facecolors="none", edgecolors=colours[won].tolist(), lw=1.2)
    axes.margins(y=0.1)
    if dimension.kind == "choice":
        canvas.categories(axes, names)
    elif dimension.kind == "near_one" and 0 < places.min() <= places.max() < 1:
        axes.set_xscale("logit")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    elif dimension.kind in ("log", "log_int") and places.min() > 0:
        canvas.logarithmic(axes, "x")
    elif dimension.kind == "int":
        canvas.whole_numbers(axes.xaxis)
    _fit_outliers(metric, trials["value"], axes)
    axes.set(xlabel=canvas.label(key, 44), ylabel=canvas.label(f"dev {metric.label}", 22))


def _fit_outliers(metric: MetricStyle, values: pd.Series, axes: Axes) -> None:
    """Use a log scale where needed: a poor trial's loss can be thousands of times a good one's."""
    if 0 < 50 * values.min() < values.max() and metric.sign < 0:
        canvas.logarithmic(axes, "y")
