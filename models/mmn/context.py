"""Eq. 11-12, where most of a hop's work lies, with its gradient written out."""

from typing import Any

import torch
from torch import Tensor


class Context(torch.autograd.Function):
    """Σ_i α_i [M_i ⊙ y, |M_i − y|, M_i ⊙ M_0i, |M_i − M_0i|] over the rows i.

    M and M_0 are (m, n, B), y is (n, B), α is (m, 1, B), and the result is (4, n, B).
    Autograd would keep five matrices for each step. Keeping none lets the hops stay in the CPU's cache.
    """

    @staticmethod
    def forward(M: Tensor, M_0: Tensor, y: Tensor, alpha: Tensor) -> Tensor:
        weighted = alpha * M
        return torch.stack(
            [
                weighted.sum(-3).mul_(y),
                (M - y.unsqueeze(-3)).abs_().mul_(alpha).sum(-3),
                weighted.mul_(M_0).sum(-3),
                (M - M_0).abs_().mul_(alpha).sum(-3),
            ],
            -3,
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *inputs: Tensor) -> tuple[Tensor, int]:
        """Seeds become a leading dimension. The rule that torch generates is far slower."""
        by_seed = (
            each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            for each, dim in zip(inputs, in_dims, strict=True)
        )
        return Context.apply(*by_seed), 0

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        M, M_0, y, alpha = ctx.saved_tensors
        y = y.unsqueeze(-3)
        g_1, g_2, g_3, g_4 = gradient.unsqueeze(-3).unbind(-4)
        # With these signs, Σ g ⊙ features = M ⊙ slope + y ⊙ s_y + M_0 ⊙ s_0 in each row.
        s_y, s_0 = (y - M).sign_().mul_(g_2), (M_0 - M).sign_().mul_(g_4)
        slope = (M_0 * g_3).add_(y * g_1).sub_(s_y).sub_(s_0)
        d_alpha = (M * slope).addcmul(y, s_y).addcmul(M_0, s_0).sum(-2, keepdim=True)
        d_y = s_y.addcmul(M, g_1).mul_(alpha).sum(-3)
        return slope.mul_(alpha), s_0.addcmul(M, g_3).mul_(alpha), d_y, d_alpha
