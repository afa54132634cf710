"""The one training loop, for one seed or several. It knows a task only as batches, a loss and dev metrics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from study.protocol import Result
from study.qa.settings import TrainSettings
from study.qa.tasks.base import QuestionTask, summed
from study.qa.training.optimizer import WeightUpdater, learning_rate

CHECKPOINT_FILE = "state.pt"
Weights = dict[str, Tensor]


def copy_weights(model: nn.Module) -> Weights:
    return {name: value.to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}


@dataclass
class TrainingProgress:
    epochs: int = 0  # finished
    best_epoch: int = 0  # counted from 1
    best_score: float = 0.0  # higher is better, whatever the metric's direction

    def is_over(self, settings: TrainSettings) -> bool:
        """A run of no epochs still scores dev once."""
        out_of_patience = 0 < settings.patience <= self.epochs - self.best_epoch
        return self.epochs >= max(settings.epochs, 1) or out_of_patience


class Step(NamedTuple):
    rows: np.ndarray  # the batch's questions
    lr: float


class Learner:
    """One seed's model, optimizer, progress and best weights."""

    def __init__(self, task: QuestionTask, seed: int) -> None:
        self.task, self.seed, self.diverged = task, seed, False
        self.updater = WeightUpdater(task.model, task.settings)
        self.generator = torch.Generator()
        self.progress = TrainingProgress()
        self.best: Weights = {}
        if task.context.resume:
            self.restore(task.context.resume)

    @property
    def is_over(self) -> bool:
        return self.diverged or self.progress.is_over(self.task.settings)

    def begin_epoch(self) -> list[Step]:
        """The epoch's steps. Each epoch seeds itself, so a checkpoint needs no generator's state."""
        context, rng = self.task.context, np.random.default_rng([self.seed, self.progress.epochs])
        dropout_seed = int(rng.integers(2**62)) + context.rank
        torch.manual_seed(dropout_seed)
        # Fused seeds cannot share the global generator, so each has its own with the same stream.
        self.generator = torch.Generator(context.device).manual_seed(dropout_seed)
        self.task.model.train()
        batches, settings = self.task.plan(rng), self.task.settings
        return [
            Step(rows, learning_rate(settings, self.progress.epochs, number, len(batches)))
            for number, rows in enumerate(batches)
        ]

    def end_epoch(self, loss: float | None) -> Result:
        """Score dev, note the best weights, and write a checkpoint."""
        task, context, progress = self.task, self.task.context, self.progress
        result = {} if loss is None else {"train": {"loss": loss}}
        progress.epochs += 1
        with self.updater.averaged():
            dev = task.evaluate("dev")
            sign = 1 if context.mode == "max" else -1
            score = sign * float(np.mean(dev[context.metric or next(iter(dev))]))
            if not progress.best_epoch or score > progress.best_score:
                progress.best_epoch, progress.best_score = progress.epochs, score
                self.best = copy_weights(task.model)
        if not isfinite(score + (loss or 0)):
            self.diverged, dev = True, {name: [np.nan] * len(values) for name, values in dev.items()}
        elif context.rank == 0:
            self.save(context.checkpoint)
        return {**result, "dev": dev}

    def save(self, folder: Path) -> None:
        holds_best = self.progress.best_epoch == self.progress.epochs and self.updater.average is None
        state = {
            "progress": asdict(self.progress),
            "best": self.best,
            "model": self.best if holds_best else self.task.model.state_dict(),  # torch stores a tensor once
            "updater": self.updater.state_dict(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(state, folder / CHECKPOINT_FILE)

    def restore(self, folder: Path) -> None:
        state = torch.load(folder / CHECKPOINT_FILE, "cpu", weights_only=True)
        self.progress, self.best = TrainingProgress(**state["progress"]), state["best"]
        self.task.model.load_state_dict(state["model"])
        self.updater.load_state_dict(state["updater"])


def backward(task: QuestionTask, batch: np.ndarray) -> Tensor:
    """Set the weights' gradients. With several workers, each takes a share of the batch and returns its loss."""
    context = task.context
    share = batch[context.rank :: context.world_size]
    # A worker with no share must still join the exchange of gradients.
    loss = task.loss(share) if len(share) else 0 * task.loss(batch[:1])
    # DDP takes the mean over workers, which the factor turns into their sum.
    (loss * context.world_size / task.terms(batch)).backward()
    return loss.detach()


def train_epoch(learners: Sequence[Learner]) -> dict[Learner, float]:
    """Train each learner's next epoch, one after another, and return their mean losses."""
    means = {}
    for learner in learners:
        task, steps = learner.task, learner.begin_epoch()
        total = torch.zeros((), device=task.context.device)  # on the device, so that no step waits for it
        for rows, lr in steps:
            total += backward(task, rows)
            learner.updater.step(lr)
        means[learner] = summed(total, task.context).item() / sum(task.terms(step.rows) for step in steps)
    return means


def train(
    learners: Sequence[Learner], train_epoch: Callable[[Sequence[Learner]], Mapping[Learner, float]]
) -> Iterator[tuple[int, Result]]:
    """Yield each epoch's result with its seed, until every learner has finished, stopped early or diverged."""
    while active := [learner for learner in learners if not learner.is_over]:
        losses = train_epoch(active) if active[0].task.settings.epochs else {}
        for learner in active:
            yield learner.seed, learner.end_epoch(losses.get(learner))
