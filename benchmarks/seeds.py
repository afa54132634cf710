"""Adaptive seeds beside 20 fixed ones, with the seed noise of real tuning tables."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.simulation import Memory, gains, percent, plan_for, simulate
from benchmarks.timing import Row
from benchmarks.tuning_tables import table
from study.trainables.runs import Run

STUDIES = 500
MIXES = [(0, 0, 0, 0, 1, 3), (0, 0, 0.7, 1, 2, 3)]  # true effects, in standard deviations of one run


def seed_noise() -> list[float]:
    """How single runs differ from their configuration's mean, among the better half of a table."""
    scores = table("mlp-vehicle")
    good = scores.scores[scores.means > np.median(scores.means)]
    residuals = (good - good.mean(1, keepdims=True)).ravel()
    return (residuals / residuals.std()).tolist()


def studies(
    scratch: Path, effects: tuple[float, ...], seeds: Any, count: int
) -> tuple[list[float], list[float], list[float]]:
    """For each study: the share of real effects found, whether a null got a verdict, and its runs."""
    sweep = {"params.variant": list(range(len(effects) + 1))}
    plan, noise = plan_for(scratch, {"params": {"variant": 0}, "sweep": sweep, "seeds": seeds}), seed_noise()
    is_real, found, false, runs = np.array(effects) > 0, [], [], []
    for study in range(count):

        def curve_of(run: Run, study: int = study) -> list[float]:
            effect = (0, *effects)[run.configuration.settings["params.variant"]]
            return [effect + random.Random(f"{study} {run.id}").choice(noise)]

        memory = Memory()
        verdicts = np.array([row["verdict"] for row in gains(simulate(plan, curve_of, memory))[1:]])
        found.append(float(np.mean(verdicts[is_real] == "better")))
        false.append(float(np.any(verdicts[~is_real] != "no evidence")))
        runs.append(float(len(memory.trained)))
    return found, false, runs


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    for effects in MIXES:
        ours, fixed = (
            studies(scratch, effects, seeds, 5 if quick else STUDIES) for seeds in ({"min": 3, "max": 30}, 20)
        )
        yield Row(
            f"Effects found among {', '.join(map(str, effects))}",
            percent(ours[0]),
            percent(fixed[0]),
            f"{percent(np.divide(ours[2], fixed[2]))} of the runs",
            "as many, for ≤ 60% of the runs",
            f"a false finding in {percent(ours[1])} of studies, against {percent(fixed[1])}",
        )
