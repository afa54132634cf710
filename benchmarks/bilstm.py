"""An epoch of the attentive Bi-LSTM on its paper's data, against the textbook loop."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.baselines import padded_lstm
from benchmarks.tasks import prepared
from benchmarks.timing import Row, cpu_seconds, medians, speedup
from study.qa.tasks.build import build_task
from study.qa.training.loop import Learner, train_epoch

QUESTIONS, QUICK_QUESTIONS = 1500, 100
SETTINGS = {"data": "wikisql", "encoder": "minilm-table", "encoder.dim": 300, "model": "attentive-bilstm"}


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    questions = QUICK_QUESTIONS if quick else QUESTIONS
    settings, context = prepared(scratch, SETTINGS, {"data.limit": questions})
    task = build_task(settings, 0, context)
    learner = Learner(task, 0)
    textbook = padded_lstm.AttentiveBiLstm(task.inputs.table)
    adam = torch.optim.Adam(textbook.parameters())
    ours, baseline = medians(
        lambda: cpu_seconds(lambda: train_epoch([learner])),
        lambda: cpu_seconds(lambda: padded_lstm.train_epoch(textbook, adam, task.tokens)),
        quick=quick,
    )
    yield speedup("Bi-LSTM epoch", ours, baseline, 2, f"CPU time; {questions:,} WikiSQL questions")
