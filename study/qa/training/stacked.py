"""One optimizer step for several seeds: what `WeightUpdater` does, on a matrix with a row for each seed.

torch's optimizers have one rate and one step count for a tensor, while seeds differ in both. Their rules are
therefore written out here. Between epochs, each seed's own updater gets its row back, so checkpoints are the same.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from study.qa.training.optimizer import WeightUpdater

Moments = dict[str, Tensor]  # by torch's names for them
MOMENTS = {
    "adam": ("exp_avg", "exp_avg_sq"),
    "adamw": ("exp_avg", "exp_avg_sq"),
    "adagrad": ("sum",),
    "sgd": ("momentum_buffer",),
    "rmsprop": ("square_avg",),
    "adadelta": ("square_avg", "acc_delta"),
}


def direction(
    name: str, gradient: Tensor, old: Moments, steps: Tensor, **options: Any
) -> tuple[Tensor, Moments]:
    """What a step of rate 1 takes from the weights, and the new moments. `steps` counts this one too."""
    match name:
        case "adam" | "adamw":
            beta_1, beta_2 = options["betas"]
            mean = old["exp_avg"].lerp(gradient, 1 - beta_1)
            square = old["exp_avg_sq"].lerp(gradient.square(), 1 - beta_2)
            bias_1, bias_2 = ((1 - torch.pow(beta, steps)).to(gradient.dtype) for beta in (beta_1, beta_2))
            change = mean / bias_1 / ((square / bias_2).sqrt() + options["eps"])
            return change, {"exp_avg": mean, "exp_avg_sq": square}
        case "adagrad":
            total = old["sum"] + gradient.square()
            return gradient / (total.sqrt() + options["eps"]), {"sum": total}
        case "sgd" if options["momentum"]:
            velocity = options["momentum"] * old["momentum_buffer"] + gradient
            return velocity, {"momentum_buffer": velocity}
        case "sgd":
            return gradient, {}
        case "rmsprop":
            square = old["square_avg"].lerp(gradient.square(), 1 - options["alpha"])
            return gradient / (square.sqrt() + options["eps"]), {"square_avg": square}
        case "adadelta":
            share, eps = 1 - options["rho"], options["eps"]
            square = old["square_avg"].lerp(gradient.square(), share)
            change = gradient * ((old["acc_delta"] + eps) / (square + eps)).sqrt()
            return change, {"square_avg": square, "acc_delta": old["acc_delta"].lerp(change.square(), share)}
    raise ValueError(f"{name} has no stacked form")


def steps_taken(updater: WeightUpdater) -> int:
    """SGD keeps no count and needs none, unless the weights are averaged."""
    if updater.average is not None:
        return int(updater.average.n_averaged)
    return int(updater.optimizer.state.get(updater.weights[0], {}).get("step", 0))


def moment(updater: WeightUpdater, name: str) -> list[Tensor]:
    state = updater.optimizer.state
    return [state.get(weight, {}).get(name, torch.zeros_like(weight)) for weight in updater.weights]


def as_rows(by_seed: Iterable[Iterable[Tensor]]) -> Tensor:
    return torch.stack([parameters_to_vector(tensors) for tensors in by_seed]).detach()


class StackedUpdater:
    """All its tensors change in place, as a CUDA graph needs."""

    def __init__(self, updaters: Sequence[WeightUpdater]) -> None:
        first = updaters[0]
        self.settings, self.options = first.settings, first.optimizer.defaults
        self.shapes = [weight.shape for weight in first.weights]
        self.weights = as_rows(updater.weights for updater in updaters)  # (seeds, weights)
        names = () if self.options.get("momentum") == 0 and self._is_sgd else MOMENTS[self.settings.optimizer]
        self.moments = {name: as_rows(moment(updater, name) for updater in updaters) for name in names}
        averages = [updater.average.parameters() for updater in updaters if updater.average is not None]
        self.average = as_rows(averages) if averages else None
        counts = [[steps_taken(updater)] for updater in updaters]
        self.steps = self.weights.new_tensor(counts, dtype=torch.float64)  # (seeds, 1)
        group_of = {weight: group for group in first.optimizer.param_groups for weight in group["params"]}
        self.decay, self.lr_factor = (
            parameters_to_vector(torch.full_like(weight, group_of[weight][key]) for weight in first.weights)
            for key in ("weight_decay", "lr_factor")
        )

    @property
    def _is_sgd(self) -> bool:
        return self.settings.optimizer == "sgd"

    def split(self, values: Tensor) -> list[Tensor]:
        """Views of one row, or of all, in the shapes of the model's weights."""
        parts = values.split([shape.numel() for shape in self.shapes], -1)
        return [part.view(values.shape[:-1] + shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def step(self, gradients: Sequence[Tensor], lr: Tensor, is_active: Tensor) -> None:
        """`lr` and `is_active` are (seeds, 1). A seed that is not active stays as it is."""
        settings, weights = self.settings, self.weights
        lr = lr.to(weights.dtype) * self.lr_factor
        gradient = torch.cat([each.reshape(len(weights), -1) for each in gradients], 1)
        if settings.clip:
            gradient = gradient * (settings.clip / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        if settings.optimizer == "adamw":
            weights = weights * (1 - lr * self.decay)
        elif settings.weight_decay:
            gradient = gradient + self.decay * weights
        steps = self.steps + 1
        change, moments = direction(settings.optimizer, gradient, self.moments, steps, **self.options)
        weights = weights - lr * change

        updates = [(self.weights, weights), (self.steps, steps)]
        updates += [(self.moments[name], new) for name, new in moments.items()]
        if self.average is not None:
            share = (1 / steps).clamp(min=1 - settings.average).to(weights.dtype)
            updates.append((self.average, self.average.lerp(weights, share)))
        for held, new in updates:
            held.copy_(torch.where(is_active, new, held))

    def hand_back(self, row: int, updater: WeightUpdater, lr: float) -> None:
        """Leave a seed's updater as its own steps would have, the last of them at rate `lr`.

        It gets copies, since a checkpoint would store all rows of a view.
        """
        steps = float(self.steps[row])
        vector_to_parameters(self.weights[row].clone(), updater.weights)
        updater.set_rate(lr)
        for name, values in self.moments.items():
            for weight, part in zip(updater.weights, self.split(values[row].clone()), strict=True):
                updater.optimizer.state[weight][name] = part
        for weight in () if self._is_sgd else updater.weights:
            updater.optimizer.state[weight]["step"] = torch.tensor(steps)
        if self.average is not None and updater.average is not None:
            vector_to_parameters(self.average[row].clone(), updater.average.parameters())
            updater.average.n_averaged.fill_(steps)
