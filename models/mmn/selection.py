"""MMN for answer selection: the first memory and the prediction layer (Eq. 16-17), with their repairs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..inputs import Batch
from ..layers import Window, exclusion, max_over_tokens
from .memory import Memory
from .settings import MmnSettings
from .similarity import PoolSlots, Similarity
from .weights import weight


class Trace(NamedTuple):
    similarity: Tensor  # (B, m, n)
    memories: list[Tensor]  # M_0 .. M_T; empty without a memory
    scores: list[Tensor]  # by each memory, or by S alone


class Reader(nn.Module):
    """Scores the answer's own phrases, knowing how well each token matches the question."""

    def __init__(self, dim: int, filters: int, dropout: float) -> None:
        super().__init__()
        self.window = Window(dim + 1, filters, 3)
        self.score = nn.Sequential(nn.ReLU(), nn.Dropout(dropout), nn.Linear(filters, 1, bias=False))

    def forward(self, batch: Batch, best: Tensor) -> Tensor:
        answer = batch.answer
        tokens = torch.cat([answer.vectors, (best * answer.mask)[:, :, None]], 2)
        return self.score(max_over_tokens(self.window(tokens), answer.mask))[:, 0]


class Mmn(nn.Module):
    noise: Tensor

    def __init__(self, settings: MmnSettings, dim: int, dropout: float) -> None:
        super().__init__()
        m, n = settings.question_length, settings.answer_length
        self.settings = settings
        self.dropout = nn.Dropout(dropout)
        # What all variants share is drawn first, so that on one seed they start from the same weights.
        if settings.token_weights:
            self.importance = nn.Linear(dim + 1, 1)
        else:
            self.alpha = weight(2, m)
        if settings.reader:
            self.reader = Reader(dim, settings.reader, dropout)
        if settings.length_feature:
            self.length = nn.Parameter(torch.zeros(()))
        if settings.exact_match:
            self.exact = nn.Parameter(torch.zeros(()))
        self.similarity = Similarity(settings, dim, settings.pooled)
        self.memory = Memory(settings, dim) if settings.refine != "none" else None
        if settings.pooled:
            self.slots = PoolSlots(settings)
        elif self.memory is not None and settings.init == "normal":
            self.register_buffer("noise", torch.randn(m, n) - 1)

    def compare(self, batch: Batch) -> Tensor:
        question, answer, owner, _ = batch
        product = self.similarity.product(question.vectors, answer.vectors, owner)
        if self.settings.exact_match:
            product = product + self.exact * (question.ids[owner, :, None] == answer.ids[:, None])
        return self.similarity.squash(product)

    def remember(self, batch: Batch, S: Tensor) -> list[Tensor]:
        if self.memory is None:
            return []
        if self.settings.init == "pools":
            M_0 = self.similarity.squash(self.slots(batch, batch.pools, self.similarity))
        elif self.settings.init == "normal":
            M_0 = self.noise[: S.shape[1], : S.shape[2]].expand_as(S)
        else:
            M_0 = S
        return self.memory(batch, S, M_0)

    def predict(self, batch: Batch, F: Tensor) -> Tensor:
        """The log odds of Eq. 17."""
        question, answer, owner, _ = batch
        s = (F + exclusion(answer.mask)[:, None]).max(2).values  # Eq. 16: (B, m)
        if self.settings.token_weights:
            features = torch.cat([question.vectors, question.rarity[:, :, None]], 2)
            weights = self.importance(features)[:, :, 0] + question.rarity
        else:
            weights = (self.alpha[1] - self.alpha[0])[: s.shape[1]]
        score = (self.dropout(s) * (weights * question.mask).index_select(0, owner)).sum(1)
        if self.settings.reader:
            score = score + self.reader(batch, max_over_tokens(F, question.mask[owner]))
        if self.settings.length_feature:
            score = score + self.length * answer.mask.sum(1).to(F.dtype).log()
        return score

    def forward(self, batch: Batch) -> Tensor:
        S = self.compare(batch)
        F = S if self.memory is None else self.memory.match(self.remember(batch, S)[-1], S)
        return self.predict(batch, F)

    def trace(self, batch: Batch) -> Trace:
        """The scores that the model would give if it stopped after each hop."""
        S = self.compare(batch)
        memories = self.remember(batch, S)
        matches = [S] if self.memory is None else [self.memory.match(M, S) for M in memories]
        return Trace(S, memories, [self.predict(batch, F) for F in matches])
