"""The δ-gain tables, and what each variant changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isfinite, nan

import pandas as pd

from study.report import contrasts, wording
from study.report.blocks import Block, Cell, Column, TableBlock, chunks
from study.report.caveats import scope
from study.report.view import Gain, MetricStyle, View, unique
from study.report.wording import MISSING, metric_name, percent, setting
from study.stats import delta

SCORES_ACROSS = 8  # what fits a page's width
COMPARED = ["Difference", "δ %", "Holm interval", "Holm p", "Verdict"]
AS_ON_THE_PAGE = "group variant description metric mean sd diff delta holm_low holm_high p_holm verdict"
DELTA = "δ is the difference in percent of the variant's score, so a fall to less than half is beyond −100%."
EMPTY = Cell(MISSING, tone="quiet")
MARKS = {"better": "*", "worse": "*", "higher": "*", "lower": "*", "equivalent": "≈"}


def gain_tables(view: View) -> Iterator[Block]:
    yield from main_tables(view)
    yield from further_tables(view)


def main_tables(view: View) -> Iterator[TableBlock]:
    """One for all the groups that are judged by the same metric."""
    for metric in unique(view.metric[group].name for group in view.groups):
        yield _main_table(view, [group for group in view.groups if view.metric[group].name == metric])


def further_tables(view: View) -> Iterator[TableBlock]:
    pairs = {
        group: [(group, name) for name in view.metrics if view.gain(group, view.baseline, name)]
        for group in view.groups
    }
    most = max(map(len, pairs.values()))
    if most > 1 or (most and len(view.groups) > 1):
        for groups in chunks(view.groups, max(SCORES_ACROSS // most, 1)):
            for some in chunks([pair for group in groups for pair in pairs[group]], SCORES_ACROSS):
                yield _overview(view, some)
    yield from _paper_table(view)
    yield from _changes(view)


def comparison(view: View, gain: Gain | None) -> list[Cell]:
    """The score, and what `COMPARED` names."""
    if gain is None:
        return [EMPTY] * (1 + len(COMPARED))
    score, blank = Cell(view.score(gain), view.shortfall(gain)), Cell("")
    if gain.verdict == "baseline":
        return [score, blank, blank, blank, blank, Cell("baseline", tone="quiet")]
    difference, interval, p, verdict = contrasts.cells(view.metrics[gain.metric], gain.diff, gain)
    if gain.verdict == "reference":
        p, verdict = blank, Cell("reference", tone="quiet")
    relative = Cell(percent(gain.delta), tone=difference.tone)
    return [score, difference, relative, interval, p, replace(verdict, detail="")]


def compared_columns(score: str, over: str = "") -> list[Column]:
    return [Column(title, "name" if title == "Verdict" else "number", over) for title in (score, *COMPARED)]


def seeds_cell(gain: Gain | None) -> Cell:
    return Cell(f"{gain.seeds:.0f}" if gain and gain.verdict != "reference" else "")


def _method(view: View, gains: Sequence[Gain]) -> Iterator[str]:
    if view.adds_seeds:
        yield "Seeds were added while a verdict was open; p and the interval allow for the repeated tests."
    if any(gain.searches > 1 for gain in gains):
        yield "The seeds are spread over the winners of independent searches, whose luck the test counts."
    elif view.searches and any(isfinite(gain.p) for gain in gains):
        yield "Intervals hold for the winning settings and leave out the search's own luck."
    yield scope(view, gains)


def _main_table(view: View, groups: Sequence[str]) -> TableBlock:
    writers = {"parameters": ("Params", wording.amount), "seconds": ("Time", wording.duration)}
    costs = {
        key: writer for key, writer in writers.items() if any(isfinite(c[key]) for c in view.costs.values())
    }
    counted = ["Seeds"] if view.adds_seeds else []
    columns = [*compared_columns(view.label(groups)), *map(Column, counted)]
    columns += [Column(title, in_latex=False) for title, _ in costs.values()]

    def cells(group: str, name: str) -> Iterator[Cell]:
        yield from comparison(view, view.gain(group, name))
        yield from (seeds_cell(view.gain(group, name)) for _ in counted)
        spent = view.costs.get((group, name))
        yield from (Cell(write(spent[key]) if spent else "") for key, (_, write) in costs.items())

    notes = [
        "Mean ± standard deviation over seeds."
        if view.is_imported
        else f"Mean ± standard deviation over seeds, on {view.split} at the best dev epoch.",
        f"A seed's score is its mean over {view.folds} folds." if view.folds > 1 else "",
        _direction(view.metric[group] for group in groups),
        DELTA,
        contrasts.CORRECTED if len(view.variants) > 1 else "",
        "Time is per run." if "seconds" in costs else "",
    ]
    if any(view.shortfall(gain) for group in groups for gain in view.scored(group, view.variants)):
        notes.append(
            "Where seeds are missing, the difference and its test use the seeds that both sides finished."
        )
    notes += _method(view, [gain for group in groups for gain in view.compared(group)])
    title = view.label(groups)
    if len(view.variants) > 1:
        title += f": gain over {view.baseline}"
    data = _data(view, [(group, view.metric[group].name) for group in groups])
    return TableBlock(
        "gains",
        title,
        [Column("Variant", "name"), *columns],
        [
            (wording.titled(heading, group) if heading else view.group_title(group), rows)
            for group in groups
            for heading, rows in _bodies(view, partial(cells, group))
        ],
        " ".join(filter(None, notes)),
        data,
    )


def _overview(view: View, pairs: Sequence[tuple[str, str]]) -> TableBlock:
    """A score and its δ for each pair of a group and a metric, as in Table 4 of the MMN paper."""

    def cells(name: str) -> Iterator[Cell]:
        for group, metric in pairs:
            gain, leading = view.gain(group, name, metric), view.gain(group, name)
            # Missing seeds are remarked on once, under the group's own metric.
            already_remarked = gain and leading and gain is not leading and gain.seeds == leading.seeds
            lost = view.shortfall(gain) if gain and not already_remarked else ""
            yield Cell(view.metrics[metric].scale(gain.mean), lost) if gain else EMPTY
            yield _marked_delta(view, gain)

    columns = [Column(title, over=group) for group, metric in pairs for title in _pair(metric)]
    columns.insert(0, Column("Variant", "name"))
    note = (
        f"Means over seeds. {DELTA} * marks a difference from the baseline (Holm p < 0.05 in that "
        "column) and ≈ an equivalent score. Looking across many metrics raises the odds of a chance mark. "
    ) + _direction(view.metrics[metric] for _, metric in pairs)
    return TableBlock(
        "metrics", "All metrics", columns, _bodies(view, cells), note.strip(), _data(view, pairs)
    )


def _marked_delta(view: View, gain: Gain | None) -> Cell:
    cell = comparison(view, gain)[2]
    return (
        Cell(cell.text + MARKS.get(cell.tone, ""), tone=cell.tone)
        if cell.text
        else Cell("base", tone="quiet")
    )


def _direction(metrics: Iterable[MetricStyle]) -> str:
    metrics = list(metrics)
    lower = unique(metric.label for metric in metrics if metric.sign < 0)
    unknown = unique(metric.label for metric in metrics if not metric.has_direction)
    sentences = [f"Lower is better for {wording.listing(lower)}."] if lower else []
    if unknown:
        sentences.append(
            f"Which way is better for {wording.listing(unknown)} is unknown: give it under `modes`."
        )
    return " ".join(sentences)


def _pair(metric: str) -> tuple[str, str]:
    return metric_name(metric), f"δ {metric_name(metric)}"


def _bodies(view: View, cells: Callable[[str], Iterator[Cell]]) -> list[tuple[str, list[list[Cell]]]]:
    """The baseline, each study's variants, then the references."""
    runs = [("", view.variants)]
    if len(view.studies) > 1:
        runs = [("", [view.baseline])]
        runs += [(s.manifest.name, [v for v in view.variants[1:] if view.home(v) is s]) for s in view.studies]
    runs.append(("Untrained references", view.references))
    return [
        (title, [[view.name_cell(name), *cells(name)] for name in names]) for title, names in runs if names
    ]


def _data(view: View, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    rows = view.gains[pd.MultiIndex.from_frame(view.gains[["group", "metric"]]).isin(pairs)]
    costs = [view.costs.get(key, {}) for key in zip(rows["group"], rows["variant"], strict=True)]
    rows = rows.assign(**{key: [cost.get(key) for cost in costs] for key in ("parameters", "seconds")})
    if view.descriptions:
        rows = rows.assign(description=rows["variant"].map(view.descriptions))
    return rows[unique([*(name for name in AS_ON_THE_PAGE.split() if name in rows), *rows.columns])]


def _paper_table(view: View) -> Iterator[TableBlock]:
    """The paper's figures under its own heading, beside ours on each group's metric."""
    metrics = unique([*view.metrics, *(metric for scores in view.paper.values() for metric in scores)])
    metrics = [metric for metric in metrics if any(metric in scores for scores in view.paper.values())]
    if not metrics:
        return
    groups, base = view.groups[:4], view.paper.get(view.baseline, {})
    columns = [Column(title, over="Quoted from the paper") for metric in metrics for title in _pair(metric)]
    columns += [
        Column(title, over=f"Measured here: {g}" if g else "Measured here")
        for g in groups
        for title in _pair(view.metric[g].name)
    ]
    figures = [score for scores in view.paper.values() for score in scores.values()]
    quoted = wording.Scale(max(len(setting(score).partition(".")[2]) for score in figures))
    rows = []
    for label in unique([*(name for name in view.variants if name in view.paper), *view.paper]):
        row = [view.name_cell(label)]
        for metric in metrics:
            score = view.paper[label].get(metric, nan)
            change = percent(delta(score - base.get(metric, nan), score))
            row += [
                Cell(quoted(score), tone="paper"),
                Cell("base" if label == view.baseline else change, tone="paper"),
            ]
        for gain in (view.gain(group, label) for group in groups):
            row += [comparison(view, gain)[0], _marked_delta(view, gain)]
        rows.append(row)
    sources = "; ".join(unique(m.paper_source.rstrip(".") for m in view.manifests if m.paper_source))
    note = f"Figures in italics are quoted{f' from {sources}' if sources else ''}, not measured here. "
    note += "Their δ is computed from the quoted scores. * marks a measured difference from the baseline."
    yield TableBlock(
        "paper", "Beside the paper's figures", [Column("Variant", "name"), *columns], [("", rows)], note
    )


def _changes(view: View) -> Iterator[TableBlock]:
    """Each variant's overrides, and what follows from them, such as another preset's defaults."""
    searched = {key for search in view.searches for key in search.space}
    rows = []
    for variant in view.variants[1:]:
        changes: dict[tuple[str, str, str], list[str]] = {}
        for group in view.groups:
            before, after = (
                view.overrides[name] | view.settings.get((group, name), {})
                for name in (view.baseline, variant)
            )
            implied = [key for key in after if key in before and key not in searched]
            for key in unique([*view.overrides[variant], *view.overrides[view.baseline], *implied]):
                if before.get(key) != after.get(key):
                    values = [setting(side[key]) if key in side else MISSING for side in (before, after)]
                    changes.setdefault((key, values[0], values[1]), []).append(group)
        for index, ((key, old, new), groups) in enumerate(changes.items()):
            where = f"in {wording.listing(groups)}" if len(groups) < len(view.groups) else ""
            name = Cell(variant, tone="repeated") if index else view.name_cell(variant)
            rows.append(
                [name, Cell(key, where, "code"), Cell(old, tone="code quiet"), Cell(new, tone="code")]
            )
    if rows:
        columns = [Column(title, "name") for title in ("Variant", "Setting", "From", "To")]
        note = "Tuned settings are listed under Search." if searched else ""
        yield TableBlock(
            "changes", "What each variant changes", columns, [("", rows)], note, folded=len(rows) > 24
        )
