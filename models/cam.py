"""Compare-aggregate (Wang and Jiang, 2017), with the element-wise product as its comparison."""

import torch
from torch import Tensor, nn

from .inputs import Batch, Text
from .layers import Convolution, additive_mask, max_over_tokens
from .settings import CamSettings


class Cam(nn.Module):
    def __init__(self, settings: CamSettings, dim: int, dropout: float) -> None:
        super().__init__()
        hidden = settings.hidden
        self.gated = nn.Linear(dim, 2 * hidden)
        self.align = nn.Linear(hidden, hidden)
        self.windows = nn.ModuleList(
            Convolution(hidden, hidden, width + 1) for width in range(settings.width)
        )
        self.head = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(hidden * settings.width, hidden), nn.Tanh(), nn.Linear(hidden, 1)
        )
        # Equal words must attend to each other from the start: small data sets cannot teach it.
        nn.init.normal_(self.gated.weight)
        nn.init.eye_(self.align.weight)

    def prepare(self, text: Text) -> Tensor:
        gate, value = self.gated(text.vectors).chunk(2, 2)
        return gate.sigmoid() * value.tanh() * text.mask[:, :, None]

    def forward(self, batch: Batch) -> Tensor:
        question, answer = self.prepare(batch.question), self.prepare(batch.answer)
        logits = answer @ self.align(question)[batch.owner].mT  # (B, n, m)
        attention = (logits + additive_mask(batch.question.mask)[batch.owner, None]).softmax(2)
        compared = answer * (attention @ question[batch.owner])
        pooled = [max_over_tokens(window(compared), batch.answer.mask).relu() for window in self.windows]
        return self.head(torch.cat(pooled, 1))[:, 0]
