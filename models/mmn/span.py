"""MMN for span extraction (§3.2): similarity, its refinement from M_0 = S, and a pointer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..inputs import Batch
from ..layers import max_over_tokens, same_tokens
from ..siamese import Recurrence
from .memory import Memory
from .similarity import Similarity
from .span_settings import MmnSpanSettings
from .weights import constant, weight

OPENING = 2  # a question's first tokens, which tend to say what kind of answer it wants


class Pointer(nn.Module):
    """Eq. 6-7, read as logit_j = (C w)_j · max_i F_ij."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.w, self.dropout = weight(dim, 2), nn.Dropout(dropout)

    def forward(self, batch: Batch, F: Tensor) -> Tensor:
        best = max_over_tokens(F, batch.question.mask[batch.owner])  # (B, n)
        return (batch.answer.vectors @ self.w) * self.dropout(best)[:, :, None]


class ContextReader(nn.Module):
    """The head of mmn-plus: a Bi-LSTM over the context's tokens and their matches.

    An answer lies near the tokens that match the question, not on them, which `Pointer` cannot express.
    """

    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.narrow = nn.Linear(dim, hidden, bias=False)
        self.asked = nn.Linear((OPENING + 1) * dim, 2 * 2 * hidden)
        self.recurrence = Recurrence(hidden + 3, hidden, bidirectional=True)
        nn.init.normal_(self.narrow.weight, std=0.5)  # vectors have unit norm, not unit variance

    def forward(self, batch: Batch, F: Tensor) -> Tensor:
        question, context, owner, _ = batch
        rows, rarity = question.mask[owner], question.rarity[owner, :, None]
        matches = [max_over_tokens(F, rows), max_over_tokens(F * rarity, rows), context.rarity]
        tokens = torch.cat([self.dropout(self.narrow(context.vectors)), 2 * torch.stack(matches, 2)], 2)
        states = self.dropout(self.recurrence(tokens * context.mask[:, :, None], context.mask))
        opening = pad(question.vectors, (0, 0, 0, OPENING))[:, :OPENING].flatten(1)
        whole = question.vectors.sum(1) / question.mask.sum(1, keepdim=True).to(F.dtype).sqrt()
        w = self.asked(torch.cat([opening, whole], 1)).unflatten(1, (-1, 2))  # w_s and w_e, by question
        return states @ w[owner]


class MmnSpan(nn.Module):
    def __init__(self, settings: MmnSpanSettings, dim: int, dropout: float) -> None:
        super().__init__()
        self.settings = settings
        # What all variants share is drawn first, so that on one seed they start from the same weights.
        self.head = ContextReader(dim, settings.reader, dropout) if settings.reader else Pointer(dim, dropout)
        self.exact = constant(0) if settings.exact_match else None
        self.similarity = Similarity(settings, dim)
        self.memory = Memory(settings, dim) if settings.refine != "none" else None

    def forward(self, batch: Batch) -> Tensor:
        """Each context token's logit for starting and for ending the answer, (B, n, 2)."""
        question, context, owner, _ = batch
        product = self.similarity.product(question.vectors, context.vectors, owner)
        if self.exact is not None:
            product = product + self.exact * same_tokens(batch)
        S = self.similarity.squash(product)  # Eq. 2
        if self.memory is None:
            return self.head(batch, S)
        M_T = self.memory(batch, S, M_0=S)[-1]  # §3.2.2 and Eq. 8-15
        F = self.memory.match(M_T, S)  # Eq. 1
        return self.head(batch, F)  # Eq. 6-7
