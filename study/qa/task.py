"""What answer selection and span extraction share: a model, its batches, and a checked forward pass."""

from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor, nn

from study.errors import StudyError
from study.protocol import Context, Settings
from study.qa.batches import Neighbours, StaticInputs
from study.qa.prepare import search_of
from study.qa.resolve import train_settings
from study.zoo.inputs import Batch
from study.zoo.transformer import OnTransformer

if TYPE_CHECKING:
    from study.qa.contextual import Features


class QuestionTask:
    returns: str  # what a model's `forward` must return, in words

    def __init__(
        self,
        model: nn.Module,
        inputs: StaticInputs,
        settings: Settings,
        context: Context,
        features: "Features | None" = None,
    ) -> None:
        self.model, self.inputs, self.tokens, self.context = model, inputs, inputs.tokens, context
        self.settings, self.features = train_settings(settings), features
        search = search_of(settings)
        self.neighbours = Neighbours(inputs, search, context.inputs.get("pools")) if search else None

    def enter(self, split: str) -> np.ndarray:
        """The split's questions. Pools that were not prepared are found now, with the present weights."""
        rows = self.tokens.rows(split)
        if self.neighbours and not self.neighbours.prepared:
            mmn: Any = self.model.head if isinstance(self.model, OnTransformer) else self.model
            self.neighbours.find(rows, mmn.similarity.p1, mmn.similarity.p2)
        return rows

    def share(self, rows: np.ndarray) -> list[np.ndarray]:
        """The batches that this worker scores."""
        return self.inputs.scoring(rows)[self.context.rank :: self.context.world_size]

    def shape(self, batch: Batch) -> tuple[int, ...]:
        raise NotImplementedError

    def forward(self, rows: np.ndarray) -> Tensor:
        batch = self.inputs.batch(rows, self.neighbours)
        frozen = [self.features(batch, self.tokens.answers_of(rows)[0])] if self.features else []
        output = self.model(batch, *frozen)
        if getattr(output, "shape", None) != self.shape(batch):
            got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise StudyError(
                f"model.name: forward must return {self.returns}, {self.shape(batch)}, not {got}"
            )
        return output

    def grid(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As (questions, answers): each answer's place in the batch, whether it exists, and its label."""
        answers, owner = self.tokens.answers_of(rows)
        counts = np.bincount(owner)
        real = np.arange(counts.max()) < counts[:, None]
        places = real.cumsum().reshape(real.shape) - 1
        return places, real, self.tokens.labels[answers][places] & real
