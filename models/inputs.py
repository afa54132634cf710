"""What a model is given. It is built as `Model(settings, dim, dropout)` and returns a score per answer.

For span extraction the answers are windows of the context, and it returns two logits per token.
"""

from typing import NamedTuple

from torch import Tensor


class Text(NamedTuple):
    """Sentences padded on the right. Each has at least one token."""

    vectors: Tensor  # (sentences, tokens, d), zero at padding
    mask: Tensor  # (sentences, tokens), true at real tokens
    ids: Tensor  # (sentences, tokens), equal for equal tokens, 0 at padding
    rarity: Tensor  # (sentences, tokens), inverse document frequency from 0 to 1

    def take(self, rows: Tensor) -> Text:
        return Text(*(field.index_select(0, rows) for field in self))


class Pools(NamedTuple):
    """Each sentence's nearest training sentences, as rows of a table of token vectors."""

    table: Tensor  # (words, d), row 0 being zero
    questions: Tensor  # (Q, l_q, question_length)
    answers: Tensor  # (B, l_a, answer_length)


class Batch(NamedTuple):
    """B answers to Q questions. An encoder that reads pairs together gives each answer its own question."""

    question: Text
    answer: Text
    owner: Tensor  # (B,), each answer's row in `question`
    pools: Pools | None = None
