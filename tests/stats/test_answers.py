"""The tests for components, groups, folds, scoring functions and imports, against references and by simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

from benchmarks import questions as simulated
from study.spec.components import cells_of
from study.stats import Looks, VariantScores
from study.stats.answers import Answers, Questions, Rules, overall
from study.stats.blends import terms_of
from study.stats.pareto import on_front
from study.trainables.scoring import Score

MAX = Rules("max")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def variant(name, scores, first_seed=0, **more):
    return VariantScores(name, dict(enumerate(scores, first_seed)), **more)


def compared(base, other, **more):
    return Answers(Questions(), [variant("base", base, **more), variant("other", other, **more)], MAX)


def factorial(names, scores, **more):
    cells = cells_of(names, "factorial")
    variants = [variant(label, own, **more.get(label, {})) for label, own in zip(cells, scores, strict=True)]
    return pd.DataFrame(
        Answers(Questions((), "factorial", names, cells), variants, MAX).effect_rows()
    ).set_index("term")


def test_factorial_effects_are_those_of_a_regression_with_seeds_as_blocks(rng):
    cells, scores = cells_of(list("abc"), "factorial"), rng.normal(size=(8, 4))
    runs = pd.DataFrame(
        {"seed": seed, "y": y, **{name: -0.5 if name in lacking else 0.5 for name in "abc"}}
        for lacking, own in zip(cells.values(), scores, strict=True)
        for seed, y in enumerate(own)
    )
    fit, pooled = ols("y ~ C(seed) + a * b * c", runs).fit(), 0
    for term, row in factorial(list("abc"), scores).iterrows():
        name = term.replace(" × ", ":")
        assert row.effect == pytest.approx(fit.params[name])
        own = [ols("y ~ a * b * c", seed).fit().params[name] for _, seed in runs.groupby("seed")]
        if stats.sem(own) ** 2 <= 1.5 * fit.bse[name] ** 2:
            pooled += 1
            assert [row.p, row.low, row.high] == pytest.approx([fit.pvalues[name], *fit.conf_int().loc[name]])
        else:
            assert row.p > fit.pvalues[name]
    assert 0 < pooled < 6


@pytest.mark.parametrize(("count", "runs"), [(4, 16), (5, 16), (7, 16), (8, 16), (9, 32)])
def test_a_design_keeps_main_effects_clear_and_starts_with_the_full_model(count, runs):
    names = list("abcdefghi"[:count])
    cells = cells_of(names, "factorial")
    assert (len(cells), next(iter(cells))) == (runs, "full")
    terms = terms_of(names, cells)
    assert list(terms.values())[:count] == [[name] for name in names]
    signs = np.array(list(terms))
    assert (signs @ signs.T == runs * np.eye(len(signs))).all()
    assert any(len(chain) > 1 for chain in terms.values()) == (count > 5)


def test_aliased_pairs_show_a_planted_interaction_and_name_each_other(rng):
    names = list("abcdefg")
    scores = [
        rng.normal(not {"c", "f"} & set(lacking), 0.01, 3)
        for lacking in cells_of(names, "factorial").values()
    ]
    effects = factorial(names, scores)
    chain = ["c × f", *effects.aliases["c × f"].split(", ")]
    assert set(effects.index[effects.verdict == "better"]) == {"c", "f", *chain}
    assert effects.effect[["c", "f", *chain]].tolist() == pytest.approx([0.5, 0.5, 1, 1, 1], abs=0.02)


def test_a_component_whose_runs_diverge_does_not_win_on_its_survivors(rng):
    scores = rng.normal([[1], [0], [1], [0]], 0.01, (4, 10))  # full, no a, no b, neither
    assert factorial(["a", "b"], scores).verdict["a"] == "better"
    effects = factorial(["a", "b"], [scores[0, :3], *scores[1:]], full={"diverged": range(3, 10)})
    assert effects.verdict.tolist() == ["no evidence"] * 3
    assert effects.caveat["a"] == "diverged"


def test_further_pairs_are_corrected_with_the_others(rng):
    scores = rng.normal([[0], [1], [2]], 1, (3, 6))
    answers = Answers(
        Questions([["c", "b"], ["b", "a"]]), list(map(variant, "abc", scores, strict=True)), MAX
    )
    p = [stats.ttest_rel(scores[one], scores[other]).pvalue for one, other in [(1, 0), (2, 0), (2, 1)]]
    assert [test.row["p_holm"] for test in answers.pairs] == pytest.approx(multipletests(p, method="holm")[1])


def test_a_pair_is_tested_at_the_look_of_the_side_with_fewer_seeds(rng):
    looks, long, short = (
        Looks.between(3, 30),
        variant("long", rng.normal(size=30)),
        variant("short", [1, 3, 2]),
    )
    rows = [Rules("max", looks=looks).test([pair])[0].row for pair in [(long, short), (short, long)]]
    assert rows[0]["p"] == pytest.approx(rows[1]["p"])


def test_overall_is_a_paired_t_on_the_means_over_groups(rng):
    scores = rng.normal(size=(2, 2, 6))  # groups, variants, seeds
    row = overall({"x": compared(*scores[0]), "y": compared(*scores[1])}).pairs[0].row
    gains = scores[:, 1] - scores[:, 0]
    assert [row["diff"], row["p"]] == pytest.approx(
        [gains.mean(), stats.ttest_1samp(gains.mean(0), 0).pvalue]
    )
    assert row["p_groups_differ"] == pytest.approx(stats.ttest_rel(*gains).pvalue)


def test_a_group_repeated_is_no_more_evidence_and_another_test_set_is(rng):
    def group(size):
        base = rng.normal(size=size) + rng.normal(0, 0.01, (3, size))
        return compared(base, base + rng.normal(size=size))

    one, other = group(2000), group(4700)
    variances = [answers.gains[0].row["example_variance"] for answers in (one, other)]
    assert overall({"x": one, "y": one}).pairs[0].row["p"] == pytest.approx(one.gains[0].row["p"])
    pooled = overall({"x": one, "y": other}).pairs[0].row
    assert pooled["example_variance"] == pytest.approx(sum(variances) / 4, rel=0.1)
    assert pooled["diff"] == pytest.approx((one.gains[0].row["diff"] + other.gains[0].row["diff"]) / 2)


@pytest.mark.parametrize("seeds", [1, 4])
def test_folds_get_nadeau_and_bengio_s_test_however_often_they_are_repeated(rng, seeds):
    base, other = rng.normal(size=(2, 5))
    row = compared([base] * seeds, [other] * seeds, by_fold=True).gains[0].row
    plain = stats.ttest_rel(other, base).statistic
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(plain) * np.sqrt((1 / 5) / (1 / 5 + 1 / 4)), 4))


def test_seeds_that_do_not_pair_up_get_welch_s_test(rng):
    base, other = rng.normal(size=7), rng.normal(1, 3, 4)
    sides = [variant("base", base, any_seeds=True), variant("other", other, 5, any_seeds=True)]
    row, welch = Answers(Questions(), sides, MAX).gains[0].row, stats.ttest_ind(other, base, equal_var=False)
    assert [row["p"], row["diff_low"], row["diff_high"]] == pytest.approx(
        [welch.pvalue, *welch.confidence_interval()]
    )
    assert (row["caveat"], row["diff"]) == ("unpaired seeds", pytest.approx(other.mean() - base.mean()))


@pytest.mark.parametrize("scorer", [simulated.auc, simulated.f1])
def test_a_scoring_function_s_noise_is_the_bootstrap_s(rng, scorer):
    labels = np.arange(450) < 150  # sorted by class
    predictions = labels + rng.normal(size=450)
    values = Score.of("", scorer, labels, predictions).by_block
    bootstrap = stats.bootstrap(
        [np.arange(450)],
        lambda rows: scorer(labels[rows], predictions[rows]),
        n_resamples=1000,
        method="basic",
        rng=rng,
    )
    assert values.mean() == pytest.approx(scorer(labels, predictions))
    assert stats.sem(values) == pytest.approx(bootstrap.standard_error, rel=0.15)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_the_front_is_what_nothing_dominates(points):
    beaten = [
        any(c <= cost and s >= score and (c, s) != (cost, score) for c, s in points) for cost, score in points
    ]
    assert (~on_front(*np.array(points).T)).tolist() == beaten


@pytest.mark.parametrize("name", simulated.STUDIES)
def test_false_findings_are_rare_and_a_planted_effect_is_found(name):
    """Few repeats, so the bound is where a true rate of 5% ends. `python -m benchmarks questions` has more."""
    study, effect = simulated.STUDIES[name]
    repeats = 10 if "tuned" in name else 30 if "added" in name else 100
    assert simulated.false_rate(study, repeats) * repeats <= stats.binom.ppf(0.995, repeats, 0.05)
    assert simulated.power(study, effect, max(repeats // 5, 2)) >= 0.5
