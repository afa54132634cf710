"""Several seeds of one MMN configuration in one pass: `torch.vmap` of the model over their stacked weights.

Each seed brings its own batch. These are padded to one shape, and the loss leaves the padding out.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from study.qa.loop import Learner, Weights
from study.qa.selection import Selection
from study.zoo.inputs import Batch, Pools


def padded(arrays: Sequence[np.ndarray], repeat: bool = False) -> np.ndarray:
    """The arrays stacked, each filled up with zeros or, to `repeat`, with its first value."""
    whole = np.zeros((len(arrays), *map(max, zip(*(a.shape for a in arrays), strict=True))), arrays[0].dtype)
    for part, array in zip(whole, arrays, strict=True):
        if repeat:
            part.fill(array[0])
        part[tuple(map(slice, array.shape))] = array
    return whole


def stacked_batch(task: Selection, rows: Sequence[np.ndarray]) -> Batch:
    """Padding repeats a seed's first pair, whose score is finite wherever that seed's loss is."""
    answers, owners = zip(*map(task.tokens.answers_of, rows), strict=True)
    return task.inputs.gather(
        padded(rows, repeat=True), padded(answers, repeat=True), padded(owners), task.neighbours
    )


def dropout_masks(task: Selection, batches: Mapping[Learner, np.ndarray], batch: Batch) -> Weights:
    """Each seed draws at the shape of its own batch, and so gets the masks that it would get alone."""
    head, tokens, like = cast(Any, task.model).head, task.tokens, batch.question.vectors
    m = like.shape[2]
    masks = {name: like.new_zeros(*batch.owner.shape, width) for name, width in head.mask_widths(m).items()}
    for place, (learner, rows) in enumerate(batches.items() if masks else ()):
        pairs = (tokens.offsets[rows + 1] - tokens.offsets[rows]).sum()
        for name, width in head.mask_widths(min(tokens.question_lengths[rows].max(), m)).items():
            masks[name][place, :pairs, :width] = head.dropout.draw(
                like.new_empty(pairs, width), learner.generator
            )
    return {f"head.{name}.mask": mask for name, mask in masks.items()}


@torch.no_grad()
def stacked_state(learners: Sequence[Learner]) -> tuple[Weights, Weights]:
    """The weights, in the optimizer's order, and the buffers."""
    models = [learner.task.model for learner in learners]
    by_weight = zip(*(learner.optimizer.weights for learner in learners), strict=True)
    weights = {
        name: torch.stack(each).requires_grad_()
        for (name, _), each in zip(models[0].named_parameters(), by_weight, strict=True)
    }
    names = [name for name, _ in models[0].named_buffers()]
    return weights, {name: torch.stack([model.get_buffer(name) for model in models]) for name in names}


def fused(batches: Mapping[Learner, np.ndarray]) -> Iterable[tuple[Tensor, Tensor]]:
    """Each seed's mean loss and flat gradient."""
    learners, rows = list(batches), list(batches.values())
    task = cast(Selection, learners[0].task)  # the seeds share its data and its model's code
    batch, (weights, buffers) = stacked_batch(task, rows), stacked_state(learners)
    grid = [task.inputs.put(padded(part)) for part in zip(*map(task.grid, rows), strict=True)]
    terms = task.inputs.put(np.array([task.terms(each) for each in rows]))

    def loss(state: Weights, batch: Batch, grid: list[Tensor]) -> Tensor:
        return task.graded(functional_call(task.model, state, (batch,), tie_weights=False), *grid)

    by_seed: Any = 0
    shared: Any = None
    batch_dims = Batch(by_seed, by_seed, by_seed, batch.pools and Pools(shared, by_seed, by_seed))
    state = weights | buffers | dropout_masks(task, batches, batch)
    losses = torch.vmap(loss, (by_seed, batch_dims, by_seed))(state, batch, grid) / terms
    parts = torch.autograd.grad(losses.sum(), list(weights.values()), materialize_grads=True)
    return zip(losses.detach(), torch.cat([part.reshape(len(rows), -1) for part in parts], 1), strict=True)
