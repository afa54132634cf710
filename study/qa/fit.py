"""One run on a worker: build the model, train it, then score and keep its best weights."""

import inspect
import json
import shutil
from collections.abc import Iterator
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from study.errors import StudyError
from study.protocol import Context, Result, Settings
from study.qa.batches import resident
from study.qa.case import case
from study.qa.data import SPLITS
from study.qa.loop import snapshot, train
from study.qa.resolve import model_settings, section, train_settings
from study.qa.selection import Selection
from study.qa.tokens import read_questions
from study.zoo.mmn.selection import Mmn
from study.zoo.registry import MODELS
from study.zoo.settings import ModelSettings


def build_model(settings: Settings, dim: int) -> nn.Module:
    name, dropout = settings["model.name"], train_settings(settings).dropout
    if name in MODELS:
        return MODELS[name].load()(model_settings(settings), dim, dropout)
    from study.code import load

    kind, ours = load(name), {"name", *ModelSettings.model_fields}
    arguments = {key: value for key, value in section(settings, "model").items() if key not in ours}
    arguments |= {"dim": dim, "dropout": dropout}
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        raise StudyError(
            f"model.name: cannot call {kind.__name__}({', '.join(arguments)}): {error}"
        ) from None
    return kind(**arguments)


def build_task(settings: Settings, seed: int, context: Context) -> Selection:
    inputs = resident(context.inputs["tokens"], context.device)
    torch.manual_seed(seed)
    model = build_model(settings, inputs.table.shape[1]).to(context.device)
    return Selection(model, inputs, settings, context)


def fit(settings: Settings, seed: int, context: Context) -> Iterator[Result]:
    task = build_task(settings, seed, context)
    finite = yield from train(task, task.settings, seed, context)
    if not (finite and context.final):
        return
    if task.settings.classify:
        task.evaluate("dev")  # sets the threshold that goes with the best weights
    result: dict[str, dict[str, Any]] = {
        "test": task.evaluate("test"),
        "info": {"parameters": sum(weight.numel() for weight in task.model.parameters())},
    }
    if context.rank == 0:
        keep(task, settings, context)
        if isinstance(task.model, Mmn):
            splits = {split: read_questions(context.inputs["texts"], split) for split in SPLITS}
            cases = {split: case(task.model, task, splits, split) for split in ("dev", "test")}
            result["case"] = {split: traced for split, traced in cases.items() if traced}
    yield result


def keep(task: Selection, settings: Settings, context: Context) -> None:
    """All that scoring new questions takes besides the encoder. Pools and rarity need the training texts."""
    folder = context.artifacts
    folder.mkdir(parents=True, exist_ok=True)
    save_file(snapshot(task.model), folder / "weights.safetensors")
    model = {key: value for key, value in settings.items() if not key.startswith("data.")}
    card = {"settings": model, "dim": task.inputs.table.shape[1], "threshold": task.judge.threshold}
    (folder / "model.json").write_text(json.dumps(card, indent=1))
    if isinstance(task.model, Mmn) or settings["model.name"] not in MODELS:
        shutil.copyfile(context.inputs["texts"] / "train.json.gz", folder / "train.json.gz")
