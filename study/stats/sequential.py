"""Testing again as seeds are added, at levels that keep the error rate of a single test.

The error is spent by a function of Lan and DeMets's kind, and the level of each look follows from the joint
normal law of the running mean. A t test at those levels is Pocock's way to allow for an unknown variance.
"""

from dataclasses import dataclass
from functools import cache
from math import ceil, isnan, sqrt

import numpy as np
from scipy import optimize, special

from study.stats.inference import ALPHA, Estimate, critical, satterthwaite

GROWTH = 1.2  # of the seeds from one look to the next
SPENDING_POWER = 1.5  # after a share s of the seeds, a share s ** SPENDING_POWER of the error is spent
ERROR_RATES = np.geomspace(1e-7, 0.9, 20)  # levels are computed at these, and interpolated between them
NODES = 96  # of the quadrature
FUTILE = 0.22  # a chance of a verdict below which more seeds are not worth their cost


@dataclass(frozen=True)
class Looks:
    """The numbers of seeds at which a study tests. With one number, every level is the plain one."""

    counts: tuple[int, ...]

    @classmethod
    def between(cls, least: int, most: int) -> Looks:
        counts = [least]
        while counts[-1] < most:
            following = ceil(counts[-1] * GROWTH)
            counts.append(following if following * GROWTH**0.5 < most else most)
        return cls(tuple(counts))

    def level(self, seeds: int, error_rate: float) -> float:
        """The plain p-value that a test after so many seeds must stay below."""
        return _interpolate(error_rate, ERROR_RATES, self._levels(seeds))

    def adjust(self, seeds: int, p: float) -> float:
        """The lowest error rate at which this look rejects: a p-value, whatever the reason for stopping."""
        return min(_interpolate(p, self._levels(seeds), ERROR_RATES), 1.0)

    def is_futile(self, found: Estimate, seeds: int, tests: int, margin: float | None) -> bool:
        """Whether the last look is unlikely to give a verdict, averaged over the effects that fit so far."""
        most = self.counts[-1]
        if seeds >= most or found.error == 0:
            return True
        if isnan(found.seed_error):
            return False  # each search has had one seed, so what more seeds can do is unknown
        # From here on, amounts are in standard errors.
        mean, seed_error = abs(found.mean) / found.error, found.seed_error / found.error
        drift = max(seed_error * sqrt(found.repeats * (1 / seeds - 1 / most)), 1e-9)
        terms = [
            (seed_error**2 * (seeds / most if isnan(found.search_error) else 1), most - 1),
            ((found.search_error / found.error) ** 2, found.repeats - 1),
            ((found.example_error / found.error) ** 2, found.examples - 1),
        ]
        terms = [term for term in terms if not isnan(term[0])]
        final_error, freedom = sqrt(sum(variance for variance, _ in terms)), satterthwaite(terms)

        def chance_within(bound: float) -> float:
            ends = special.stdtr(seeds - 1, [(-bound - mean) / drift, (bound - mean) / drift])
            return max(float(ends[1] - ends[0]), 0)

        chance = 1 - chance_within(final_error * critical(freedom, self.level(most, ALPHA / tests)))
        if margin is not None:
            half_width = final_error * critical(freedom, self.level(most, ALPHA))
            chance += chance_within(margin / found.error - half_width)
        return chance < FUTILE

    def _levels(self, seeds: int) -> np.ndarray:
        look = min(int(np.searchsorted(self.counts, seeds)), len(self.counts) - 1)
        return _level_table(self.counts)[:, look]


def _interpolate(value: float, known: np.ndarray, wanted: np.ndarray) -> float:
    """The two are nearly proportional, so their ratio is what is interpolated."""
    return value * float(np.interp(np.log(max(value, known[0])), np.log(known), wanted / known))


@cache
def _level_table(counts: tuple[int, ...]) -> np.ndarray:
    """(error rates, looks)"""
    if len(counts) == 1:
        return ERROR_RATES[:, None]
    shares = np.array(counts) / counts[-1]
    return np.array([levels(shares, rate * shares**SPENDING_POWER) for rate in ERROR_RATES])


def levels(shares: np.ndarray, spent: np.ndarray) -> np.ndarray:
    """Two-sided levels for looks at these shares of the seeds, with `spent` as the error up to each."""
    nodes, weights = special.roots_legendre(NODES)
    # The running sum is a Brownian motion. `masses` is its law on `sums`, over the paths not yet stopped.
    sums, masses, found = np.zeros(1), np.ones(1), []
    for share, step, error in zip(
        shares, np.sqrt(np.diff(shares, prepend=0)), np.diff(spent, prepend=0), strict=True
    ):
        bound = optimize.brentq(_excess_error, 0, 10, args=(sums, masses, step, error))
        found.append(2 * special.ndtr(-bound / np.sqrt(share)))
        densities = np.exp(-(((bound * nodes[:, None] - sums) / step) ** 2) / 2) / (step * np.sqrt(2 * np.pi))
        sums, masses = bound * nodes, bound * weights * (densities @ masses)
    return np.array(found)


def _excess_error(bound: float, sums: np.ndarray, masses: np.ndarray, step: float, error: float) -> float:
    return float(2 * masses @ special.ndtr((sums - bound) / step)) - error
