"""The optimizers' update rules, from torch's functional interface.

Its optimizer classes import the compiler, which takes as long as importing torch, and check more at each step.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from study.qa.settings import TrainSettings

MOMENTS = {"adam": 2, "adamw": 2, "adagrad": 1, "sgd": 1, "rmsprop": 1, "adadelta": 2}


class Group:
    """Weights with one decay and one share of the rate, and what their optimizer remembers."""

    def __init__(self, weights: list[Tensor], settings: TrainSettings, decay: float, share: float) -> None:
        self.weights, self.settings, self.decay, self.share = weights, settings, decay, share
        self.moments = [[*map(torch.zeros_like, weights)] for _ in range(MOMENTS[settings.optimizer])]
        # The fused kernel counts steps beside the weights. The others count on the host.
        device = weights[0].device if settings.optimizer.startswith("adam") else "cpu"
        self.steps = [torch.zeros((), device=device) for _ in weights]

    @property
    def state(self) -> Sequence[Tensor]:
        return [tensor for part in (*self.moments, self.steps) for tensor in part]

    def update(self, gradients: list[Tensor], lr: float) -> None:
        settings, moments = self.settings, self.moments
        options = {"lr": lr * self.share, "weight_decay": self.decay, "maximize": False, "foreach": True}
        rule: Any
        match settings.optimizer:
            case "adam" | "adamw":
                rule, state = adam, [*moments, [], self.steps]
                options |= {"fused": True, "foreach": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
                options |= {"decoupled_weight_decay": settings.optimizer == "adamw", "amsgrad": False}
            case "adagrad":
                rule, state = adagrad, [*moments, self.steps]
                options |= {"lr_decay": 0, "eps": 1e-10}
            case "sgd":
                rule, state = sgd, moments
                options |= {"momentum": settings.momentum, "dampening": 0, "nesterov": False}
            case "rmsprop":
                rule, state = rmsprop, [*moments, [], [], self.steps]
                options |= {"alpha": settings.rho, "eps": 1e-8, "momentum": 0, "centered": False}
            case "adadelta":
                rule, state = adadelta, [*moments, self.steps]
                options |= {"rho": settings.rho, "eps": 1e-6}
        rule(self.weights, gradients, *state, **options)
