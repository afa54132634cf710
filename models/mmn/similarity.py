"""The similarity matrix (Eq. 2) and the first memory, which is the similarity of two pools (Eq. 4-5)."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..inputs import Batch, Pools
from .settings import MemorySettings, MmnSettings
from .weights import bias, weight


class Similarity(nn.Module):
    """Eq. 2, in two halves, so that the pools can supply a product of their own."""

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
        """X p1ᵀ p2 Yᵀ in the chosen reading. X is (Q, m, d), Y is (B, n, d), and the result (B, m, n)."""
        if self.form == "rank-one":
            return (X @ self.p1).index_select(0, owner)[:, :, None] * (Y @ self.p2)[:, None]
        scale = 1 + self.w if self.form == "full" else self.p1 @ self.p2
        return (X * scale).index_select(0, owner) @ Y.mT

    def squash(self, product: Tensor) -> Tensor:
        """tanh(product + b_s)."""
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
        """(B, m, n)."""
        m, n = batch.question.mask.shape[1], batch.answer.mask.shape[1]
        X_m = F.embedding(pools.questions.flatten(1), pools.table)  # (Q, l_q m, d)
        Y_m_ids = pools.answers.flatten(1)  # (B, l_a n), rows of the table
        if similarity.form == "scalar":  # (p1·p2) X_s Y_sᵀ
            X_s = self.V[:m] @ X_m * (similarity.p1 @ similarity.p2)  # Eq. 4: (Q, m, d)
            by_word = (pools.table @ X_s.flatten(0, 1).T).reshape(
                -1, m
            )  # each word times each X_s: (words Q, m)
            Y_m_X_s = F.embedding(Y_m_ids * len(X_s) + batch.owner[:, None], by_word)  # (B, l_a n, m)
            return (self.U[:n] @ Y_m_X_s).mT  # Eq. 5
        X_s_p1 = F.linear(X_m @ similarity.p1, self.V[:m])  # Eq. 4: (Q, m)
        Y_m_p2 = (similarity.p2 @ by_component(pools.table)).index_select(0, Y_m_ids.flatten())
        Y_s_p2 = F.linear(Y_m_p2.view_as(Y_m_ids), self.U)[:, :n]  # Eq. 5: (B, n)
        return X_s_p1.index_select(0, batch.owner)[:, :, None] * Y_s_p2[:, None]
