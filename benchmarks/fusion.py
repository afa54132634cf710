"""Sixteen seeds of `mmn-plus` trained together, against one at a time. It uses CUDA where there is one.

Both sides do a search trial's work for one epoch: build, train, score dev and write a checkpoint.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.tasks import WIKIQA, import_libraries, prepared
from benchmarks.timing import Row, medians, speedup
from study.protocol import Settings
from study.qa.trainable import qa

SEEDS, QUICK_SEEDS = 16, 2
QUICK_LIMIT = {"data.limit": 20}


def compare(scratch: Path, quick: bool, values: Settings, seeds: int = SEEDS) -> Row:
    on_gpu, seeds = torch.cuda.is_available(), QUICK_SEEDS if quick else seeds
    layers = {"model": "mmn-plus", "train.epochs": 1}, values, QUICK_LIMIT if quick else {}
    settings, context = prepared(scratch, *layers)
    contexts = {
        seed: replace(context, checkpoint=scratch / f"seed-{seed}", device="cuda:0" if on_gpu else "cpu")
        for seed in range(seeds)
    }

    def together() -> object:
        return list(qa.fit_together(settings, contexts))

    def singly() -> object:
        return [list(qa.fit(settings, seed, context)) for seed, context in contexts.items()]

    def timed(work: Callable[[], object]) -> float:
        clock = time.perf_counter if on_gpu else time.process_time  # a run ends by waiting for its device
        start = clock()
        work()
        return clock() - start

    import_libraries(settings)
    ours, baseline = medians(lambda: timed(together), lambda: timed(singly), quick=quick)
    notes = f"Wall time on {torch.cuda.get_device_name()}" if on_gpu else "CPU time; the target is for a GPU"
    return speedup(f"An epoch of {seeds} seeds fused, on {settings['data.name']}", ours, baseline, 8, notes)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    yield compare(scratch, quick, WIKIQA)
