"""Contexts as overlapping windows of tokens, which take the place of a question's candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from study.qa.data import Question
from study.qa.encoders.static import Encoder
from study.qa.encoders.tokens import BLANK, CHUNK, Arrays, Tokens, Vocabulary


@dataclass(frozen=True)
class Windows(Arrays):
    characters: np.ndarray  # (T, 2), where each token of each distinct context starts and ends
    firsts: np.ndarray  # (P,), each window's first row in `characters`
    targets: np.ndarray  # (P, 2), the answer's first and last token in the window; -1 unless it holds both

    def locate(self, window: int, first: int, last: int) -> tuple[int, int]:
        """The characters of a window's tokens from `first` to `last`."""
        start = self.firsts[window]
        return int(self.characters[start + first, 0]), int(self.characters[start + last, 1])


def window_starts(tokens: int, size: int, overlap: float) -> range:
    step = max(size - int(overlap * size), 1)
    return range(0, max(tokens - size, 0) + step, step)


def tokenize_windows(
    splits: Mapping[str, Sequence[Question]], encoder: Encoder, m: int, n: int, overlap: float
) -> tuple[Tokens, Windows]:
    questions = [question for split in splits.values() for question in split]
    vocabulary = Vocabulary(encoder)
    asked = vocabulary.encode([q.text for q in questions], m)

    texts = list(dict.fromkeys(question.context for question in questions))
    contexts: dict[str, tuple[int, np.ndarray, np.ndarray]] = {}  # first row, ids, characters
    total = 0
    for start in range(0, len(texts), CHUNK):
        chunk = texts[start : start + CHUNK]
        for text, (tokens, places) in zip(chunk, encoder.locate(chunk), strict=True):
            ids = np.array(vocabulary.number(tokens or [BLANK]), np.int32)
            contexts[text] = total, ids, np.array(places or [(0, len(text))], np.int32)
            total += len(ids)

    starts = [window_starts(len(contexts[q.context][1]), n, overlap) for q in questions]
    offsets = np.cumsum([0, *map(len, starts)])
    rows, targets = np.zeros((offsets[-1] + 1, n), np.int32), np.full((offsets[-1], 2), -1)
    lengths, firsts = np.zeros((2, offsets[-1]), np.int64)
    for question, its_starts, offset in zip(questions, starts, offsets[:-1], strict=True):
        first_row, ids, characters = contexts[question.context]
        left, right = question.span or (0, 0)
        inside = np.flatnonzero((characters[:, 1] > left) & (characters[:, 0] < right))
        for window, start in enumerate(its_starts, offset):
            lengths[window], firsts[window] = min(len(ids) - start, n), first_row + start
            rows[window, : lengths[window]] = ids[start : start + n]
            if len(inside) and start <= inside[0] and inside[-1] < start + n:
                targets[window] = inside[[0, -1]] - start
    return (
        vocabulary.tokens(splits, asked, (rows, lengths), offsets, targets[:, 0] >= 0),
        Windows(np.concatenate([places for _, _, places in contexts.values()]), firsts, targets),
    )
