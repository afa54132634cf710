"""Small operations on padded sequences."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch


def additive_mask(mask: Tensor) -> Tensor:
    """0 at real tokens and -inf at padding: add it before a max or a softmax."""
    return torch.where(mask, 0.0, -torch.inf)


def max_over_tokens(states: Tensor, mask: Tensor) -> Tensor:
    """(B, tokens, h) to (B, h)."""
    return (states + additive_mask(mask)[:, :, None]).max(1).values


def same_tokens(batch: Batch) -> Tensor:
    """(B, m, n), true where a question's token is also the answer's."""
    return batch.question.ids[batch.owner, :, None] == batch.answer.ids[:, None]


class Dropout(nn.Dropout):
    """Dropout whose mask can also be drawn from a given generator."""

    def draw(self, empty: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return empty.bernoulli_(1 - self.p, generator=generator).div_(1 - self.p)

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * self.draw(input.new_empty(input.shape))


class Convolution(nn.Module):
    """A convolution over (B, tokens, d) that is zero at padding, as a matrix product.

    A library convolution plans anew for each shape, and trimmed batches have many shapes.
    """

    def __init__(self, dim: int, filters: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.linear = nn.Linear(dim * width, filters)

    def forward(self, states: Tensor) -> Tensor:
        padded = F.pad(states, (0, 0, (self.width - 1) // 2, self.width // 2))
        tokens = states.shape[1]
        return self.linear(torch.cat([padded[:, at : at + tokens] for at in range(self.width)], 2))
