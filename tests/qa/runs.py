"""Drive the trainable as the engine does, on a small part of the demo corpus."""

import numpy as np

from study.protocol import Context, Layer
from study.qa.trainable import qa
from study.zoo.registry import MODELS

STATIC_MODELS = [name for name, preset in MODELS.items() if not preset.needs_transformer]
SMALL = {
    "data": "demo",
    "data.limit": 30,
    "encoder": "random",
    "encoder.dim": 16,
    "model": "mmn-plus",
    "model.l_q": 2,
    "model.l_a": 4,
    "model.hops": 2,
    "train.epochs": 2,
}


def resolved(*layers):
    return qa.resolve([Layer(values) for values in layers])


def context_for(settings, folder, **fields):
    return Context(folder / "artifacts", folder / "checkpoint", inputs=qa.prepare(settings), **fields)


def run(folder, values=None, seed=0, **fields):
    settings = resolved(SMALL, values or {})
    return list(qa.fit(settings, seed, context_for(settings, folder, **fields)))


def apply_gradient(updater, flat, lr):
    """One step with this gradient, given for all weights end to end."""
    for weight, part in zip(updater.weights, flat.split([w.numel() for w in updater.weights]), strict=True):
        weight.grad = part.view_as(weight).clone()
    updater.step(lr)


def curve(results, split="dev", metric="map"):
    return [np.mean(result[split][metric]) for result in results if split in result]
