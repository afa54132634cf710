"""The one training loop, for one seed or several. It knows a task only as batches, a loss and dev metrics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from pathlib import Path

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

    def begin_epoch(self) -> Sequence[np.ndarray]:
        """The epoch's batches. Each epoch seeds itself, so a checkpoint needs no generator's state."""
        context, rng = self.task.context, np.random.default_rng([self.seed, self.progress.epochs])
        dropout_seed = int(rng.integers(2**62)) + context.rank
        torch.manual_seed(dropout_seed)
        # Fused seeds cannot share the global generator, so each has its own with the same stream.
        self.generator = torch.Generator(context.device).manual_seed(dropout_seed)
        self.task.model.train()
        return self.task.plan(rng)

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


# Given each learner's batch, it sets their weights' gradients and returns their losses, summed over the batch.
Backward = Callable[[Mapping[Learner, np.ndarray]], Sequence[Tensor]]


def backward_alone(batches: Mapping[Learner, np.ndarray]) -> Sequence[Tensor]:
    """One seed's step. With several workers, each takes a share of the batch and returns that share's loss."""
    [(learner, batch)] = batches.items()
    task, context = learner.task, learner.task.context
    share = batch[context.rank :: context.world_size]
    # A worker with no share must still join the exchange of gradients.
    loss = task.loss(share) if len(share) else 0 * task.loss(batch[:1])
    # DDP takes the mean over workers, which the factor turns into their sum.
    (loss * context.world_size / task.terms(batch)).backward()
    return [loss.detach()]


def train_epoch(learners: Sequence[Learner], backward: Backward = backward_alone) -> dict[Learner, float]:
    """Train each learner's next epoch, all in step, and return their mean losses."""
    plans = {learner: learner.begin_epoch() for learner in learners}
    # The totals stay on the device until the end, so that no step waits for it.
    totals = {learner: torch.zeros((), device=learner.task.context.device) for learner in learners}
    for step in range(max(map(len, plans.values()))):
        batches = {learner: plan[step] for learner, plan in plans.items() if step < len(plan)}
        for learner, loss in zip(batches, backward(batches), strict=True):
            settings, epoch = learner.task.settings, learner.progress.epochs
            learner.updater.step(learning_rate(settings, epoch, step, len(plans[learner])))
            totals[learner] += loss
    return {
        learner: summed(totals[learner], learner.task.context).item() / sum(map(learner.task.terms, plan))
        for learner, plan in plans.items()
    }


def train(learners: Sequence[Learner], backward: Backward = backward_alone) -> Iterator[tuple[int, Result]]:
    """Yield each epoch's result with its seed, until every learner has finished, stopped early or diverged."""
    while active := [learner for learner in learners if not learner.is_over]:
        losses = train_epoch(active, backward) if active[0].task.settings.epochs else {}
        for learner in active:
            yield learner.seed, learner.end_epoch(losses.get(learner))
