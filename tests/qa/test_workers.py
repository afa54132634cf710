"""Two real gloo workers against one."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import distributed

from study.qa.tasks.base import summed
from study.qa.tasks.build import build_task
from study.qa.trainable import qa
from study.qa.training.loop import backward
from tests.qa.runs import SMALL, context_for, curve, resolved


def loss_and_gradient(task, rows):
    task.model.zero_grad()
    loss = backward(task, rows)
    gradient = torch.cat([weight.grad.flatten() for weight in task.model.parameters()])
    return [summed(loss, task.context).item() / task.terms(rows), *gradient.tolist()]


def observe(folder, encoder, **placement):
    seen = {}
    for loss in ("listwise", "pointwise"):
        settings = resolved(SMALL, {"train.loss": loss, "train.dropout": 0, "train.optimizer": "sgd"})
        context = context_for(settings, folder, **placement)
        task = build_task(settings, 0, context)
        for size in (5, 1):  # shared unevenly, and leaving one worker nothing
            seen[f"{loss} {size}"] = loss_and_gradient(task, np.arange(size))
    spans = resolved(SMALL, {"data.task": "span", "data.limit": 9, "model.answer_length": 16})
    extraction = build_task(spans, 0, context_for(spans, folder, **placement))
    seen["span"] = loss_and_gradient(extraction, np.arange(3))
    seen["f1"] = extraction.evaluate("dev")["f1"]
    seen["scores"] = task.scores("dev").tolist()
    # The checkpoint's pooler gets no gradient, which DDP must be told to expect.
    tuned = {
        "encoder": encoder,
        "encoder.dropout": False,
        "model": "cross-encoder",
        "train.precision": "fp32",
    }
    tuned = resolved(SMALL, tuned, {"data.limit": 8, "train.optimizer": "sgd", "train.lr": 0.1})
    seen["tuned"] = curve(qa.fit(tuned, 0, context_for(tuned, folder, **placement)), "train", "loss")
    together = qa.fit_together(settings, {1: context, 2: context})
    seen["seeds"] = [loss for _, loss in sorted((s, r["train"]["loss"]) for s, r in together if "train" in r)]
    *epochs, closing = qa.fit(settings, 0, context)
    return seen | {"losses": [epoch["train"]["loss"] for epoch in epochs], "test": closing["test"]["map"]}


def work(folder, encoder, rank):
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    (folder / f"{rank}.json").write_text(json.dumps(observe(folder, encoder, rank=rank, world_size=2)))
    distributed.destroy_process_group()


def test_two_workers_equal_one(tmp_path, tiny):
    alone = observe(tmp_path / "alone", tiny())
    script = f"import pathlib, sys, {__name__} as t; t.work(pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    workers = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path, tiny(), rank], env=environment)
        for rank in "01"
    ]
    try:
        assert [worker.wait(180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first == second
    for name, values in alone.items():
        assert first[name] == pytest.approx(values, abs=1e-5), name
