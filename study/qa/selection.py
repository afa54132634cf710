"""Answer selection as a task for the training loop."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from study.errors import StudyError
from study.protocol import Context, Settings
from study.qa import losses
from study.qa.batches import Neighbours, StaticInputs
from study.qa.loop import summed
from study.qa.metrics import Judge, Values
from study.qa.prepare import search_of
from study.qa.resolve import train_settings

SCORING_BATCH = 128  # candidates; larger batches fall out of the CPU's cache


class Selection:
    def __init__(self, model: nn.Module, inputs: StaticInputs, settings: Settings, context: Context) -> None:
        self.model, self.inputs, self.tokens, self.context = model, inputs, inputs.tokens, context
        self.settings = train_settings(settings)
        self.judge = Judge(self.settings.classify)
        search = search_of(settings)
        self.neighbours = Neighbours(inputs, search, context.inputs.get("pools")) if search else None

    def enter(self, split: str) -> np.ndarray:
        """The split's questions. Pools that were not prepared are found now, with the present weights."""
        rows = self.tokens.rows(split)
        if self.neighbours and not self.neighbours.prepared:
            similarity: Any = self.model.similarity
            self.neighbours.find(rows, similarity.p1, similarity.p2)
        return rows

    def plan(self, rng: np.random.Generator) -> list[np.ndarray]:
        return self.inputs.cut(self.enter("train"), self.settings.batch_size, rng)

    def forward(self, rows: np.ndarray) -> Tensor:
        batch = self.inputs.batch(rows, self.neighbours)
        scores = self.model(batch)
        if getattr(scores, "shape", None) != batch.owner.shape:
            got = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise StudyError(
                f"model.name: forward must return a score per answer, ({len(batch.owner)},), not {got}"
            )
        return scores

    def terms(self, examples: np.ndarray) -> int:
        offsets = self.tokens.offsets
        by_pair = self.settings.loss == "pointwise"
        return int((offsets[examples + 1] - offsets[examples]).sum()) if by_pair else len(examples)

    def loss(self, examples: np.ndarray) -> Tensor:
        answers, owner = self.tokens.answers_of(examples)
        counts = np.bincount(owner)
        real = np.arange(counts.max()) < counts[:, None]  # (questions, candidates)
        places = real.cumsum().reshape(real.shape) - 1
        right = self.tokens.labels[answers][places] & real
        put = self.inputs.put
        grid = self.forward(examples).take(put(places)), put(right), put(real & ~right)
        if self.settings.loss == "hinge":
            return losses.hinge(*grid, self.settings.margin)
        return losses.pointwise(*grid) if self.settings.loss == "pointwise" else losses.listwise(*grid)

    @torch.no_grad()
    def scores(self, split: str) -> np.ndarray:
        """The score of each of the split's candidates. Workers take the batches in turn."""
        self.model.eval()
        rows, context = self.enter(split), self.context
        scores = torch.zeros(len(self.tokens.labels), device=context.device)
        for batch in self.inputs.cut(rows, SCORING_BATCH)[context.rank :: context.world_size]:
            scores[self.inputs.put(self.tokens.answers_of(batch)[0])] = self.forward(batch).float()
        return summed(scores, context).numpy(force=True)[self.tokens.answers_of(rows)[0]]

    def evaluate(self, split: str) -> Values:
        answers, owner = self.tokens.answers_of(self.tokens.rows(split))
        offsets = np.append(0, np.bincount(owner).cumsum())
        return self.judge(split, self.scores(split), self.tokens.labels[answers], offsets)
