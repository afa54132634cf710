"""From gradients to weights: the optimizer, its schedule, clipping and the moving average."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn, optim
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from study.qa.settings import TrainSettings
from study.zoo.transformer import OnTransformer


def parameter_groups(
    model: nn.Module, weights: Sequence[Tensor], settings: TrainSettings
) -> list[dict[str, Any]]:
    """Weight decay spares what the model's optional `undecayed()` returns. A transformer's head has its own rate."""
    spared = set(getattr(model, "undecayed", list)())
    in_head = set(model.head_weights() if isinstance(model, OnTransformer) else ())
    groups = defaultdict(list)
    for weight in weights:
        decay = 0.0 if weight in spared else settings.weight_decay
        groups[decay, settings.head_lr / settings.lr if weight in in_head else 1.0].append(weight)
    return [
        {"params": members, "weight_decay": decay, "lr_factor": factor}
        for (decay, factor), members in groups.items()
    ]


def build_optimizer(groups: list[dict[str, Any]], settings: TrainSettings) -> optim.Optimizer:
    """On a CPU, torch would otherwise update the weights one by one, and the zoo has many small ones."""
    match settings.optimizer:
        case "adam":
            return optim.Adam(groups, fused=True)
        case "adamw":
            return optim.AdamW(groups, fused=True)
        case "adagrad":
            return optim.Adagrad(groups, foreach=True)
        case "sgd":
            return optim.SGD(groups, momentum=settings.momentum, foreach=True)
        case "rmsprop":
            return optim.RMSprop(groups, alpha=settings.rho, foreach=True)
        case "adadelta":
            return optim.Adadelta(groups, rho=settings.rho, foreach=True)


def learning_rate(settings: TrainSettings, epoch: int, step: int, steps: int) -> float:
    """The learning rate of one of an epoch's `steps`, both counted from 0."""
    done, total = epoch * steps + step, settings.epochs * steps
    rising = settings.warmup * total
    factor = {
        "constant": 1.0,
        "step": 0.5 ** (epoch // settings.halve_every),
        "linear": min((total - done) / (total - rising), 1.0),
    }[settings.schedule]
    return settings.lr * factor * min((done + 1) / (rising + 1), 1.0)


class WeightUpdater:
    """A model's optimizer, with gradient clipping before it and a moving average after it."""

    def __init__(self, model: nn.Module, settings: TrainSettings) -> None:
        self.settings = settings
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        groups = parameter_groups(model, self.weights, settings)
        # An untrained model may have no weights, which torch's optimizers refuse.
        self.optimizer = build_optimizer(groups or [{"params": []}], settings)
        # Only the weights are averaged, since not every user's model can be copied.
        self._trained = nn.ParameterList(self.weights)
        self.average = AveragedModel(self._trained, multi_avg_fn=self._blend) if settings.average else None

    def step(self, lr: float) -> None:
        """Apply the weights' gradients, and clear them."""
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.weights, self.settings.clip)
        self.set_rate(lr)
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.average is not None:
            self.average.update_parameters(self._trained)

    def set_rate(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group["lr_factor"]

    def _blend(self, averages: Any, weights: Any, count: Any) -> None:
        """A plain mean over the first steps, so that the earliest weights do not dominate; then a moving one."""
        assert self.average is not None
        steps = int(self.average.n_averaged)  # `count` is on the device, where reading it would make us wait
        get_ema_multi_avg_fn(min(self.settings.average, steps / (steps + 1)))(averages, weights, count)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Let the model hold the averaged weights for a while."""
        self._swap()
        yield
        self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        if self.average is None:
            return
        for weight, average in zip(self.weights, self.average.parameters(), strict=True):
            held = weight.clone()
            weight.copy_(average)
            average.copy_(held)

    def state_dict(self) -> dict[str, Any]:
        average = None if self.average is None else self.average.state_dict()
        return {"optimizer": self.optimizer.state_dict(), "average": average}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        if self.average is not None:
            self.average.load_state_dict(state["average"])
