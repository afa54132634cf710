"""Comparisons in which a plain t test over seeds claims what is not there."""

from math import isfinite, isnan

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

from study.stats import VariantScores, gain_rows


def compare(baseline, variant, margin=None, searches=None, mode="max"):
    """A score of None is a seed that diverged."""
    sides = [
        VariantScores(
            name,
            {seed: score for seed, score in enumerate(scores) if score is not None},
            diverged=[seed for seed, score in enumerate(scores) if score is None],
        )
        for name, scores in (("base", baseline), ("variant", variant))
    ]
    return gain_rows(sides, mode, margin, searches)[1]


def share_with_a_verdict(rows):
    return np.mean([row["verdict"] != "no evidence" for row in rows])


def test_seeds_that_all_score_the_same_are_not_tested():
    row = compare([0.8, 0.8, 0.8], [0.83, 0.83, 0.83], margin=1)
    assert (row["verdict"], row["caveat"]) == ("no evidence", "same scores")
    assert isnan(row["p"]) and isnan(row["diff_low"]) and row["diff"] == pytest.approx(0.03)


def test_with_examples_they_are_one_observation_of_each():
    baseline, variant = np.random.default_rng(0).normal([[0], [0.3]], 1, (2, 100))
    row = compare([baseline, baseline, baseline], [variant, variant, variant])
    assert row["p"] == pytest.approx(stats.ttest_rel(variant, baseline).pvalue)


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("order", ["own for each run", "own for each seed", "fixed"])
def test_examples_in_another_order_are_noticed_and_still_counted(order, is_binary):
    rng, rows = np.random.default_rng(1), []
    for _ in range(150):
        hard, effect = rng.normal([[0.7], [0]], [[0.3], [0.1]], (2, 243))
        scores = np.array([hard, hard + effect])[:, None] + rng.normal(0, 0.02, (2, 5, 243))
        scores = scores > 0.7 if is_binary else scores
        if order == "own for each run":
            scores = rng.permuted(scores, axis=2)
        elif order == "own for each seed":
            scores = np.take_along_axis(scores, rng.random((1, 5, 243)).argsort(), 2)
        rows.append(compare(*scores))
    assert share_with_a_verdict(rows) <= 0.1
    noticed = np.mean([row["caveat"] == "unordered examples" for row in rows])
    assert noticed == 0 if order == "fixed" else noticed > 0.95


@pytest.mark.parametrize(("diverged", "verdict"), [(1, "no evidence"), (17, "worse"), (20, "worse")])
def test_a_variant_never_wins_on_its_survivors(diverged, verdict):
    baseline, variant = np.random.default_rng(2).normal([[0.8], [0.83]], 0.002, (2, 20))
    survivors = [None if seed < diverged else score for seed, score in enumerate(variant)]
    row = compare(baseline, survivors, margin=1)
    assert (row["verdict"], row["caveat"]) == (verdict, "diverged")
    assert row["p"] == pytest.approx(min(1, 2 * mcnemar([[20 - diverged, diverged], [0, 0]]).pvalue))
    mirrored = compare(survivors, baseline)
    assert (mirrored["verdict"], mirrored["caveat"]) == (
        verdict.replace("worse", "better"),
        "baseline diverged",
    )


def test_a_variant_that_diverges_and_scores_lower_is_worse():
    assert compare([0.8, 0.81, 0.82, 0.8], [0.7, 0.712, None, 0.701])["verdict"] == "worse"


def test_equally_unstable_variants_get_few_verdicts():
    rng = np.random.default_rng(3)
    scores = np.where(rng.random((600, 2, 20)) < 0.3, None, rng.normal(size=(600, 2, 20)))
    assert share_with_a_verdict(compare(*each) for each in scores) <= 0.06


@pytest.mark.parametrize("examples", [1, 30])
def test_a_huge_loss_is_compared_like_any_other(examples):
    baseline, variant = np.random.default_rng(4).lognormal(size=(2, 3, examples))
    row = compare(baseline, variant * 1e200, mode="min")
    assert row["p"] == pytest.approx(compare(baseline * 1e-200, variant, mode="min")["p"])
    assert all(isfinite(row[column]) for column in ("sd", "diff_low", "delta_high", "detectable"))


def test_with_a_seed_for_each_search_the_test_is_a_t_over_searches():
    baseline, variant = np.random.default_rng(5).normal([[0], [2]], 1, (2, 4))
    row = compare(baseline, variant, searches={0: 0, 1: 1, 2: 2, 3: 3})
    assert row["p"] == pytest.approx(stats.ttest_rel(variant, baseline).pvalue) and row["searches"] == 4


def test_one_search_gives_no_verdict():
    row = compare([1, 1.1, 1.2], [5, 5.2, 5.1], searches={0: 0, 1: 0, 2: 0})
    assert (row["verdict"], row["caveat"]) == ("no evidence", "one search") and isnan(row["p"])


@pytest.mark.parametrize("examples", [1, 50])
@pytest.mark.parametrize("seeds", [4, 6, 20])
def test_the_luck_of_searches_gives_no_verdicts_however_many_seeds(seeds, examples):
    rng, searches = np.random.default_rng(6), {seed: seed % 4 for seed in range(seeds)}

    def tuned(effect):
        luck = rng.normal(0, 1, (2, 4, 1))[:, list(searches.values())]
        noise = rng.normal(0, 0.3, (2, seeds, 1)) + rng.normal(0, 1, (2, seeds, examples))
        by_example = rng.normal(0, 5, examples) + rng.normal(0, 2 if examples > 1 else 0, (2, 1, examples))
        return compare(*(luck + noise + by_example + [[[0]], [[effect]]]), searches=searches)

    assert share_with_a_verdict(tuned(0) for _ in range(400)) <= 0.075
    assert share_with_a_verdict(tuned(6) for _ in range(50)) >= 0.9
