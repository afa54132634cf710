"""From records to what the statistics compare. The planner adds seeds by the same rules as the tables."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from study.stats import VariantScores
from study.store.records import Record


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
