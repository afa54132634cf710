"""The prediction layer (Eq. 16-17), and the terms that mmn-plus adds to it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..inputs import Batch
from ..layers import Dropout, Window, exclusion, max_over_tokens
from .settings import MmnSettings
from .weights import constant, weight

LEAD_TOKENS = 6  # a match this far into the answer counts 1/e of one at its start
TYPE_TOKENS = 2  # enough to tell "how many" from "how does"
TYPE_GAIN = 2  # a product of two small vectors would lose to weight decay
TYPE_COMPONENTS = 32  # of the answer's vector; a narrowed table has its strongest first


class Reader(nn.Module):
    """Scores the answer's own phrases, knowing how well each token matches the question."""

    def __init__(self, dim: int, filters: int, dropout: float) -> None:
        super().__init__()
        self.narrow = nn.Linear(dim, filters, bias=False)
        self.window = Window(filters + 1, filters, 3)
        self.score = nn.Sequential(nn.ReLU(), Dropout(dropout), nn.Linear(filters, 1, bias=False))

    def forward(self, batch: Batch, best: Tensor) -> Tensor:
        answer = batch.answer
        tokens = torch.cat([self.narrow(answer.vectors), (best * answer.mask)[:, :, None]], 2)
        return self.score(max_over_tokens(self.window(tokens), answer.mask))[:, 0]


class Head(nn.Module):
    """Weights that start at 0 are what weight decay returns to: a model that counts rare words in common."""

    def __init__(self, settings: MmnSettings, dim: int, dropout: float) -> None:
        super().__init__()
        self.settings, self.dim = settings, dim
        self.dropout, self.summary_dropout = Dropout(dropout), Dropout(dropout)
        if settings.token_weights:
            self.by_vector, self.by_rarity, self.by_default = constant(0, dim), constant(2), constant(0)
        else:
            self.alpha = weight(2, settings.question_length)
        if settings.lead_match:
            self.lead = constant(1)
        if settings.answer_prior:
            self.prior = constant(0, dim)
        if settings.question_type:
            self.expects = constant(0, TYPE_TOKENS * dim, min(dim, TYPE_COMPONENTS))
        if settings.length_feature:
            self.length = constant(0)
        if settings.reader:
            self.reader = Reader(dim, settings.reader, dropout)

    def mask_widths(self, m: int) -> dict[str, int]:
        """The dropout layers in the order of their use, each with the width of its (B, width) mask."""
        summarizes = self.settings.answer_prior or self.settings.question_type
        widths = {
            "dropout": m,
            "reader.score.1": self.settings.reader,
            "summary_dropout": self.dim * summarizes,
        }
        return {name: width for name, width in widths.items() if width and self.dropout.p}

    def matched(self, batch: Batch, F: Tensor) -> Tensor:
        """The terms that read the matching matrix."""
        question, answer, owner, _ = batch
        _, m, n = F.shape
        padding = exclusion(answer.mask)[:, None]
        s = self.dropout((F + padding).max(2).values)  # Eq. 16: (B, m)
        if self.settings.token_weights:
            weights = question.vectors @ self.by_vector + self.by_rarity * question.rarity + self.by_default
        else:
            weights = (self.alpha[1] - self.alpha[0])[:m]  # Eq. 17, as log odds
        score = (s * (weights * question.mask).index_select(0, owner)).sum(1)
        if self.settings.lead_match:
            fading = torch.exp(-torch.arange(n, dtype=F.dtype, device=F.device) / LEAD_TOKENS)
            early = torch.addcmul(padding, F, fading).max(2).values
            score = score + self.lead * (early * (question.rarity * question.mask)[owner]).sum(1)
        if self.settings.reader:
            score = score + self.reader(batch, max_over_tokens(F, question.mask[owner]))
        return score

    def forward(self, batch: Batch, F: Tensor) -> Tensor:
        score = self.matched(batch, F)
        length = batch.answer.mask.sum(1).to(F.dtype)
        if self.settings.length_feature:
            score = score + self.length * length.log()
        if self.settings.answer_prior or self.settings.question_type:
            summary = self.summary_dropout(batch.answer.vectors.sum(1) / length.sqrt()[:, None])
        if self.settings.answer_prior:
            score = score + summary @ self.prior
        if self.settings.question_type:
            opening = pad(batch.question.vectors, (0, 0, 0, TYPE_TOKENS))[:, :TYPE_TOKENS].flatten(1)
            expected = (TYPE_GAIN * opening @ self.expects).index_select(0, batch.owner)
            score = score + (expected * summary[:, :TYPE_COMPONENTS]).sum(1)
        return score
