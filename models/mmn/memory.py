"""Top-k pooling, memory refinement and mnemonic matching (Eq. 1, 8-15).

Padded cells of a memory hold arbitrary finite values. Whatever sums over tokens masks them.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..inputs import Batch
from ..layers import exclusion
from .settings import MemorySettings
from .weights import bias, weight

Update = Callable[[Tensor, int], Tensor]  # a memory and the hop's number, to the next memory


def top_k(S: Tensor, rows: Tensor, k: int) -> Tensor:
    """Eq. 8-9: the largest of each column's real rows, then zeros."""
    k = min(k, S.shape[1])
    return torch.where(rows[:, :k, None], (S + exclusion(rows)[:, :, None]).topk(k, 1).values, 0.0)


class Step(nn.Module):
    """The row step (Eq. 10-14). Given everything transposed, it is the column step (Eq. 15)."""

    def __init__(self, settings: MemorySettings, rows: int, columns: int, dim: int, k: int | None) -> None:
        super().__init__()
        self.k = k
        self.W, self.b, self.w_y = weight(rows, 4), bias(settings, rows, columns), weight(dim)
        if k is not None:
            self.w_p, self.w_a, self.b_a = weight(settings.hops, k), weight(columns), bias(settings)

    def attention(self, S: Tensor, rows: Tensor, columns: Tensor) -> Update:
        """Eq. 13-14: the weight α of each row, (B, 1, m)."""
        if self.k is None:
            uniform = (rows.to(S.dtype) / rows.sum(1, keepdim=True))[:, None]
            return lambda M, hop: uniform
        w_a = (self.w_a[: S.shape[2]] * columns)[:, None]  # (B, 1, n)
        pooled = (top_k(S, rows, self.k) * w_a).sum(2)  # P w_a: (B, k)
        shifts = (self.w_p[:, : pooled.shape[1]] @ pooled.T + self.b_a)[:, :, None, None].unbind()
        padding = exclusion(rows)[:, None]
        return lambda M, hop: (torch.baddbmm(shifts[hop], w_a, M.mT).tanh() + padding).softmax(2)

    def forward(self, S: Tensor, M_0: Tensor, y: Tensor, rows: Tensor, columns: Tensor) -> Update:
        """Do once what the hops share. `y` is Y w_y, (B, 1, n)."""
        size, m, n = S.shape
        W, b = self.W[:m].expand(size, m, 4), self.b[:m, :n]
        attend = self.attention(S, rows, columns)

        def update(M: Tensor, hop: int) -> Tensor:
            alpha = attend(M, hop)
            # Eq. 11-12, each feature summed over the rows before the four are stacked.
            features = [M, (M - y).abs(), M * M_0, (M - M_0).abs()]
            mean, *others = (torch.bmm(alpha, feature) for feature in features)
            return torch.baddbmm(b, W, torch.cat([mean * y, *others], 1)).relu_()  # Eq. 10

        return update


class Memory(nn.Module):
    def __init__(self, settings: MemorySettings, dim: int) -> None:
        super().__init__()
        m, n = settings.question_length, settings.answer_length
        self.settings = settings
        if settings.steps("rows"):
            self.rows = Step(settings, m, n, dim, settings.k_q if settings.attends("rows") else None)
        if settings.steps("columns"):
            self.columns = Step(settings, n, m, dim, settings.k_a if settings.attends("columns") else None)
        if settings.refine == "direct":
            self.W, self.b = weight(n, n), bias(settings, m, n)
        if settings.residual:
            self.gamma = nn.Parameter(torch.zeros(()))

    def updates(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Update]:
        """The steps of one hop."""
        _, m, n = S.shape
        rows, columns = batch.question.mask.index_select(0, batch.owner), batch.answer.mask
        updates = []
        if self.settings.refine == "direct":
            W, b, real = self.W[:n, :n], self.b[:m, :n], columns[:, None].to(S.dtype)
            updates.append(lambda M, hop: F.relu((torch.addcmul(S, M, M_0) * real) @ W + b))
        if self.settings.steps("rows"):
            y = batch.answer.vectors @ self.rows.w_y
            updates.append(self.rows(S, M_0, y[:, None], rows, columns))
        if self.settings.steps("columns"):
            x = (batch.question.vectors @ self.columns.w_y).index_select(0, batch.owner)
            mirrored = self.columns(S.mT, M_0.mT, x[:, None], columns, rows)
            updates.append(lambda M, hop: mirrored(M.mT, hop).mT)
        return updates

    def forward(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Tensor]:
        """M_0 .. M_T, each (B, m, n)."""
        updates, memories, M = self.updates(batch, S, M_0), [M_0], M_0
        for hop in range(self.settings.hops):
            for update in updates:
                M = update(M, hop)
            memories.append(M)
        return memories

    def match(self, M: Tensor, S: Tensor) -> Tensor:
        """Eq. 1."""
        return S * (1 + self.gamma * M) if self.settings.residual else S * M
