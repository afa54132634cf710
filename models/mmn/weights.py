"""Initial weights (§4.3)."""

import torch
from torch import nn

from .settings import MemorySettings


def weight(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.1 * torch.randn(shape))


def constant(value: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.full(shape, float(value)))


def bias(settings: MemorySettings, *shape: int) -> nn.Parameter:
    return weight(*shape) if settings.start == "normal" else constant(0, *shape)
