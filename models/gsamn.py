"""The gated self-attention memory network of Lai, Tran, Bui and Kihara (2019).

The memory has a cell for each token of the question and the answer, and a controller reads it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch
from .layers import Dropout, additive_mask
from .settings import GsamnSettings


class Gsamn(nn.Module):
    def __init__(self, settings: GsamnSettings, dim: int, dropout: float) -> None:
        super().__init__()
        hidden = settings.hidden
        self.embed = nn.Linear(dim, hidden, bias=False)
        self.segments = nn.Parameter(0.5 * torch.randn(2, hidden))
        self.controller = nn.Parameter(0.1 * torch.randn(hidden))
        self.hops = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(settings.hops))
        self.score = nn.Sequential(Dropout(dropout), nn.Linear(hidden, 1))
        # Cells start with components of size 1, as BERT's states have, and equal words attend to each other.
        nn.init.normal_(self.embed.weight)
        for name, weight in self.hops.named_parameters():
            if name.endswith("weight"):
                nn.init.eye_(weight)

    def forward(self, batch: Batch) -> Tensor:
        question, answer, owner, _ = batch
        asked = (self.embed(question.vectors) + self.segments[0]).index_select(0, owner)
        x = torch.cat([asked, self.embed(answer.vectors) + self.segments[1]], 1)  # (B, m + n, h)
        c = self.controller.expand(len(x), 1, -1)  # (B, 1, h)
        real = torch.cat([question.mask[owner], answer.mask], 1)
        padding = additive_mask(F.pad(real, (1, 0), value=True))[:, None]
        mean = real[:, None].to(x.dtype) / real.sum(1)[:, None, None]  # (B, 1, m + n)
        for affine in self.hops:
            cells = torch.cat([c, x], 1)  # the controller attends, and is gated, as one more cell
            attention = (cells @ affine(cells).mT / cells.shape[2] ** 0.5 + padding).softmax(2)
            gated = (attention @ cells).sigmoid() * cells
            x = gated[:, 1:]
            c = gated[:, :1] + mean @ x
        return self.score(c[:, 0])[:, 0]
