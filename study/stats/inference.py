"""A t test that counts the noise of seeds and of examples, and Holm's correction."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np
from scipy import special

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A mean difference, with the two terms of its variance."""

    mean: float
    seed_variance: float
    example_variance: float  # NaN without per-example values
    freedom: float
    examples: int

    @property
    def error(self) -> float:
        return sqrt(np.nansum([self.seed_variance, self.example_variance]))

    @property
    def p(self) -> float:
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * special.stdtr(self.freedom, -abs(self.mean) / self.error))

    @property
    def interval(self) -> tuple[float, float]:
        half = self.error * float(special.stdtrit(self.freedom, 1 - ALPHA / 2))
        return self.mean - half, self.mean + half

    def detectable(self, alpha: float) -> float:
        return self.error * _noncentrality(self.freedom, alpha)

    def detectable_floor(self, alpha: float) -> float:
        """The smallest effect that endless seeds could detect: the examples are a sample too."""
        return (
            sqrt(self.example_variance) * _noncentrality(self.examples - 1, alpha)
            if self.examples > 1
            else nan
        )


def estimate(differences: np.ndarray) -> Estimate:
    """From a seeds × examples matrix with two rows or more. With one column, it is a t over seeds."""
    seeds, examples = differences.shape
    mean, by_seed, by_example = float(differences.mean()), differences.mean(1), differences.mean(0)
    seed_term = float(by_seed.var(ddof=1)) / seeds
    if examples == 1:
        return Estimate(mean, seed_term, nan, seeds - 1, examples)

    residual_freedom = (seeds - 1) * (examples - 1)
    residuals = differences - by_seed[:, None] - by_example + mean
    residual_term = float(np.square(residuals).sum()) / residual_freedom / differences.size
    example_term = float(by_example.var(ddof=1)) / examples
    if example_term <= residual_term:
        return Estimate(mean, seed_term, 0.0, seeds - 1, examples)

    # Satterthwaite's formula, on shares of the total so that the metric's scale cannot overflow it.
    shares = np.array([seed_term, example_term, residual_term]) / (seed_term + example_term - residual_term)
    freedom = 1 / float((shares**2 / [seeds - 1, examples - 1, residual_freedom]).sum())
    return Estimate(mean, seed_term, example_term - residual_term, max(freedom, 1.0), examples)


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def _noncentrality(freedom: float, alpha: float) -> float:
    """How many standard errors a true effect needs for a two-sided test to find it with POWER."""
    return float(special.nctdtrinc(freedom, 1 - POWER, special.stdtrit(freedom, 1 - alpha / 2)))
