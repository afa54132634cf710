"""A corpus as arrays of token ids, and its files."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np

from study.qa.data import Question
from study.qa.encoders import Encoder

BLANK = "[UNK]"  # stands for a text with no token; no tokenizer here gives it another meaning


def write_questions(folder: Path, split: str, questions: Sequence[Question]) -> None:
    rows = [(q.id, q.text, q.category, q.candidates, q.labels) for q in questions]
    (folder / f"{split}.json.gz").write_bytes(gzip.compress(json.dumps(rows).encode(), 6, mtime=0))


@lru_cache(6)
def read_questions(folder: Path, split: str) -> list[Question]:
    rows = json.loads(gzip.decompress((folder / f"{split}.json.gz").read_bytes()))
    return [
        Question(id, text, topic, tuple(answers), tuple(labels)) for id, text, topic, answers, labels in rows
    ]


@dataclass(frozen=True)
class Tokens:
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

    def save(self, folder: Path) -> None:
        for field in fields(self):
            np.save(folder / field.name, getattr(self, field.name))

    @classmethod
    def load(cls, folder: Path) -> "Tokens":
        return cls(**{field.name: mapped(folder / f"{field.name}.npy") for field in fields(cls)})


def mapped(file: Path) -> np.ndarray:
    """An array whose pages all workers on a node share. Torch wants it writable, hence copy-on-write."""
    return np.asarray(np.load(file, mmap_mode="c"))


def tokenize(splits: Mapping[str, Sequence[Question]], encoder: Encoder, m: int, n: int) -> Tokens:
    questions = [question for split in splits.values() for question in split]
    ids = {"": 0}

    def encode(texts: list[str], length: int) -> tuple[np.ndarray, np.ndarray]:
        rows, lengths = np.zeros((len(texts) + 1, length), np.int64), np.zeros(len(texts), np.int64)
        for start in range(0, len(texts), 20_000):
            for row, tokens in enumerate(encoder.tokenize(texts[start : start + 20_000]), start):
                tokens = tokens or [BLANK]
                rows[row, : len(tokens)] = [ids.setdefault(token, len(ids)) for token in tokens[:length]]
                lengths[row] = len(tokens)
        return rows, lengths

    question_ids, question_lengths = encode([q.text for q in questions], m)
    answer_ids, answer_lengths = encode([text for q in questions for text in q.candidates], n)
    offsets = np.cumsum([0, *(len(q.candidates) for q in questions)])
    vectors = encoder.vectors(list(ids)[1:]).astype(np.float32)
    return Tokens(
        questions=question_ids,
        answers=answer_ids,
        question_lengths=question_lengths,
        answer_lengths=answer_lengths,
        offsets=offsets,
        labels=np.array([label for q in questions for label in q.labels], bool),
        categories=np.unique([q.category for q in questions], return_inverse=True)[1],
        splits=np.array([name for name, split in splits.items() for _ in split]),
        table=np.pad(vectors, ((1, 0), (0, 0))),
        rarity=_rarity(answer_ids[: offsets[len(splits["train"])]], len(ids)),
        words=np.frombuffer(json.dumps(list(ids)).encode(), np.uint8),
    )


def _rarity(sentences: np.ndarray, words: int) -> np.ndarray:
    """Inverse document frequency, scaled so that an unseen word has 1."""
    ordered = np.sort(sentences, 1)
    frequency = np.bincount(ordered[np.diff(ordered, prepend=0) > 0], minlength=words)
    return (1 - np.log1p(frequency) / np.log1p(len(sentences))).astype(np.float32)
