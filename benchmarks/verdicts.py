"""Tuned comparisons on real tuning tables: false verdicts, and power and winners beside a careful design."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.baselines import optuna_tpe
from benchmarks.simulation import Memory, gains, percent, plan_for, ratio, simulate
from benchmarks.timing import Row
from benchmarks.tuning_tables import HELD_OUT, Cell, Table, ablation
from study.stats import VariantScores, gain_rows
from study.trainables.runs import Run

STUDIES, LARGE_STUDIES = 30, 15  # on each table; only the first so many get the largest budget
TRIALS = (100, 44, 20, 10)  # the largest first, so that the others find their trials stored
SEEDS = (3, 4, 20)
DEFAULT = (44, 4)
CAREFUL_REPEATS, CAREFUL_TRIALS, CAREFUL_POOL = 5, 30, 60
WITH_SEEDS = f"with {', '.join(map(str, SEEDS))} seeds"
NULL = ("twin", "mirror")


class Outcome(NamedTuple):
    verdicts: dict[str, bool]  # by variant: whether it got one
    regrets: dict[str, float]  # by variant: how far its winners lie below its table's best, on average


def ours(scratch: Path, tables: dict[str, Table], seed: int) -> dict[tuple[int, int], Outcome]:
    """One study at each budget."""
    memory, budgets = Memory(), TRIALS if seed < LARGE_STUDIES else TRIALS[1:]
    return {budget: _study(scratch, tables, seed, budget, memory) for budget in product(budgets, SEEDS)}


def lone_mirror(scratch: Path, tables: dict[str, Table], seed: int) -> list[bool]:
    """The hardest case: no correction for other variants, and a spec with the baseline's best settings."""
    base, memory = tables["base"], Memory()
    best = tuple(int(index) for index in np.unravel_index(base.means.argmax(), base.means.shape))
    pair = {"base": replace(base, own=best), "mirror": tables["mirror"]}
    return [_study(scratch, pair, seed, (DEFAULT[0], seeds), memory).verdicts["mirror"] for seeds in SEEDS]


def _study(
    scratch: Path, tables: dict[str, Table], seed: int, budget: tuple[int, int], memory: Memory
) -> Outcome:
    def curve_of(run: Run) -> list[float]:
        table = tables[run.configuration.settings["params.variant"]]
        return [table.score(table.cell(run.configuration.settings), f"{seed} {run.id}")]

    trials, seeds = budget
    spec = {
        "params": {"variant": "base", **tables["base"].params},
        "variants": {label: {"params.variant": label} for label in tables},
        "seeds": seeds,
        "search": {"space": tables["base"].space, "trials": trials, "seed": seed},
    }
    planner = simulate(plan_for(scratch, spec), curve_of, memory)
    winners = {
        arm.variant: [tables[arm.variant].cell(each.settings) for each in configurations]
        for arm, configurations in planner.finals.configurations.items()
    }
    return _outcome(tables, gains(planner), winners)


def careful(tables: dict[str, Table], pool_size: int) -> list[Outcome]:
    """Independent TPE searches with a seed each. A study draws its searches from a pool for each variant."""
    pools = {
        label: [optuna_tpe.winner(table, CAREFUL_TRIALS, 1000 * number + seed) for seed in range(pool_size)]
        for number, (label, table) in enumerate(tables.items())
    }
    rng, outcomes = random.Random(0), []
    for _ in range(10 * pool_size):
        winners = {label: rng.sample(pool, CAREFUL_REPEATS) for label, pool in pools.items()}
        scores = [
            VariantScores(
                label,
                {
                    seed: np.array(tables[label].score(cell, str(rng.random())))
                    for seed, cell in enumerate(cells)
                },
            )
            for label, cells in winners.items()
        ]
        outcomes.append(_outcome(tables, gain_rows(scores, "max"), winners))
    return outcomes


def _outcome(tables: dict[str, Table], rows: list[dict[str, Any]], winners: dict[str, list[Cell]]) -> Outcome:
    return Outcome(
        {row["variant"]: row["verdict"] in ("better", "worse") for row in rows[1:]},
        {
            label: float(np.mean([tables[label].regret(cell) for cell in cells]))
            for label, cells in winners.items()
        },
    )


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    ablations = [ablation(name) for name in (HELD_OUT[:1] if quick else HELD_OUT)]
    studies = [
        [ours(scratch, tables, seed) for seed in range(2 if quick else STUDIES)] for tables in ablations
    ]
    theirs = [careful(tables, CAREFUL_REPEATS if quick else CAREFUL_POOL) for tables in ablations]
    yield from rows(studies, theirs)
    alone = [
        lone_mirror(scratch, tables, seed)
        for tables in ablations
        for seed in range(2 if quick else 2 * STUDIES)
    ]
    rates = "; ".join(percent(verdicts) for verdicts in zip(*alone, strict=True))
    yield Row("False verdicts on a lone mirror, from the baseline's best settings", rates, notes=WITH_SEEDS)


def rows(studies: list[list[dict[tuple[int, int], Outcome]]], theirs: list[list[Outcome]]) -> Iterator[Row]:
    """Both are by table."""
    for trials in reversed(TRIALS):
        count = LARGE_STUDIES if trials == TRIALS[0] else STUDIES
        for null in NULL:
            rates = [
                percent([study[trials, seeds].verdicts[null] for table in studies for study in table[:count]])
                for seeds in SEEDS
            ]
            yield Row(
                f"False verdicts on the {null}, {trials} trials",
                "; ".join(rates),
                target="≤ 8%",
                notes=WITH_SEEDS,
            )

    default = [[study[DEFAULT] for study in table] for table in studies]
    costs = f"{sum(DEFAULT)} trainings a variant, against {CAREFUL_REPEATS * (CAREFUL_TRIALS + 1)}"
    by_table = "; ".join(
        f"{np.mean(_found(a)):.0%} against {np.mean(_found(b)):.0%}"
        for a, b in zip(default, theirs, strict=True)
    )
    yield Row(
        "Real changes found",
        percent([found for table in default for found in _found(table)]),
        f"{np.mean([_found(table) for table in theirs]):.1%}",
        target="as many, for ≤ 50 trainings",
        notes=f"{costs}; by table: {by_table}",
    )
    for title, is_mirror in (("Winners' regret, but for the mirror", False), ("The mirror's regret", True)):
        regrets = [[_regrets(table, is_mirror) for table in side] for side in (default, theirs)]
        by_table = ", ".join(f"{a.mean() / b.mean():.2f}" for a, b in zip(*regrets, strict=True))
        yield Row(title, "", "", ratio(*regrets), "≤ 1", f"of the careful design's; by table: {by_table}")


def _found(outcomes: list[Outcome]) -> list[float]:
    return [
        float(np.mean([got for label, got in each.verdicts.items() if label not in NULL]))
        for each in outcomes
    ]


def _regrets(outcomes: list[Outcome], is_mirror: bool) -> np.ndarray:
    return np.array(
        [
            np.mean([value for label, value in each.regrets.items() if (label == "mirror") == is_mirror])
            for each in outcomes
        ]
    )
