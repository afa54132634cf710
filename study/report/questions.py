"""The questions on which variants differ most, and one question traced through the model."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil, isfinite
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from study.report import canvas
from study.report.blocks import Block, Cell, Chart, Column, Gallery, TableBlock, TextBlock
from study.report.view import Gain, MetricStyle, View
from study.report.wording import MISSING, Scale, setting, titled

VARIANTS, QUESTIONS, CANDIDATES, NEIGHBOURS = 4, 3, 6, 3  # how many of each are shown
TRACED_GROUPS = 2
PLAIN_ID = re.compile(r"[\w.:/#-]{1,64}", re.ASCII)
WITHHELD = "The data set's text is withheld from this report; look a question up there by its id."


def question_blocks(view: View) -> Iterator[Block]:
    if view.questions.empty or len(view.variants) < 2:
        return
    for group in view.drawn_groups:
        metric = _per_question(view, group)
        gains = sorted(
            filter(partial(_same_questions, view), view.scored(group, view.variants[1:])),
            key=lambda g: -abs(g.diff),
        )
        questions = view.questions[view.questions["group"] == group].set_index("example")
        rows = [row for gain in gains[:VARIANTS] for row in _extremes(view, gain, questions)]
        if not rows:
            continue
        bodies: dict[str, list[list[Cell]]] = {}
        for row in rows:
            tone = "better" if metric.sign * row["diff"] > 0 else "worse"
            cells = [Cell(row["question"]), *(Cell(metric.scale(row[key])) for key in ("baseline", "score"))]
            cells.append(Cell(metric.scale(row["diff"], "+"), tone=tone))
            bodies.setdefault(view.called(row["variant"]), []).append(cells)
        columns = [Column("Question", "prose"), *map(Column, ("Baseline", "Variant", "Change"))]
        note = (
            f"{metric.label} per question, averaged over seeds, for up to {VARIANTS} variants furthest from "
            "the baseline. Extremes are partly luck: read them for ideas, not as evidence."
        )
        note += "" if view.show_text else f" {WITHHELD}"
        title, folded = titled("Most helped and most hurt", group), group != view.groups[0]
        yield TableBlock(
            f"questions-{group}", title, columns, list(bodies.items()), note, pd.DataFrame(rows), folded
        )


def _per_question(view: View, group: str) -> MetricStyle:
    """A classifier's metrics have no value for one question, so its ranking stands in."""
    classifies = view.metric[group].name in ("accuracy", "precision", "recall", "f1")
    return (
        view.metrics["map"] if classifies and view.gain(group, view.baseline, "map") else view.metric[group]
    )


def _same_questions(view: View, gain: Gain) -> bool:
    if gain.pairs != 1:
        return isfinite(gain.example_variance)
    # One seed leaves no test to tell whether the two were paired by question.
    keys = [*view.overrides[gain.variant], *view.overrides[view.baseline]]
    return not any(key.partition(".")[0] == "data" for key in keys)


def _extremes(view: View, gain: Gain, questions: pd.DataFrame) -> Iterator[dict[str, Any]]:
    metric, sides = _per_question(view, gain.group), [view.baseline, gain.variant]
    runs = view.done[(view.done["group"] == gain.group) & view.done["variant"].isin(sides)]
    runs = runs[runs["seed"].duplicated(keep=False)]  # the seeds that both finished
    baseline, variant = (
        view.example_means(runs.loc[runs["variant"] == side, "run_id"], metric.name) for side in sides
    )
    gained = (metric.sign * (variant - baseline)).round(12).sort_values(ascending=False, kind="stable")
    for example in [*gained[gained > 0].index[:QUESTIONS], *gained[gained < 0].index[-QUESTIONS:]]:
        yield {
            "variant": gain.variant,
            "example": example,
            "question": _question(view, questions, example),
            "baseline": baseline[example],
            "score": variant[example],
            "diff": variant[example] - baseline[example],
        }


def _question(view: View, questions: pd.DataFrame, example: int | None) -> str:
    """Its text, or else its id. An id may be the question itself, and then only its position is given."""
    if example is None or example not in questions.index:
        return "Not recorded" if example is None else f"Question at position {example}"
    name, text = (str(questions.at[example, column]) for column in ("id", "text"))
    if view.show_text:
        return text
    return (
        f"Question {name}" if PLAIN_ID.fullmatch(name) and name != text else f"Question at position {example}"
    )


def _case_lines(view: View, case: dict[str, Any], variant: str, group: str) -> Iterator[Cell]:
    ranks, right = _ranks(case), [bool(candidate["label"]) for candidate in case["candidates"]]
    first, last = (setting(float(np.min(step, where=right, initial=len(right)))) for step in ranks[[0, -1]])
    start = f" Before the memory's hops it was at rank {first}." if len(ranks) > 1 else ""
    yield Cell(
        f"How one run of {view.called(variant)} ranks the candidate answers to one {view.split} question. "
        f"It puts a right one at rank {last} of {len(right)}.{start} This shows how the model works; one question "
        "is no evidence for it or against it.",
        "What it shows",
    )
    if not view.show_text:
        questions = view.questions[view.questions["group"] == group].set_index("example")
        # Release 0.1 did not store the position.
        same = questions.index[questions["text"] == (case["question"] or None)]
        name = _question(view, questions, case.get("example", next(iter(same), None)))
        yield Cell(f"{name}. {WITHHELD} Candidates are numbered in its order, from 1.", "Question")
        return
    yield Cell(case["question"], "Question")
    for side in ("question", "answer"):
        nearest = (case.get(f"{side}_neighbours") or [])[:NEIGHBOURS]
        yield from (Cell(text, "" if n else f"Nearest {side}s") for n, text in enumerate(nearest))


def case_blocks(view: View) -> Iterator[Block]:
    for group in view.groups[:TRACED_GROUPS]:
        stored = view.cases[view.cases["group"] == group].set_index("variant")["case"]
        cases = {name: json.loads(stored[name]) for name in view.variants if name in stored.index}
        if not cases:
            continue
        variant, case = next(iter(cases.items()))
        subject = titled(variant, group)
        yield TextBlock(subject, list(_case_lines(view, case, variant, group)))
        yield _ranking(view, case, group, subject)
        if len(cases) > 1:
            yield _variant_ranks(
                view, {name: own for name, own in cases.items() if own["question"] == case["question"]}, group
            )
        charts = [
            Chart(
                f"{key}-{group}",
                f"{title} · {subject}",
                partial(_draw_matrix, view, case, key),
                _height(view, case[key]),
            )
            for key, title in (("similarity", "Similarity S"), ("memory", "Final memory"))
            if case.get(key)
        ]
        yield Gallery(
            f"Inside the model · {subject}",
            "How well each word of the question (down) matches each word of its first right answer (across): "
            "by their vectors alone, and in the memory after the last hop. Red is a high value, and blue a low one.",
            charts,
        )


def _ranks(case: dict[str, Any]) -> np.ndarray:
    """hops × candidates. Tied candidates share their mean rank."""
    return pd.DataFrame(case["scores"], dtype=float).rank(axis=1, ascending=False).to_numpy()


def _hops(steps: int) -> list[str]:
    return ["Start", *(f"Hop {hop}" for hop in range(1, steps))] if steps > 1 else ["Final"]


def _ranking(view: View, case: dict[str, Any], group: str, subject: str) -> TableBlock:
    ranks, scores = _ranks(case), np.array(case["scores"], dtype=float)
    scale, rows = Scale.of(scores.ravel()), []
    for place, index in enumerate(np.argsort(ranks[-1], kind="stable")):
        candidate = case["candidates"][index]
        if place < CANDIDATES or candidate["label"]:
            label = (
                Cell("right", tone="verdict better") if candidate["label"] else Cell("wrong", tone="quiet")
            )
            steps = [
                Cell(setting(float(rank)), scale(score))
                for rank, score in zip(ranks[:, index], scores[:, index], strict=True)
            ]
            rows.append(
                [Cell(candidate["text"] if view.show_text else f"Candidate {index + 1}"), label, *steps]
            )
    columns = [Column("Candidate", "prose"), Column("Label", "name"), *map(Column, _hops(len(ranks)))]
    note = (
        f"Rank, with the score in small type, for {len(rows)} of {ranks.shape[1]} candidates in one run. "
        "The question is picked by a fixed rule, not by how the model does on it."
    )
    return TableBlock(f"case-{group}", f"Ranking after each hop · {subject}", columns, [("", rows)], note)


def _variant_ranks(view: View, cases: dict[str, dict[str, Any]], group: str) -> TableBlock:
    best = {
        name: np.min(
            _ranks(case), axis=1, where=[bool(c["label"]) for c in case["candidates"]], initial=np.inf
        )
        for name, case in cases.items()
    }
    hops = _hops(max(map(len, best.values())))[:-1]
    rows = []
    for name, ranks in best.items():
        texts = [setting(float(rank)) if isfinite(rank) else MISSING for rank in ranks]
        rows.append(
            [view.name_cell(name), *map(Cell, [*texts[:-1], *[""] * (len(hops) + 1 - len(texts)), texts[-1]])]
        )
    columns = [Column("Variant", "name"), *map(Column, [*hops, "Final"])]
    title = titled("Rank of the first right answer, by variant", group)
    return TableBlock(f"case-variants-{group}", title, columns, [("", rows)], folded=len(rows) > 12)


def _height(view: View, matrix: Sequence[Sequence[float]]) -> float:
    return (1.4 if view.show_text else 1) + 0.13 * min(max(len(matrix), 6), 24)


def _draw_matrix(view: View, case: dict[str, Any], key: str, axes: Axes) -> None:
    matrix = np.array(case[key], dtype=float)
    reach = np.abs(matrix[np.isfinite(matrix)]).max(initial=0) or 1
    # An image of one pixel a cell: a mesh would cost the SVG a path for each.
    image = axes.imshow(matrix, cmap="vlag", vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    bar = axes.figure.colorbar(
        image, ax=axes, fraction=0.04, pad=0.02, ticks=[-reach, 0, reach], format="%.2g"
    )
    bar.outline.set_visible(False)
    axes.grid(False)
    for axis, side, size, most in (
        (axes.yaxis, "question", matrix.shape[0], 24),
        (axes.xaxis, "answer", matrix.shape[1], 48),
    ):
        tokens = case[f"{side}_tokens"][:size]
        if view.show_text and tokens:
            step = ceil(len(tokens) / most)
            labels = [canvas.label(token, 12, 1) for token in tokens[::step]]
            axis.set_ticks(
                range(0, len(tokens), step),
                labels,
                size=7 if len(labels) <= 32 else 5,
                rotation=90 if side == "answer" else 0,
            )
        else:
            canvas.whole_numbers(axis)
            axis.set_label_text(f"{side} token")
