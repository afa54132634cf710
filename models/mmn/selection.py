"""MMN for answer selection: similarity, the first memory, its refinement, and a score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..inputs import Batch
from ..layers import same_tokens
from .head import Head
from .memory import Memory
from .settings import MmnSettings
from .similarity import PoolSlots, Similarity
from .weights import constant


class Trace(NamedTuple):
    similarity: Tensor  # (B, m, n)
    memories: list[Tensor]  # M_0 .. M_T; empty without a memory
    scores: list[Tensor]  # by each memory, or by S alone


class Mmn(nn.Module):
    noise: Tensor

    def __init__(self, settings: MmnSettings, dim: int, dropout: float) -> None:
        super().__init__()
        m, n = settings.question_length, settings.answer_length
        self.settings = settings
        # What all variants share is drawn first, so that on one seed they start from the same weights.
        self.head = Head(settings, dim, dropout)
        if settings.exact_match:
            self.exact = constant(0)
        self.similarity = Similarity(settings, dim, settings.pooled)
        self.memory = Memory(settings, dim) if settings.refine != "none" else None
        if settings.pooled:
            self.slots = PoolSlots(settings)
        elif self.memory is not None and settings.init == "normal":
            self.register_buffer("noise", torch.randn(m, n) - 1)

    def compare(self, batch: Batch) -> Tensor:
        """S, by Eq. 2: (B, m, n)."""
        question, answer, owner, _ = batch
        product = self.similarity.product(question.vectors, answer.vectors, owner)
        if self.settings.exact_match:
            product = product + self.exact * same_tokens(batch)
        return self.similarity.squash(product)

    def remember(self, batch: Batch, S: Tensor) -> list[Tensor]:
        """M_0 .. M_T (§3.1.4 and §3.4)."""
        if self.memory is None:
            return []
        if self.settings.init == "pools":
            M_0 = self.similarity.squash(self.slots(batch, batch.pools, self.similarity))
        elif self.settings.init == "normal":
            M_0 = self.noise[: S.shape[1], : S.shape[2]].expand_as(S)
        else:
            M_0 = S
        return self.memory(batch, S, M_0)

    def undecayed(self) -> list[nn.Parameter]:
        """What weight decay spares: the repairs' scalar gains, and the weights behind a residual memory.

        Those get almost no gradient while γ is near 0, so decay would erase them first.
        """
        weights = [w for w in (*self.parameters(recurse=False), *self.head.parameters()) if not w.ndim]
        if self.memory is None or not self.settings.residual:
            return weights
        weights += [w for w in self.memory.parameters() if w is not self.memory.gamma]
        if self.settings.pooled:
            weights += self.slots.parameters()
        if self.settings.pooled and self.settings.similarity == "full":
            weights += [self.similarity.p1, self.similarity.p2]
        return weights

    def forward(self, batch: Batch) -> Tensor:
        S = self.compare(batch)  # Eq. 2
        if self.memory is None:
            return self.head(batch, S)
        M_T = self.remember(batch, S)[-1]  # Eq. 4-5 and 8-15
        F = self.memory.match(M_T, S)  # Eq. 1
        return self.head(batch, F)  # Eq. 16-17

    def trace(self, batch: Batch) -> Trace:
        """The scores that the model would give if it stopped after each hop."""
        S = self.compare(batch)
        memories = self.remember(batch, S)
        matches = [S] if self.memory is None else [self.memory.match(M, S) for M in memories]
        return Trace(S, memories, [self.head(batch, F) for F in matches])
