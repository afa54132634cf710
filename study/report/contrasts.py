"""What the tables and findings on components, further pairs and all groups together have in common."""

from collections.abc import Iterable
from math import isfinite, nan

import pandas as pd

from study.report.blocks import Cell, Column
from study.report.caveats import DECIDED
from study.report.view import Gain, MetricStyle, View
from study.report.wording import MISSING, Scale, p_value
from study.store.manifest import OVERALL, RELATIVE
from study.store.tables import Tables

CORRECTED = (
    "The interval is for one row alone, while p and the verdict allow for all that were tested (Holm)."
)


def rows_of(table: pd.DataFrame, **wanted: str) -> list[Gain]:
    for column, value in wanted.items():
        table = table[table[column] == value]
    return [
        Gain(**{key: nan if value is None else value for key, value in row.items()})
        for row in table.to_dict("records")
    ]


def groups_of(study: Tables) -> list[str]:
    """With all groups together, if the study asks for that, as the first."""
    return [OVERALL, *study.manifest.groups] if study.manifest.asked.overall else study.manifest.groups


def leading_metric(view: View, study: Tables, group: str) -> MetricStyle:
    if group in study.manifest.groups:
        return view.metric[group]
    name = next(iter(study.overall["metric"]), study.manifest.metric)
    return (
        MetricStyle(name, "score, in % of the baseline's", 1, Scale(1))
        if name == RELATIVE
        else view.metrics[name]
    )


def columns(size: str) -> list[Column]:
    return [Column(size), Column("95% interval"), Column("Holm p"), Column("Verdict", "name")]


def cells(metric: MetricStyle, sizes: Iterable[float], row: Gain, verdict: str = "") -> list[Cell]:
    """Under `columns`. `sizes` are the difference and its interval's ends."""
    size, low, high = (metric.scale(value, "+") for value in sizes)
    tone = row.verdict if row.verdict in DECIDED else ""
    shown = (verdict or row.verdict) if isfinite(row.p) else "not tested"
    return [
        Cell(size, tone=tone),
        Cell(MISSING if low == MISSING else f"[{low}, {high}]"),
        Cell(p_value(row.p_holm)),
        Cell(
            shown, row.caveat if isinstance(row.caveat, str) else "", f"verdict {tone}" if tone else "quiet"
        ),
    ]


def direction(metric: MetricStyle) -> str:
    return " (lower is better)" if metric.sign < 0 else ""
