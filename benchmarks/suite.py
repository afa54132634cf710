"""Five ablations with search, as one command, against the Ray Tune script calling our model."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.studies import QUICK, Budget, compare, reduced
from benchmarks.timing import Row, speedup

BUDGET = Budget(questions=200, epochs=3, trials=4, seeds=2)  # meant to take the script 4 minutes on two cores
SPECS = ("memory", "hops", "init", "aggregation", "attention")
SPACE = {"train.dropout": {"float": [0, 0.6]}, "train.lr": {"log": [3e-4, 3e-2]}}


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    budget, names = (QUICK, SPECS[:2]) if quick else (BUDGET, SPECS)
    ours, baseline, notes = compare(scratch, {name: reduced(name, SPACE, budget) for name in names}, budget)
    yield speedup(f"Suite of {len(names)} ablations with search", ours, baseline, 3, notes)
