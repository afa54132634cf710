"""Top-k pooling, memory refinement and mnemonic matching (Eq. 1, 8-15).

Inside this module the batch comes last, (m, n, B): sums over rows and over columns then both run along
contiguous memory, and a step's weights apply to the whole batch in one matrix product.
Padded cells of a memory hold arbitrary finite values. Whatever sums over tokens masks them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..inputs import Batch
from ..layers import exclusion
from .context import Context
from .settings import MemorySettings
from .weights import bias, constant, weight

Update = Callable[[Tensor, int], Tensor]  # a memory and the hop's number, to the next memory


class Order(torch.autograd.Function):
    """The argsort of each column. On a CPU, NumPy's is several times faster than torch's."""

    @staticmethod
    def forward(keys: Tensor) -> Tensor:
        return torch.from_numpy(keys.numpy().argsort(-3)) if keys.is_cpu else keys.argsort(-3)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int], keys: Tensor) -> tuple[Tensor, int]:
        return Order.apply(keys.movedim(in_dims[0], 0)), 0


def top_k(S: Tensor, rows: Tensor, k: int) -> Tensor:
    """Eq. 8-9: the largest of each column's real rows, then zeros."""
    order = Order.apply(-exclusion(rows)[:, None] - S.detach())
    return S.gather(0, order[:k]) * rows[:k, None].to(S.dtype)


class Step(nn.Module):
    """The row step (Eq. 10-14). Given everything transposed, it is the column step (Eq. 15)."""

    def __init__(self, settings: MemorySettings, rows: int, columns: int, dim: int, k: int | None) -> None:
        super().__init__()
        self.k = k
        self.W, self.b, self.w_y = weight(rows, 4), bias(settings, rows, columns), weight(dim)
        if k is not None:
            self.w_p, self.w_a, self.b_a = weight(settings.hops, k), weight(columns), bias(settings)

    def attention(self, S: Tensor, rows: Tensor, columns: Tensor) -> Update:
        """Eq. 13-14: the weight α of each row, (m, 1, B)."""
        if self.k is None:
            uniform = (rows.to(S.dtype) / rows.sum(0))[:, None]
            return lambda M, hop: uniform
        w_a = self.w_a[: len(columns), None] * columns  # (n, B)
        pooled = (top_k(S, rows, self.k) * w_a).sum(1)  # P w_a: (k, B)
        shifts = (self.w_p[:, : len(pooled)] @ pooled + self.b_a).unbind()
        padding = exclusion(rows)[:, None]
        return lambda M, hop: (((M * w_a).sum(1, keepdim=True) + shifts[hop]).tanh() + padding).softmax(0)

    def forward(self, S: Tensor, M_0: Tensor, y: Tensor, rows: Tensor, columns: Tensor) -> Update:
        """Do once what the hops share. `y` is Y w_y, (n, B); the masks are (m, B) and (n, B)."""
        m, n, _ = S.shape
        W, b = self.W[:m], self.b[:m, :n, None]
        attend = self.attention(S, rows, columns)

        def update(M: Tensor, hop: int) -> Tensor:
            M = M.contiguous()
            context = Context.apply(M, M_0, y, attend(M, hop))  # Eq. 11-12
            return (torch.mm(W, context.flatten(1)).view_as(M) + b).relu_()  # Eq. 10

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
            self.gamma = constant(0)

    def updates(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Update]:
        """The steps of one hop."""
        m, n, _ = S.shape
        rows = batch.question.mask.T.index_select(1, batch.owner)
        columns = batch.answer.mask.T.contiguous()
        updates = []
        if self.settings.refine == "direct":
            W, b, real = self.W[:n, :n].T, self.b[:m, :n, None], columns.to(S.dtype)
            updates.append(lambda M, hop: (W @ (torch.addcmul(S, M, M_0) * real) + b).relu_())
        if self.settings.steps("rows"):
            y = (batch.answer.vectors @ self.rows.w_y).T.contiguous()
            updates.append(self.rows(S, M_0, y, rows, columns))
        if self.settings.steps("columns"):
            x = (batch.question.vectors @ self.columns.w_y).T.index_select(1, batch.owner)
            mirrored = self.columns(S.transpose(0, 1), M_0.transpose(0, 1).contiguous(), x, columns, rows)
            updates.append(lambda M, hop: mirrored(M.transpose(0, 1), hop).transpose(0, 1))
        return updates

    def forward(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Tensor]:
        """M_0 .. M_T. They are (B, m, n), as are the arguments."""
        S, M = (matrix.permute(1, 2, 0).contiguous() for matrix in (S, M_0))
        updates, memories = self.updates(batch, S, M), [M_0]
        for hop in range(self.settings.hops):
            for update in updates:
                M = update(M, hop)
            memories.append(M.permute(2, 0, 1))
        return memories

    def match(self, M: Tensor, S: Tensor) -> Tensor:
        """Eq. 1."""
        F = S * M.contiguous()
        return S + self.settings.gate * self.gamma * F if self.settings.residual else F
