"""From records to what the statistics compare. The planner adds seeds by the same rules as the tables."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.stats import VariantScores
from study.store.records import Record


@dataclass(frozen=True)
class ArmRuns:
    """The settled runs of one variant in one group."""

    variant: str
    folds: Sequence[Mapping[int, Record]]  # each by seed; a study without folds has one
    planned: int  # seeds
    example_set: str = ""
    is_imported: bool = False

    @property
    def records(self) -> list[Record]:
        return [record for fold in self.folds for record in fold.values()]

    def scores(
        self, examples: Mapping[str, Mapping[str, np.ndarray]], split: str, metric: str
    ) -> VariantScores:
        """With folds, a seed has a mean for each fold, and counts only once all of them have one."""
        first, *others = folds = [
            variant_scores(self.variant, fold, examples, split, metric, self.example_set, self.planned)
            for fold in self.folds
        ]
        if not others:
            return replace(first, any_seeds=self.is_imported)
        seeds = [seed for seed in first.finished if all(seed in fold.finished for fold in others)]
        return replace(
            first,
            scores={seed: np.array([fold.finished[seed].mean() for fold in folds]) for seed in seeds},
            diverged={seed for fold in folds for seed in fold.diverged},
            known_order=True,
            by_fold=True,
        )


def lacks_test(records: Collection[Record]) -> bool:
    scored = [record.scores for record in records if record.scores]
    return bool(scored) and not any(scores.get("test") for scores in scored)


def compared_split(records: Collection[Record], wanted: str) -> str:
    return "dev" if lacks_test(records) else wanted


def compared_metrics(records: Collection[Record], split: str, leading: Sequence[str]) -> list[str]:
    """The metrics of the split. Those that pick epochs lead, unless they are given on dev alone."""
    found = dict.fromkeys(name for record in records for name in record.scores.get(split, {}))
    return list(dict.fromkeys([*(name for name in leading if name in found or not found), *found]))


def variant_scores(
    name: str,
    records: Mapping[int, Record],
    examples: Mapping[str, Mapping[str, np.ndarray]],
    split: str,
    metric: str,
    example_set: str,
    planned: int,
) -> VariantScores:
    """`records` are by seed, and `examples` by record and metric."""
    scores = {
        seed: examples.get(record.id, {}).get(
            metric, np.asarray(record.scores.get(split, {}).get(metric, math.nan))
        )
        for seed, record in records.items()
    }
    diverged = [seed for seed, record in records.items() if record.status == "diverged"]
    return VariantScores(
        name, scores, examples=example_set, diverged=diverged, planned=planned, known_order=bool(example_set)
    )
