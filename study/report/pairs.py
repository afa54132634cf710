"""The pairs under `compare`, and the verdicts over all groups."""

import json
from collections.abc import Iterator, Sequence
from math import isfinite

from study.report import contrasts
from study.report.blocks import Cell, Column, TableBlock, TextBlock
from study.report.view import Gain, MetricStyle, View
from study.report.wording import count, listing, quoted, titled
from study.store.manifest import OVERALL, RELATIVE
from study.store.tables import Tables

RELATIONS = {
    "better": "beats",
    "worse": "trails",
    "higher": "scores higher than",
    "lower": "scores lower than",
    "equivalent": "is equivalent to",
}


def comparison_findings(view: View) -> Iterator[TextBlock]:
    for _, group, rows in _comparisons(view):
        yield TextBlock(titled("Further comparisons", group), list(_verdicts(view, rows, view.metric[group])))


def comparison_tables(view: View) -> Iterator[TableBlock]:
    for study, group, rows in _comparisons(view):
        metric = view.metric[group]
        yield TableBlock(
            f"comparisons-{group}",
            titled(f"Further comparisons on {metric.label}{contrasts.direction(metric)}", group),
            [Column("Variant", "name"), Column("Against", "name"), *contrasts.columns("Difference")],
            [("", [_cells(view, row, metric) for row in rows])],
            f"They are corrected together with the comparisons with the baseline. {contrasts.CORRECTED}",
            study.comparisons[study.comparisons["group"] == group],
        )


def overall_findings(view: View) -> Iterator[TextBlock]:
    """Components have their own."""
    for study, metric, rows in _overall(view):
        if not study.manifest.asked.components:
            lines = list(_verdicts(view, rows, metric))
            lines += [
                Cell(f"{quoted(row.variant)} against {quoted(row.baseline)}: {text}.", "Groups disagree")
                for row in rows
                if (text := _disagreement(view, study, row))
            ]
            yield TextBlock(f"On average over {count(len(study.manifest.groups), 'group')}", lines)


def overall_tables(view: View) -> Iterator[TableBlock]:
    for study, metric, rows in _overall(view):
        note = f"Each group weighs the same, and a verdict holds for these groups only. {contrasts.CORRECTED}"
        if metric.name == RELATIVE:
            note += " The groups' metrics differ, so each counts in percent of its baseline, with more being better."
        titles = [Column("Variant", "name"), Column("Against", "name"), *contrasts.columns("Difference")]
        yield TableBlock(
            OVERALL,
            f"Overall: {metric.label}{contrasts.direction(metric)}, on average over the groups",
            [*titles, Column("Where groups disagree", "prose")],
            [("", [[*_cells(view, row, metric), Cell(_disagreement(view, study, row))] for row in rows])],
            note,
            study.overall,
        )


def _comparisons(view: View) -> Iterator[tuple[Tables, str, list[Gain]]]:
    for study in view.studies:
        for group in study.manifest.groups:
            if rows := contrasts.rows_of(study.comparisons, group=group, metric=view.metric[group].name):
                yield study, group, rows


def _overall(view: View) -> Iterator[tuple[Tables, MetricStyle, list[Gain]]]:
    for study in (study for study in view.studies if len(study.overall)):
        metric = contrasts.leading_metric(view, study, OVERALL)
        yield study, metric, contrasts.rows_of(study.overall, metric=metric.name)


def _cells(view: View, row: Gain, metric: MetricStyle) -> list[Cell]:
    return [view.name_cell(row.variant), Cell(row.baseline), *contrasts.cells(metric, row.diff, row)]


def _verdicts(view: View, rows: Sequence[Gain], metric: MetricStyle) -> Iterator[Cell]:
    for row in (row for row in rows if row.verdict in RELATIONS):
        size = (
            "by how often they diverged"
            if "diverged" in row.caveat
            else f"{metric.scale(row.diff, '+')} {metric.label}"
        )
        sentence = f"{view.called(row.variant)} {RELATIONS[row.verdict]} {quoted(row.baseline)} ({size})."
        yield Cell(sentence, row.verdict.capitalize(), row.verdict)
    unsettled = [row for row in rows if row.verdict == "no evidence"]
    if found := [row for row in unsettled if isfinite(row.p)]:
        yield Cell(f"There is no evidence either way for {_names(found)}.", "Undecided")
    if found := [row for row in unsettled if not isfinite(row.p)]:
        yield Cell(f"{_names(found)} ({found[0].caveat}).", "Not tested")


def _names(rows: Sequence[Gain]) -> str:
    return listing([f"{quoted(row.variant)} against {quoted(row.baseline)}" for row in rows], len(rows))


def _disagreement(view: View, study: Tables, overall: Gain) -> str:
    """Each group's difference, where some group departs from the rest or the verdicts are opposite."""
    own = {}
    for group in study.manifest.groups:
        key = {"group": group, "metric": view.metric[group].name, "variant": overall.variant}
        further = contrasts.rows_of(study.comparisons, **key, baseline=overall.baseline)
        if row := further[0] if further else view.gain(group, overall.variant):
            own[group] = row
    departing, verdicts = json.loads(overall.departing), {row.verdict for row in own.values()}
    if not departing and not verdicts >= {"better", "worse"}:
        return ""
    groups = sorted(own, key=lambda group: group not in departing)
    sizes = [f"{view.metric[g].scale(own[g].diff, '+')} in {g} ({own[g].verdict})" for g in groups]
    return listing(sizes, 8)
