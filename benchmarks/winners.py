"""One model's search on real tuning tables, beside Optuna's default, and what a proposal costs."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.baselines import optuna_tpe
from benchmarks.simulation import Memory, plan_for, ratio, simulate
from benchmarks.timing import Row, duration
from benchmarks.tuning_tables import HELD_OUT, Table, table
from study.trainables.runs import Run

SEARCHES = 60  # on each table
TPE_TRIALS, WIDE = 40, 32


def regret(scratch: Path, scores: Table, seed: int, slots: int = 1, **options: Any) -> float:
    def curve_of(run: Run) -> list[float]:
        return [scores.score(scores.cell(run.configuration.settings), f"{seed} {run.id}")]

    spec = {"params": scores.params, "seeds": 1, "search": {"space": scores.space, "seed": seed, **options}}
    planner = simulate(plan_for(scratch, spec), curve_of, Memory(), slots)
    [[winner]] = planner.finals.configurations.values()
    return scores.regret(scores.cell(winner.settings))


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    tables, seeds = [table(name) for name in HELD_OUT], range(2 if quick else SEARCHES)
    theirs = [
        np.array([each.regret(optuna_tpe.winner(each, TPE_TRIALS, seed)) for seed in seeds])
        for each in tables
    ]

    def row(work: str, target: str = "", random_start: bool = False, **options: Any) -> Row:
        def started(scores: Table, seed: int) -> Table:
            anywhere = np.random.default_rng(seed).integers(scores.scores.shape[:-1])
            return replace(scores, own=tuple(anywhere.tolist())) if random_start else scores

        ours = [
            np.array([regret(scratch, started(each, seed), seed, **options) for seed in seeds])
            for each in tables
        ]
        by_table = ", ".join(f"{a.mean() / b.mean():.2f}" for a, b in zip(ours, theirs, strict=True))
        notes = f"of the regret of Optuna's TPE in {TPE_TRIALS} trials; by table: {by_table}"
        return Row(work, "", "", ratio(ours, theirs), target, notes)

    yield row("One model, 20 trials", "≤ 1", trials=20)
    yield row("The same from random settings", random_start=True, trials=20)
    yield row("One model, 40 trials", trials=40)
    yield row(f"The same on {WIDE} slots", trials=40, slots=WIDE)
    yield row("Random search, 40 trials", trials=40, sampler="random")
    yield proposals(scratch, tables[0], *((2, 10) if quick else (12, 100)))


def proposals(scratch: Path, scores: Table, variants: int, trials: int) -> Row:
    """All of the driver's work from one trial to the next. One search holds all trials: the worst case."""
    times = []

    def curve_of(run: Run) -> list[float]:
        times.append(time.process_time())
        return [scores.score(scores.cell(run.configuration.settings), run.id)]

    spec = {
        "params": {"variant": 0, **scores.params},
        "sweep": {"params.variant": list(range(variants))},
        "search": {"space": scores.space, "trials": trials, "repeats": 1},
    }
    simulate(plan_for(scratch, spec), curve_of, Memory())
    gaps = np.diff(times)[: variants * trials]
    notes = f"the slowest, in CPU time; the mean is {duration(gaps.mean())}"
    return Row(
        f"Proposing a trial, {variants} variants × {trials} trials",
        duration(gaps.max()),
        target="≤ 0.3 s",
        notes=notes,
    )
