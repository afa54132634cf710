"""The key-value memory network of Miller et al. (2016), in their configuration for WikiQA.

The memory holds every candidate of a question. A key is a window of words, and its value is the whole sentence.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch, Text
from .layers import Dropout, additive_mask, same_tokens
from .settings import KvMemnnSettings


def window_sums(values: Tensor, width: int) -> Tensor:
    """(B, n) to the sums over the window around each token."""
    return F.pad(values, ((width - 1) // 2, width // 2)).unfold(1, width, 1).sum(2)


def bag(text: Text, counts: Tensor) -> Tensor:
    """Φ, the bag of words: (sentences, d)."""
    return (counts[:, None] @ text.vectors)[:, 0] / text.mask.sum(1, keepdim=True).to(counts.dtype).sqrt()


class KvMemnn(nn.Module):
    """A and each R_j are kept as their difference from the identity, so weight decay pulls toward plain matching."""

    def __init__(self, settings: KvMemnnSettings, dim: int, dropout: float) -> None:
        super().__init__()
        self.window = settings.window
        self.word_dropout = Dropout(dropout)
        self.A = nn.Parameter(torch.zeros(dim))  # diagonal, and also the paper's B
        self.R = nn.Parameter(0.001 * torch.randn(settings.hops, dim, dim))
        self.key_match, self.answer_match = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

    def undecayed(self) -> list[nn.Parameter]:
        return [self.key_match, self.answer_match]

    def forward(self, batch: Batch) -> Tensor:
        question, answer, owner, _ = batch
        A = 1 + self.A
        question_counts = self.word_dropout(question.mask.to(A.dtype))  # (Q, m)
        answer_counts = self.word_dropout(answer.mask.to(A.dtype))  # (B, n)
        q = A * bag(question, question_counts)  # (Q, d)
        values = A * bag(answer, answer_counts)  # (B, d); they are also the candidates

        # The exact-match features: shared words count by their rarity.
        shared = same_tokens(batch) * (question_counts * question.rarity)[owner, :, None]  # (B, m, n)
        in_key = window_sums(shared.amax(1) * answer_counts, self.window)  # (B, n)
        in_answer = (shared * answer_counts[:, None]).amax(2).sum(1)  # (B,)

        others = additive_mask(owner == torch.arange(len(q), device=owner.device)[:, None])  # (Q, B)
        for R in self.R:
            # A key is a sum of words, so its product with q is a sum of theirs.
            by_word = (answer.vectors @ (A * q)[owner, :, None])[:, :, 0] * answer_counts
            by_key = window_sums(by_word, self.window) / self.window**0.5 + self.key_match * in_key
            # A sentence's keys share one value, which thus gets the sum of their probabilities.
            by_value = (by_key + additive_mask(answer.mask)).logsumexp(1)
            q = q + (by_value + others).softmax(1) @ values
            q = q + F.linear(q, R)
        return (q[owner] * values).sum(1) + self.answer_match * in_answer
