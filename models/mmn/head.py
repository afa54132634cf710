"""The prediction layer (Eq. 16-17), and the terms that mmn-plus adds to it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..inputs import Batch, Text
from ..layers import Convolution, Dropout, additive_mask, max_over_tokens
from .settings import MmnSettings
from .weights import constant, weight

LEAD_TOKENS = 6  # a match this far into the answer counts 1/e of one at its start
TYPE_TOKENS = 2  # enough to tell "how many" from "how does"
TYPE_GAIN = 2  # without it, weight decay outweighs the gradient of this small term
TYPE_COMPONENTS = 32  # of the answer's vector; a narrowed table has its strongest first


class PhraseReader(nn.Module):
    """Scores the answer's own phrases, knowing how well each token matches the question."""

    def __init__(self, dim: int, filters: int, dropout: float) -> None:
        super().__init__()
        self.narrow = nn.Linear(dim, filters, bias=False)
        self.window = Convolution(filters + 1, filters, 3)
        self.score = nn.Sequential(nn.ReLU(), Dropout(dropout), nn.Linear(filters, 1, bias=False))

    def forward(self, batch: Batch, best: Tensor) -> Tensor:
        answer = batch.answer
        tokens = torch.cat([self.narrow(answer.vectors), (best * answer.mask)[:, :, None]], 2)
        return self.score(max_over_tokens(self.window(tokens), answer.mask))[:, 0]


class Head(nn.Module):
    """A pair's score: Eq. 16-17, plus one term for each repair that is on.

    With the repairs, the initial weights make a model that counts the rare words two texts share. Most of
    them start at 0, so weight decay pulls toward that model.
    """

    def __init__(self, settings: MmnSettings, dim: int, dropout: float) -> None:
        super().__init__()
        self.settings = settings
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
            self.reader = PhraseReader(dim, settings.reader, dropout)

    def forward(self, batch: Batch, F: Tensor) -> Tensor:
        """From the matching matrix, (B, m, n), to each pair's log odds of being right."""
        settings, question, answer = self.settings, batch.question, batch.answer
        padding = additive_mask(answer.mask)[:, None]
        s = self.dropout((F + padding).max(2).values)  # Eq. 16: (B, m)
        score = (s * self.token_weights(question).index_select(0, batch.owner)).sum(1)  # Eq. 17

        length = answer.mask.sum(1).to(F.dtype)
        if settings.lead_match:
            score = score + self.lead * lead_match(batch, F, padding)
        if settings.reader:
            score = score + self.reader(batch, max_over_tokens(F, question.mask[batch.owner]))
        if settings.length_feature:
            score = score + self.length * length.log()
        if settings.answer_prior or settings.question_type:
            summary = self.summary_dropout(answer.vectors.sum(1) / length.sqrt()[:, None])  # (B, d)
            if settings.answer_prior:
                score = score + summary @ self.prior
            if settings.question_type:
                score = score + self.type_match(batch, summary)
        return score

    def token_weights(self, question: Text) -> Tensor:
        """How much each question token's best match counts, (Q, m)."""
        if self.settings.token_weights:
            weights = question.vectors @ self.by_vector + self.by_rarity * question.rarity + self.by_default
        else:  # Eq. 17's two-way softmax has the log odds sᵀ(α_1 − α_0)
            weights = (self.alpha[1] - self.alpha[0])[: question.mask.shape[1]]
        return weights * question.mask

    def type_match(self, batch: Batch, summary: Tensor) -> Tensor:
        """How well the answer fits the kind of answer that the question's first tokens ask for."""
        opening = pad(batch.question.vectors, (0, 0, 0, TYPE_TOKENS))[:, :TYPE_TOKENS].flatten(1)
        expected = (TYPE_GAIN * opening @ self.expects).index_select(0, batch.owner)
        return (expected * summary[:, :TYPE_COMPONENTS]).sum(1)


def lead_match(batch: Batch, F: Tensor, padding: Tensor) -> Tensor:
    """Eq. 16 once more, with matches fading along the answer, summed by the question tokens' rarity."""
    fading = torch.exp(-torch.arange(F.shape[2], dtype=F.dtype, device=F.device) / LEAD_TOKENS)
    early = torch.addcmul(padding, F, fading).max(2).values
    return (early * (batch.question.rarity * batch.question.mask)[batch.owner]).sum(1)
