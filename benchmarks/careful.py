"""A tuned comparison on WikiQA at our defaults, against a Ray Tune script that also counts the search's luck."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.studies import QUICK, Budget, compare, reduced
from benchmarks.timing import Row, speedup
from benchmarks.verdicts import CAREFUL_REPEATS, CAREFUL_TRIALS, DEFAULT

BUDGET = Budget(questions=100, epochs=3, trials=DEFAULT[0], seeds=DEFAULT[1], variants=2)
SPACE = {
    "model.hops": {"int": [1, 5]},
    "train.dropout": {"float": [0, 0.6]},
    "train.lr": {"log": [3e-4, 3e-2]},
}


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    budget, repeats, trials = (QUICK, 2, 1) if quick else (BUDGET, CAREFUL_REPEATS, CAREFUL_TRIALS)
    spec = reduced("memory", SPACE, budget)
    search = spec["search"] | {"trials": repeats * trials, "repeats": repeats}
    careful = spec | {"search": search, "seeds": repeats}
    ours, baseline, notes = compare(scratch, {"careful": spec}, budget, {"careful": careful})
    notes += f"; the script: {repeats} searches of {trials} trials, {repeats} seeds"
    yield speedup("Tuned comparison with a verdict", ours, baseline, 3, notes)
