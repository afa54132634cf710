"""BERT's layers without padding, for CPUs. They run the checkpoint's own modules on all pairs end to end."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import exclusion

FAMILIES = {"bert", "roberta", "xlm-roberta", "camembert", "electra"}  # whose layers are BERT's
ROWS = 64  # a bf16 product compiles and keeps a kernel for each shape, so row counts are rounded up
ATTENTION_PADDING = 200  # tokens


def passes(lengths: Sequence[int], padding: int, size: int) -> Iterator[slice]:
    """Cut lengths, the longest first, into runs of at most `size` tokens with at most `padding` wasted."""
    start = wasted = 0
    for index, length in enumerate(lengths):
        wasted += lengths[start] - length
        if index > start and (wasted > padding or (index + 1 - start) * lengths[start] > size):
            yield slice(start, index)
            start, wasted = index, 0
    yield slice(start, len(lengths))


def rounded(rows: Tensor, multiple: int = ROWS) -> Tensor:
    """Row numbers, filled up with row 0. Nothing reads what the spare rows give."""
    return F.pad(rows, (0, -len(rows) % multiple))


class Layout:
    """Where tokens stand: end to end for products, and in padded groups of like length for attention."""

    def __init__(self, lengths: Sequence[int]) -> None:
        sizes = torch.tensor(lengths)[:, None]
        real = torch.arange(lengths[0]) < sizes  # (B, L)
        self.cells = rounded(real.flatten().nonzero()[:, 0])
        self.rows = real.cumsum(1) - 1 + sizes.cumsum(0) - sizes  # padding repeats the last token
        self.runs = list(passes(lengths, ATTENTION_PADDING, len(lengths) * lengths[0]))
        self.masks = [real[run, : lengths[run.start]] for run in self.runs]
        self.spread = torch.cat([self.rows[run, : lengths[run.start]].flatten() for run in self.runs])
        self.gathered = rounded(torch.cat([mask.flatten() for mask in self.masks]).nonzero()[:, 0])

    def groups(self, tokens: Tensor) -> list[Tensor]:
        parts = tokens.index_select(0, self.spread).split([mask.numel() for mask in self.masks])
        return [part.unflatten(0, mask.shape) for part, mask in zip(parts, self.masks, strict=True)]


def dropped(values: Tensor, layer: nn.Dropout) -> Tensor:
    """Dropout that cuts four draws from each random number. Torch's own takes a tenth of a training step."""
    if not (layer.training and layer.p):
        return values
    numbers = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = numbers.view(torch.int16)[: values.numel()].view(values.shape)
    return values * draws.float().ge_((layer.p - 0.5) * 2**16).div_(1 - layer.p)


def added(weights: Any, update: Tensor, states: Tensor) -> Tensor:
    """What ends each half of a layer."""
    return weights.LayerNorm(dropped(weights.dense(update), weights.dropout) + states)


def attend(weights: Any, queries: list[Tensor], states: Tensor, layout: Layout, dtype: torch.dtype) -> Tensor:
    """In `dtype`: attention is a small part of the work, and its shapes are too many for bf16's kernels."""
    keys, values = layout.groups(weights.key(states)), layout.groups(weights.value(states))
    results = []
    with torch.autocast("cpu", enabled=False):
        for *parts, mask in zip(queries, keys, values, layout.masks, strict=True):
            q, k, v = (
                p.to(dtype).unflatten(2, (weights.num_attention_heads, -1)).transpose(1, 2) for p in parts
            )
            if weights.training and weights.dropout.p:
                scores = (q * q.shape[3] ** -0.5 @ k.mT).add_(exclusion(mask)[:, None, None])
                result = dropped(scores.softmax(3), weights.dropout) @ v
            else:
                result = F.scaled_dot_product_attention(q, k, v, mask[:, None, None])
            results.append(result.transpose(1, 2).flatten(2).flatten(0, 1))
    return torch.cat(results)


def read(layers: Sequence[Any], embedded: Tensor, lengths: Sequence[int], first_only: bool) -> Tensor:
    """(B, L, d), the longest first, to the last layer's states; with `first_only`, to (B, 1, d)."""
    layout = Layout(lengths)
    states = embedded.flatten(0, 1).index_select(0, layout.cells)
    for layer in layers:
        weights, narrow = layer.attention.self, states
        if torch.is_autocast_enabled("cpu"):
            narrow = states.bfloat16()  # once, and not for each of three products
        if first_only and layer is layers[-1]:
            states = states.index_select(0, rounded(layout.rows[:, 0], 16))
            asked = weights.query(states)[:, None]
            queries, kept = [asked[run] for run in layout.runs], rounded(torch.arange(len(lengths)), 16)
        else:
            queries, kept = layout.groups(weights.query(narrow)), layout.gathered
        attended = attend(weights, queries, narrow, layout, embedded.dtype).index_select(0, kept)
        states = added(layer.attention.output, attended, states)
        states = added(layer.output, layer.intermediate(states), states)
    return states[: len(lengths), None] if first_only else F.embedding(layout.rows, states)
