"""Several seeds of one MMN configuration in one step: `torch.vmap` of the model over their stacked weights.

Each seed brings its own batch. These are padded to one of a few shapes, and the loss leaves the padding out.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from study.qa.tasks.selection import Selection
from study.qa.training.graphs import Graphs
from study.qa.training.loop import Learner, Step, Weights
from study.qa.training.stacked import StackedUpdater
from study.zoo.inputs import Batch, Pools
from study.zoo.layers import Dropout
from study.zoo.mmn.selection import Mmn


class StepInputs(NamedTuple):
    """Every seed's batch, each tensor with a row for each seed."""

    batch: Batch
    grid: list[Tensor]
    masks: list[Tensor]  # for each use of dropout, in the model's order


def rounded_up(size: int, significant_bits: int) -> int:
    """Each shape costs a CUDA graph, so there should be few."""
    unit = 2 ** max(size.bit_length() - significant_bits, 0)
    return -(-size // unit) * unit


def padded(arrays: Sequence[np.ndarray], *shape: int, repeat: bool = False) -> np.ndarray:
    """The arrays stacked, each filled up to `shape` with zeros or, to `repeat`, with its first value."""
    whole = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for part, array in zip(whole, arrays, strict=True):
        if repeat:
            part.fill(array[0])
        part[tuple(map(slice, array.shape))] = array
    return whole


@contextmanager
def in_place_of_dropout(model: nn.Module, drop: Callable[[Dropout, Tensor], Tensor]) -> Iterator[None]:
    model.train()
    with ExitStack() as stack:
        for layer in model.modules():
            if isinstance(layer, Dropout) and layer.p:
                hook = layer.eval().register_forward_hook(lambda layer, _, values: drop(layer, values))
                stack.enter_context(hook)
                stack.callback(layer.train)
        yield


class FusedSeeds:
    """Trains the learners' epochs all in step. On CUDA each step is one graph."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        self.learners = learners
        self.task = task = cast(Selection, learners[0].task)  # the seeds share its data and its model's code
        self.updater = StackedUpdater([learner.updater for learner in learners])
        self.buffers = {
            name: torch.stack([learner.task.model.get_buffer(name) for learner in learners])
            for name, _ in task.model.named_buffers()
        }
        self.losses = self.updater.weights.new_zeros(len(learners))  # on the device, so no step waits for it
        self.graphs = Graphs() if self.losses.is_cuda else None
        tokens, rows = task.tokens, task.tokens.rows("train")
        self.most_candidates = int(np.diff(tokens.offsets)[rows].max())
        self.widths = task.inputs.widths(rows, tokens.answers_of(rows)[0])
        self.dropouts = self._find_dropouts(rows[:1])

    def train_epoch(self, active: Sequence[Learner]) -> dict[Learner, float]:
        plans = {learner: learner.begin_epoch() for learner in active}
        self.losses.zero_()
        for number in range(max(map(len, plans.values()))):
            self.step({learner: plan[number] for learner, plan in plans.items() if number < len(plan)})
        means = {}
        for row, (learner, loss) in enumerate(zip(self.learners, self.losses.tolist(), strict=True)):
            if plan := plans.get(learner):
                self.updater.hand_back(row, learner.updater, plan[-1].lr)
                means[learner] = loss / sum(self.task.terms(step.rows) for step in plan)
        return means

    def step(self, steps: Mapping[Learner, Step]) -> None:
        """A seed with no step of its own computes another's, and keeps nothing of it."""
        stand_in = next(iter(steps.values()))
        rows, lr = zip(*(steps.get(learner, stand_in) for learner in self.learners), strict=True)
        is_active = [learner in steps for learner in self.learners]
        by_seed = [self.task.terms(each) for each in rows], lr, is_active
        tensors = [self.task.inputs.put(np.array(values)) for values in by_seed]
        inputs = self._inputs(rows)
        if self.graphs:
            self.graphs.run(self._learn, inputs, *tensors)
        else:
            self._learn(inputs, *tensors)

    def _inputs(self, rows: Sequence[np.ndarray]) -> StepInputs:
        """Padding repeats a seed's first pair, whose score is finite wherever that seed's loss is."""
        task = self.task
        answers, owners = zip(*map(task.tokens.answers_of, rows), strict=True)
        questions, pairs = rounded_up(max(map(len, rows)), 1), rounded_up(max(map(len, answers)), 3)
        batch = task.inputs.gather(
            padded(rows, questions, repeat=True),
            padded(answers, pairs, repeat=True),
            padded(owners, pairs),
            task.neighbours,
            self.widths,
        )
        shape = questions, min(pairs, self.most_candidates)
        grid = [task.inputs.put(padded(part, *shape)) for part in zip(*map(task.grid, rows), strict=True)]
        masks = [self._masks(layer, (pairs, width), rows, answers) for layer, width in self.dropouts]
        return StepInputs(batch, grid, masks)

    def _masks(
        self,
        layer: Dropout,
        shape: tuple[int, int],
        rows: Sequence[np.ndarray],
        answers: Sequence[np.ndarray],
    ) -> Tensor:
        """Each seed draws from its own generator, at the shape of its own batch, as it would alone."""
        masks = self.losses.new_zeros(len(rows), *shape)
        for mask, learner, its_rows, its_answers in zip(masks, self.learners, rows, answers, strict=True):
            pairs, width = len(its_answers), shape[1]
            if (
                layer is cast(Mmn, self.task.model).head.dropout
            ):  # Eq. 16 has an entry for each question token
                width = self.task.inputs.widths(its_rows, its_answers)[0]
            mask[:pairs, :width] = layer.draw(mask.new_empty(pairs, width), learner.generator)
        return masks

    @torch.no_grad()
    def _find_dropouts(self, rows: np.ndarray) -> list[tuple[Dropout, int]]:
        """The layer and the width of each use of dropout in a forward pass."""
        task, found = self.task, []

        def note(layer: Dropout, values: Tensor) -> Tensor:
            found.append((layer, values.shape[1]))
            return values

        with in_place_of_dropout(task.model, note):
            task.model(task.inputs.gather(rows, *task.tokens.answers_of(rows), task.neighbours, self.widths))
        return found

    def _learn(self, inputs: StepInputs, terms: Tensor, lr: Tensor, is_active: Tensor) -> None:
        weights = [
            part.requires_grad_() for part in map(Tensor.detach, self.updater.split(self.updater.weights))
        ]
        names = [name for name, _ in self.task.model.named_parameters()]
        state = dict(zip(names, weights, strict=True)) | self.buffers
        by_seed: Any = 0
        shared: Any = None
        batch_dims = Batch(by_seed, by_seed, by_seed, inputs.batch.pools and Pools(shared, by_seed, by_seed))
        losses = torch.vmap(self._loss, (by_seed, StepInputs(batch_dims, by_seed, by_seed)))(state, inputs)
        gradients = torch.autograd.grad((losses / terms).sum(), weights)
        self.updater.step(gradients, lr[:, None], is_active[:, None])
        self.losses += torch.where(is_active, losses.detach(), 0)

    def _loss(self, state: Weights, inputs: StepInputs) -> Tensor:
        """One seed's loss, summed over its batch."""
        masks = iter(inputs.masks)
        with in_place_of_dropout(self.task.model, lambda _, values: values * next(masks)):
            scores = functional_call(self.task.model, state, (inputs.batch,), tie_weights=False)
        return self.task.loss_of_scores(scores, *inputs.grid)
