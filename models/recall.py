"""mmn-recall: the pair score of mmn-plus, and two memories in place of MMN's own.

The first holds the question's candidates, and tells which words of the question set them apart. Those words are the
key to the second, which holds training questions and what marked out their right answers.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch, Text
from .mmn.head import fading
from .mmn.selection import Mmn
from .mmn.settings import MmnSettings
from .mmn.weights import constant
from .registry import REPAIRS
from .settings import RecallSettings

SAME_WORD = 0.76  # tanh(1), the match of a vector of unit length with itself
SHARE_SHARPNESS = 8  # a word's match goes almost wholly to the candidates that have that very word
GAIN = 4  # the memories' terms are small, and their weights would take many epochs to grow


def over_candidates(values: Tensor, batch: Batch, reduction: str) -> Tensor:
    """(B, x) to (Q, x): the sum, mean or amax over each question's candidates."""
    by_question = values.new_zeros(len(batch.question.ids), values.shape[1])
    owners = batch.owner[:, None].expand_as(values)
    return by_question.scatter_reduce(0, owners, values, reduction, include_self=False)


def direction(text: Text, weights: Tensor | float = 1) -> Tensor:
    """Each sentence's weighted sum of vectors at unit length, (sentences, d)."""
    return F.normalize((text.vectors * (weights * text.mask)[:, :, None]).sum(1), dim=1)


def fingerprint(text: Text) -> Tensor:
    """A hash of each sentence's tokens that ignores padding, (sentences,)."""
    multipliers = text.ids.new_full(text.ids.shape[1:], 1_000_003).cumprod(0)
    return (text.ids * multipliers).sum(1)


class CandidateMemory(nn.Module):
    """Weighs a candidate's match of each question word by how well all the candidates match that word."""

    def __init__(self) -> None:
        super().__init__()
        self.by_rivals, self.by_share = constant(0, 2, 2), constant(0)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each candidate's score, (B,), and the focus: how far a word is from being in every candidate, (Q, m)."""
        question, answer, owner, _ = batch
        S = torch.tanh(question.vectors[owner] @ answer.vectors.mT).relu()  # (B, m, n), 0 at padding
        best, early = S.amax(2), (S * fading(S)).amax(2)  # (B, m)
        usual, top = over_candidates(best, batch, "mean"), over_candidates(best, batch, "amax")  # (Q, m)
        claim = torch.exp(SHARE_SHARPNESS * best)
        share = claim / over_candidates(claim, batch, "sum")[owner]  # a softmax over the candidates

        own, rivals = torch.stack([best, early], 2), torch.stack([usual, top], 2)[owner] - SAME_WORD
        by_word = (own @ self.by_rivals * rivals).sum(2) + self.by_share * share
        return (by_word * (question.rarity * question.mask)[owner]).sum(1), (1 - usual / SAME_WORD).relu()


class PrecedentMemory(nn.Module):
    """N training questions. A value is how a question's right answers differ from its average candidate."""

    keys: Tensor  # (N, d)
    values: Tensor  # (N, d)
    questions: Tensor  # (R,), the fingerprint of each right answer's question
    answers: Tensor  # (R,), that of the right answer
    slots: Tensor  # (R,), its question's row in `keys`

    def __init__(self, dim: int, sharpness: float) -> None:
        super().__init__()
        self.sharpness, self.weight = sharpness, constant(0)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(0, dim))
        # Token ids differ between data sets, so these serve only in training and are not saved.
        for name in ("questions", "answers", "slots"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.long), persistent=False)
        self.register_load_state_dict_pre_hook(PrecedentMemory._make_room)

    def _make_room(self, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        """N follows the data, so a saved memory brings its own size."""
        self.keys, self.values = (self.keys.new_empty(state[f"{prefix}keys"].shape) for _ in range(2))

    def write(self, examples: Iterable[tuple[Batch, Tensor, Tensor]]) -> None:
        """Replace the contents, given batches with their questions' keys and their answers' labels."""
        parts, size = [], 0
        for batch, keys, right in examples:
            answers = direction(batch.answer)
            answers = answers - over_candidates(answers, batch, "mean")[batch.owner]
            owners = batch.owner[right]
            values = over_candidates(answers[right], batch._replace(owner=owners), "mean")
            answered, slots = owners.unique(return_inverse=True)
            prints = fingerprint(batch.question)[owners], fingerprint(batch.answer)[right]
            parts.append((keys[answered], values[answered], *prints, size + slots))
            size += len(answered)
        self.keys, self.values, self.questions, self.answers, self.slots = map(
            torch.cat, zip(*parts, strict=True)
        )

    def gives_away(self, batch: Batch) -> Tensor:
        """(Q, N), true where a precedent is the same question, or has a right answer among the candidates."""
        same_question = fingerprint(batch.question)[:, None] == self.questions  # (Q, R)
        same_answer = fingerprint(batch.answer)[:, None] == self.answers  # (B, R)
        found = over_candidates(same_answer.float(), batch, "sum") + same_question
        return found.new_zeros(len(found), len(self.keys)).index_add(1, self.slots, found) > 0

    def attention(self, batch: Batch, keys: Tensor) -> Tensor:
        """(Q, N). In training, a question must not find its own labels."""
        nearness = self.sharpness * keys @ self.keys.T
        if not self.training:
            return nearness.softmax(1)
        barred = self.gives_away(batch)
        return nearness.masked_fill(barred, -torch.inf).softmax(1).masked_fill(barred, 0)

    def forward(self, batch: Batch, keys: Tensor) -> Tensor:
        """What a right answer to each question should look like, (Q, d)."""
        return GAIN * self.weight * (self.attention(batch, keys) @ self.values)


class MmnRecall(nn.Module):
    def __init__(self, settings: RecallSettings, dim: int, dropout: float) -> None:
        super().__init__()
        lengths = settings.model_dump(include={"question_length", "answer_length"})
        self.pair = Mmn(MmnSettings.model_validate(REPAIRS | lengths | {"refine": "none"}), dim, dropout)
        self.by_key = constant(0)
        self.candidates = CandidateMemory() if settings.candidates else None
        self.precedents = PrecedentMemory(dim, settings.sharpness) if settings.precedents else None

    def undecayed(self) -> list[nn.Parameter]:
        gains = [weight for name, weight in self.named_parameters() if not name.startswith("pair.")]
        return [*self.pair.undecayed(), *gains]

    def read_candidates(self, batch: Batch) -> tuple[Tensor | float, Tensor]:
        """The first memory's scores, and each question's key, (Q, d)."""
        scores, focus = self.candidates(batch) if self.candidates else (0, 1)
        return scores, direction(batch.question, focus)

    @torch.no_grad()
    def memorize(self, examples: Iterable[tuple[Batch, Tensor]]) -> None:
        """Fill the second memory from the training batches and their labels. No weight has a say in it."""
        if self.precedents:
            self.precedents.write((batch, self.read_candidates(batch)[1], right) for batch, right in examples)

    def forward(self, batch: Batch, in_context: Batch | None = None) -> Tensor:
        """On a transformer the pair score reads its states, `in_context`, and the memories its word table."""
        scores, keys = self.read_candidates(batch)
        expected = self.by_key * keys
        if self.precedents:
            expected = expected + self.precedents(batch, keys)
        scores = scores + (expected[batch.owner] * direction(batch.answer)).sum(1)
        return self.pair(in_context or batch) + GAIN * scores
