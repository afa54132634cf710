"""An LSTM layer over fixed word vectors, for CPUs.

The library's kernel multiplies every cell of a padded batch by the input weights, three times a step.
Here each distinct word is multiplied once and padding is skipped, which is most of the work saved.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from .inputs import Text


class Steps(torch.autograd.Function):
    """The recurrence, for all directions at once. Cells are in order of time, `sizes` of them in each step.

    `inputs` holds each cell's W_ih x + b, (directions, cells, 4 h), and W is W_hh. Both come with the
    candidate g's rows doubled: tanh(x) = 2 σ(2x) − 1, so one sigmoid serves all four gates.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, W: Tensor, sizes: list[int]) -> Tensor:
        h = c = inputs.new_zeros(len(W), sizes[0], W.shape[2])
        W_T, states = W.mT.contiguous(), []
        ctx.W, ctx.sizes, ctx.steps = W, sizes, []
        for size, x in zip(sizes, inputs.split(sizes, 1), strict=True):
            h_before, c_before = h[:, :size], c[:, :size]
            gates = torch.baddbmm(x, h_before, W_T).sigmoid_()
            i, f, g, o = gates.chunk(4, 2)
            g = (g + g).sub_(1)
            c = (f * c_before).addcmul_(i, g)
            tanh_c = c.tanh()
            h = o * tanh_c
            ctx.steps.append((h_before, c_before, gates, i, f, g, o, tanh_c))
            states.append(h)
        return torch.cat(states, 1)

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, None]:
        d_h_later = d_c_later = d_states[:, :0]
        d_inputs = []
        for step, d_h in zip(ctx.steps[::-1], d_states.clone().split(ctx.sizes, 1)[::-1], strict=True):
            _, c_before, gates, i, f, g, o, tanh_c = step
            going_on = d_h_later.shape[1]
            d_h[:, :going_on].add_(d_h_later)
            d_c = torch.ops.aten.tanh_backward(d_h * o, tanh_c)
            d_c[:, :going_on].add_(d_c_later)
            d_gates = torch.cat([d_c * g, d_c * c_before, (d_c + d_c).mul_(i), d_h * tanh_c], 2)
            d_inputs.append(d_x := torch.ops.aten.sigmoid_backward(d_gates, gates))
            d_h_later, d_c_later = torch.bmm(d_x, ctx.W), d_c.mul_(f)
        d_x = torch.cat(d_inputs[::-1], 1)
        return d_x, d_x.mT @ torch.cat([h_before for h_before, *_ in ctx.steps], 1), None


def distinct_words(texts: Sequence[Text]) -> tuple[Tensor, Tensor] | None:
    """The words' vectors and each token's row among them; None if vectors are trained or read in context."""
    vectors = torch.cat([text.vectors.flatten(0, 1) for text in texts])
    if vectors.requires_grad:
        return None
    ids, rows = torch.cat([text.ids.flatten() for text in texts]).unique(return_inverse=True)
    example = torch.empty_like(ids, dtype=rows.dtype).scatter_(0, rows, torch.arange(len(rows)))
    sums = vectors.sum(1)
    return (vectors.index_select(0, example), rows) if sums[example][rows].equal(sums) else None


def reading_order(texts: Sequence[Text], directions: int) -> tuple[Tensor, list[int]]:
    """Each cell's token, (directions, cells), counted through the padded texts; and each step's size."""
    lengths = torch.cat([text.mask.sum(1) for text in texts])
    widths = torch.cat([torch.full(text.mask.shape[:1], text.mask.shape[1]) for text in texts])
    starts, steps = (widths.cumsum(0) - widths)[:, None], torch.arange(int(widths.max()))
    orders = torch.stack([starts + steps, starts + lengths[:, None] - 1 - steps][:directions], 2)
    packed = pack_padded_sequence(orders, lengths, batch_first=True, enforce_sorted=False)
    return packed.data.T, packed.batch_sizes.tolist()


def read_words(
    lstms: Sequence[nn.Module], texts: Sequence[Text], words: Tensor, rows: Tensor
) -> list[Tensor]:
    """Each text's states, (sentences, tokens, directions × h). A second LSTM reads backwards."""
    W_ih, W_hh, b_ih, b_hh = map(torch.stack, zip(*(lstm.parameters() for lstm in lstms), strict=True))
    directions, _, hidden = W_hh.shape
    tokens, sizes = reading_order(texts, directions)

    def by_direction(numbers: Tensor) -> Tensor:
        return (numbers * directions + torch.arange(directions)[:, None]).flatten()

    doubled = words.new_tensor([1, 1, 2, 1]).repeat_interleave(hidden)
    projected = F.linear(words, W_ih.flatten(0, 1), (b_ih + b_hh).flatten()).view(-1, 4 * hidden) * doubled
    inputs = projected.index_select(0, by_direction(rows[tokens])).unflatten(0, tokens.shape)
    cells = Steps.apply(inputs, W_hh * doubled[:, None], sizes).flatten(0, 1)
    states = cells.new_zeros(len(rows) * directions, hidden).index_copy_(0, by_direction(tokens), cells)
    parts = states.split([text.mask.numel() * directions for text in texts])
    return [part.view(*text.mask.shape, -1) for part, text in zip(parts, texts, strict=True)]
