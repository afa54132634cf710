"""The one training loop. It knows a task only as batches, a loss and dev metrics."""

import json
from collections.abc import Generator, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, distributed, nn

from study.protocol import Context, Result
from study.qa.optimizer import Optimizer, rate
from study.qa.settings import TrainSettings

Weights = dict[str, Tensor]


class Task(Protocol):
    model: nn.Module

    def plan(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        """An epoch's batches, as numbers of training examples."""

    def loss(self, examples: np.ndarray) -> Tensor:
        """A sum of `terms(examples)` terms, so that workers can each take a part of a batch."""

    def terms(self, examples: np.ndarray) -> int: ...

    def evaluate(self, split: str) -> Mapping[str, Sequence[float]]:
        """Each metric's value per example, the default metric first. All workers call this together."""


@dataclass
class Progress:
    epochs: int = 0  # finished
    best_epoch: int = 0  # counted from 1
    best_score: float = 0.0  # higher is better, whatever the metric's direction

    def is_over(self, settings: TrainSettings) -> bool:
        return (
            self.epochs >= max(settings.epochs, 1) or 0 < settings.patience <= self.epochs - self.best_epoch
        )


def summed(tensor: Tensor, context: Context) -> Tensor:
    """The sum of every worker's tensor."""
    if context.world_size > 1:
        distributed.all_reduce(tensor)
    return tensor


def gradient(
    task: Task, weights: Sequence[Tensor], batch: np.ndarray, context: Context
) -> tuple[Tensor, Tensor]:
    """The mean loss of a global batch and its flat gradient, each worker computing a share."""
    share = batch[context.rank :: context.world_size]
    if len(share):
        loss = task.loss(share) / task.terms(batch)
        parts = [*torch.autograd.grad(loss, weights, materialize_grads=True), loss.detach()]
    else:
        parts = [*map(torch.zeros_like, weights), weights[0].new_zeros(())]
    flat = summed(torch.cat([part.reshape(-1) for part in parts]), context)
    return flat[-1], flat[:-1]


def train_epoch(task: Task, optimizer: Optimizer, epoch: int, seed: int, context: Context) -> float:
    # Each epoch seeds itself, so a checkpoint needs no generator's state.
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(rng.integers(2**62)) + context.rank)
    batches = task.plan(rng)
    task.model.train()
    total = torch.zeros((), device=context.device)
    for step, batch in enumerate(batches):
        loss, flat = gradient(task, optimizer.weights, batch, context)
        optimizer.step(flat, rate(optimizer.settings, epoch, step, len(batches)))
        total += loss * task.terms(batch)
    return total.item() / sum(map(task.terms, batches))


def train(task: Task, settings: TrainSettings, seed: int, context: Context) -> Generator[Result, None, bool]:
    """Yield each epoch's result. Return False if the run diverged; else the model holds its best weights."""
    optimizer = Optimizer(task.model, settings)
    progress, best = restore(context.resume, task.model, optimizer) if context.resume else (Progress(), {})
    while not progress.is_over(settings):
        result: dict[str, Mapping] = {}
        if settings.epochs:
            result["train"] = {"loss": train_epoch(task, optimizer, progress.epochs, seed, context)}
        progress.epochs += 1
        with optimizer.averaged():
            result["dev"] = dev = task.evaluate("dev")
            score = float(np.mean(dev[context.metric or next(iter(dev))])) * (
                1 if context.mode == "max" else -1
            )
            if not best or score > progress.best_score:
                progress.best_epoch, progress.best_score, best = progress.epochs, score, snapshot(task.model)
        if not isfinite(score + result.get("train", {}).get("loss", 0)):
            yield result | {"dev": {name: [np.nan] * len(values) for name, values in dev.items()}}
            return False
        if context.rank == 0:
            is_best = progress.best_epoch == progress.epochs and not optimizer.average
            model = {} if is_best else snapshot(task.model)  # the best weights are not saved twice
            save(context.checkpoint, progress, model=model, best=best, optimizer=optimizer.state())
        yield result
    task.model.load_state_dict(best)
    return True


def snapshot(model: nn.Module) -> Weights:
    return {name: value.to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}


def save(folder: Path, progress: Progress, **parts: Weights) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensors in parts.items():
        save_file(tensors, folder / f"{name}.safetensors")
    (folder / "progress.json").write_text(json.dumps(asdict(progress)))


def restore(folder: Path, model: nn.Module, optimizer: Optimizer) -> tuple[Progress, Weights]:
    def read(name: str) -> Weights:
        # Copies, because the loaded tensors map a file that the next checkpoint may replace.
        return {key: value.clone() for key, value in load_file(folder / f"{name}.safetensors").items()}

    best = read("best")
    model.load_state_dict(read("model") or best)
    optimizer.restore(read("optimizer"))
    return Progress(**json.loads((folder / "progress.json").read_text())), best
