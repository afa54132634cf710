"""MMN's memory pools (§3.1.3): each sentence's nearest training sentences. No label is read."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from study.qa.encoders.tokens import Tokens

CELLS = 8_000_000  # the largest temporary array, whatever the size of the corpus
BLOCK = 2000  # the most rows at once, since a block is compared with itself too
POOL_STEP = 64
SAME_CATEGORY = np.float32(3)  # a bonus above 2, so that it outweighs any difference of cosines


class PoolSearch(NamedTuple):
    aggregate: str
    own_candidates: bool
    l_q: int
    l_a: int

    def widened(self) -> PoolSearch:
        """Fixed pools are found at a rounded size and then cut, so that trials with other sizes share them."""
        size = -(-max(self.l_q, self.l_a) // POOL_STEP) * POOL_STEP
        return self if self.aggregate == "bilinear" else self._replace(l_q=size, l_a=size)


def sentence_vectors(
    sentences: np.ndarray, table: np.ndarray, aggregate: str, p: np.ndarray | None
) -> np.ndarray:
    """Unit vectors by Eq. 3, by the mean, or by XᵀX p. Each is made of a sum over the sentence's words."""
    if aggregate == "bilinear":
        assert p is not None
        terms = table * (table @ p)[:, None]
    else:
        terms = table**2 if aggregate == "l2" else table
    vectors = np.zeros((len(sentences), table.shape[1]), np.float32)
    for words in sentences.T:
        vectors += terms[words]
    if aggregate == "l2":
        vectors = np.sqrt(vectors)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def nearest(
    vectors: np.ndarray, rows: np.ndarray, owners: np.ndarray, tokens: Tokens, size: int, own: bool
) -> np.ndarray:
    """For consecutive `rows`, the nearest sentences first, and -1 where there are too few."""
    training = int(np.searchsorted(owners, len(tokens.rows("train"))))
    categories = tokens.categories[owners]
    pools = np.full((len(rows), size), -1)
    step = min(max(CELLS // training, 1), BLOCK)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        first, last = np.searchsorted(owners, [owners[block[0]], owners[block[-1]] + 1])
        near = np.arange(first, last)  # the sentences of the block's questions
        beyond = near[near >= training]
        columns = np.append(np.arange(training), beyond)
        scores = vectors[block] @ vectors[:training].T
        if len(beyond):
            scores = np.hstack([scores, vectors[block] @ vectors[beyond].T])
        if categories.any():
            scores += np.where(categories[block, None] == categories[columns], SAME_CATEGORY, np.float32(0))
        same_question = owners[block, None] == owners[near]
        allowed = np.where(same_question, own & (block[:, None] != near), near < training)
        at = np.searchsorted(columns, first)
        scores[:, at : at + len(near)][~allowed] = -np.inf
        kept = min(size, len(columns))
        best = np.argpartition(scores, -kept, 1)[:, -kept:]
        best = np.take_along_axis(best, np.lexsort((best, -np.take_along_axis(scores, best, 1))), 1)
        pools[start : start + step, :kept] = np.where(
            np.take_along_axis(scores, best, 1) > -np.inf, columns[best], -1
        )
    return pools


@threadpool_limits.wrap(limits=1, user_api="blas")  # rounding follows the thread count, and decides near ties
def find_pools(
    tokens: Tokens,
    rows: np.ndarray,
    search: PoolSearch,
    p1: np.ndarray | None = None,
    p2: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The pools of these consecutive questions, and of their answers."""
    everything = np.arange(len(tokens.splits))
    questions = sentence_vectors(tokens.questions[:-1], tokens.table, search.aggregate, p1)
    answers = sentence_vectors(tokens.answers[:-1], tokens.table, search.aggregate, p2)
    answer_rows, owners = tokens.answers_of(rows)[0], tokens.answers_of(everything)[1]
    return (
        nearest(questions, rows, everything, tokens, search.l_q, own=False),
        nearest(answers, answer_rows, owners, tokens, search.l_a, own=search.own_candidates),
    )
