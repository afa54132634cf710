"""Every model of the zoo on CUDA against the CPU, then fused seeds. It needs no Ray, data or download.

Without a GPU both sides are the CPU, which shows only that the benchmark runs.
"""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.checkpoints import tiny_checkpoint
from benchmarks.fusion import DEVICE, compare, largest_gap, seeds_of, singly, together
from benchmarks.timing import Row
from study.errors import StudyError
from study.protocol import Context, Settings
from study.qa.tasks.build import build_task
from study.qa.trainable import can_fuse
from study.qa.training.loop import backward
from study.zoo.registry import BY_TASK

DEMO = {"data": "demo", "encoder": "random"}
SMALL = {"data.limit": 60, "encoder.dim": 32, "train.epochs": 2}
QUICK = {"data.limit": 4, "encoder.dim": 8, "train.epochs": 1, "model.answer_length": 32}
# cuDNN's LSTM rounds its products to TF32's 11 bits, and bf16 has 8.
TOLERANCE = {"fp32": 0.01, "bf16": 0.2}
FUSED_TOLERANCE = 0.001


def models(scratch: Path) -> Iterator[tuple[str, Settings]]:
    """Each model of the registry, and each way to use a transformer."""
    bert = {
        "encoder": str(tiny_checkpoint(scratch / "bert", "BertModel")),
        "encoder.dropout": False,
        "train.precision": "fp32",
    }
    for task, presets in BY_TASK.items():
        for name, preset in presets.items():
            values = {"data.task": task, "model": name}
            yield f"`{name}`, {task}", values | (bert if preset.needs_transformer else {})
    yield "`mmn-plus` on a transformer", bert | {"model": "mmn-plus"}
    yield "`mmn-plus` on a frozen transformer", bert | {"model": "mmn-plus", "encoder.frozen": True}
    yield "`cross-encoder` in bf16", bert | {"model": "cross-encoder", "train.precision": "bf16"}


def loss_and_gradient(settings: Settings, context: Context) -> list[Tensor]:
    """Of a few questions, with the weights that the context's run has left."""
    task = build_task(settings, 0, context)
    task.model.load_state_dict(load_file(context.artifacts / "weights.safetensors"))
    task.model.train()
    loss = backward(task, task.begin_split("train")[:8])
    gradients = [weight.grad.flatten() for weight in task.model.parameters() if weight.grad is not None]
    return [loss.cpu(), torch.cat(gradients).cpu()]


def against_the_cpu(scratch: Path, *layers: Settings) -> float:
    """The relative error after a whole run. Untrained, a model's gates may hide parts of it."""
    settings, contexts = seeds_of(scratch, 1, *layers, {"train.dropout": 0})
    singly(settings, contexts)
    ours = loss_and_gradient(settings, contexts[0])
    exact = loss_and_gradient(settings | {"train.precision": "fp32"}, replace(contexts[0], device="cpu"))
    errors = [(one - other).norm() / other.norm() for one, other in zip(ours, exact, strict=True)]
    return float(torch.stack(errors).max())


def fused_against_alone(scratch: Path, *layers: Settings) -> float:
    """With SGD, since an adaptive optimizer turns the rounding error of a tiny gradient into a whole step."""
    runs = seeds_of(scratch, 3, *layers, {"train.dropout": 0.3, "train.optimizer": "sgd"})
    return largest_gap(together(*runs), singly(*runs), "train", "loss")


def checks(scratch: Path, quick: bool) -> Iterator[tuple[str, float, float, str]]:
    """What is checked, its error, the most allowed, and what the error is of."""

    def error_of(check: Callable[..., float], *layers: Settings) -> float:
        try:
            return check(scratch, *layers)
        except Exception:  # the other models are still worth checking
            traceback.print_exc()
            return float("nan")

    for name, values in models(scratch):
        layers = DEMO | (QUICK if quick else SMALL), values
        allowed = TOLERANCE[values.get("train.precision", "fp32")]
        yield f"{name}, on {DEVICE}", error_of(against_the_cpu, *layers), allowed, "Loss and gradient"
        if can_fuse(seeds_of(scratch, 0, *layers)[0]):
            yield (
                f"{name}, fused",
                error_of(fused_against_alone, *layers),
                FUSED_TOLERANCE,
                "Each seed's loss",
            )


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    failed = []
    for work, error, allowed, notes in checks(scratch, quick):
        if not error <= allowed:
            failed.append(work)
        yield Row(work, f"error {error:.1g}", target=f"≤ {allowed:g}", notes=notes)
    yield compare(scratch, quick, DEMO)
    if failed:
        raise StudyError(f"these checks failed: {'; '.join(failed)}")
