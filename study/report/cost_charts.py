"""Score against cost, drawn."""

from functools import partial

from matplotlib.axes import Axes

from study.report import canvas
from study.report.blocks import Chart, Gallery
from study.report.costs import BY_MEANS, Front, fronts
from study.report.score_charts import draw_means
from study.report.view import COLOURS, GREY, View
from study.report.wording import titled


def cost_charts(view: View) -> Gallery:
    charts = [_chart(view, front) for group in view.drawn_groups for front in fronts(view, group)]
    note = (
        "Mean cost of a run, and mean score ± standard deviation over seeds. The line is the Pareto front: the "
        f"variants that no cheaper one beats. {BY_MEANS} Times depend on what else the machine was doing."
    )
    return Gallery("Score against cost", note, charts)


def _chart(view: View, front: Front) -> Chart:
    # With this many variants, a legend that names them all would outgrow the chart.
    crowded = len(front.points) > 2 * len(COLOURS) + 1
    named = {view.baseline, *(gain.variant for _, gain in (front.best[-8:] if crowded else front.points))}
    return Chart(
        f"cost-{front.group}" if front.cost == "seconds" else f"cost-{front.cost}-{front.group}",
        titled(f"Score against {'time' if front.cost == 'seconds' else front.cost}", front.group),
        partial(_draw, view, front),
        legend=view.legend(name for name in view.variants if name in named),
    )


def _draw(view: View, front: Front, axes: Axes) -> None:
    steps = [value for value, _ in front.best], [gain.mean for _, gain in front.best]
    axes.step(*steps, where="post", color=GREY, lw=0.8)
    draw_means(view, front.points, axes)
    low, high = sorted([front.points[0][0], front.points[-1][0]])
    if low > 0 and high > 20 * low:
        canvas.logarithmic(axes, "x")
    elif low >= 0 and high > 0:
        axes.set_xlim(0, 1.06 * high)  # from zero, or timing noise would look like a difference
    axes.set_xlabel(canvas.label(front.label + (", more is cheaper" if front.sign < 0 else ""), 44))
