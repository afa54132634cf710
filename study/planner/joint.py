"""The `joint` sampler: one model of all variants' trials, and expected improvement for each variant.

It works on places: each setting's position in its range, from 0 to 1. Higher scores are better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from study.planner import gaussian_process
from study.planner.gaussian_process import Inputs, Kernel, Posterior

BLIND_TRIALS = 3  # of each variant: one near its own settings, then random ones
NEAR = 0.3  # the standard deviation of a step away from a place
PULL = 2.0  # toward the variant's own settings; it fades as 1 / trials, as in πBO
BOLDNESS = 1.5  # widens the model's doubt, which a fit to few trials understates
RANDOM_CANDIDATES, LOCAL_CANDIDATES = 100, 200
MOVED_SHARE = 0.4  # of the settings, in a local candidate
MOST_MODELLED = 200  # trials; it bounds the cost of a proposal


class Observation(NamedTuple):
    variant: int
    places: np.ndarray
    score: float | None  # None while it trains, and -inf if it failed or diverged


@dataclass(frozen=True)
class Region:
    """The part of the group's settings that one variant searches. Each array has an entry per setting."""

    own: np.ndarray  # the places of the variant's own settings
    is_searched: np.ndarray  # the others stay at `own`
    levels: np.ndarray  # how many values a setting has, or 0 for a continuum

    def snap(self, places: np.ndarray) -> np.ndarray:
        places, levels = np.clip(places, 0, 1), np.maximum(self.levels, 1)
        centres = (np.minimum(np.floor(places * levels), levels - 1) + 0.5) / levels
        return np.where(self.is_searched, np.where(self.levels > 0, centres, places), self.own)


class JointModel:
    def __init__(self, regions: Sequence[Region], ordered: np.ndarray) -> None:
        self.regions, self.ordered = regions, ordered
        self._kernel: Kernel | None = None
        self._refit_at = 0.0

    def candidates(self, variant: int, seen: Sequence[Observation], rng: np.random.Generator) -> np.ndarray:
        """Places for the variant's next trial, the most promising first: (candidates, settings)."""
        region = self.regions[variant]
        tried = sum(each.variant == variant for each in seen)
        done = [each for each in seen if each.score is not None]
        anywhere = rng.random((RANDOM_CANDIDATES, len(self.ordered)))
        if not tried:
            nearby = self._step(np.broadcast_to(region.own, anywhere.shape), rng)
            return region.snap(1 - abs(1 - abs(nearby)))  # reflected, so that no end of a range is favoured
        if tried < BLIND_TRIALS or len({each.score for each in done}) < 2:
            return region.snap(anywhere)

        pending = [each for each in seen if each.score is None and each.variant == variant]
        posterior, scores = self._posterior(variant, done, pending[-MOST_MODELLED:], rng)
        own_trials = np.flatnonzero(posterior.inputs.variants == variant)
        own_best = own_trials[np.argsort(-posterior.means[own_trials])[:2]]
        leaders = np.concatenate([np.argsort(-scores)[:4], own_best])
        parents = posterior.inputs.places[rng.choice(leaders, LOCAL_CANDIDATES)]
        local = np.where(rng.random(parents.shape) < MOVED_SHARE, self._step(parents, rng), parents)
        places = region.snap(np.concatenate([anywhere, local]))

        means, doubts = posterior.predict(Inputs(places, np.full(len(places), variant)))
        promise = _log_improvement(means - posterior.means[own_best[0]], BOLDNESS * doubts)
        distances = gaussian_process.squared_gaps(places, region.own[None], self.ordered)[:, 0]
        promise -= PULL / tried * distances[:, region.is_searched].mean(1) / (2 * NEAR**2)
        return places[np.argsort(-promise)]

    def _posterior(
        self, variant: int, done: list[Observation], pending: list[Observation], rng: np.random.Generator
    ) -> tuple[Posterior, np.ndarray]:
        scores = _normal_ranks(np.array([each.score for each in done]))
        kept = _most_useful(scores, np.array([each.variant == variant for each in done]), rng)
        modelled = [done[index] for index in kept]
        if self._kernel is None or len(done) >= self._refit_at:
            self._kernel = gaussian_process.fit(
                _inputs(modelled), scores[kept], self.ordered, len(self.regions)
            )
            self._refit_at = 1.2 * len(done)
        return Posterior(self._kernel, _inputs(modelled + pending), scores[kept]), scores[kept]

    def _step(self, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A normal step along ordered settings. Half of the other choices are drawn anew."""
        redrawn = np.where(rng.random(places.shape) < 0.5, rng.random(places.shape), places)
        return np.where(self.ordered, rng.normal(places, NEAR), redrawn)


def _inputs(observations: Sequence[Observation]) -> Inputs:
    return Inputs(
        np.array([each.places for each in observations]), np.array([each.variant for each in observations])
    )


def _normal_ranks(scores: np.ndarray) -> np.ndarray:
    """Only the order counts, so neither the metric's scale nor a diverged trial can distort the model."""
    ordered = np.sort(scores)
    middles = (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2
    return special.ndtri(middles / len(scores))


def _most_useful(scores: np.ndarray, is_own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which trials to model: the variant's best, everyone's best, more of its own, then any."""
    best_first, shuffled = np.argsort(-scores), rng.permutation(len(scores))
    quarter = MOST_MODELLED // 4
    wanted = [
        best_first[is_own[best_first]][:quarter],
        best_first[:quarter],
        shuffled[is_own[shuffled]][:quarter],
        shuffled,
    ]
    return np.array(list(dict.fromkeys(np.concatenate(wanted).tolist()))[:MOST_MODELLED])


def _log_improvement(leads: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """The logarithm of the expected improvement, from each mean's lead over the best trial."""
    z = leads / doubts
    expected = doubts * (z * special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
    return np.log(np.maximum(expected, 1e-300))
