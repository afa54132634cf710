"""From gradients to weights: the optimizer, its schedule, clipping and the moving average."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn, optim

from study.qa.settings import TrainSettings
from study.zoo.transformer import OnTransformer


def torch_optimizer(model: nn.Module, settings: TrainSettings) -> optim.Optimizer:
    """Weight decay spares what the model's optional `undecayed()` returns. `share` scales a group's rate."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    spared = set(getattr(model, "undecayed", list)())
    added = set(model.added() if isinstance(model, OnTransformer) else ())
    groups = [
        {
            "params": [w for w in weights if (w in added, w in spared) == (is_added, is_spared)],
            "weight_decay": 0.0 if is_spared else settings.weight_decay,
            "share": settings.head_lr / settings.lr if is_added else 1.0,
        }
        for is_added in sorted({False, bool(added)})
        for is_spared in (False, True)
    ]
    optimizers: dict[str, tuple[Any, dict[str, Any]]] = {
        "adam": (optim.Adam, {"fused": True}),
        "adamw": (optim.AdamW, {"fused": True}),
        "adagrad": (optim.Adagrad, {"foreach": True}),
        "sgd": (optim.SGD, {"foreach": True, "momentum": settings.momentum}),
        "rmsprop": (optim.RMSprop, {"foreach": True, "alpha": settings.rho}),
        "adadelta": (optim.Adadelta, {"foreach": True, "rho": settings.rho}),
    }
    kind, options = optimizers[settings.optimizer]
    return kind(groups, lr=settings.lr, **options)


def rate(settings: TrainSettings, epoch: int, step: int, steps: int) -> float:
    """The learning rate of one of an epoch's `steps`, both counted from 0."""
    done, total = epoch * steps + step, settings.epochs * steps
    rising = settings.warmup * total
    factor = {
        "constant": 1.0,
        "step": 0.5 ** (epoch // settings.halve_every),
        "linear": min((total - done) / (total - rising), 1.0),
    }[settings.schedule]
    return settings.lr * factor * min((done + 1) / (rising + 1), 1.0)


class Optimizer:
    def __init__(self, model: nn.Module, settings: TrainSettings) -> None:
        self.settings = settings
        self.weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self.inner = torch_optimizer(model, settings)
        self.average = [weight.detach().clone() for weight in self.weights if settings.average]
        self.steps = 0

    @torch.no_grad()
    def step(self, gradient: Tensor, lr: float) -> None:
        """`gradient` holds those of `weights`, flattened end to end."""
        if self.settings.clip:
            gradient *= (self.settings.clip / gradient.norm()).clamp(max=1)
        for weight, part in zip(self.weights, gradient.split([w.numel() for w in self.weights]), strict=True):
            weight.grad = part.view_as(weight)
        for group in self.inner.param_groups:
            group["lr"] = lr * group["share"]
        self.inner.step()
        self.steps += 1
        if self.average:
            # A plain mean at first, so that the initial weights leave no trace.
            torch._foreach_lerp_(self.average, self.weights, max(1 - self.settings.average, 1 / self.steps))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Let the model hold the averaged weights for a while."""
        self._swap()
        yield
        self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for weight, other in zip(self.weights, self.average, strict=False):
            held = weight.clone()
            weight.copy_(other)
            other.copy_(held)

    def state(self) -> dict[str, Tensor]:
        moments = self.inner.state_dict()["state"]
        return {
            "steps": torch.tensor(self.steps),
            **{f"average.{index}": weight for index, weight in enumerate(self.average)},
            **{f"{index}.{name}": value for index in moments for name, value in moments[index].items()},
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for index, weight in enumerate(self.average):
            weight.copy_(state[f"average.{index}"])
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            place, _, name = key.partition(".")
            if place.isdigit():
                moments.setdefault(int(place), {})[name] = value
        self.inner.load_state_dict(self.inner.state_dict() | {"state": moments})
