"""Answer selection as a task for the training loop."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from study.qa.tasks import losses
from study.qa.tasks.base import QuestionTask, summed
from study.qa.tasks.metrics import SelectionMetrics, Values
from study.zoo.inputs import Batch
from study.zoo.recall import Precedents

ROUNDING = 1e-6  # relative; a few steps of a 32-bit float


def with_ties_restored(scores: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Make a question's nearly equal scores equal.

    A matrix product rounds each row differently, so a candidate's place in the batch would otherwise break ties.
    """
    order = np.lexsort((scores, owner))
    ordered, starts = scores[order], np.ones(len(scores), bool)
    starts[1:] = (np.diff(owner[order]) != 0) | ~np.isclose(
        ordered[1:], ordered[:-1], ROUNDING, ROUNDING / 10
    )
    tied = np.empty_like(scores)
    tied[order] = ordered[starts][starts.cumsum() - 1]
    return tied


class Selection(QuestionTask):
    returns = "a score per answer"

    @cached_property
    def metrics(self) -> SelectionMetrics:
        return SelectionMetrics(self.settings.classify)

    def shape(self, batch: Batch) -> tuple[int, ...]:
        return (len(batch.owner),)

    def memorize(self) -> None:
        """Show the training questions to a model that keeps them in a memory."""
        inputs, tokens = self.inputs, self.tokens
        for module in self.model.modules():
            if isinstance(module, Precedents):
                module.write(
                    (inputs.batch(rows), inputs.put(tokens.labels[tokens.answers_of(rows)[0]]))
                    for rows in inputs.scoring(tokens.rows("train"))
                )

    def plan(self, rng: np.random.Generator) -> list[np.ndarray]:
        return self.inputs.cut(self.begin_split("train"), self.settings.batch_size, rng)

    def terms(self, rows: np.ndarray) -> int:
        offsets = self.tokens.offsets
        by_pair = self.settings.loss == "pointwise"
        return int((offsets[rows + 1] - offsets[rows]).sum()) if by_pair else len(rows)

    def loss(self, rows: np.ndarray) -> Tensor:
        return self.loss_of_scores(self.forward(rows), *map(self.inputs.put, self.grid(rows)))

    def loss_of_scores(self, scores: Tensor, places: Tensor, real: Tensor, right: Tensor) -> Tensor:
        """The loss of a batch's scores, given its `grid`."""
        grid = scores[places], right, real & ~right
        if self.settings.loss == "hinge":
            return losses.hinge(*grid, self.settings.margin)
        return losses.pointwise(*grid) if self.settings.loss == "pointwise" else losses.listwise(*grid)

    @torch.no_grad()
    def scores(self, split: str) -> np.ndarray:
        """The score of each of the split's candidates. Workers take the batches in turn."""
        self.model.eval()
        rows, context = self.begin_split(split), self.context
        scores = torch.zeros(len(self.tokens.labels), device=context.device)
        for batch in self.own_batches(rows):
            scores[self.inputs.put(self.tokens.answers_of(batch)[0])] = self.forward(batch).float()
        answers, owner = self.tokens.answers_of(rows)
        return with_ties_restored(summed(scores, context).numpy(force=True)[answers], owner)

    def evaluate(self, split: str) -> Values:
        answers, owner = self.tokens.answers_of(self.tokens.rows(split))
        offsets = np.append(0, np.bincount(owner).cumsum())
        return self.metrics(split, self.scores(split), self.tokens.labels[answers], offsets)
