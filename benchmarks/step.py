"""A training step of MMN as printed, with pools, against the direct transcription in the tests.

Both sides take the same WikiQA batches of about 50 pairs, with m = 16, n = 48, d = 100 and T = 3.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.tasks import WIKIQA, prepared
from benchmarks.timing import Row, cpu_seconds, medians, speedup
from study.qa.tasks.build import build_task
from study.qa.training.loop import Learner, backward
from tests.models.transcription import transcribed

STEPS, QUICK_STEPS = 40, 3


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    settings, context = prepared(scratch, WIKIQA, {"model": "mmn", "encoder.dim": 100})

    def side(direct: bool, whole: bool) -> Callable[[], float]:
        task = build_task(settings, 0, context)
        if direct:
            task.model.forward = partial(transcribed, task.model)
        learner = Learner(task, 0)
        plan = task.plan(np.random.default_rng(0))[: QUICK_STEPS if quick else STEPS]
        batches = [task.inputs.batch(rows, task.neighbours) for rows in plan]

        def steps(count: int) -> None:
            for rows, batch in zip(plan[:count], batches, strict=False):
                if whole:
                    backward(task, rows)
                    learner.updater.step(task.settings.lr)
                else:
                    task.model.zero_grad()
                    task.model(batch).sum().backward()

        steps(2)
        return lambda: cpu_seconds(partial(steps, len(plan))) / len(plan)

    for work, whole, notes in (
        ("MMN training step", True, "CPU time, with batching, the loss and RMSprop, which both sides share"),
        ("MMN forward and backward", False, "CPU time of the model alone"),
    ):
        ours, baseline = medians(side(False, whole), side(True, whole), quick=quick)
        yield speedup(work, ours, baseline, 25, notes)
