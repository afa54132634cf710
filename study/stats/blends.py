"""Several variants or groups as the two sides of one comparison, which is then tested like any other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import sqrt

import numpy as np

from study.stats.comparison import Pair, Searches, VariantScores
from study.stats.inference import by_search, lines_up, residual_term

TIMES = " × "
Cells = Mapping[str, Sequence[str]]  # by variant, the components that it lacks
Weighted = Sequence[tuple[float, VariantScores]]


def blend(name: str, parts: Weighted, columns: int) -> VariantScores:
    """A weighted sum, seed by seed and example by example, on the seeds that all parts finished."""
    variants = [variant for _, variant in parts]
    seeds = sorted(set.intersection(*(set(variant.finished) for variant in variants)))
    total, is_shuffled = np.zeros((len(seeds), columns)), False
    for weight, variant in parts if seeds else []:
        rows = _matrix(variant, seeds)
        total += weight * _dealt(rows, columns)
        is_shuffled |= variant.is_shuffled or not (variant.known_order or lines_up(rows))
    return VariantScores(
        name,
        dict(zip(seeds, total, strict=True)),
        diverged={seed for variant in variants for seed in variant.diverged},
        planned=min(variant.seeds_given for variant in variants),
        known_order=not is_shuffled,
        is_shuffled=is_shuffled,
        by_fold=variants[0].by_fold,
    )


def columns_of(variants: Sequence[VariantScores]) -> int:
    """The size of the smallest set of examples."""
    sizes = (len(values) for variant in variants for values in variant.finished.values())
    return min((size for size in sizes if size > 1), default=1)


def terms_of(components: Sequence[str], cells: Cells) -> dict[tuple[int, ...], list[str]]:
    """Main effects and pairwise interactions, by their sign in each cell. Those that share signs are aliased."""
    signs = {
        name: np.array([-1 if name in lacking else 1 for lacking in cells.values()]) for name in components
    }
    signs |= {f"{a}{TIMES}{b}": signs[a] * signs[b] for a, b in combinations(components, 2)}
    terms: dict[tuple[int, ...], list[str]] = {}
    for term, column in signs.items():
        terms.setdefault(tuple(column.tolist()), []).append(term)
    return terms


def factorial_pairs(
    components: Sequence[str], cells: Cells, variants: Sequence[VariantScores], searches: Searches | None
) -> list[Pair]:
    """For each set of aliased terms, under the first one's name: the cells where it is plus, and the others.

    A main effect is a difference of two means. An interaction is how much more one component adds with the
    other than without it, which is twice such a difference.
    """
    columns, noise, pairs = columns_of(variants), _pooled_noise(variants, searches), []
    for signs, (term, *_) in terms_of(components, cells).items():
        weight = (4 if TIMES in term else 2) / len(variants)
        sides = []
        for wanted in (1, -1):
            own = [variant for variant, sign in zip(variants, signs, strict=True) if sign == wanted]
            side = blend(term, [(weight, variant) for variant in own], columns)
            # Every cell is on one side of every term, so a cell that diverges must not decide them all.
            sides.append(replace(side, diverged=(), diverged_parts=sum(len(each.diverged) for each in own)))
        pooled = noise and (noise[0] * weight * sqrt(len(variants)), noise[1])
        pairs.append((replace(sides[0], pooled_error=pooled), sides[1]))
    return pairs


def averaged(groups: Sequence[Sequence[VariantScores]], scales: Sequence[float]) -> list[VariantScores]:
    """Each variant's mean over the groups, in which a group's scores are multiplied by its scale."""
    columns = columns_of([variant for variants in groups for variant in variants])
    weights = [scale / len(groups) for scale in scales]
    return [
        blend(same[0].name, list(zip(weights, same, strict=True)), columns)
        for same in zip(*groups, strict=True)
    ]


def departure(own: Pair, scale: float, overall: Pair) -> Pair:
    """Two sides whose difference is a group's gain less the gain over all groups."""
    columns = columns_of([*own, *overall])
    one, other = (
        replace(blend(own[0].name, [(scale, own[side]), (1, overall[1 - side])], columns), diverged=())
        for side in (0, 1)
    )
    return one, other


def _matrix(variant: VariantScores, seeds: Sequence[int]) -> np.ndarray:
    """(seeds, examples), or (seeds, 1) where the seeds differ in their number of examples."""
    rows = [variant.finished[seed] for seed in seeds]
    return np.stack(
        rows if len({len(row) for row in rows}) == 1 else [row.mean(keepdims=True) for row in rows]
    )


def _dealt(rows: np.ndarray, columns: int) -> np.ndarray:
    """Examples dealt into fewer columns, so that the columns' mean and its standard error are the examples'.

    Groups that share their test set then add up example by example, and those that do not average out.
    """
    seeds, examples = rows.shape
    if examples == columns:
        return rows
    means = rows.mean(1, keepdims=True)
    deviations = np.pad(rows - means, [(0, 0), (0, -examples % columns)])
    return means + deviations.reshape(seeds, -1, columns).sum(1) * columns / examples


def _pooled_noise(variants: Sequence[VariantScores], searches: Searches | None) -> tuple[float, int] | None:
    """The standard error of one cell's mean, from the residuals of all cells, and its degrees of freedom."""
    seeds = sorted(set.intersection(*(set(variant.finished) for variant in variants)))
    means = np.array([[variant.finished[seed].mean() for variant in variants] for seed in seeds])
    if seeds and searches:
        means = by_search(means, [searches[seed] for seed in seeds])
    if len(means) < 2:
        return None
    unit = float(abs(means).max()) or 1.0
    variance, freedom = residual_term(means / unit)  # of the mean of all cells
    return unit * sqrt(variance * len(variants)), freedom
