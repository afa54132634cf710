"""How pool search grows with ten times WikiQA. An exact search compares every pair of sentences."""

import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tasks import WIKIQA, prepared
from benchmarks.timing import Row, cpu_seconds, duration, growth, megabytes
from study.qa.encoders.pools import PoolSearch, find_pools
from study.qa.encoders.tokens import Tokens

TIMES = 10
QUICK_LIMIT = {"data.limit": 20}
SEARCH = PoolSearch("l2", own_candidates=False, l_q=10, l_a=50).widened()


def enlarged(tokens: Tokens) -> Tokens:
    """Each question many times over. Each copy shifts its words through the vocabulary, so that none ties."""
    rows = np.arange(len(tokens.splits)).repeat(TIMES)
    answers, owner = tokens.answers_of(rows)
    shifts = np.arange(len(rows)) % TIMES

    def reworded(sentences: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        words = (sentences - 1 + shifts[:, None]) % (len(tokens.table) - 1) + 1
        return np.pad(words * (sentences > 0), ((0, 1), (0, 0))).astype(sentences.dtype)

    return replace(
        tokens,
        questions=reworded(tokens.questions[rows], shifts),
        answers=reworded(tokens.answers[answers], shifts[owner]),
        question_lengths=tokens.question_lengths[rows],
        answer_lengths=tokens.answer_lengths[answers],
        offsets=np.append(0, np.bincount(owner).cumsum()),
        labels=tokens.labels[answers],
        categories=tokens.categories[rows],
        splits=tokens.splits[rows],
    )


def cost(tokens: Tokens) -> tuple[float, int]:
    """CPU seconds, and the most bytes that the search held."""
    tracemalloc.start()
    seconds = cpu_seconds(lambda: find_pools(tokens, np.arange(len(tokens.splits)), SEARCH))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    tokens = Tokens.load(prepared(scratch, WIKIQA, QUICK_LIMIT if quick else {})[1].inputs["tokens"])
    small, large = cost(tokens), cost(enlarged(tokens))
    work = f"Pools of {TIMES * len(tokens.labels):,} answers beside {len(tokens.labels):,}"
    yield growth(f"{work}: CPU time", large[0], small[0], TIMES**2, duration, "An exact search is quadratic")
    yield growth(f"{work}: peak memory", large[1], small[1], TIMES, megabytes)
