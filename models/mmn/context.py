"""Eq. 11-12, where most of a hop's work lies, with its gradient written out."""

from typing import Any

import torch
from torch import Tensor


class Context(torch.autograd.Function):
    """Σ_i α_i [M_i ⊙ y, |M_i − y|, M_i ⊙ M_0i, |M_i − M_0i|] over the rows i.

    M and M_0 are (m, n, B), y is (n, B), α is (m, 1, B), and the result is (4, n, B).
    Autograd would keep five matrices for each step. Keeping none lets the hops stay in the CPU's cache.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(M: Tensor, M_0: Tensor, y: Tensor, alpha: Tensor) -> Tensor:
        weighted = alpha * M
        return torch.stack(
            [
                weighted.sum(0).mul_(y),
                (M - y).abs_().mul_(alpha).sum(0),
                weighted.mul_(M_0).sum(0),
                (M - M_0).abs_().mul_(alpha).sum(0),
            ]
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        M, M_0, y, alpha = ctx.saved_tensors
        g_1, g_2, g_3, g_4 = gradient.unbind()
        # With these signs, Σ g ⊙ features = M ⊙ slope + y ⊙ s_y + M_0 ⊙ s_0 in each row.
        s_y, s_0 = (y - M).sign_().mul_(g_2), (M_0 - M).sign_().mul_(g_4)
        slope = (M_0 * g_3).add_(y * g_1).sub_(s_y).sub_(s_0)
        d_alpha = (M * slope).addcmul(y, s_y).addcmul(M_0, s_0).sum(1, keepdim=True)
        d_y = s_y.addcmul(M, g_1).mul_(alpha).sum(0)
        return slope.mul_(alpha), s_0.addcmul(M, g_3).mul_(alpha), d_y, d_alpha
