"""Initial weights (§4.3)."""

import torch
from torch import nn

from .settings import MemorySettings


def weight(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.1 * torch.randn(shape))


def bias(settings: MemorySettings, *shape: int) -> nn.Parameter:
    return weight(*shape) if settings.start == "normal" else nn.Parameter(torch.zeros(shape))
