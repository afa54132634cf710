"""What answer selection and span extraction share: a model, its batches, and a checked forward pass."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from study.errors import StudyError
from study.protocol import Context, Settings
from study.qa.encoders.batches import Neighbours, StaticInputs
from study.qa.encoders.prepare import pool_search_of
from study.qa.sections import preset_of, train_settings
from study.qa.tasks.metrics import Values
from study.zoo.inputs import Batch
from study.zoo.transformer import OnTransformer

if TYPE_CHECKING:
    from study.qa.encoders.contextual import Features


def summed(tensor: Tensor, context: Context) -> Tensor:
    """The sum of every worker's tensor."""
    if context.world_size > 1:
        distributed.all_reduce(tensor)
    return tensor


class QuestionTask(ABC):
    """A model with its data. Examples are given as `rows`: the numbers of their questions."""

    returns: str  # what a model's `forward` must return, in words

    def __init__(
        self,
        model: nn.Module,
        inputs: StaticInputs,
        settings: Settings,
        context: Context,
        features: Features | None = None,
    ) -> None:
        self.model, self.inputs, self.tokens, self.context = model, inputs, inputs.tokens, context
        self.settings, self.features = train_settings(settings), features
        # A transformer's pooler, or any part of a user's model, may get no gradient.
        self._may_skip_weights = isinstance(model, OnTransformer) or not preset_of(settings)
        search = pool_search_of(settings)
        self.neighbours = Neighbours(inputs, search, context.inputs.get("pools")) if search else None

    @abstractmethod
    def plan(self, rng: np.random.Generator) -> list[np.ndarray]:
        """An epoch's batches."""

    @abstractmethod
    def loss(self, rows: np.ndarray) -> Tensor:
        """A sum of `terms(rows)` terms, so that workers can each take a part of a batch."""

    @abstractmethod
    def terms(self, rows: np.ndarray) -> int: ...

    @abstractmethod
    def evaluate(self, split: str) -> Values:
        """Each metric's value per question, the default metric first. All workers call this together."""

    @abstractmethod
    def shape(self, batch: Batch) -> tuple[int, ...]:
        """The shape that the model's output must have."""

    @cached_property
    def training_model(self) -> nn.Module:
        """The model as a training step calls it. With several workers, its backward pass averages gradients."""
        if self.context.world_size == 1:
            return self.model
        return DistributedDataParallel(
            self.model,
            find_unused_parameters=self._may_skip_weights,
            gradient_as_bucket_view=True,
            forward_sync_buffers=False,  # a transformer's fixed word table is too large to send at each step
        )

    def begin_split(self, split: str) -> np.ndarray:
        """The split's questions. Pools that were not prepared are found now, with the present weights."""
        rows = self.tokens.rows(split)
        if self.neighbours and not self.neighbours.prepared:
            mmn: Any = self.model.head if isinstance(self.model, OnTransformer) else self.model
            self.neighbours.find(rows, mmn.similarity.p1, mmn.similarity.p2)
        return rows

    def own_batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """The batches that this worker scores."""
        return self.inputs.scoring(rows)[self.context.rank :: self.context.world_size]

    def forward(self, rows: np.ndarray) -> Tensor:
        batch = self.inputs.batch(rows, self.neighbours)
        frozen = [self.features(batch, self.tokens.answers_of(rows)[0])] if self.features else []
        model = self.training_model if self.model.training else self.model
        output = model(batch, *frozen)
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
