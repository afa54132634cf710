"""mmn-recall: the score of mmn-plus, with a memory of training questions in place of MMN's own.

A question recalls the precedents that resemble it, and prefers a candidate that resembles their right answers.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch, Text
from .mmn.selection import Mmn
from .mmn.settings import MmnSettings
from .mmn.weights import constant
from .registry import REPAIRS
from .settings import RecallSettings

GAIN = 4  # cosines differ little, so their weights would take many epochs to grow


def mean_by_question(values: Tensor, owner: Tensor, questions: int) -> Tensor:
    """(B, x) to (Q, x), with zeros for a question that owns no row."""
    means = values.new_zeros(questions, values.shape[1])
    return means.scatter_reduce(0, owner[:, None].expand_as(values), values, "mean", include_self=False)


def direction(text: Text) -> Tensor:
    """The sum of each sentence's vectors at unit length, (sentences, d)."""
    return F.normalize(text.vectors.sum(1), dim=1)


def fingerprint(text: Text) -> Tensor:
    """A hash of each sentence's tokens that ignores padding, (sentences,)."""
    multipliers = text.ids.new_full(text.ids.shape[1:], 1_000_003).cumprod(0)
    return (text.ids * multipliers).sum(1)


class Precedents(nn.Module):
    """N training questions, with R right answers between them."""

    keys: Tensor  # (N, d), the questions
    values: Tensor  # (N, d), how a question's right answers differ from its average candidate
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
        self.register_load_state_dict_pre_hook(Precedents._make_room)

    def _make_room(self, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        """N follows the data, so a saved memory brings its own size."""
        shape = state.get(f"{prefix}keys", self.keys).shape
        self.keys, self.values = self.keys.new_empty(shape), self.values.new_empty(shape)

    def write(self, examples: Iterable[tuple[Batch, Tensor]]) -> None:
        """Replace the contents, given the training batches and their answers' labels."""
        parts, size = [], 0
        for (question, answer, owner, _), right in examples:
            keys, answers = direction(question), direction(answer)
            answers = answers - mean_by_question(answers, owner, len(keys))[owner]
            values = mean_by_question(answers[right], owner[right], len(keys))
            answered, slots = owner[right].unique(return_inverse=True)
            prints = fingerprint(question)[owner[right]], fingerprint(answer)[right]
            parts.append((keys[answered], values[answered], *prints, size + slots))
            size += len(answered)
        columns = zip(*parts, strict=True)
        self.keys, self.values, self.questions, self.answers, self.slots = map(torch.cat, columns)

    def gives_away(self, batch: Batch) -> Tensor:
        """(Q, N), true where a precedent is the same question, or has a right answer among the candidates."""
        same_question = fingerprint(batch.question)[:, None] == self.questions  # (Q, R)
        same_answer = fingerprint(batch.answer)[:, None] == self.answers  # (B, R)
        found = same_question.float().index_add(0, batch.owner, same_answer.float())
        return found.new_zeros(len(found), len(self.keys)).index_add(1, self.slots, found) > 0

    def attention(self, batch: Batch) -> Tensor:
        """(Q, N). In training, a question must not find its own labels."""
        nearness = self.sharpness * direction(batch.question) @ self.keys.T
        if not self.training:
            return nearness.softmax(1)
        barred = self.gives_away(batch)
        return nearness.masked_fill(barred, -torch.inf).softmax(1).masked_fill(barred, 0)

    def forward(self, batch: Batch) -> Tensor:
        """What should mark out a right answer to each question, (Q, d)."""
        return GAIN * self.weight * (self.attention(batch) @ self.values)


class MmnRecall(nn.Module):
    def __init__(self, settings: RecallSettings, dim: int, dropout: float) -> None:
        super().__init__()
        lengths = settings.model_dump(include={"question_length", "answer_length"})
        self.pair = Mmn(MmnSettings.model_validate(REPAIRS | lengths | {"refine": "none"}), dim, dropout)
        self.by_question = constant(0)
        self.precedents = Precedents(dim, settings.sharpness) if settings.precedents else None

    def undecayed(self) -> list[nn.Parameter]:
        gains = [weight for weight in self.parameters() if not weight.ndim]
        return [*self.pair.undecayed(), *gains]

    def forward(self, batch: Batch, in_context: Batch | None = None) -> Tensor:
        """On a transformer, mmn-plus reads its states, `in_context`, and the memory its fixed word table."""
        expected = self.by_question * direction(batch.question)
        if self.precedents:
            expected = expected + self.precedents(batch)
        resemblance = (expected[batch.owner] * direction(batch.answer)).sum(1)
        return self.pair(in_context or batch) + GAIN * resemblance
