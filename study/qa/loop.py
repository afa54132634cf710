"""The one training loop, for one seed or several. It knows a task only as batches, a loss and dev metrics."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
    settings: TrainSettings
    context: Context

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


class Learner:
    """All that one seed has of its own."""

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.seed, self.diverged = task, seed, False
        self.optimizer = Optimizer(task.model, task.settings)
        self.generator = torch.Generator()
        resume = task.context.resume
        self.progress, self.best = restore(resume, task.model, self.optimizer) if resume else (Progress(), {})

    @property
    def is_over(self) -> bool:
        return self.diverged or self.progress.is_over(self.task.settings)

    def begin_epoch(self) -> Sequence[np.ndarray]:
        """The epoch's batches. Each epoch seeds itself, so a checkpoint needs no generator's state."""
        context, rng = self.task.context, np.random.default_rng([self.seed, self.progress.epochs])
        dropout_seed = int(rng.integers(2**62)) + context.rank
        torch.manual_seed(dropout_seed)
        # The same stream as the global generator's, which only a seed that trains alone can use.
        self.generator = torch.Generator(context.device).manual_seed(dropout_seed)
        self.task.model.train()
        return self.task.plan(rng)

    def end_epoch(self, loss: float | None) -> Result:
        """Score dev, note the best weights, and write a checkpoint."""
        task, context, progress, optimizer = self.task, self.task.context, self.progress, self.optimizer
        result = {} if loss is None else {"train": {"loss": loss}}
        progress.epochs += 1
        with optimizer.averaged():
            dev = task.evaluate("dev")
            sign = 1 if context.mode == "max" else -1
            score = sign * float(np.mean(dev[context.metric or next(iter(dev))]))
            if not self.best or score > progress.best_score:
                progress.best_epoch, progress.best_score = progress.epochs, score
                self.best = snapshot(task.model)
        if not isfinite(score + (loss or 0)):
            self.diverged, dev = True, {name: [np.nan] * len(values) for name, values in dev.items()}
        elif context.rank == 0:
            is_best = progress.best_epoch == progress.epochs and not optimizer.average
            model = {} if is_best else snapshot(task.model)  # the best weights are not saved twice
            save(context.checkpoint, progress, model=model, best=self.best, optimizer=optimizer.state())
        return {**result, "dev": dev}


# From each learner's batch to its mean loss and flat gradient.
Gradients = Callable[[Mapping[Learner, np.ndarray]], Iterable[tuple[Tensor, Tensor]]]


def alone(batches: Mapping[Learner, np.ndarray]) -> Iterable[tuple[Tensor, Tensor]]:
    [(learner, batch)] = batches.items()
    return [gradient(learner.task, learner.optimizer.weights, batch, learner.task.context)]


def train_epoch(learners: Sequence[Learner], gradients: Gradients = alone) -> dict[Learner, float]:
    """Each learner's next epoch, step by step together, and its mean loss. Only that waits for the device."""
    plans = {learner: learner.begin_epoch() for learner in learners}
    totals = {learner: torch.zeros((), device=learner.task.context.device) for learner in learners}
    for step in range(max(map(len, plans.values()))):
        batches = {learner: plan[step] for learner, plan in plans.items() if step < len(plan)}
        for (learner, batch), (loss, flat) in zip(batches.items(), gradients(batches), strict=True):
            lr = rate(learner.task.settings, learner.progress.epochs, step, len(plans[learner]))
            learner.optimizer.step(flat, lr)
            totals[learner] += loss * learner.task.terms(batch)
    return {each: totals[each].item() / sum(map(each.task.terms, plan)) for each, plan in plans.items()}


def train(learners: Sequence[Learner], gradients: Gradients = alone) -> Iterator[tuple[int, Result]]:
    """Yield each epoch's result with its seed, until every learner has finished, stopped early or diverged."""
    while active := [learner for learner in learners if not learner.is_over]:
        losses = train_epoch(active, gradients) if active[0].task.settings.epochs else {}
        for learner in active:
            yield learner.seed, learner.end_epoch(losses.get(learner))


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
