"""Each variant against the baseline, for one group and metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from study.protocol import Mode
from study.stats.inference import ALPHA, Estimate, estimate, holm

COMPARED = (
    "diff delta delta_low delta_high p p_holm diff_low diff_high "
    "seed_variance example_variance detectable detectable_floor"
)
ROUNDING = 1e-12  # scores that agree to this share of their size are identical


@dataclass(frozen=True)
class VariantScores:
    """One variant's scores."""

    name: str
    scores: Mapping[int, np.ndarray]  # by finished seed: one number, or one per example
    reference: bool = False  # untrained: its one entry stands for every seed
    examples: str = ""  # names the example set; variants with different sets are compared by their seed means


def delta(diff: float, variant: float) -> float:
    """Eq. 20 of the MMN paper: a difference in percent of the variant's score."""
    return 100 * diff / abs(variant) if variant else nan


def gain_rows(
    variants: Sequence[VariantScores], mode: Mode, margin: float | None = None
) -> list[dict[str, Any]]:
    """A row of the gains table per variant. The first variant is the baseline; what is unknown is NaN."""
    if not variants:
        return []
    rows = [_summary(variant) for variant in variants]
    rows[0]["verdict"] = "baseline"
    tested: list[tuple[dict[str, Any], Estimate]] = []
    for variant, row in zip(variants[1:], rows[1:], strict=True):
        differences, score = _paired(variant, variants[0])
        row["pairs"] = len(differences)
        diff = float(differences.mean()) if len(differences) else row["mean"] - rows[0]["mean"]
        row.update(diff=diff, delta=delta(diff, score))
        if len(differences) > 1:
            result = estimate(differences)
            low, high = result.interval
            row.update(
                p=result.p, seed_variance=result.seed_variance, example_variance=result.example_variance
            )
            row.update(
                diff_low=low, diff_high=high, delta_low=delta(low, score), delta_high=delta(high, score)
            )
            if not variant.reference:
                tested.append((row, result))

    for (row, result), p_holm in zip(tested, holm(np.array([row["p"] for row, _ in tested])), strict=True):
        alpha = ALPHA / len(tested)  # what Holm asks of an effect that stands alone
        row.update(detectable=result.detectable(alpha), detectable_floor=result.detectable_floor(alpha))
        row.update(p_holm=float(p_holm), verdict=_verdict(result, p_holm, mode, margin))
    return rows


def _finished(variant: VariantScores) -> dict[int, np.ndarray]:
    scores = {seed: np.asarray(values, dtype=float).ravel() for seed, values in variant.scores.items()}
    return {seed: values for seed, values in scores.items() if values.size and np.isfinite(values).all()}


def _summary(variant: VariantScores) -> dict[str, Any]:
    means = [values.mean() for values in _finished(variant).values()]
    return {
        "variant": variant.name,
        "mean": float(np.mean(means)) if means else nan,
        "sd": float(np.std(means, ddof=1)) if len(means) > 1 else nan,
        "seeds": len(means),
        "pairs": 0,
        "verdict": "reference" if variant.reference else "no evidence",
        **dict.fromkeys(COMPARED.split(), nan),
    }


def _paired(variant: VariantScores, baseline: VariantScores) -> tuple[np.ndarray, float]:
    """The seeds × examples differences on the seeds that both finished, and the variant's mean on them."""
    own, base = _finished(variant), _finished(baseline)
    if variant.reference and own:
        own = dict.fromkeys(base, next(iter(own.values())))
    seeds = sorted(own.keys() & base.keys())
    if not seeds:
        return np.empty((0, 1)), _summary(variant)["mean"]
    sides = [side[seed] for side in (own, base) for seed in seeds]
    if variant.examples != baseline.examples or len({len(values) for values in sides}) > 1:
        sides = [values.mean(keepdims=True) for values in sides]
    ours, theirs = np.split(np.stack(sides), 2)
    return np.where(np.isclose(ours, theirs, rtol=ROUNDING, atol=0), 0, ours - theirs), float(ours.mean())


def _verdict(result: Estimate, p_holm: float, mode: Mode, margin: float | None) -> str:
    if margin is not None and max(map(abs, result.interval)) <= margin:
        return "equivalent"
    if p_holm >= ALPHA:
        return "no evidence"
    return "better" if (result.mean > 0) == (mode == "max") else "worse"
