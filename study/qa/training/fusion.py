"""Several seeds of one MMN configuration in one pass: `torch.vmap` of the model over their stacked weights.

Each seed brings its own batch. These are padded to one shape, and the loss leaves the padding out.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from study.qa.tasks.selection import Selection
from study.qa.training.loop import Learner, Weights
from study.zoo.inputs import Batch, Pools
from study.zoo.layers import Dropout
from study.zoo.mmn.selection import Mmn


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


@contextmanager
def dropout_by_seed(task: Selection, batches: Mapping[Learner, np.ndarray], place: Tensor) -> Iterator[None]:
    """Meanwhile each seed draws dropout masks from its own generator, at the shape of its own batch.

    It thus gets the masks that it would get alone. `place` is the seed's index, as `vmap` hands it in.
    """
    tokens, model = task.tokens, cast(Mmn, task.model)

    def drop(layer: Dropout, _: Any, values: Tensor) -> Tensor:
        masks = torch.zeros(len(batches), *values.shape, dtype=values.dtype, device=values.device)
        for mask, (learner, rows) in zip(masks, batches.items(), strict=True):
            pairs, width = (tokens.offsets[rows + 1] - tokens.offsets[rows]).sum(), values.shape[1]
            if layer is model.head.dropout:  # Eq. 16's vector has an entry for each question token
                width = min(tokens.question_lengths[rows].max(), width)
            mask[:pairs, :width] = layer.draw(mask.new_empty(pairs, width), learner.generator)
        return values * masks.index_select(0, place[None])[0]

    with ExitStack() as stack:
        for layer in model.modules():
            if isinstance(layer, Dropout) and layer.p:
                stack.enter_context(layer.eval().register_forward_hook(drop))
                stack.callback(layer.train)
        yield


@torch.no_grad()
def stacked_state(learners: Sequence[Learner]) -> tuple[Weights, Weights]:
    """The weights, in the optimizer's order, and the buffers."""
    models = [learner.task.model for learner in learners]
    by_weight = zip(*(learner.updater.weights for learner in learners), strict=True)
    weights = {
        name: torch.stack(each).requires_grad_()
        for (name, _), each in zip(models[0].named_parameters(), by_weight, strict=True)
    }
    names = [name for name, _ in models[0].named_buffers()]
    return weights, {name: torch.stack([model.get_buffer(name) for model in models]) for name in names}


def backward_fused(batches: Mapping[Learner, np.ndarray]) -> Sequence[Tensor]:
    """Several seeds' step."""
    learners, rows = list(batches), list(batches.values())
    task = cast(Selection, learners[0].task)  # the seeds share its data and its model's code
    batch, (weights, buffers) = stacked_batch(task, rows), stacked_state(learners)
    grid = [task.inputs.put(padded(part)) for part in zip(*map(task.grid, rows), strict=True)]
    places = task.inputs.put(np.arange(len(learners)))
    terms = task.inputs.put(np.array([task.terms(each) for each in rows]))

    def loss(place: Tensor, state: Weights, batch: Batch, grid: list[Tensor]) -> Tensor:
        with dropout_by_seed(task, batches, place):
            scores = functional_call(task.model, state, (batch,), tie_weights=False)
        return task.loss_of_scores(scores, *grid)

    by_seed: Any = 0
    shared: Any = None
    batch_dims = Batch(by_seed, by_seed, by_seed, batch.pools and Pools(shared, by_seed, by_seed))
    # "same" lets `dropout_by_seed` draw all seeds' masks as one plain tensor.
    for_all_seeds = torch.vmap(loss, (by_seed, by_seed, batch_dims, by_seed), randomness="same")
    losses = for_all_seeds(places, weights | buffers, batch, grid)
    (losses / terms).sum().backward()
    for place, learner in enumerate(learners):
        for weight, stacked in zip(learner.updater.weights, weights.values(), strict=True):
            weight.grad = cast(Tensor, stacked.grad)[place]
    return losses.detach().unbind()
