"""Token ids, resident on a device, to the trimmed batches that models take."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from study.qa.encoders.pools import PoolSearch, find_pools
from study.qa.encoders.tokens import Tokens, mapped
from study.zoo.inputs import Batch, Pools, Text

GPU_SCORING_CELLS = (
    500_000  # cells of similarity matrices in a batch; large batches need fewer kernel launches
)


class StaticInputs:
    """Batches from a static encoder."""

    scoring_batch = 128  # candidates; larger batches fall out of the CPU's cache

    def __init__(self, tokens: Tokens, device: str) -> None:
        self.tokens, self.device = tokens, device
        self.table, self.rarity = self.put(tokens.table), self.put(tokens.rarity)
        self.questions, self.answers = self.put(tokens.questions), self.put(tokens.answers)

    def put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def _text(self, sentences: Tensor, rows: np.ndarray) -> Text:
        ids = F.embedding(self.put(rows), sentences).long()
        return Text(F.embedding(ids, self.table), ids > 0, ids, self.rarity.take(ids))

    def batch(self, rows: np.ndarray, neighbours: Neighbours | None = None) -> Batch:
        """These questions with all their candidates."""
        return self.gather(rows, *self.tokens.answers_of(rows), neighbours)

    def widths(self, rows: np.ndarray, answers: np.ndarray) -> tuple[int, int]:
        """The tokens kept of the longest of these questions, and of these answers."""
        return (
            min(self.tokens.question_lengths[rows].max(), self.questions.shape[1]),
            min(self.tokens.answer_lengths[answers].max(), self.answers.shape[1]),
        )

    def gather(
        self,
        rows: np.ndarray,
        answers: np.ndarray,
        owner: np.ndarray,
        neighbours: Neighbours | None,
        widths: tuple[int, int] | None = None,
    ) -> Batch:
        """Arguments with a row for each seed give a batch with that leading dimension."""
        m, n = widths or self.widths(rows, answers)
        return Batch(
            self._text(self.questions[:, :m], rows),
            self._text(self.answers[:, :n], answers),
            self.put(owner),
            neighbours.pools(rows, answers) if neighbours else None,
        )

    def scoring(self, rows: np.ndarray) -> list[np.ndarray]:
        cells = 0 if self.device == "cpu" else GPU_SCORING_CELLS
        return self.cut(
            rows, max(self.scoring_batch, cells // (self.questions.shape[1] * self.answers.shape[1]))
        )

    def cut(
        self, rows: np.ndarray, size: int, rng: np.random.Generator | None = None, by_answers: bool = False
    ) -> list[np.ndarray]:
        """Batches of about `size` candidates, alike in their questions' or first answers' length."""
        tokens = self.tokens
        lengths = tokens.question_lengths[rows].clip(max=tokens.questions.shape[1])
        if by_answers:
            lengths = tokens.answer_lengths[tokens.offsets[rows]] / 8
        # Noise in the lengths gives a question other batch mates each epoch.
        rows = rows[np.argsort(lengths + (2 * rng.random(len(rows)) if rng else 0), kind="stable")]
        counts = tokens.offsets[rows + 1] - tokens.offsets[rows]
        batches = np.split(rows, np.flatnonzero(np.diff((counts.cumsum() - counts) // size)) + 1)
        return [batches[index] for index in rng.permutation(len(batches))] if rng else batches


@lru_cache(2)
def resident(folder: Path, device: str) -> StaticInputs:
    """Seeds that train together share one copy on their device."""
    return StaticInputs(Tokens.load(folder), device)


@lru_cache(2)
def resident_pools(folder: Path, device: str) -> list[Tensor]:
    return [torch.from_numpy(mapped(folder / f"{side}.npy")).to(device) for side in ("questions", "answers")]


class Neighbours:
    """The rows in each question's and each answer's pool."""

    def __init__(self, inputs: StaticInputs, search: PoolSearch, folder: Path | None) -> None:
        """Without a folder of prepared pools, `find` must fill them."""
        self.inputs, self.search, self.prepared = inputs, search, folder is not None
        if folder:
            questions, answers = resident_pools(folder, inputs.device)
            self.questions, self.answers = questions[:, : search.l_q], answers[:, : search.l_a]
        else:
            self.questions = torch.full((len(inputs.questions), search.l_q), -1, device=inputs.device)
            self.answers = torch.full((len(inputs.answers), search.l_a), -1, device=inputs.device)

    def find(self, rows: np.ndarray, p1: Tensor, p2: Tensor) -> None:
        tokens, put, search = self.inputs.tokens, self.inputs.put, self.search
        found = find_pools(tokens, rows, search.widened(), p1.numpy(force=True), p2.numpy(force=True))
        self.questions[put(rows)] = put(found[0][:, : search.l_q])
        self.answers[put(tokens.answers_of(rows)[0])] = put(found[1][:, : search.l_a])

    def pools(self, rows: np.ndarray, answers: np.ndarray) -> Pools:
        def tokens_of(sentences: Tensor, pools: Tensor, rows: np.ndarray) -> Tensor:
            return F.embedding(F.embedding(self.inputs.put(rows), pools) % len(sentences), sentences)

        return Pools(
            self.inputs.table,
            tokens_of(self.inputs.questions, self.questions, rows),
            tokens_of(self.inputs.answers, self.answers, answers),
        )
