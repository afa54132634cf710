"""Compare-aggregate (Wang and Jiang, 2017), with the element-wise product as its comparison."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch, Text
from .layers import Convolution, additive_mask, max_over_tokens, same_tokens
from .settings import CamSettings


class Cam(nn.Module):
    def __init__(self, settings: CamSettings, dim: int, dropout: float) -> None:
        super().__init__()
        self.settings, hidden = settings, settings.hidden

        def windows() -> nn.ModuleList:
            return nn.ModuleList(Convolution(hidden, hidden, width + 1) for width in range(settings.width))

        self.gated = nn.Linear(dim, 2 * hidden)
        self.align = nn.Linear(hidden, hidden) if settings.bilinear else nn.Identity()
        self.windows = windows()
        self.question_windows = windows() if settings.both_ways else None
        features = hidden * settings.width * (2 if settings.both_ways else 1)
        self.head = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(features, hidden), nn.Tanh(), nn.Linear(hidden, 1)
        )
        # Equal words must attend to each other from the start: small data sets cannot teach it.
        nn.init.normal_(self.gated.weight, std=1 / settings.scale)
        if isinstance(self.align, nn.Linear):
            nn.init.eye_(self.align.weight)
        if settings.word_overlap:
            self.by_overlap = nn.Parameter(torch.ones(()))

    def prepare(self, text: Text) -> Tensor:
        gate, value = self.gated(self.settings.scale * text.vectors).chunk(2, 2)
        return gate.sigmoid() * value.tanh() * text.mask[:, :, None]

    def attend(self, logits: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        """For each row of the logits, the mean of the other text's states by their softmax."""
        logits = logits + additive_mask(mask)[:, None]
        if self.settings.null_word:
            return F.pad(logits, (0, 1)).softmax(2)[:, :, :-1] @ states
        return logits.softmax(2) @ states

    def forward(self, batch: Batch) -> Tensor:
        question, answer = self.prepare(batch.question), self.prepare(batch.answer)
        logits = answer @ self.align(question)[batch.owner].mT  # (B, n, m)
        question, question_mask = question[batch.owner], batch.question.mask[batch.owner]
        compared = answer * self.attend(logits, question, question_mask)
        pooled = aggregate(self.windows, compared, batch.answer.mask)
        if self.question_windows is not None:
            compared = question * self.attend(logits.mT, answer, batch.answer.mask)
            pooled += aggregate(self.question_windows, compared, question_mask)
        score = self.head(torch.cat(pooled, 1))[:, 0]
        return score + self.by_overlap * word_overlap(batch) if self.settings.word_overlap else score


def aggregate(windows: nn.ModuleList, compared: Tensor, mask: Tensor) -> list[Tensor]:
    return [max_over_tokens(window(compared), mask).relu() for window in windows]


def word_overlap(batch: Batch) -> Tensor:
    """(B,), the summed rarity of the question's tokens that the answer has too."""
    rarity = batch.question.rarity * batch.question.mask
    return (same_tokens(batch).any(2) * rarity[batch.owner]).sum(1)
