"""From gradients to weights: the optimizer, its schedule, clipping and the moving average."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from study.qa.rules import Group
from study.qa.settings import TrainSettings
from study.zoo.transformer import OnTransformer


def grouped(model: nn.Module, weights: list[Tensor], settings: TrainSettings) -> list[Group]:
    """Weight decay spares what the model's optional `undecayed()` returns. A transformer's head has its own rate."""
    spared = set(getattr(model, "undecayed", list)())
    added = set(model.added() if isinstance(model, OnTransformer) else ())
    groups = defaultdict(list)
    for weight in weights:
        decay = 0.0 if weight in spared else settings.weight_decay
        groups[decay, settings.head_lr / settings.lr if weight in added else 1.0].append(weight)
    return [Group(members, settings, decay, share) for (decay, share), members in groups.items()]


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
        self.groups = grouped(model, self.weights, settings)
        self.average = [weight.detach().clone() for weight in self.weights if settings.average]
        self.steps = 0

    @torch.no_grad()
    def step(self, gradient: Tensor, lr: float) -> None:
        """`gradient` holds those of `weights`, flattened end to end."""
        if self.settings.clip:
            gradient *= (self.settings.clip / gradient.norm()).clamp(max=1)
        parts = dict(zip(self.weights, gradient.split([w.numel() for w in self.weights]), strict=True))
        for group in self.groups:
            group.update([parts[weight].view_as(weight) for weight in group.weights], lr)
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
        return {"steps": torch.tensor(self.steps), **self._tensors()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])

    def _tensors(self) -> dict[str, Tensor]:
        tensors = [*self.average, *(tensor for group in self.groups for tensor in group.state)]
        return {str(index): tensor for index, tensor in enumerate(tensors)}
