from collections import defaultdict
from itertools import permutations

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from study.qa.tasks.metrics import SelectionMetrics, best_threshold, pseudo_values, ranking
from study.qa.tasks.selection import with_ties_restored

candidates = st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=6)


def trec_eval(scores, labels):
    evaluator = pytrec_eval.RelevanceEvaluator(
        {"q": {str(i): int(label) for i, label in enumerate(labels)}}, {"map", "recip_rank", "P.1"}
    )
    result = evaluator.evaluate({"q": {str(i): float(score) for i, score in enumerate(scores)}})["q"]
    return result["map"], result["recip_rank"], result["P_1"]


@given(st.lists(st.tuples(st.integers(-99, 99), st.booleans()), min_size=1, unique_by=lambda pair: pair[0]))
def test_equal_to_trec_eval_without_ties(pairs):
    scores, labels = zip(*pairs, strict=True)
    assert ranking(scores, labels) == pytest.approx(trec_eval(scores, labels))


@given(candidates)
def test_ties_get_the_mean_over_every_way_to_break_them(pairs):
    scores, labels = zip(*pairs, strict=True)
    broken = [trec_eval(10 * np.array(scores) + order, labels) for order in permutations(range(len(pairs)))]
    assert ranking(scores, labels) == pytest.approx(np.mean(broken, 0))


@pytest.mark.parametrize("place", range(4))
def test_a_constant_scorer_gets_chance_in_any_file_order(place):
    chance = (1 + 1 / 2 + 1 / 3 + 1 / 4) / 4
    assert ranking([0] * 4, [i == place for i in range(4)]) == pytest.approx((chance, chance, 1 / 4))


def test_the_wikiqa_authors_cnn_run(real_data):
    def table(name):
        return [line.split() for line in (real_data / "wikiqa" / name).read_text().splitlines()]

    scores = {(row[0], row[2]): float(row[4]) for row in table("WikiQA.CNN.test.rank")}
    questions = defaultdict(list)
    for question, _, candidate, label in table("WikiQA-test-filtered.ref"):
        questions[question].append((scores[question, candidate], label == "1"))
    means = np.mean([ranking(*zip(*pairs, strict=True)) for pairs in questions.values()], 0)
    assert (len(questions), *means[:2].round(4)) == (237, 0.6190, 0.6281)


def f1(called, labels):
    return 2 * (called & labels).sum() / max(called.sum() + labels.sum(), 1)


@given(candidates)
def test_no_threshold_has_a_higher_f1(pairs):
    scores, labels = map(np.array, zip(*pairs, strict=True))
    assert f1(scores >= best_threshold(scores, labels), labels) == max(
        f1(scores >= t, labels) for t in scores
    )


def test_classification_uses_the_dev_threshold_and_pools_the_questions():
    metrics = SelectionMetrics(classify=True)
    metrics("dev", np.array([4.0, 2.0]), np.array([True, False]), np.array([0, 2]))
    scores, labels = np.array([5, 3.5, 1, 2.9, 6, 0, 7.0]), np.array([1, 0, 0, 1, 1, 0, 0], bool)
    values = metrics("test", scores, labels, np.array([0, 3, 5, 7]))
    expected = {"accuracy": 4 / 7, "precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7}
    assert {name: np.mean(values[name]) for name in expected} == pytest.approx(expected)


def test_pseudo_values_have_the_spread_of_a_bootstrap():
    rng = np.random.default_rng(0)
    below = rng.integers(0, 9, 300)
    above = rng.binomial(below, rng.random(300))
    draws = rng.integers(300, size=(3000, 300))
    bootstrap = (above[draws].sum(1) / below[draws].sum(1)).std()
    assert np.std(pseudo_values(above, below), ddof=1) / 300**0.5 == pytest.approx(bootstrap, rel=0.05)


def test_a_nan_score_is_not_a_ranking():
    values = SelectionMetrics(classify=True)(
        "dev", np.array([np.nan, 1]), np.array([True, False]), np.array([0, 2])
    )
    assert len(values) == 7
    assert np.isnan(list(values.values())).all()


def test_scores_that_differ_by_rounding_tie_within_a_question_only():
    near = np.nextafter(np.float32(1), 2)
    scores = np.array([near, 2, 1, 1.001, near, np.nan], np.float32)
    tied = with_ties_restored(scores, np.array([0, 0, 0, 0, 1, 1]))
    np.testing.assert_array_equal(tied, np.array([1, 2, 1, 1.001, near, np.nan], np.float32))
