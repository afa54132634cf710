"""The similarity matrix (Eq. 2) and the first memory, which is the similarity of two pools (Eq. 4-5)."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..inputs import Batch, Pools
from .settings import MemorySettings, MmnSettings
from .weights import bias, weight


class Similarity(nn.Module):
    def __init__(self, settings: MemorySettings, dim: int, pooled: bool = False) -> None:
        super().__init__()
        self.form = settings.similarity
        shape = settings.question_length, settings.answer_length
        self.b_s = bias(settings, *shape) if settings.position_bias else None
        if self.form == "full":
            self.w = bias(settings, dim)
        if self.form != "full" or pooled:
            self.p1, self.p2 = weight(dim), weight(dim)

    def product(self, X: Tensor, Y: Tensor, owner: Tensor) -> Tensor:
        """(Q, m, d) and (B, n, d) to (B, m, n)."""
        if self.form == "rank-one":
            return (X @ self.p1).index_select(0, owner)[:, :, None] * (Y @ self.p2)[:, None]
        scale = 1 + self.w if self.form == "full" else self.p1 @ self.p2
        return (X * scale).index_select(0, owner) @ Y.mT

    def squash(self, product: Tensor) -> Tensor:
        _, m, n = product.shape
        return torch.tanh(product if self.b_s is None else product + self.b_s[:m, :n])


@lru_cache(1)
def by_component(table: Tensor) -> Tensor:
    """The fixed token table as (d, words). Long rows stream from memory twice as fast as short ones."""
    return table.T.contiguous()


class PoolSlots(nn.Module):
    """Eq. 2's product for X_s = Σ V_i X_m⁽ⁱ⁾ and Y_s = Σ U_j Y_m⁽ʲ⁾, without ever forming Y_s.

    (Σ U_j Y_j) p = Σ U_j (Y_j p), and Y_j p is a look-up once each word of the table is projected.
    """

    def __init__(self, settings: MmnSettings) -> None:
        super().__init__()
        m, n = settings.question_length, settings.answer_length
        self.V = weight(m, settings.l_q * m)  # V_1 .. V_l side by side
        self.U = weight(n, settings.l_a * n)

    def forward(self, batch: Batch, pools: Pools, similarity: Similarity) -> Tensor:
        m, n = batch.question.mask.shape[1], batch.answer.mask.shape[1]
        V = self.V[:m]
        questions, answers = pools.questions.flatten(1), pools.answers.flatten(1)
        question_words = F.embedding(questions, pools.table)  # (Q, l_q m, d)
        if similarity.form == "scalar":
            X_s = V @ question_words * (similarity.p1 @ similarity.p2)  # (Q, m, d)
            words = (pools.table @ X_s.flatten(0, 1).T).reshape(-1, m)  # (words Q, m)
            return (self.U[:n] @ F.embedding(answers * len(X_s) + batch.owner[:, None], words)).mT
        x = F.linear(question_words @ similarity.p1, V)
        answer_words = (similarity.p2 @ by_component(pools.table)).index_select(0, answers.flatten())
        y = F.linear(answer_words.view_as(answers), self.U)[:, :n]
        return x.index_select(0, batch.owner)[:, :, None] * y[:, None]
