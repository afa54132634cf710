from math import isnan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from study.stats import VariantScores, gain_rows
from study.store.tables import COLUMNS

# The MMN paper's ablations as (score, printed δ): WikiQA MRR and MAP, then SQuAD EM and F1.
PAPER_BASELINE = {"mrr": 78.47, "map": 76.59, "em": 80.2, "f1": 87.3}
PAPER = {
    "MMN-Mc": [(75.96, -3.2), (73.9, -3.64), (78.6, -2.04), (85.8, -1.75)],
    "MMN-Mr": [(75.72, -3.63), (73.78, -3.81), (78.1, -2.69), (85.3, -2.34)],
    "MMN-M": [(73.0, -7.49), (71.05, -7.8), (77.5, -3.48), (84.1, -3.8)],
    "MMN-Md": [(75.63, -3.76), (73.4, -4.35), (78.4, -2.3), (85.6, -1.99)],
    "MMN-sim": [(77.12, -1.75), (75.71, -1.16)],
    "MMN-norm": [(75.37, -4.11), (73.8, -3.78)],
    "MMN-avg": [(76.9, -2.06), (74.85, -2.32)],
    "MMN-bilinear": [(76.72, -2.28), (74.67, -2.57)],
    "MMN-Ac": [(76.5, -2.58), (74.42, -2.92), (79.1, -1.39), (86.2, -1.28)],
    "MMN-Ar": [(76.01, -3.24), (73.95, -3.57), (78.7, -1.91), (85.9, -1.63)],
    "MMN-A": [(75.48, -3.96), (73.43, -4.29), (78.0, -2.82), (85.6, -1.99)],
}


def arm(name, scores, **more):
    return VariantScores(name, {seed: np.asarray(values) for seed, values in enumerate(scores)}, **more)


def compare(baseline, variant, mode="max", margin=None):
    return gain_rows([arm("base", baseline), arm("variant", variant)], mode, margin)[1]


def simulate(rng, seeds, seed_noise, effect=0.0, question_noise=0.1, questions=243):
    """Two systems that share each question's difficulty and differ by seed, by question and by both."""
    difficulty = rng.normal(0.7, 0.2, questions)
    return [
        difficulty
        + shift
        + rng.normal(0, seed_noise, (seeds, 1))
        + rng.normal(0, question_noise, questions)
        + rng.normal(0, 0.15, (seeds, questions))
        for shift in (0, effect)
    ]


def test_delta_reproduces_the_paper_but_for_three_misprints():
    misprints = {}
    for variant, cells in PAPER.items():
        for (metric, baseline), (score, printed) in zip(PAPER_BASELINE.items(), cells, strict=False):
            ours = round(compare([baseline], [score])["delta"], 2)
            if ours != printed:
                misprints[variant, metric] = ours
    assert misprints == {("MMN-Mc", "mrr"): -3.30, ("MMN-avg", "mrr"): -2.04, ("MMN-A", "map"): -4.30}


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("seed_noise", [0, 0.01, 0.05])
@pytest.mark.parametrize("question_noise", [0, 0.1])
def test_false_positives_stay_near_five_percent(seeds, seed_noise, question_noise):
    rng = np.random.default_rng(0)
    rows = [compare(*simulate(rng, seeds, seed_noise, 0, question_noise)) for _ in range(1000)]
    rate = np.mean([row["verdict"] != "no evidence" for row in rows])
    print(f"false positives: {rate:.1%}")
    assert 0.01 <= rate <= 0.08


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("seed_noise", [0, 0.01])
def test_a_planted_effect_is_found(seeds, seed_noise):
    rng = np.random.default_rng(1)
    verdicts = [compare(*simulate(rng, seeds, seed_noise, 0.07))["verdict"] for _ in range(200)]
    print(f"power: {verdicts.count('better') / 200:.1%}")
    assert verdicts.count("better") >= 180 and "worse" not in verdicts


def test_the_detectable_effect_is_found_four_times_in_five():
    rng = np.random.default_rng(2)
    effect = np.median([compare(*simulate(rng, 5, 0.01))["detectable"] for _ in range(200)])
    found = np.mean([compare(*simulate(rng, 5, 0.01, effect))["verdict"] == "better" for _ in range(500)])
    assert found == pytest.approx(0.8, abs=0.06)


def test_the_floor_is_what_many_seeds_detect():
    few, many = (compare(*simulate(np.random.default_rng(3), seeds, 0.02)) for seeds in (5, 3000))
    assert many["detectable"] == pytest.approx(many["detectable_floor"], rel=0.01)
    assert few["detectable"] > few["detectable_floor"] == pytest.approx(many["detectable"], rel=0.25)


def test_the_crossed_test_equals_a_two_way_analysis_of_variance():
    baseline, variant = simulate(np.random.default_rng(4), 4, 0.03, 0.05, questions=30)
    cells = pd.DataFrame(variant - baseline).stack().rename_axis(["seed", "question"]).reset_index(name="d")
    anova = anova_lm(ols("d ~ C(seed) + C(question)", cells).fit())
    variance = anova.mean_sq @ [1, 1, -1] / len(cells)
    freedom = variance**2 / ((anova.mean_sq / len(cells)) ** 2 / anova.df).sum()
    row = compare(baseline, variant)
    assert row["seed_variance"] + row["example_variance"] == pytest.approx(variance)
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(cells.d.mean()) / variance**0.5, freedom))
    interval = stats.t.interval(0.95, freedom, cells.d.mean(), variance**0.5)
    assert (row["diff_low"], row["diff_high"]) == pytest.approx(interval)
    assert row["delta_low"] == pytest.approx(100 * interval[0] / variant.mean())


def test_plain_scores_get_a_paired_t_with_holm():
    scores = np.random.default_rng(5).normal(np.arange(6)[:, None] / 2, 1, (6, 8))
    rows = gain_rows([arm(str(i), row) for i, row in enumerate(scores)], "max", None)[1:]
    tests = [stats.ttest_rel(row, scores[0]) for row in scores[1:]]
    assert [row["p"] for row in rows] == pytest.approx([test.pvalue for test in tests])
    assert [row["p_holm"] for row in rows] == pytest.approx(
        multipletests([t.pvalue for t in tests], method="holm")[1]
    )
    assert (rows[0]["diff_low"], rows[0]["diff_high"]) == pytest.approx(tuple(tests[0].confidence_interval()))
    size = rows[0]["detectable"] / np.std(scores[1] - scores[0], ddof=1)
    assert TTestPower().power(size, nobs=8, alpha=0.05 / 5) == pytest.approx(0.8, abs=1e-3)
    assert isnan(rows[0]["example_variance"]) and isnan(rows[0]["detectable_floor"])


def test_rows_hold_the_columns_of_the_gains_table():
    rows = gain_rows([arm("a", [1, 2]), arm("b", []), arm("c", [2, 4])], "max", None)
    assert all(
        {*row, "group", "metric", "failed", "diverged"} == set(COLUMNS["gains"].split()) for row in rows
    )


def test_one_seed_has_no_verdict():
    row = compare([np.zeros(500)], [np.ones(500)], margin=5)
    assert (row["verdict"], row["diff"]) == ("no evidence", 1)
    assert isnan(row["p"]) and isnan(row["diff_low"]) and isnan(row["sd"])


def test_identical_scores_give_p_one_even_with_rounding():
    row = compare([0.3, 0.3, 0.3], [0.1 + 0.2] * 3)
    assert (row["p"], row["diff"], row["verdict"]) == (1, 0, "no evidence")


@pytest.mark.parametrize(("mode", "verdict"), [("max", "better"), ("min", "worse")])
def test_a_difference_without_noise_follows_the_direction(mode, verdict):
    row = compare([-3.5, -2.5], [-2.5, -1.5], mode)
    assert (row["p"], row["verdict"], row["delta"], row["delta_low"]) == (0, verdict, 50, 50)


def test_delta_is_null_where_the_variant_scores_zero():
    row = compare([1, 2], [0, 0])
    assert isnan(row["delta"]) and isnan(row["delta_high"]) and row["diff"] == -1.5


def test_equivalence_needs_the_whole_interval_inside_the_margin():
    baseline, variant = [0.70, 0.71, 0.72], [0.701, 0.712, 0.7215]
    high = compare(baseline, variant)["diff_high"]
    assert compare(baseline, variant, margin=high * 1.01)["verdict"] == "equivalent"
    assert compare(baseline, variant, margin=high * 0.99)["verdict"] == "better"


def test_references_meet_every_baseline_seed_and_stay_outside_holm():
    baseline, variant = simulate(np.random.default_rng(6), 4, 0.01, 0.02)
    arms = [arm("base", baseline), arm("variant", variant), arm("chance", variant[:1] - 0.3, reference=True)]
    _, row, chance = gain_rows(arms, "max", 1.0)
    assert row["p_holm"] == row["p"]
    assert (chance["verdict"], chance["pairs"]) == ("reference", 4) and isnan(chance["p_holm"])
    assert chance["p"] == pytest.approx(compare(baseline, [variant[0] - 0.3] * 4)["p"])


def test_only_seeds_that_both_finished_are_paired():
    baseline = VariantScores("base", {0: np.array(9.0), 1: np.array(1.0), 2: np.array(2.0), 3: np.array(3.0)})
    variant = VariantScores(
        "variant", {3: np.array(4.5), 2: np.array(3.0), 1: np.array(2.2), 0: np.array(np.nan)}
    )
    base, row = gain_rows([baseline, variant], "max", None)
    assert (base["mean"], base["seeds"], row["seeds"], row["pairs"]) == (3.75, 4, 3, 3)
    assert row["p"] == pytest.approx(stats.ttest_rel([2.2, 3, 4.5], [1, 2, 3]).pvalue)
    assert row["verdict"] == "better" and row["diff_low"] < row["diff"] < row["diff_high"]


@pytest.mark.parametrize(("baseline", "variant"), [([], [1, 2]), ([1, 2], []), ([], [])])
def test_an_arm_without_a_finished_seed_is_not_compared(baseline, variant):
    row = compare(baseline, variant)
    assert (row["verdict"], row["pairs"], row["seeds"]) == ("no evidence", 0, len(variant))
    assert isnan(row["diff"]) and isnan(row["delta"]) and isnan(row["p"])


@pytest.mark.parametrize(("examples", "length"), [("other", 243), ("", 100)])
def test_other_examples_are_compared_by_seed_means(examples, length):
    baseline, variant = simulate(np.random.default_rng(7), 5, 0.01)
    row = gain_rows(
        [arm("base", baseline), arm("variant", variant[:, :length], examples=examples)], "max", None
    )[1]
    assert row["p"] == pytest.approx(stats.ttest_rel(variant[:, :length].mean(1), baseline.mean(1)).pvalue)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 20), st.sampled_from([1e-100, 1e-3, 1, 1e100]))
def test_scale_and_side_leave_p_alone_and_the_interval_agrees_with_it(seed, seeds, questions, scale):
    baseline, variant = simulate(np.random.default_rng(seed), seeds, 0.02, 0.1, questions=questions)
    row = compare(baseline, variant)
    assert compare(variant * scale, baseline * scale)["p"] == pytest.approx(row["p"])
    assert (row["p"] < 0.05) == (row["diff_low"] > 0 or row["diff_high"] < 0)
    assert row["detectable"] > row["diff_high"] - row["diff"]
