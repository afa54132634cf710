"""Token ids, resident on a device, to the trimmed batches that models take."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from study.qa.pools import Search, find_pools
from study.qa.tokens import Tokens, mapped
from study.zoo.inputs import Batch, Pools, Text


class StaticInputs:
    """Batches from a static encoder."""

    scoring_batch = 128  # candidates; larger batches fall out of the CPU's cache

    def __init__(self, tokens: Tokens, device: str) -> None:
        self.tokens, self.device = tokens, device
        self.table, self.rarity = self.put(tokens.table), self.put(tokens.rarity)
        self.questions, self.answers = self.put(tokens.questions), self.put(tokens.answers)

    def put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def _text(self, sentences: Tensor, lengths: np.ndarray, rows: np.ndarray) -> Text:
        ids = sentences[:, : lengths[rows].max()].index_select(0, self.put(rows)).long()
        return Text(F.embedding(ids, self.table), ids > 0, ids, self.rarity.take(ids))

    def batch(self, rows: np.ndarray, neighbours: "Neighbours | None" = None) -> Batch:
        """These questions with all their candidates."""
        answers, owner = self.tokens.answers_of(rows)
        return Batch(
            self._text(self.questions, self.tokens.question_lengths, rows),
            self._text(self.answers, self.tokens.answer_lengths, answers),
            self.put(owner),
            neighbours.pools(rows, answers) if neighbours else None,
        )

    def scoring(self, rows: np.ndarray) -> list[np.ndarray]:
        return self.cut(rows, self.scoring_batch)

    def cut(
        self, rows: np.ndarray, size: int, rng: np.random.Generator | None = None, by_answers: bool = False
    ) -> list[np.ndarray]:
        """Batches of about `size` candidates, alike in their questions' or first answers' length."""
        tokens = self.tokens
        lengths = tokens.question_lengths[rows].clip(max=tokens.questions.shape[1])
        if by_answers:
            lengths = tokens.answer_lengths[tokens.offsets[rows]] / 8
        # Noise in the lengths lets a question meet other companions each epoch.
        rows = rows[np.argsort(lengths + (2 * rng.random(len(rows)) if rng else 0), kind="stable")]
        counts = tokens.offsets[rows + 1] - tokens.offsets[rows]
        batches = np.split(rows, np.flatnonzero(np.diff((counts.cumsum() - counts) // size)) + 1)
        return [batches[index] for index in rng.permutation(len(batches))] if rng else batches


@lru_cache(2)
def resident(folder: Path, device: str) -> StaticInputs:
    """A warm worker keeps these from run to run."""
    return StaticInputs(Tokens.load(folder), device)


class Neighbours:
    """The rows in each question's and each answer's pool."""

    def __init__(self, inputs: StaticInputs, search: Search, folder: Path | None) -> None:
        """Without a folder of prepared pools, `find` must fill them."""
        self.inputs, self.search, self.prepared = inputs, search, folder is not None
        if folder:
            self.questions = mapped(folder / "questions.npy")[:, : search.l_q]
            self.answers = mapped(folder / "answers.npy")[:, : search.l_a]
        else:
            self.questions = np.full((len(inputs.questions), search.l_q), -1)
            self.answers = np.full((len(inputs.answers), search.l_a), -1)

    def find(self, rows: np.ndarray, p1: Tensor, p2: Tensor) -> None:
        tokens, search = self.inputs.tokens, self.search
        found = find_pools(tokens, rows, search.widened(), p1.numpy(force=True), p2.numpy(force=True))
        self.questions[rows] = found[0][:, : search.l_q]
        self.answers[tokens.answers_of(rows)[0]] = found[1][:, : search.l_a]

    def pools(self, rows: np.ndarray, answers: np.ndarray) -> Pools:
        def tokens_of(sentences: Tensor, pools: np.ndarray) -> Tensor:
            return F.embedding(self.inputs.put(pools % len(sentences)), sentences)

        return Pools(
            self.inputs.table,
            tokens_of(self.inputs.questions, self.questions[rows]),
            tokens_of(self.inputs.answers, self.answers[answers]),
        )
