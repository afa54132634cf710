"""Runs on a worker: build each seed's model, train it, then score and keep its best weights."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from study.protocol import Context, Result, Settings
from study.qa.build import build_task
from study.qa.case import case
from study.qa.data import PATH_KEYS, SPLITS
from study.qa.extraction import Extraction
from study.qa.fusion import fused
from study.qa.loop import Learner, alone, snapshot, train
from study.qa.selection import Selection
from study.qa.task import QuestionTask
from study.qa.tokens import read_questions
from study.trainables import loading
from study.trainables import sources as code_sources
from study.zoo.mmn.selection import Mmn

NOT_KEPT = ("transfer.", *(f"data.{key}" for key in PATH_KEYS))


def fit(settings: Settings, contexts: Mapping[int, Context]) -> Iterator[tuple[int, Result]]:
    """Several seeds are fused, which their settings must allow."""
    tasks = {seed: build_task(settings, seed, context) for seed, context in contexts.items()}
    for task in tasks.values():
        if earlier := task.context.inputs.get("first_stage"):
            task.model.load_state_dict(load_file(earlier / "weights.safetensors"))
    learners = [Learner(task, seed) for seed, task in tasks.items()]
    yield from train(learners, fused if len(learners) > 1 else alone)
    for learner in learners:
        if learner.task.context.final and not learner.diverged:
            learner.task.model.load_state_dict(learner.best)
            yield learner.seed, conclude(tasks[learner.seed], settings)


def conclude(task: Selection | Extraction, settings: Settings) -> Result:
    context = task.context
    if task.settings.classify:
        task.evaluate("dev")  # sets the threshold that goes with the best weights
    result: dict[str, dict[str, Any]] = {
        "test": task.evaluate("test"),
        "info": {"parameters": sum(weight.numel() for weight in task.model.parameters())},
    }
    if context.rank == 0:
        keep(task, settings, context)
        if isinstance(task, Selection) and isinstance(task.model, Mmn):
            splits = {split: read_questions(context.inputs["texts"], split) for split in SPLITS}
            cases = {split: case(task.model, task, splits, split) for split in ("dev", "test")}
            result["case"] = {split: traced for split, traced in cases.items() if traced}
    return result


def keep(task: QuestionTask, settings: Settings, context: Context) -> None:
    """All that answering new questions takes besides the encoder."""
    folder = context.artifacts
    folder.mkdir(parents=True, exist_ok=True)
    save_file(snapshot(task.model), folder / "weights.safetensors")
    if (name := settings["model.name"]).rpartition(":")[0].endswith(".py"):
        settings = settings | {"model.name": keep_code(name, folder / "code")}
    card = {
        "settings": {key: value for key, value in settings.items() if not key.startswith(NOT_KEPT)},
        "revision": (context.inputs["tokens"] / "revision").read_text(),
        "dim": task.inputs.table.shape[1],
        "threshold": task.judge.threshold if isinstance(task, Selection) else None,
    }
    (folder / "model.json").write_text(json.dumps(card, indent=1))
    shutil.copyfile(context.inputs["tokens"] / "rarity.json.gz", folder / "rarity.json.gz")
    if task.neighbours:
        shutil.copyfile(context.inputs["texts"] / "train.json.gz", folder / "train.json.gz")


def keep_code(entry: str, folder: Path) -> str:
    """Copy a user's model and the local modules that it imports. Return its entry within `folder`."""
    found = code_sources.snapshot(entry)
    for file, source in found.sources.items():
        root = next(root for root in found.roots if Path(file).is_relative_to(root))
        copy = folder / Path(file).relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(loading.pinned(file) or source)  # as it was trained, though it may be edited by now
    return Path(entry).name
