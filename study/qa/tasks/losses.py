"""Answer selection losses, each summed over a batch.

Arguments are (questions, candidates): the scores, and masks of the right and the wrong candidates.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def pointwise(scores: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """Eq. 18, summed over pairs. A two-way softmax is a sigmoid of the log odds."""
    return (F.softplus(torch.where(right, -scores, scores)) * (right | wrong)).sum()


def listwise(scores: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """Each question's cross-entropy against equal shares for its right answers."""
    lowest = torch.finfo(scores.dtype).min  # finite, so that a row of padding adds 0
    normalizer = scores.masked_fill(~(right | wrong), lowest).logsumexp(1, keepdim=True)
    return (((normalizer - scores) * right).sum(1) / right.sum(1).clamp(min=1)).sum()


def hinge(scores: Tensor, right: Tensor, wrong: Tensor, margin: float) -> Tensor:
    """Each question's mean over its pairs of a right and a wrong answer."""
    pairs = right[:, :, None] & wrong[:, None]
    shortfall = F.relu(margin - scores[:, :, None] + scores[:, None]) * pairs
    return (shortfall.sum((1, 2)) / pairs.sum((1, 2)).clamp(min=1)).sum()
