from math import isnan

import numpy as np
import pytest
from scipy import stats

from study.stats import Looks, VariantScores, gain_rows
from study.stats.answers import Answers, Questions, Rules
from study.stats.sequential import SPENDING_POWER, levels

LOOKS = Looks.between(3, 30)


def test_levels_reproduce_the_published_bounds_for_pococks_spending():
    """Lan and DeMets's bounds for five equal looks at a two-sided 5%."""
    shares = np.arange(1, 6) / 5
    found = levels(shares, 0.05 * np.log1p((np.e - 1) * shares))
    assert stats.norm.isf(found / 2) == pytest.approx([2.438, 2.427, 2.410, 2.397, 2.386], abs=2e-3)


@pytest.mark.parametrize("rate", [0.05, 0.0123])
def test_t_tests_at_every_look_err_as_often_as_one_test(rate):
    scores = np.random.default_rng(0).normal(size=(40_000, 30))
    crossed = [
        stats.ttest_1samp(scores[:, :n], 0, axis=1).pvalue < LOOKS.level(n, rate) for n in LOOKS.counts
    ]
    assert np.any(crossed, 0).mean() == pytest.approx(rate, rel=0.15)
    assert LOOKS.level(3, rate) == pytest.approx(rate * 0.1**SPENDING_POWER)
    assert LOOKS.adjust(9, LOOKS.level(9, rate)) == pytest.approx(rate, rel=1e-3)


def test_one_look_is_the_plain_test():
    looks = Looks.between(5, 5)
    assert (looks.level(5, 0.05), looks.adjust(3, 0.02), looks.adjust(5, 0), looks.adjust(5, 1)) == (
        0.05,
        0.02,
        0,
        1,
    )


def study(scores, margin=None):
    """The rows at which adding seeds stops."""
    given = dict.fromkeys(range(len(scores)), 0)
    still_open = list(given)[1:]
    for seeds in LOOKS.counts:
        given |= dict.fromkeys([0, *still_open], seeds)
        variants = [VariantScores(str(v), dict(enumerate(scores[v][:n]))) for v, n in given.items()]
        hopeful = Answers(Questions(), variants, Rules("max", margin, None, LOOKS)).wanting_seeds(seeds)
        if not (still_open := [variant for variant in still_open if str(variant) in hopeful]):
            return gain_rows(variants, "max", margin, None, LOOKS)[1:]
    raise AssertionError("a verdict was still open at the last look")


def test_seeds_go_where_a_verdict_is_open_and_intervals_cover():
    rng, effects = np.random.default_rng(1), np.array([0, 1.2, 6])
    studies = [study(rng.normal(np.r_[0, effects][:, None], 1, (4, 30))) for _ in range(100)]
    seeds, found, low, high = (
        np.array([[row[column] for row in rows] for rows in studies])
        for column in ("seeds", "verdict", "diff_low", "diff_high")
    )
    assert seeds[:, 2].mean() < 6 and seeds[:, 0].mean() < 13 < seeds[:, 1].mean()
    assert (found[:, 0] != "no evidence").mean() <= 0.08
    assert (found[:, 1] == "better").mean() > 0.75 and (found[:, 2] == "better").all()
    assert ((low < effects) & (effects < high)).mean(0).min() >= 0.93


def test_a_margin_keeps_adding_seeds_until_equivalence_shows():
    scores = np.random.default_rng(2).normal(size=(40, 2, 30))
    assert np.mean([study(each, margin=1.2)[0]["verdict"] == "equivalent" for each in scores]) > 0.8


def test_a_script_that_ignores_its_seed_gets_no_more_seeds():
    [row] = study([np.full(30, 0.8), np.full(30, 0.9)])
    assert row["seeds"] == 3 and isnan(row["p"])
