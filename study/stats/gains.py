"""Each variant against the baseline, for one group and metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import hypot, isnan, nan, sqrt
from typing import Any

import numpy as np

from study.protocol import Mode
from study.stats.comparison import (
    Caveat,
    Comparison,
    Pair,
    Searches,
    Stability,
    VariantScores,
    compare,
    mean_over,
    stability,
    steadier,
)
from study.stats.inference import ALPHA, holm
from study.stats.sequential import Looks

COMPARED = (
    "diff delta delta_low delta_high p p_holm diff_low diff_high holm_low holm_high "
    "search_variance seed_variance example_variance detectable detectable_floor"
)
ONE_LOOK = Looks((1,))


@dataclass
class Test:
    """A variant's row of the gains table, with what went into it."""

    variant: VariantScores
    baseline: VariantScores
    row: dict[str, Any]
    comparison: Comparison = field(default_factory=Comparison)
    stability: Stability = field(default_factory=lambda: Stability(0, 0))
    lead: int = (
        0  # 1 if the evidence is for the variant, -1 if for the baseline, 0 if the direction is unknown
    )
    family: int = 0  # how many pairs were asked about together

    @property
    def seeds(self) -> int:
        """That both sides were given."""
        return min(side.seeds_given for side in (self.variant, self.baseline) if not side.reference)


def delta(diff: float, variant: float) -> float:
    """Eq. 20 of the MMN paper: a difference in percent of the variant's score."""
    return 100 * (diff / abs(variant)) if variant else nan


def gain_rows(
    variants: Sequence[VariantScores],
    mode: Mode | None,
    margin: float | None = None,
    searches: Searches | None = None,
    looks: Looks = ONE_LOOK,
) -> list[dict[str, Any]]:
    """A row of the gains table per variant. The first variant is the baseline; what is unknown is NaN.

    Without a `mode`, a verdict is "higher" or "lower". `searches` is for a tuned comparison,
    and `looks` for seeds that were added while a verdict was open.
    """
    if not variants:
        return []
    tests = pair_tests([(variant, variants[0]) for variant in variants[1:]], mode, margin, searches, looks)
    return [baseline_row(variants[0], searches), *(test.row for test in tests)]


def baseline_row(baseline: VariantScores, searches: Searches | None) -> dict[str, Any]:
    return _summary(baseline, searches) | {"verdict": "baseline"}


def pair_tests(
    pairs: Sequence[Pair],
    mode: Mode | None,
    margin: float | None,
    searches: Searches | None,
    looks: Looks,
) -> list[Test]:
    """As one family of Holm's correction."""
    tests = [_test(variant, baseline, mode, searches, looks) for variant, baseline in pairs]
    for test in tests:
        test.family = len(tests)
    family = [test for test in tests if not test.variant.reference and not isnan(test.row["p"])]
    for test, p_holm in zip(family, holm(np.array([test.row["p"] for test in family])), strict=True):
        test.row.update(p_holm=float(p_holm), verdict=_verdict(test, p_holm, margin))
        if found := test.comparison.estimate:
            # What Holm asks of an effect that stands alone.
            alpha = looks.level(test.seeds, ALPHA / len(family))
            test.row.update(
                detectable=found.detectable(alpha), detectable_floor=found.detectable_floor(alpha)
            )
    _add_holm_intervals(family, looks)
    return tests


def _add_holm_intervals(family: Sequence[Test], looks: Looks) -> None:
    """At the level where Holm's method stopped, so that one leaves out zero exactly if its test rejects.

    Equivalence rests on the plain interval, which such a verdict therefore keeps.
    """
    standing = max(sum(test.row["p_holm"] >= ALPHA for test in family), 1)
    for test in family:
        if found := test.comparison.estimate:
            alpha = ALPHA if test.row["verdict"] == "equivalent" else ALPHA / standing
            test.row["holm_low"], test.row["holm_high"] = found.interval(looks.level(test.seeds, alpha))


def _summary(variant: VariantScores, searches: Searches | None) -> dict[str, Any]:
    means = {seed: float(values.mean()) for seed, values in variant.finished.items()}
    searches = None if variant.reference else searches
    centre = mean_over(means, None)
    return {
        "variant": variant.name,
        "mean": mean_over(means, searches),
        # hypot, because the square of a loss that blew up can overflow.
        "sd": hypot(*(m - centre for m in means.values())) / sqrt(len(means) - 1) if len(means) > 1 else nan,
        "seeds": len(means),
        "planned": variant.seeds_given,
        "searches": len({searches[seed] for seed in means}) if searches else 0,
        "pairs": 0,
        "verdict": "reference" if variant.reference else "no evidence",
        "caveat": Caveat.NONE.value,
        **dict.fromkeys(COMPARED.split(), nan),
    }


def _test(
    variant: VariantScores,
    baseline: VariantScores,
    mode: Mode | None,
    searches: Searches | None,
    looks: Looks,
) -> Test:
    row, comparison = _summary(variant, searches), compare(variant, baseline, searches)
    diff, score = comparison.diff, comparison.score
    if not comparison.pairs:
        diff, score = row["mean"] - _summary(baseline, searches)["mean"], row["mean"]
    row.update(pairs=comparison.pairs, diff=diff, delta=delta(diff, score), caveat=comparison.caveat.value)
    test = Test(
        variant,
        baseline,
        row,
        comparison,
        lead=0 if mode is None else 1 if (diff > 0) == (mode == "max") else -1,
    )
    seeds = test.seeds

    if found := comparison.estimate:
        low, high = found.interval(looks.level(seeds, ALPHA))
        row.update(diff_low=low, diff_high=high, delta_low=delta(low, score), delta_high=delta(high, score))
        row.update(
            p=looks.adjust(seeds, found.p),
            search_variance=found.search_error * found.search_error,
            seed_variance=found.seed_error * found.seed_error,
            example_variance=found.example_error * found.example_error,
        )
    if not variant.reference:
        test.stability = stability(variant, baseline, searches)
    if test.stability.lead:
        _count_divergence(test, looks.adjust(seeds, test.stability.p))
    elif found and test.lead * steadier(variant, baseline) < 0:  # the leader's scores are its survivors'
        row.update(p=1.0, caveat=(Caveat.DIVERGED if test.lead > 0 else Caveat.BASELINE_DIVERGED).value)
    return test


def _count_divergence(test: Test, p: float) -> None:
    """Only the steadier side can win: by its scores, or by its steadiness. Each gets half of the error rate."""
    by_scores = test.row["p"] if test.comparison.estimate and test.lead == test.stability.lead else 1.0
    test.lead = test.stability.lead
    caveat = Caveat.BASELINE_DIVERGED if test.lead > 0 else Caveat.DIVERGED
    test.row.update(p=min(by_scores, 2 * p), caveat=caveat.value)


def _verdict(test: Test, p_holm: float, margin: float | None) -> str:
    reach = max(abs(test.row["diff_low"]), abs(test.row["diff_high"]))
    if margin is not None and reach <= margin and not test.stability.lead:
        return "equivalent"
    if p_holm >= ALPHA:
        return "no evidence"
    if not test.lead:
        return "higher" if test.row["diff"] > 0 else "lower"
    return "better" if test.lead > 0 else "worse"


def has_hope(test: Test, margin: float | None, looks: Looks) -> bool:
    seeds, found = test.seeds, test.comparison.estimate
    if seeds >= looks.counts[-1]:
        return False
    if 3 * abs(test.stability.variant_lost - test.stability.baseline_lost) >= seeds:
        return True  # one side diverges often, which more seeds can show
    return found is not None and not looks.is_futile(found, seeds, test.family, margin)
