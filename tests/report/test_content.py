"""What a report says, checked on its blocks without drawing them."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.console import Console

from study.report import curves, print_gains
from study.report.findings import findings, headline, repeats_needed
from study.report.gain_tables import gain_tables, main_tables
from study.report.join import families
from study.report.questions import case_blocks, question_blocks
from study.report.run_details import failure_blocks
from study.report.score_charts import gain_charts
from study.report.search import edge, search_blocks
from study.report.view import Gain, View
from study.report.wording import Scale
from study.stats import VariantScores, gain_rows
from study.store.manifest import Dimension
from study.store.tables import COLUMNS, Tables
from tests.report.made_up import made_up


def small(effects, **more):
    return made_up(effects, **{"groups": [""], "metrics": ["map"], "questions": 100} | more)


def said(study):
    return {line.detail: "\n".join([line.text, *line.items]) for line in findings(View([study]))[0].lines}


def texts(table):
    return [[cell.text for cell in row] for _, rows in table.bodies for row in rows]


def table(view, slug):
    return next(table for table in gain_tables(view) if table.slug == slug)


def drawn(chart):
    axes = Figure().add_subplot()
    chart.draw(axes)
    return axes


@pytest.mark.parametrize(("mode", "helps", "hurts"), [("max", "up", "down"), ("min", "down", "up")])
def test_findings_follow_the_metrics_direction(mode, helps, hurts):
    study = small({"base": 0, "up": 0.1, "down": -0.1, "flat": 0}, mode=mode)
    lines = said(study)
    assert f"\n{helps}: " in lines["Helps"] and f"\n{hurts}: " in lines["Hurts"]
    assert f"{study.gains.set_index('variant').at['flat', 'detectable']:.3f}" in lines["Undecided"]
    assert headline(View([study])) == "MAP against base: 1 better, 1 worse, 1 undecided"


@pytest.mark.parametrize(
    ("diff", "floor", "advice"),
    [
        (0.02, 0.005, "more seeds would probably settle flat"),
        (0.004, 0.005, "More test questions would help most"),
        (1e-5, 0, "over 100 seeds"),
    ],
)
def test_findings_say_what_would_settle_it(diff, floor, advice):
    study = small({"base": 0, "flat": 0})
    study.gains.loc[1, ["diff", "detectable_floor", "seed_variance"]] = diff, floor, 1e-4
    assert advice in said(study)["To settle it"]


def test_the_seeds_that_are_called_for_find_the_effect():
    rng = np.random.default_rng(0)
    seeds = repeats_needed(
        Gain(
            diff=1, detectable_floor=np.nan, seed_variance=2 / 5, search_variance=np.nan, searches=0, pairs=5
        ),
        tests=1,
    )

    def found():
        arms = [VariantScores(str(shift), dict(enumerate(rng.normal(shift, 1, seeds)))) for shift in (0, 1)]
        return gain_rows(arms, "max")[1]["verdict"] == "better"

    assert np.mean([found() for _ in range(400)]) == pytest.approx(0.8, abs=0.06)


def test_findings_name_what_was_not_tested():
    assert "at least two seeds" in said(small({"base": 0, "up": 0.3}, seeds=1))["Not tested"]
    gone = {("up", seed): "failed" for seed in range(5)}
    assert said(small({"base": 0, "up": 0.3}, lost=gone))["No score"] == "No run of up has finished."
    assert "nothing can be compared" in said(small({"up": 0, "other": 0}, lost=gone))["Baseline"]
    assert "within ±0.1 MAP" in said(small({"base": 0, "flat": 0}, margin=0.1))["Equivalent"]
    assert "not counted" in said(small({"base": 0, "flat": 0}, zoo=False))["To settle it"]


def test_the_gain_table_shows_the_stored_numbers_with_lost_seeds_beside_them():
    study = small({"base": 0, "down": -0.1}, lost={("down", 0): "failed", ("down", 3): "diverged"})
    gains, stored = table(View([study]), "gains"), study.gains.iloc[1]
    row = gains.bodies[0][1][1]
    assert row[1].text == f"{stored['mean']:.3f} ± {stored['sd']:.3f}"
    assert row[1].detail == "3 of 5 seeds, 1 failed, 1 diverged"
    assert [row[2].text, row[3].text] == [f"−{-stored['diff']:.3f}", f"−{-stored['delta']:.2f}"]
    assert (row[6].text, row[7].text) == ("worse", "48.2k")
    assert [row[0] for row in texts(gains)] == ["base", "down", "random order", "BM25"]
    assert texts(next(failure_blocks(View([study]))))[1][:3] == ["down", "3", "diverged"]


def test_the_papers_figures_are_set_apart_from_ours():
    paper = {"base": {"map": 0.7659}, "down": {"map": 0.71}, "CAM": {"map": 0.743}}
    quoted = table(View([small({"base": 0, "down": -0.1}, paper=paper, paper_source="Table 4")]), "paper")
    assert [row[:3] for row in texts(quoted)] == [
        ["base", "0.7659", "base"],
        ["down", "0.7100", "−7.87"],
        ["CAM", "0.7430", "−3.08"],
    ]
    assert quoted.columns[1].over == "Quoted from the paper" and "Table 4" in quoted.note


def test_changes_are_a_diff_against_the_baselines_resolved_settings():
    variants = {
        "base": {"model.hops": 3},
        "plain": {"model.refine": "none", "model.hops": 3},
        "deep": {"model.hops": 5},
    }
    changes = table(View([small(dict.fromkeys(variants, 0), variants=variants)]), "changes")
    assert texts(changes) == [["plain", "model.refine", "both", "none"], ["deep", "model.hops", "3", "5"]]


@pytest.mark.parametrize(
    ("mean", "sd", "shown"),
    [
        (0.70123, 0.006, "0.701"),
        (0.70123, 0.0002, "0.7012"),
        (1234.56, 20, "1235"),
        (-3.2e-9, 0, "−3.2e-09"),
        (0, 0, "0.000"),
    ],
)
def test_scores_of_any_scale_keep_the_digits_that_matter(mean, sd, shown):
    assert Scale.of([mean], [sd])(mean) == shown


@pytest.mark.parametrize("labels", ["str", "category"])
def test_example_means_count_each_run_once_across_slices_and_studies(labels, monkeypatch):
    monkeypatch.setattr("study.report.view.EXAMPLE_ROWS", 70)
    studies = [small({"base": 0, other: 0.1}, metrics=["map", "mrr"]) for other in ("up", "higher")]
    first = studies[0]
    run_ids = first.runs.loc[first.runs["variant"] == "base", "run_id"]
    rows = first.examples[first.examples["run_id"].isin(run_ids) & (first.examples["metric"] == "mrr")]
    expected = rows["value"].to_numpy().reshape(len(run_ids), -1).mean(0)
    studies[1].examples["value"] += 1
    typed = [replace(s, examples=s.examples.astype({"run_id": labels, "metric": labels})) for s in studies]
    means = View(typed).example_means(run_ids, "mrr")
    assert list(means.index) == list(range(100))
    np.testing.assert_allclose(means, expected)
    assert View(typed).example_means(run_ids, "absent").empty


def test_the_most_helped_and_hurt_questions_are_the_extremes():
    study = small({"base": 0, "flat": 0}, lost={("flat", 2): "failed"})
    scores = study.examples.merge(study.runs).query("seed != 2").pivot_table("value", "example", "variant")
    order = list((scores["flat"] - scores["base"]).sort_values(ascending=False).index)
    [questions] = question_blocks(View([study]))
    assert list(questions.data["example"]) == order[:3] + order[-3:]
    assert texts(questions)[0][0].endswith(f"day {order[0]}?")
    study.gains["example_variance"] = np.nan  # as for a variant that has other questions
    assert not list(question_blocks(View([study])))


def test_the_case_study_ranks_candidates_after_each_hop():
    study = small({"base": 0})
    study.cases["case"] = """{"question": "q", "scores": [[1, 1, 0], [0, 2, 1]], "memory": null,
        "candidates": [{"text": "a", "label": false}, {"text": "b", "label": true},
                       {"text": "c", "label": false}]}"""
    ranking = list(case_blocks(View([study])))[1]
    assert texts(ranking) == [
        ["b", "right", "1.5", "1"],
        ["c", "wrong", "3", "2"],
        ["a", "wrong", "1.5", "3"],
    ]


@pytest.mark.parametrize(
    ("value", "kind", "values", "end"),
    [
        (5, "int", [1, 5], "upper"),
        (4, "int", [1, 5], ""),
        (1, "int", [1, 2], ""),
        (1e-3, "log", [1e-4, 1e-1], ""),
        (1.2e-4, "log", [1e-4, 1e-1], "lower"),
        (0.59, "float", [0, 0.6], "upper"),
        (8, "choice", [8, 16, 512], "lower"),
        (16, "choice", [8, 16, 512], ""),
        ("adam", "choice", ["adam", "sgd", "rmsprop"], ""),
        (0.0, "float", [0, 0.6], ""),
        (0, "choice", [0, 0.1, 0.3], ""),
        (1, "int", [1, 5], ""),
        (1.0, "float", [0.5, 1], ""),
        (None, "int", [1, 5], ""),
    ],
)
def test_winners_on_an_edge(value, kind, values, end):
    assert edge(value, Dimension(kind=kind, values=values)) == end


def test_best_so_far_ignores_pruned_trials():
    study = small({"base": 0}, trials=5)
    study.trials["state"] = ["complete", "pruned", "complete", "complete", "complete"]
    study.trials["value"] = [0.5, 0.9, 0.4, 0.75, 0.6]
    winners, edges, progress, slices = search_blocks(View([study]))
    assert texts(winners) == [["base", "5 of 5", "0.750", "5", "0.003", "0.3", "rmsprop"]]
    assert edges.lines[0].text == "model.hops = 5 is at the upper end of 1 to 5."
    assert list(drawn(progress.charts[0]).lines[0].get_ydata()) == [0.5, 0.5, 0.5, 0.75, 0.75]
    assert len(slices.charts) == 4


def test_a_two_key_sweep_gets_curves_and_a_heat_map():
    sweep = {"model.hops": [3, 1, 2], "train.optimizer": ["sgd", "adam"]}
    variants = {
        f"{h}, {o}": {"model.hops": h, "train.optimizer": o} for h in (3, 1, 2) for o in ("sgd", "adam")
    }
    study = small({name: 0.03 * i for i, name in enumerate(variants)}, variants=variants, sweep=sweep)
    means = study.gains["mean"][:6].to_numpy().reshape(3, 2)
    hops, optimizer, grid = map(drawn, curves.sweep_charts(View([study])).charts)
    assert hops.lines[0].get_xydata() == pytest.approx(np.c_[[1, 2, 3], means.mean(1)[[1, 2, 0]]])
    assert optimizer.lines[0].get_ydata() == pytest.approx(means.mean(0))
    assert np.asarray(grid.collections[0].get_array()) == pytest.approx(means)
    assert [gallery.title for gallery in curves.learning_curves(View([study]))] == [
        "Learning curves",
        "Loss by optimizer",
    ]


def test_studies_that_share_a_baseline_are_joined_under_one_set_of_labels():
    first = small({"MMN": 0, "x": 0.1, "shared": 0}, name="first")
    variants = {"full": {}, "x": {"model.init": "normal"}, "shared": {"model.refine": "way-2"}}
    second = small({"full": 0, "x": -0.1, "shared": 0}, name="second", variants=variants)
    other = small({"MMN": 0, "y": 0}, name="other", variants={"MMN": {"model.hops": 1}, "y": {}})
    joined, alone = families([first, other, second])
    assert alone == [other]
    bodies = table(View(joined), "gains").bodies
    assert [(title, [row[0].text for row in rows]) for title, rows in bodies[:3]] == [
        ("", ["MMN"]),
        ("first", ["x", "shared"]),
        ("second", ["x (second)"]),
    ]
    assert [bodies[i][1][0][6].text for i in (1, 2)] == ["better", "worse"]
    assert len(View(joined).runs) == 20


def test_a_group_is_joined_only_to_one_with_its_baseline():
    first, second = (small({"MMN": 0, name: 0}, groups=["a", "b"], name=name) for name in ("first", "second"))
    second = replace(second, runs=second.runs.replace({"run_id": {"^b/": "other/"}}, regex=True))
    [family] = families([first, second])
    view = View(family)
    assert view.groups == ["a", "b", "b (second)"] and view.gain("b", "second") is None


def test_dev_and_test_scores_are_never_joined():
    assert len(families([small({"MMN": 0}), small({"MMN": 0}, split="dev")])) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_the_terminal_table_fits_80_columns_and_keeps_names_as_text(encoding):
    effects = {"[red]:smile:": 0, "a-very-long-name-" * 3: -0.2, "\x1b[2Jlost": 0}
    study = small(effects, lost={("\x1b[2Jlost", 1): "failed"}, split="dev", notes=["[b]Synthetic[/b]"])
    pipe = io.TextIOWrapper(io.BytesIO(), encoding)
    print_gains(study, Console(file=pipe, width=80))
    text, row = pipe.buffer.getvalue().decode(encoding), study.gains.iloc[1]
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text
    assert f"[{row['holm_low']:+.3f}, {row['holm_high']:+.3f}]" in text
    assert all(
        words in text
        for words in ("[red]:smile:", "worse", "4 of 5 seeds, 1 failed", "optimistic", "[b]Synthetic[/b]")
    )


def test_each_group_is_judged_by_its_own_metric():
    ranking = small({"base": 0, "up": 0.1}, groups=["wiki"], metrics=["map", "mrr"])
    errors = small({"base": 0, "up": 0.1}, groups=["squad"], metrics=["error"], mode="min")
    tables = {
        name: pd.concat([getattr(ranking, name), getattr(errors, name)], ignore_index=True)
        for name in COLUMNS
    }
    both = {"groups": ["wiki", "squad"], "modes": {"map": "max", "error": "min", "mrr": "max"}}
    view = View([Tables(ranking.manifest.model_copy(update=both), **tables)])
    assert [block.lines[1].detail for block in findings(view)] == ["Helps", "Hurts"]
    assert [texts(each)[1][6] for each in main_tables(view)] == ["better", "worse"]
    assert [(column.over, column.title) for column in table(view, "metrics").columns[1::2]] == [
        ("wiki", "MAP"),
        ("wiki", "MRR"),
        ("squad", "error"),
    ]
    assert drawn(gain_charts(view).charts[2]).get_xlabel() == "difference in error, left is better"
    assert "Dev error · squad" in [chart.title for chart in next(curves.learning_curves(view)).charts]
    assert len(list(question_blocks(view))) == 2
