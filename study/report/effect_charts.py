"""What each component adds, drawn."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isfinite

from matplotlib.axes import Axes

from study.report import canvas
from study.report.blocks import Chart, Gallery
from study.report.effects import Effects, all_effects, term_name
from study.report.view import COLOURS, DRAWN_GROUPS, INK, Gain, MetricStyle, View
from study.report.wording import titled


def effect_charts(view: View) -> Gallery:
    note = "Effects have Holm intervals; a hollow mark means no evidence either way."
    charts = [chart for effects in all_effects(view)[:DRAWN_GROUPS] for chart in _charts(effects)]
    return Gallery("Components", note, charts)


def _charts(effects: Effects) -> Iterator[Chart]:
    decided = [row for row in effects.interactions if row.verdict not in ("no evidence", "equivalent")]
    if rows := [row for row in [*effects.main, *decided] if isfinite(row.effect)]:
        height = canvas.rows_height(list(map(term_name, rows)))
        title = titled("What each component adds", effects.group)
        yield Chart(f"effects-{effects.group}", title, partial(_draw, rows, effects.metric), height)


def _draw(rows: Sequence[Gain], metric: MetricStyle, axes: Axes) -> None:
    axes.axvline(0, color=INK, lw=1)
    for place, row in enumerate(rows):
        fill = "white" if row.verdict == "no evidence" else COLOURS[0]
        span = [row.holm_low, row.effect, row.holm_high]
        axes.plot(
            span, [place] * 3, color=COLOURS[0], lw=2, marker="o", markevery=[1], mfc=fill, mew=1.6, ms=6.5
        )
    canvas.name_rows(axes, list(map(term_name, rows)))
    side = f", {'right' if metric.sign > 0 else 'left'} is better" if metric.has_direction else ""
    axes.set_xlabel(canvas.label(f"effect on {metric.label}{side}", 44))
