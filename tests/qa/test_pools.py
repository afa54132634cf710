import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from study.qa.data import Question
from study.qa.encoders import pools
from study.qa.encoders.pools import PoolSearch, find_pools
from study.qa.encoders.static import RandomVectors
from study.qa.encoders.tokens import tokenize


@pytest.fixture(scope="module")
def tokens():
    rng = np.random.default_rng(0)

    def sentence():
        return " ".join(f"w{word}" for word in rng.integers(200, size=rng.integers(3, 9)))

    def question():
        size = rng.integers(1, 5)
        candidates = tuple(sentence() for _ in range(size))
        return Question("", sentence(), str(rng.integers(3)), candidates, (True,) * size)

    splits = {
        name: [question() for _ in range(size)] for name, size in (("train", 12), ("dev", 5), ("test", 4))
    }
    return tokenize(splits, RandomVectors("random", dim=8), 6, 7)


def one_by_one(tokens, sentences, owners, aggregate, p, size, own):
    formula = {
        "l2": lambda X: np.linalg.norm(X, axis=0),
        "mean": lambda X: X.mean(0),
        "bilinear": lambda X: X.T @ X @ p,
    }
    vectors = [formula[aggregate](tokens.table[ids[ids > 0]].astype(float)) for ids in sentences[:-1]]
    vectors = [vector / np.linalg.norm(vector) for vector in vectors]
    found = []
    for row, owner in enumerate(owners):
        ranked = sorted(
            (tokens.categories[other] != tokens.categories[owner], -vectors[row] @ vectors[column], column)
            for column, other in enumerate(owners)
            if (own and column != row if other == owner else tokens.splits[other] == "train")
        )
        found.append(([column for *_, column in ranked] + [-1] * size)[:size])
    return found


@pytest.mark.parametrize("aggregate", ["l2", "mean", "bilinear"])
@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("size", "cells"), [(3, 100), (64, 10**6), (12, 1)])
@pytest.mark.parametrize("categories", [False, True])
def test_pools_equal_a_search_one_by_one(tokens, monkeypatch, aggregate, own, size, cells, categories):
    monkeypatch.setattr(pools, "CELLS", cells)
    tokens = replace(tokens, categories=tokens.categories * categories)
    p1, p2 = np.random.default_rng(1).normal(size=(2, 8)).astype(np.float32)
    rows = np.arange(21)
    questions, answers = find_pools(tokens, rows, PoolSearch(aggregate, own, size, size), p1, p2)
    owners = np.repeat(rows, np.diff(tokens.offsets))
    assert questions.tolist() == one_by_one(tokens, tokens.questions, rows, aggregate, p1, size, False)
    assert answers.tolist() == one_by_one(tokens, tokens.answers, owners, aggregate, p2, size, own)


def test_many_new_questions_are_not_compared_with_each_other_at_once():
    questions = [Question("", f"q{n}", "", (f"a{n}",), (True,)) for n in range(12_000)]
    tokens = tokenize({"train": questions[:50], "test": questions[50:]}, RandomVectors("random", dim=8), 1, 1)
    tracemalloc.start()
    find_pools(tokens, tokens.rows("test"), PoolSearch("l2", False, 4, 4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # all pairs would take 1.7 GB


def test_rarity_counts_training_answers_only():
    train = [Question("", "a", "", ("a a b", "a c", "a"), (True, False, False))]
    dev = [Question("", "d", "", ("d b", " "), (True, False))]
    tokens = tokenize({"train": train, "dev": dev}, RandomVectors("random"), 4, 4)
    rarity = dict(zip(tokens.vocabulary(), tokens.rarity, strict=True))
    assert [rarity[word] for word in "abd"] == pytest.approx([0, 0.5, 1])
    assert tokens.answers[4, 0] > 0  # a blank text still has a token
