"""One variant against the baseline: which runs pair up, and whether they can carry a test."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import nan

import numpy as np
from scipy import special

from study.stats.inference import Estimate, by_search, estimate, lines_up, unpaired_estimate

ROUNDING = 1e-12  # scores that agree to this share of their size are identical

Searches = Mapping[int, int]  # by seed, the search whose winner it trained


class Caveat(StrEnum):
    """Why a comparison has no test, or not the usual one."""

    NONE = ""
    FEW_SEEDS = "few seeds"
    ONE_SEARCH = "one search"
    SAME_SCORES = "same scores"
    UNORDERED = "unordered examples"
    UNPAIRED = "unpaired seeds"
    DIVERGED = "diverged"
    BASELINE_DIVERGED = "baseline diverged"


@dataclass(frozen=True)
class VariantScores:
    """One variant's scores."""

    name: str
    scores: Mapping[int, np.ndarray]  # by finished seed: one number, or one per example
    reference: bool = False  # untrained: its one entry stands for every seed
    examples: str = ""  # names the example set; variants with different sets are compared by their seed means
    diverged: Collection[int] = ()  # seeds
    planned: int = 0  # the seeds that it was given, where some have no score
    known_order: bool = False  # whether its examples are known to be in the same order in every run
    by_fold: bool = False  # a seed has one value for each fold, in place of each example
    any_seeds: bool = False  # its runs were made elsewhere, so their seeds need not be another variant's
    # For a blend of variants:
    is_shuffled: bool = False  # some part's examples are in another order in every run
    diverged_parts: int = 0  # runs
    pooled_error: tuple[float, int] | None = None  # see `estimate`

    @cached_property
    def finished(self) -> dict[int, np.ndarray]:
        scores = {seed: np.asarray(values, dtype=float).ravel() for seed, values in self.scores.items()}
        return {seed: values for seed, values in scores.items() if values.size and np.isfinite(values).all()}

    @property
    def seeds_given(self) -> int:
        return self.planned or len({*self.scores, *self.diverged})


Pair = tuple[VariantScores, VariantScores]  # a variant, and what it is compared with


@dataclass(frozen=True)
class Comparison:
    pairs: int = 0
    diff: float = nan
    score: float = nan  # the variant's mean on the paired seeds
    estimate: Estimate | None = None
    caveat: Caveat = Caveat.FEW_SEEDS


@dataclass(frozen=True)
class Stability:
    """On how many seeds, or searches, only one side diverged."""

    variant_lost: int
    baseline_lost: int

    @property
    def lead(self) -> int:
        """1 if the variant is the steadier, -1 if the baseline is, and else 0."""
        return int(np.sign(self.baseline_lost - self.variant_lost))

    @property
    def p(self) -> float:
        """McNemar's exact test."""
        fewer, total = min(self.variant_lost, self.baseline_lost), self.variant_lost + self.baseline_lost
        return min(2 * float(special.bdtr(fewer, total, 0.5)), 1.0)


def mean_over(values: Mapping[int, float], searches: Searches | None) -> float:
    """The mean over seeds, in which every search weighs the same."""
    if not values:
        return nan
    array = np.array(list(values.values()))
    return float(np.mean(by_search(array, [searches[seed] for seed in values]) if searches else array))


def compare(variant: VariantScores, baseline: VariantScores, searches: Searches | None) -> Comparison:
    own, base = variant.finished, baseline.finished
    if variant.reference and own:
        own = dict.fromkeys(base, next(iter(own.values())))
    seeds = sorted(own.keys() & base.keys())
    if variant.any_seeds and 2 * len(seeds) <= max(len(own), len(base)):
        return _unpaired(own, base)
    if not seeds:
        return Comparison()
    sides = [side[seed] for side in (own, base) for seed in seeds]
    if variant.examples != baseline.examples or len({len(values) for values in sides}) > 1:
        sides = [values.mean(keepdims=True) for values in sides]
    ours, theirs = np.split(np.stack(sides), 2)  # each (seeds, examples)
    differences = np.where(_are_same(ours, theirs), 0, ours - theirs)
    diff, score = (mean_over(dict(zip(seeds, m.mean(1), strict=True)), searches) for m in (differences, ours))

    labels = [searches[seed] for seed in seeds] if searches else None
    if len(seeds) < 2 and not variant.by_fold:
        return Comparison(len(seeds), diff, score, None, Caveat.FEW_SEEDS)
    if labels and len(set(labels)) < 2:
        if not variant.reference:
            return Comparison(len(seeds), diff, score, None, Caveat.ONE_SEARCH)
        labels = None  # a reference has no tuning that could be unfair to it
    is_ordered = baseline.known_order or (lines_up(ours) and lines_up(theirs))
    is_ordered &= not (variant.is_shuffled or baseline.is_shuffled)
    ignores_seed = _are_same(ours, ours[0]).all() and _are_same(theirs, theirs[0]).all()
    has_one_value = _are_same(ours, ours[0, 0]).all() if variant.by_fold else ours.shape[1] == 1
    if ignores_seed and has_one_value and differences.any():
        return Comparison(len(seeds), diff, score, None, Caveat.SAME_SCORES)
    caveat = Caveat.NONE if is_ordered else Caveat.UNORDERED
    found = estimate(differences, labels, is_ordered, variant.by_fold, variant.pooled_error)
    return Comparison(len(seeds), diff, score, found, caveat)


def _unpaired(own: Mapping[int, np.ndarray], base: Mapping[int, np.ndarray]) -> Comparison:
    ours, theirs = (np.array([values.mean() for values in side.values()]) for side in (own, base))
    if min(len(ours), len(theirs)) < 2:
        return Comparison()
    if _are_same(ours, ours[0]).all() and _are_same(theirs, theirs[0]).all():
        return Comparison(caveat=Caveat.SAME_SCORES)
    return Comparison(estimate=unpaired_estimate(ours, theirs), caveat=Caveat.UNPAIRED)


def steadier(variant: VariantScores, baseline: VariantScores) -> int:
    """1 if less of the variant diverged, and -1 if less of the baseline, where seeds cannot match such runs up."""
    shares = [len(side.diverged) / max(side.seeds_given, 1) for side in (variant, baseline)]
    ours, theirs = shares if variant.any_seeds else (variant.diverged_parts, baseline.diverged_parts)
    return int(np.sign(theirs - ours))


def stability(variant: VariantScores, baseline: VariantScores, searches: Searches | None) -> Stability:
    """The seeds of one search share its settings, so they count once."""
    balance: dict[int, int] = {}
    for loser, other, change in ((variant, baseline, -1), (baseline, variant, 1)):
        for seed in other.finished.keys() & loser.diverged:
            repeat = searches[seed] if searches else seed
            balance[repeat] = balance.get(repeat, 0) + change
    return Stability(sum(net < 0 for net in balance.values()), sum(net > 0 for net in balance.values()))


def _are_same(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return abs(ours - theirs) <= ROUNDING * abs(theirs)
