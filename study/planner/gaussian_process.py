"""A Gaussian process over the trials of several variants.

A variant's score is `loading × shared(x) + amplitude × own(x) + offset + noise`. Both functions have Matérn
5/2 kernels with a length for each setting. The lengths of `own` are separate, so a variant that differs from
the rest in one setting still learns the other settings from them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

OTHER_CHOICE = 0.25  # the squared distance between two choices that have no order
MEAN_VARIANCE, OFFSET_VARIANCE, JITTER = 1.0, 0.25, 1e-4
FIT_STEPS = 12


class Inputs(NamedTuple):
    places: np.ndarray  # (trials, settings), each from 0 to 1
    variants: np.ndarray  # (trials,), numbered from 0


@dataclass(frozen=True)
class Kernel:
    ordered: np.ndarray  # (settings,), false for choices that have no order
    shared_weights: np.ndarray  # (settings,), 1 / length²
    own_weights: np.ndarray  # (settings,)
    loadings: np.ndarray  # (variants,)
    own_variances: np.ndarray  # (variants,)
    noise: float

    @classmethod
    def at(cls, deviations: np.ndarray, ordered: np.ndarray, variants: int) -> Kernel:
        """The kernel whose parameters lie so many standard deviations from their priors' centres."""
        centres, spreads = _prior(len(ordered), variants)
        ends = np.cumsum([len(ordered), len(ordered), variants, variants])
        lengths, own_lengths, loadings, amplitudes, [noise] = np.split(centres + spreads * deviations, ends)
        weights, own_weights = np.exp(-2 * lengths), np.exp(-2 * own_lengths)
        return cls(ordered, weights, own_weights, loadings, np.exp(2 * amplitudes), np.exp(2 * noise))

    def between(self, rows: Inputs, columns: Inputs) -> np.ndarray:
        gaps = squared_gaps(rows.places, columns.places, self.ordered)
        shared, _ = _matern(gaps @ self.shared_weights)
        own, _ = _matern(gaps @ self.own_weights)
        return self.combine(shared, own, rows.variants, columns.variants)

    def combine(
        self, shared: np.ndarray, own: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        within_variant = self.own_variances[columns] * own + OFFSET_VARIANCE
        return (
            np.outer(self.loadings[rows], self.loadings[columns]) * shared
            + np.where(rows[:, None] == columns, within_variant, 0)
            + MEAN_VARIANCE
        )

    def variance(self, variants: np.ndarray) -> np.ndarray:
        return self.loadings[variants] ** 2 + self.own_variances[variants] + OFFSET_VARIANCE + MEAN_VARIANCE

    def factor(self, covariance: np.ndarray) -> np.ndarray:
        """The lower Cholesky factor of a covariance with the noise added."""
        return linalg.cholesky(covariance + (self.noise + JITTER) * np.eye(len(covariance)), lower=True)


class Posterior:
    """The first inputs have `scores`. Any others still train: they lower the doubt and leave the mean."""

    def __init__(self, kernel: Kernel, inputs: Inputs, scores: np.ndarray) -> None:
        self.kernel, self.inputs, done = kernel, inputs, len(scores)
        covariance = kernel.between(inputs, inputs)
        self._factor = kernel.factor(covariance)
        self._weights = linalg.cho_solve((self._factor[:done, :done], True), scores)
        self.means = covariance[:, :done] @ self._weights  # at the inputs

    def predict(self, candidates: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations, without the noise."""
        covariance = self.kernel.between(self.inputs, candidates)  # (trials, candidates)
        explained = np.square(linalg.solve_triangular(self._factor, covariance, lower=True)).sum(0)
        variances = np.maximum(self.kernel.variance(candidates.variants) - explained, 1e-9)
        return self._weights @ covariance[: len(self._weights)], np.sqrt(variances)


def fit(inputs: Inputs, scores: np.ndarray, ordered: np.ndarray, variants: int) -> Kernel:
    """The most probable kernel for scores of about unit variance, as far as a few steps find it."""
    gaps = squared_gaps(inputs.places, inputs.places, ordered)
    result = optimize.minimize(
        misfit,
        np.zeros(2 * len(ordered) + 2 * variants + 1),
        args=(gaps, inputs.variants, scores, ordered, variants),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-5, 5),
        options={"maxiter": FIT_STEPS, "ftol": 1e-3},
    )
    return Kernel.at(result.x, ordered, variants)


def misfit(
    deviations: np.ndarray,
    gaps: np.ndarray,
    owners: np.ndarray,
    scores: np.ndarray,
    ordered: np.ndarray,
    variants: int,
) -> tuple[float, np.ndarray]:
    """The negative log posterior of a kernel, up to a constant, and its gradient."""
    kernel = Kernel.at(deviations, ordered, variants)
    shared, shared_slope = _matern(gaps @ kernel.shared_weights)
    own, own_slope = _matern(gaps @ kernel.own_weights)
    factor = kernel.factor(kernel.combine(shared, own, owners, owners))
    inverse = linalg.cho_solve((factor, True), np.eye(len(scores)))
    weights = inverse @ scores
    loss = scores @ weights / 2 + np.log(factor.diagonal()).sum() + deviations @ deviations / 2

    # For any parameter, d loss = sum(pull × d covariance) / 2.
    pull = inverse - np.outer(weights, weights)
    loadings = kernel.loadings[owners]
    own_pull = np.where(owners[:, None] == owners, pull * kernel.own_variances[owners], 0)
    gradient = np.concatenate(
        [
            np.tensordot(pull * np.outer(loadings, loadings) * shared_slope, gaps) * kernel.shared_weights,
            np.tensordot(own_pull * own_slope, gaps) * kernel.own_weights,
            np.bincount(owners, (pull * shared) @ loadings, variants),
            np.bincount(owners, (own_pull * own).sum(1), variants),
            [pull.trace() * kernel.noise],
        ]
    )
    return loss, gradient * _prior(len(ordered), variants)[1] + deviations


def _prior(settings: int, variants: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal priors, as centres and spreads. All but the loadings are on logarithms."""
    stretch = np.sqrt(settings / 5)  # distances grow with the number of settings
    parameters = [
        (settings, np.log(1.4 * stretch), 0.75),  # shared lengths
        (settings, np.log(1.0 * stretch), 0.75),  # own lengths
        (variants, 1.5, 0.4),  # loadings
        (variants, np.log(0.8), 0.8),  # own amplitudes
        (1, np.log(0.15), 0.7),  # noise
    ]
    counts, centres, spreads = zip(*parameters, strict=True)
    return np.repeat(centres, counts), np.repeat(spreads, counts)


def squared_gaps(rows: np.ndarray, columns: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Squared distances by setting: (rows, columns, settings)."""
    gaps = np.square(rows[:, None] - columns)
    gaps[..., ~ordered] = np.where(gaps[..., ~ordered] > 1e-12, OTHER_CHOICE, 0)
    return gaps


def _matern(squared_distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation, and minus its derivative by the squared distance."""
    scaled = np.sqrt(5 * squared_distances)
    decay = np.exp(-scaled)
    return (1 + scaled + scaled**2 / 3) * decay, 5 / 6 * (1 + scaled) * decay
