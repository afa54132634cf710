"""A corpus as arrays of token ids, and its files."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from study.qa.data import Question
from study.qa.data.records import wording
from study.qa.encoders.static import Encoder

CHUNK = 20_000  # texts whose tokens are held as strings at one time
BLANK = "[UNK]"  # the one token of an empty text


def _packed(value: Any) -> bytes:
    return gzip.compress(json.dumps(value).encode(), 6, mtime=0)


def _unpacked(file: Path) -> Any:
    return json.loads(gzip.decompress(file.read_bytes()))


def write_split(folder: Path, split: str, questions: Sequence[Question]) -> None:
    rows = [
        (q.id, q.text, q.category, q.candidates, q.labels, q.context, q.answers, q.span) for q in questions
    ]
    (folder / f"{split}.json.gz").write_bytes(_packed(rows))


@lru_cache(6)
def read_split(folder: Path, split: str) -> list[Question]:
    def question(row: list[Any]) -> Question:
        values: list[Any] = [tuple(value) if isinstance(value, list) else value for value in row]
        return Question(*values)

    return list(map(question, _unpacked(folder / f"{split}.json.gz")))


def write_rarity(folder: Path, tokens: Tokens) -> None:
    """Only the words of the training answers are written. Any other word has a rarity of 1."""
    words = zip(tokens.vocabulary(), tokens.rarity.tolist(), strict=True)
    (folder / "rarity.json.gz").write_bytes(_packed({word: rarity for word, rarity in words if rarity < 1}))


def read_rarity(folder: Path) -> dict[str, float]:
    return _unpacked(folder / "rarity.json.gz")


@dataclass(frozen=True)
class Arrays:
    def save(self, folder: Path) -> None:
        for field in fields(self):
            np.save(folder / field.name, getattr(self, field.name))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**{field.name: mapped(folder / f"{field.name}.npy") for field in fields(cls)})


@dataclass(frozen=True)
class Tokens(Arrays):
    """All splits end to end, the training split first. Token 0 is padding."""

    questions: np.ndarray  # (Q + 1, m); the last row is empty, so that -1 fills a short pool
    answers: np.ndarray  # (P + 1, n), likewise
    question_lengths: np.ndarray  # (Q,), before cutting
    answer_lengths: np.ndarray  # (P,)
    offsets: np.ndarray  # (Q + 1,), each question's first answer
    labels: np.ndarray  # (P,)
    categories: np.ndarray  # (Q,)
    splits: np.ndarray  # (Q,), the split's name
    table: np.ndarray  # (words, d)
    rarity: np.ndarray  # (words,)
    words: np.ndarray  # the vocabulary as JSON bytes, since one long word would widen an array of strings

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == split)

    def answers_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The answers to these questions, and the place in `rows` of each one's question."""
        counts = self.offsets[rows + 1] - self.offsets[rows]
        owner = np.repeat(np.arange(len(rows)), counts)
        return np.arange(len(owner)) + (self.offsets[rows + 1] - counts.cumsum())[owner], owner

    def vocabulary(self) -> list[str]:
        return json.loads(self.words.tobytes())


def mapped(file: Path) -> np.ndarray:
    """An array whose pages all workers on a node share. Torch wants it writable, hence copy-on-write."""
    return np.asarray(np.load(file, mmap_mode="c"))


Sentences = tuple[np.ndarray, np.ndarray]  # rows of ids, then an empty row; the lengths before cutting


class Vocabulary:
    """Numbers tokens as they come."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.ids = encoder, {"": 0}

    def number(self, tokens: Sequence[str]) -> list[int]:
        ids = self.ids
        return [ids.setdefault(token, len(ids)) for token in tokens]

    def encode(self, texts: Sequence[str], length: int) -> Sentences:
        rows, lengths = np.zeros((len(texts) + 1, length), np.int64), np.zeros(len(texts), np.int64)
        for start in range(0, len(texts), CHUNK):
            for row, tokens in enumerate(self.encoder.tokenize(texts[start : start + CHUNK]), start):
                tokens = tokens or [BLANK]
                rows[row, : len(tokens)], lengths[row] = self.number(tokens[:length]), len(tokens)
        return rows, lengths

    def tokens(
        self,
        splits: Mapping[str, Sequence[Question]],
        questions: Sentences,
        answers: Sentences,
        offsets: np.ndarray,
        labels: np.ndarray,
    ) -> Tokens:
        words = list(self.ids)
        categories = [wording(question.category) for split in splits.values() for question in split]
        return Tokens(
            questions=questions[0],
            answers=answers[0],
            question_lengths=questions[1],
            answer_lengths=answers[1],
            offsets=offsets,
            labels=labels,
            categories=np.unique(categories, return_inverse=True)[1],
            splits=np.array([name for name, split in splits.items() for _ in split]),
            table=np.pad(self.encoder.vectors(words[1:]).astype(np.float32), ((1, 0), (0, 0))),
            rarity=_rarity(answers[0][: offsets[len(splits["train"])]], len(words)),
            words=np.frombuffer(json.dumps(words).encode(), np.uint8),
        )


def tokenize(splits: Mapping[str, Sequence[Question]], encoder: Encoder, m: int, n: int) -> Tokens:
    questions = [question for split in splits.values() for question in split]
    vocabulary = Vocabulary(encoder)
    return vocabulary.tokens(
        splits,
        vocabulary.encode([q.text for q in questions], m),
        vocabulary.encode([text for q in questions for text in q.candidates], n),
        np.cumsum([0, *(len(q.candidates) for q in questions)]),
        np.array([label for q in questions for label in q.labels], bool),
    )


def _rarity(sentences: np.ndarray, words: int) -> np.ndarray:
    """Inverse document frequency, scaled so that an unseen word has 1."""
    ordered = np.sort(sentences, 1)
    frequency = np.bincount(ordered[np.diff(ordered, prepend=0) > 0], minlength=words)
    return (1 - np.log1p(frequency) / np.log1p(len(sentences) or 1)).astype(np.float32)
