"""The gain table against other variants, worked out in advance so that the page needs no statistics of its own."""

from collections.abc import Iterator
from dataclasses import replace
from math import fsum

from study.analysis.rejudge import against
from study.report.blocks import BaselineChoice
from study.report.gain_tables import main_tables
from study.report.view import View

MOST_ROWS = 1200  # in all these tables together
MOST_EXAMPLE_ROWS = 50_000_000  # that are read for them


def baseline_choice(view: View) -> Iterator[BaselineChoice]:
    """Joined studies each have their own family of tests, which another baseline would cut across."""
    if len(view.studies) > 1 or len(view.variants) < 2 or view.done.empty:
        return
    [study], leading = view.studies, {metric.name for metric in view.metric.values()}
    modes = {name: mode for name, mode in study.manifest.modes.items() if name in leading}
    lean = replace(
        study,
        manifest=study.manifest.model_copy(update={"modes": modes}),
        gains=study.gains[study.gains["metric"].isin(leading)],
    )
    affordable = min(
        MOST_ROWS // (len(view.variants) * len(view.groups)), MOST_EXAMPLE_ROWS // max(len(study.examples), 1)
    )
    offered = set(_best_first(view)[:affordable])
    options = []
    for variant in (name for name in view.variants if name in offered):
        other = View([against(lean, variant)], view.show_text)
        other.looks, other.metric, other.metrics = view.looks, view.metric, view.metrics
        options.append((variant, list(main_tables(other))))
    note = (
        "Only this table changes. A baseline that is picked after a look at the scores makes chance findings "
        "likelier. For a whole report with its exports: study report STUDY_DIR --baseline NAME."
    )
    if len(offered) < len(view.variants) - 1:
        note += f" The {len(offered)} best variants are offered here."
    if options:
        yield BaselineChoice("Compare with another baseline", view.baseline, options, note)


def _best_first(view: View) -> list[str]:
    def lead(variant: str) -> float:
        gains = [gain for group in view.groups for gain in view.scored(group, [variant])]
        return fsum(view.metric[gain.group].sign * gain.mean / len(gains) for gain in gains)

    scored = set(view.done["variant"])
    return sorted((name for name in view.variants[1:] if name in scored), key=lead, reverse=True)
