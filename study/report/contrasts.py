"""What the tables and findings on components, further pairs and all groups together have in common."""

from math import isfinite

import pandas as pd

from study.report.blocks import Cell, Column
from study.report.caveats import DECIDED
from study.report.view import Gain, MetricStyle, View, gain_of
from study.report.wording import MISSING, Scale, minus, p_value
from study.stats import Caveat
from study.store.manifest import OVERALL, RELATIVE
from study.store.tables import Tables

CORRECTED = (
    "Holm p, the verdict and the Holm interval allow for all the rows that were tested together, so the interval "
    "is at least a 95% one, and leaves out zero only with a verdict."
)


def rows_of(table: pd.DataFrame, **wanted: str) -> list[Gain]:
    for column, value in wanted.items():
        table = table[table[column] == value]
    return list(map(gain_of, table.to_dict("records")))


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
    return [Column(size), Column("Holm interval"), Column("Holm p"), Column("Verdict", "name")]


def cells(metric: MetricStyle, size: float, row: Gain, verdict: str = "") -> list[Cell]:
    """Under `columns`."""
    tone = row.verdict if row.verdict in DECIDED else ""
    shown = (verdict or row.verdict) if isfinite(row.p) else "not tested"
    return [
        Cell(metric.scale(size, "+"), tone=tone),
        _interval(metric.scale, row),
        Cell(p_value(row.p_holm)),
        Cell(shown, row.caveat, f"verdict {tone}" if tone else "quiet"),
    ]


def _interval(scale: Scale, row: Gain) -> Cell:
    """An end gets more digits rather than be rounded to zero. Where it cannot fit the verdict, it says why."""
    if not isfinite(row.holm_low):
        return Cell(MISSING)
    low, high = (
        scale(end, "+") if round(end, scale.decimals) or not end else minus(f"{end:+.1g}")
        for end in (row.holm_low, row.holm_high)
    )
    remark = ""
    if row.caveat in (Caveat.DIVERGED, Caveat.BASELINE_DIVERGED):
        remark = "of the seeds that did not diverge"
    elif row.verdict == "no evidence" and (row.holm_low > 0 or row.holm_high < 0):
        remark = "not corrected"  # in the tables of release 0.1
    return Cell(f"[{low}, {high}]", remark)


def direction(metric: MetricStyle) -> str:
    return " (lower is better)" if metric.sign < 0 else ""
