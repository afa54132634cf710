"""The tuned memory ablation on WikiQA, against a Ray Tune script on the transcribed equations."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.studies import QUICK, Budget, compare, reduced, shipped
from benchmarks.timing import Row, speedup

BUDGET = Budget(questions=300, epochs=3, trials=4, seeds=2)  # meant to take the script 8 minutes on two cores


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    budget = QUICK._replace(variants=2) if quick else BUDGET
    spec = reduced("memory-tuned", shipped("memory-tuned")["search"]["space"], budget)
    ours, baseline, notes = compare(scratch, {"memory-tuned": spec}, "direct", budget)
    yield speedup("Tuned memory ablation", ours, baseline, 10, notes)
