"""Lets a metric that is no mean over examples be tested as if it were one."""

import numpy as np


def pseudo_values(score: float, left_out: np.ndarray) -> np.ndarray:
    """Values whose mean is the score, and whose standard error is the jackknife's.

    `left_out` has the score without each example, or without each block of examples.
    """
    return score + (len(left_out) - 1) * (left_out.mean() - left_out)
