"""Top-k pooling, memory refinement and mnemonic matching (§3.3-3.4, Eq. 1 and 8-15).

Inside this module the batch comes last, so the paper's m × n matrices are (m, n, B). Sums over rows and over
columns then both run along contiguous memory, and a step's weights apply to the batch in one matrix product.
Padded cells of a memory hold arbitrary finite values. Whatever sums over tokens masks them.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..inputs import Batch
from ..layers import additive_mask
from .settings import MemorySettings
from .weights import bias, constant, weight


def top_k(S: Tensor, rows: Tensor, k: int) -> Tensor:
    """Eq. 8-9: the k largest of each column's real rows, then zeros. (m, n, B) to (k, n, B)."""
    largest = (S + additive_mask(rows)[:, None]).topk(min(k, len(S)), 0).values
    return largest.masked_fill(~rows[:k, None], 0)


class StepInputs(NamedTuple):
    """What a step reads besides the memory. It is the same at every hop."""

    M_0: Tensor  # (m, n, B)
    y: Tensor  # (n, B), Y w_y of Eq. 12
    padding: Tensor  # (m, 1, B), 0 at real rows and -inf at the others
    w_a: Tensor | None = None  # (n, B), 0 at padded columns; None without attention
    shifts: Tensor | None = None  # (T, B), w_p P w_a + b_a of Eq. 14 for each hop


class Step(nn.Module):
    """The row step (Eq. 10-14). Given everything transposed, it is the column step (Eq. 15)."""

    def __init__(self, settings: MemorySettings, rows: int, columns: int, dim: int, k: int | None) -> None:
        """With no `k`, the step does not attend."""
        super().__init__()
        self.k = k
        self.W, self.b, self.w_y = weight(rows, 4), bias(settings, rows, columns), weight(dim)
        if k is not None:
            self.w_p, self.w_a, self.b_a = weight(settings.hops, k), weight(columns), bias(settings)

    def inputs(self, S: Tensor, M_0: Tensor, y: Tensor, rows: Tensor, columns: Tensor) -> StepInputs:
        """`rows`, (m, B), and `columns`, (n, B), are true at real tokens."""
        M_0, y, padding = M_0.contiguous(), y.contiguous(), additive_mask(rows)[:, None].to(S.dtype)
        if self.k is None:
            return StepInputs(M_0, y, padding)
        P = top_k(S, rows, self.k)
        w_a = self.w_a[: len(columns), None] * columns
        return StepInputs(M_0, y, padding, w_a, self.w_p[:, : len(P)] @ (P * w_a).sum(1) + self.b_a)

    def attention(self, M: Tensor, inputs: StepInputs, hop: int) -> Tensor:
        """α, each row's weight, (m, 1, B)."""
        if inputs.w_a is None or inputs.shifts is None:
            return inputs.padding.softmax(0)  # all real rows alike
        z = torch.tanh((M * inputs.w_a).sum(1, keepdim=True) + inputs.shifts[hop])  # Eq. 14
        return (z + inputs.padding).softmax(0)  # Eq. 13

    def forward(self, M: Tensor, inputs: StepInputs, hop: int) -> Tensor:
        m, n, _ = M.shape
        M, M_0, y = M.contiguous(), inputs.M_0, inputs.y
        alpha = self.attention(M, inputs, hop)
        A = M * y, (M - y).abs(), M * M_0, (M - M_0).abs()  # Eq. 12
        context = torch.stack([(alpha * feature).sum(0) for feature in A])  # Eq. 11: (4, n, B)
        return torch.relu((self.W[:m] @ context.flatten(1)).view_as(M) + self.b[:m, :n, None])  # Eq. 10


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

    def forward(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Tensor]:
        """M_0 .. M_T. They are (B, m, n), as are the arguments."""
        refine = self.refine_directly if self.settings.refine == "direct" else self.refine
        memories = refine(batch, S.permute(1, 2, 0).contiguous(), M_0.permute(1, 2, 0).contiguous())
        return [M_0, *(M.permute(2, 0, 1) for M in memories)]

    def refine(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Tensor]:
        """§3.4: M_1 .. M_T. Each hop updates the rows, then the columns."""
        question, answer, owner, _ = batch
        rows, columns = question.mask.T.index_select(1, owner), answer.mask.T.contiguous()
        for_rows = for_columns = None
        if self.settings.steps("rows"):
            y = (answer.vectors @ self.rows.w_y).T
            for_rows = self.rows.inputs(S, M_0, y, rows, columns)
        if self.settings.steps("columns"):
            x = (question.vectors @ self.columns.w_y).T.index_select(1, owner)
            for_columns = self.columns.inputs(S.transpose(0, 1), M_0.transpose(0, 1), x, columns, rows)

        M, memories = M_0, []
        for hop in range(self.settings.hops):
            if for_rows:
                M = self.rows(M, for_rows, hop)  # Eq. 10
            if for_columns:
                M = self.columns(M.transpose(0, 1), for_columns, hop).transpose(0, 1)  # Eq. 15
            memories.append(M)
        return memories

    def refine_directly(self, batch: Batch, S: Tensor, M_0: Tensor) -> list[Tensor]:
        """MMN-Md, for which the paper has no equation: M_t = ReLU((M_t-1 ⊙ M_0 + S) W + b)."""
        m, n, _ = S.shape
        W, b, columns = self.W[:n, :n], self.b[:m, :n, None], batch.answer.mask.T.to(S.dtype).contiguous()
        M, memories = M_0, []
        for _ in range(self.settings.hops):
            M = torch.relu(W.T @ ((M * M_0 + S) * columns) + b)
            memories.append(M)
        return memories

    def match(self, M: Tensor, S: Tensor) -> Tensor:
        """Eq. 1, or its residual repair."""
        F = S * M.contiguous()
        return S + self.settings.gate * self.gamma * F if self.settings.residual else F
