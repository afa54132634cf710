"""A t test that counts the noise of searches, seeds and examples, and Holm's correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, isnan, nan, sqrt

import numpy as np
from scipy import special

ALPHA = 0.05
POWER = 0.8
LEEWAY = 1.5  # from a few seeds, a contrast often looks this much noisier than the others by chance
LEAST_EXAMPLES_FOR_ORDER = 20  # with fewer, even examples in one order may not show it

Term = tuple[float, int]  # a part of a mean's variance, with its degrees of freedom


@dataclass(frozen=True)
class Estimate:
    """A mean difference, with the parts of its standard error. Their squares could overflow."""

    mean: float
    search_error: float  # NaN without searches
    seed_error: float  # NaN where each search has one seed, whose noise is then part of the search's
    example_error: float  # NaN without per-example values
    freedom: float
    repeats: int  # searches, or else seeds
    examples: int

    @property
    def error(self) -> float:
        parts = (self.search_error, self.seed_error, self.example_error)
        return hypot(*(part for part in parts if not isnan(part)))

    @property
    def p(self) -> float:
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * special.stdtr(self.freedom, -abs(self.mean) / self.error))

    def interval(self, alpha: float) -> tuple[float, float]:
        half = self.error * critical(self.freedom, alpha)
        return self.mean - half, self.mean + half

    def detectable(self, alpha: float) -> float:
        return self.error * _noncentrality(self.freedom, alpha)

    def detectable_floor(self, alpha: float) -> float:
        """The smallest effect that endless runs could detect: the examples are a sample too."""
        return self.example_error * _noncentrality(self.examples - 1, alpha) if self.examples > 1 else nan


def estimate(
    differences: np.ndarray,
    searches: Sequence[int] | None = None,
    is_ordered: bool = True,
    by_fold: bool = False,
    pooled_error: tuple[float, int] | None = None,
) -> Estimate:
    """From a seeds × examples matrix. With one column and no searches, it is a t over seeds.

    `searches` tells whose winner each seed trained. There must be two seeds, and two searches if any.
    Where a column is not one example throughout (`is_ordered`), the examples' term is an upper bound.
    With `by_fold` the columns are folds, and one seed is enough. `pooled_error` is the seeds' part of the
    standard error, with its degrees of freedom, as the other runs of a factorial design suggest it.
    """
    unit = float(abs(differences).max()) or 1.0
    scaled = differences / unit
    rows = scaled if searches is None else by_search(scaled, searches)
    repeats, examples = rows.shape

    run_terms = [(float(rows.mean(1).var(ddof=1)) / repeats, repeats - 1)] if repeats > 1 else []
    if pooled_error:
        run_terms = _steadied(run_terms[0], ((pooled_error[0] / unit) ** 2, pooled_error[1]))
    repeat_variance = sum(variance for variance, _ in run_terms)
    if by_fold:
        example_terms = _fold_terms(rows)
    elif is_ordered:
        example_terms = _example_terms(rows)
    else:
        example_terms = _example_bound(scaled)
    terms = [*run_terms, *example_terms]
    search_variance, seed_variance = nan, repeat_variance
    if searches is not None:
        allowance, seed_variance = _seed_noise(scaled.mean(1), searches)
        terms += allowance
        run_variance = repeat_variance + sum(variance for variance, _ in allowance)
        seed_variance = min(seed_variance, run_variance) if allowance else nan
        search_variance = run_variance - seed_variance if allowance else run_variance

    example_variance = sum(variance for variance, _ in example_terms) if examples > 1 else nan
    return Estimate(
        mean=unit * float(rows.mean()),
        search_error=unit * sqrt(search_variance),
        seed_error=unit * sqrt(seed_variance),
        example_error=unit * sqrt(example_variance),
        freedom=satterthwaite(terms),
        repeats=repeats,
        examples=examples,
    )


def unpaired_estimate(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """Welch's t, from two runs or more on each side."""
    unit = float(max(abs(ours).max(), abs(theirs).max())) or 1.0
    terms = [(float((side / unit).var(ddof=1)) / len(side), len(side) - 1) for side in (ours, theirs)]
    error = unit * sqrt(sum(variance for variance, _ in terms))
    mean = float(ours.mean() - theirs.mean())
    return Estimate(mean, nan, error, nan, satterthwaite(terms), min(len(ours), len(theirs)), 1)


def by_search(values: np.ndarray, searches: Sequence[int]) -> np.ndarray:
    """The mean over each search's seeds, so that every search weighs the same."""
    return np.array([values[np.equal(searches, search)].mean(0) for search in sorted(set(searches))])


def lines_up(scores: np.ndarray) -> bool:
    """Whether a seeds × examples matrix has each example in one column: some are hard for every seed."""
    seeds, examples = scores.shape
    if seeds < 2 or examples < LEAST_EXAMPLES_FOR_ORDER:
        return True
    scaled = scores / (abs(scores).max() or 1.0)
    residual, freedom = residual_term(scaled)
    if residual < 1e-24:
        return True
    ratio = scaled.mean(0).var(ddof=1) / examples / residual
    return bool(special.fdtrc(examples - 1, freedom, ratio) < 0.01)


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def critical(freedom: float, alpha: float) -> float:
    return float(-special.stdtrit(freedom, alpha / 2))


def _example_terms(rows: np.ndarray) -> list[Term]:
    """The two-way analysis of variance with crossed random effects. A negative estimate counts as none."""
    examples = rows.shape[1]
    if examples == 1:
        return []
    by_example = float(rows.mean(0).var(ddof=1)) / examples
    residual, freedom = residual_term(rows)
    return [(by_example, examples - 1), (-residual, freedom)] if by_example > residual else []


def _fold_terms(rows: np.ndarray) -> list[Term]:
    """Nadeau and Bengio's correction: folds share most of their training data, so their errors are correlated.

    The variance within a seed's folds counts 1 / (folds − 1) times on top of the usual terms, however many
    seeds there are. It is split into what all seeds share and the rest, which differ in their freedom.
    """
    seeds, folds = rows.shape
    shared = (float(rows.mean(0).var(ddof=1)) * (1 / folds + 1 / (folds - 1)), folds - 1)
    if seeds == 1:
        return [shared]
    residual, freedom = residual_term(rows)
    return [shared, (residual * (folds * (seeds - 1) / (folds - 1) - 1), freedom)]


def _steadied(own: Term, pooled: Term) -> list[Term]:
    """The pooled noise, and whatever this contrast shows beyond it, as when a component's effect varies by seed."""
    return [pooled, (max(own[0] - LEEWAY * pooled[0], 0), own[1])]


def _example_bound(differences: np.ndarray) -> list[Term]:
    """As if all variation within a run came from which examples were drawn."""
    examples = differences.shape[1]
    return [(float(differences.var(1, ddof=1).mean()) / examples, examples - 1)]


def residual_term(rows: np.ndarray) -> Term:
    freedom = (rows.shape[0] - 1) * (rows.shape[1] - 1)
    residuals = rows - rows.mean(1, keepdims=True) - rows.mean(0) + rows.mean()
    return float(np.square(residuals).sum()) / freedom / rows.size, freedom


def _seed_noise(scores: np.ndarray, searches: Sequence[int]) -> tuple[list[Term], float]:
    """The seed noise that averaging took out of the searches' means, and all of it at one seed a search.

    A search chooses by single runs, so it can favour a variant by about one run's noise. Were that noise
    averaged away, enough seeds would turn any such favour into a verdict.
    """
    _, search_of, counts = np.unique(searches, return_inverse=True, return_counts=True)
    freedom = len(scores) - len(counts)
    if not freedom:
        return [], nan
    variance = float(np.square(scores - by_search(scores, searches)[search_of]).sum()) / freedom / len(counts)
    return [(variance * float(np.mean(1 - 1 / counts)), freedom)], variance


def satterthwaite(terms: Sequence[Term]) -> float:
    """The degrees of freedom of a sum of variances."""
    total = sum(variance for variance, _ in terms)
    if total == 0:
        return terms[0][1]
    return max(1 / sum((variance / total) ** 2 / freedom for variance, freedom in terms), 1.0)


def _noncentrality(freedom: float, alpha: float) -> float:
    """How many standard errors a true effect needs for a two-sided test to find it with POWER."""
    return float(special.nctdtrinc(freedom, 1 - POWER, critical(freedom, alpha)))
