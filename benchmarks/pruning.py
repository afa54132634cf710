"""The pruners on real learning curves: the epochs that they spend, and the winners that they keep."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.simulation import Memory, percent, plan_for, simulate
from benchmarks.timing import Row
from benchmarks.tuning_tables import curves
from study.trainables.runs import Run

SEARCHES = 20  # on each NMT task, and five times as many on DeBERTa
CASES = [("trend", 30, 1), ("trend", 30, 32), ("trend", 11, 1), ("asha", 30, 1), ("median", 30, 1)]


def search(
    scratch: Path, runs: list[list[float]], seed: int, pruner: str, trials: int, slots: int
) -> tuple[float, float]:
    """The share of the trials' epochs that trained, and the share of all runs that beat only the pruned winner."""

    def curve_of(run: Run) -> list[float]:
        return runs[run.configuration.settings["params.row"]] if run.search else [0]

    space = {"params.row": {"int": [0, len(runs) - 1]}}
    options = {"space": space, "sampler": "random", "pruner": pruner, "trials": trials, "seed": seed}
    [found] = simulate(plan_for(scratch, {"seeds": 1, "search": options}), curve_of, Memory(), slots).searches
    assert found.winner
    whole = [runs[trial.point["params.row"]] for trial in found.trials]
    bests = np.array([max(curve) for curve in runs])
    lost = np.mean((bests > found.winner.score) & (bests <= max(map(max, whole))))
    return sum(len(trial.best_so_far) for trial in found.trials) / sum(map(len, whole)), float(lost)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    tasks = curves()
    deberta = tasks.pop("deberta")
    for name, tables in (("DeBERTa", [deberta for _ in tasks]), ("NMT", list(tasks.values()))):
        searches = list(enumerate(runs for runs in tables for _ in range(1 if quick else SEARCHES)))
        for pruner, trials, slots in CASES:
            spent, lost = np.transpose(
                [search(scratch, runs, seed, pruner, trials, slots) for seed, runs in searches]
            )
            yield Row(
                f"{name}: `{pruner}`, {trials} trials, {slots} at once",
                f"{percent(spent)} of the epochs",
                target="≤ 50%, and as good a winner" if pruner == "trend" else "",
                notes=f"the best trial won in {percent(lost == 0)}; the winner fell by {percent(lost)} of all runs",
            )
