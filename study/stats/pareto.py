"""Which points no other beats on both cost and score."""

import numpy as np


def on_front(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Lower costs and higher scores are better. Points that tie on both are on the front together."""
    flags, best = np.zeros(len(costs), bool), None
    for point in np.lexsort((-scores, costs)):
        if (
            best is None
            or scores[point] > scores[best]
            or (costs[point], scores[point]) == (costs[best], scores[best])
        ):
            flags[point], best = True, point
    return flags
