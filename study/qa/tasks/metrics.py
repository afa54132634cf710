"""Answer selection metrics, one value per question.

A ranking metric is its expected value over the orders of tied scores, so no file order can help a model.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from study.support import jackknife

RANKING = ("map", "mrr", "p_at_1")
CLASSIFICATION = ("accuracy", "precision", "recall", "f1")
Values = dict[str, list[float]]  # by metric, then by question


def ranking(scores: Sequence[float], labels: Sequence[bool]) -> tuple[float, float, float]:
    """One question's average precision, reciprocal rank and precision at 1; all 0 with no right answer."""
    precisions = reciprocal = first = 0.0
    above = found = 0  # candidates, and right ones, in the ties already passed
    for _, tie in groupby(sorted(zip(scores, labels, strict=True), reverse=True), itemgetter(0)):
        tied = [label for _, label in tie]
        size, right = len(tied), sum(tied)
        none_yet = float(not found)  # the chance that no earlier place holds a right answer
        for place in range(size if right else 0):
            rank = above + place + 1
            precisions += right / size * (found + 1 + place * (right - 1) / max(size - 1, 1)) / rank
            hit = none_yet * right / (size - place)
            reciprocal += hit / rank
            none_yet -= hit
        if not above:
            first = right / size
        above, found = above + size, found + right
    return precisions / max(found, 1), reciprocal, first


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """The lowest score to call right, for the highest F1."""
    order = np.argsort(-scores)
    ranked = scores[order].astype(float)
    f1 = 2 * labels[order].cumsum() / (np.arange(1, len(order) + 1) + labels.sum())
    following = np.append(ranked[1:], ranked[-1] - 1)
    cut = np.where(ranked > following, f1, -1).argmax()  # a threshold cannot fall between equal scores
    return float(ranked[cut] + following[cut]) / 2


def pseudo_values(above: np.ndarray, below: np.ndarray) -> list[float]:
    """Jackknife values for a ratio of sums: their mean is the ratio, their spread its sampling error."""
    left_out = (above.sum() - above) / np.maximum(below.sum() - below, 1)
    ratio = above.sum() / max(below.sum(), 1)
    return jackknife.pseudo_values(ratio, left_out).tolist()


def classification(called: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> Values:
    correct, hits, calls, right = (
        np.add.reduceat(flags.astype(int), offsets[:-1])
        for flags in (called == labels, called & labels, called, labels)
    )
    ratios = [(correct, np.diff(offsets)), (hits, calls), (hits, right), (2 * hits, calls + right)]
    return {name: pseudo_values(*ratio) for name, ratio in zip(CLASSIFICATION, ratios, strict=True)}


class SelectionMetrics:
    """Turns a split's scores into metrics. The threshold of the last dev scores serves the test split."""

    def __init__(self, classify: bool) -> None:
        self.names = RANKING + CLASSIFICATION if classify else RANKING
        self.classify = classify
        self.threshold: float | None = None

    def __call__(self, split: str, scores: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> Values:
        """Question i has the candidates from `offsets[i]` to `offsets[i + 1]`."""
        if not np.isfinite(scores).all():
            return {name: [np.nan] * (len(offsets) - 1) for name in self.names}
        rows = [ranking(scores[a:b].tolist(), labels[a:b].tolist()) for a, b in pairwise(offsets)]
        values = {name: [row[column] for row in rows] for column, name in enumerate(RANKING)}
        if self.classify and split == "dev":
            self.threshold = best_threshold(scores, labels)
        if self.threshold is not None:
            values |= classification(scores >= np.float64(self.threshold), labels, offsets)
        return values
