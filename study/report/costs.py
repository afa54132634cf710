"""Score against cost, and the Pareto front: the variants that no other beats on both."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from study.report.blocks import Cell, Column, TableBlock, TextBlock
from study.report.view import Gain, View, unique
from study.report.wording import MISSING, Scale, listing, quoted, titled
from study.stats.pareto import on_front

ALWAYS = ("seconds", "parameters")
BY_MEANS = "The front goes by means, so a variant just off it may be as good."


@dataclass(frozen=True)
class Front:
    group: str
    cost: str
    sign: int  # -1 for a cost such as a throughput, of which more is cheaper
    points: list[tuple[float, Gain]]  # the cheapest first
    best: list[tuple[float, Gain]]  # those of them on the front

    @property
    def label(self) -> str:
        return "seconds per run" if self.cost == "seconds" else self.cost

    def written(self, value: float) -> str:
        return Scale.of(cost for cost, _ in self.points)(value)


def asked_costs(view: View) -> list[str]:
    return unique(cost for manifest in view.manifests for cost in manifest.asked.costs)


def fronts(view: View, group: str) -> Iterator[Front]:
    """For the spec's costs, or else for the time, the size and whatever runs give under "info"."""
    given = [column.removeprefix("info_") for column in view.runs if column.startswith("info_")]
    runs, metric = view.done[view.done["group"] == group], view.metric[group]
    for cost in asked_costs(view) or [*ALWAYS, *given]:
        if not (column := _column(view, cost)):
            continue
        means = runs[column].astype(float).groupby(runs["variant"]).mean()
        sign = -1 if any(cost in manifest.asked.more_is_cheaper for manifest in view.manifests) else 1
        priced = [(means.get(gain.variant, np.nan), gain) for gain in view.scored(group, view.variants)]
        points = sorted((point for point in priced if isfinite(point[0])), key=lambda point: sign * point[0])
        if len({value for value, _ in points}) > 1 or (points and asked_costs(view)):
            values, scores = np.array([(sign * value, metric.sign * gain.mean) for value, gain in points]).T
            best = [point for point, flag in zip(points, on_front(values, scores), strict=True) if flag]
            yield Front(group, cost, sign, points, best if metric.has_direction else [])


def cost_findings(view: View) -> Iterator[TextBlock]:
    for group in view.groups if asked_costs(view) else []:
        lines = []
        for front in (front for front in fronts(view, group) if front.best):
            steps = [
                f"{quoted(gain.variant)} ({view.metric[group].scale(gain.mean)} at {front.written(value)})"
                for value, gain in front.best
            ]
            text = f"No variant beats these on both {view.metric[group].label} and {front.label}: {listing(steps, 8)}."
            lines.append(Cell(text, "Pareto front"))
        if len(view.done) and (unknown := [cost for cost in asked_costs(view) if not _column(view, cost)]):
            text = f'No run reports {listing(unknown)}. Give a cost as a metric, or in a result under "info".'
            lines.append(Cell(text, "No cost"))
        yield TextBlock(titled("Score against cost", group), lines)


def cost_tables(view: View) -> Iterator[TableBlock]:
    for group in view.groups if asked_costs(view) else []:
        found, metric = list(fronts(view, group)), view.metric[group]
        data: list[dict[str, Any]] = [
            {"group": group, "variant": gain.variant, "metric": metric.name, "mean": gain.mean}
            | {"cost": front.cost, "value": value, "on_front": any(gain is best for _, best in front.best)}
            for front in found
            for value, gain in front.points
        ]
        priced = {(row["variant"], row["cost"]): row for row in data}
        rows = []
        for gain in view.scored(group, view.variants):
            own = [(front, priced.get((gain.variant, front.cost))) for front in found]
            values = [Cell(front.written(row["value"]) if row else MISSING) for front, row in own]
            on = ", ".join(front.cost for front, row in own if row and row["on_front"])
            rows.append([view.name_cell(gain.variant), Cell(view.score(gain)), *values, Cell(on)])
        titles = [
            Column(metric.label),
            *(Column(front.label) for front in found),
            Column("On the front for", "prose"),
        ]
        if found:
            title, columns = titled("Score against cost", group), [Column("Variant", "name"), *titles]
            yield TableBlock(f"costs-{group}", title, columns, [("", rows)], BY_MEANS, pd.DataFrame(data))


def _column(view: View, cost: str) -> str:
    names = [
        f"info_{cost}",
        f"{view.split}_{cost}",
        f"dev_{cost}",
        *(name for name in ALWAYS if name == cost),
    ]
    return next((name for name in names if name in view.done and view.done[name].notna().any()), "")
