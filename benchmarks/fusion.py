"""Sixteen seeds of `mmn-plus` trained together, against one at a time. It uses CUDA where there is one.

Both sides do all of a run's work: build, train, score dev and write a checkpoint after each epoch, and score test.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.tasks import WIKIQA, import_libraries, prepared
from benchmarks.timing import Row, speedup
from study.protocol import Context, Result, Settings
from study.qa.trainable import qa

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"
SEEDS, QUICK_SEEDS = 16, 2
SMALL = {"data.limit": 20, "train.epochs": 1}
Runs = dict[int, list[Result]]  # by seed


def seeds_of(scratch: Path, seeds: int, *layers: Settings) -> tuple[Settings, dict[int, Context]]:
    settings, context = prepared(scratch, *layers, final=True)
    import_libraries(settings)
    return settings, {
        seed: replace(
            context, checkpoint=scratch / f"state-{seed}", artifacts=scratch / f"model-{seed}", device=DEVICE
        )
        for seed in range(seeds)
    }


def together(settings: Settings, contexts: Mapping[int, Context]) -> Runs:
    runs: Runs = {seed: [] for seed in contexts}
    for seed, result in qa.fit_together(settings, contexts):
        runs[seed].append(result)
    return runs


def singly(settings: Settings, contexts: Mapping[int, Context]) -> Runs:
    return {seed: list(qa.fit(settings, seed, context)) for seed, context in contexts.items()}


def largest_gap(ours: Runs, theirs: Runs, split: str, metric: str) -> float:
    """Between two results of the same seed and epoch."""
    pairs = (pair for seed in theirs for pair in zip(ours[seed], theirs[seed], strict=True))
    gaps = [
        np.mean(one[split][metric]) - np.mean(other[split][metric]) for one, other in pairs if split in one
    ]
    return float(np.abs(gaps).max())


def compare(scratch: Path, quick: bool, values: Settings) -> Row:
    layers = {"model": "mmn-plus"}, values, {"train.epochs": 1} if DEVICE == "cpu" else {}
    warm_up = seeds_of(scratch, QUICK_SEEDS, *layers, SMALL)
    settings, contexts = warm_up if quick else seeds_of(scratch, SEEDS, *layers)
    clock = (
        time.process_time if DEVICE == "cpu" else time.perf_counter
    )  # a run ends by waiting for its device
    runs, seconds = {}, {}
    for side in (together, singly):
        if not quick:
            side(*warm_up)
        start = clock()
        runs[side] = side(settings, contexts)
        seconds[side] = clock() - start
    timing = "CPU time; the target is for a GPU" if DEVICE == "cpu" else torch.cuda.get_device_name()
    loss, score = (
        largest_gap(runs[together], runs[singly], *part) for part in (("train", "loss"), ("test", "map"))
    )
    notes = f"{timing}. A seed's losses differ by at most {loss:.1g}, and its test MAP by {score:.1g}"
    work = f"{len(contexts)} seeds fused, on {settings['data.name']}, with epochs: {settings['train.epochs']}"
    return speedup(work, seconds[together], seconds[singly], 8, notes)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    yield compare(scratch, quick, WIKIQA)
