"""The files that a final run leaves for prediction and transfer."""

import json
import shutil
from pathlib import Path

from safetensors.torch import save_file

from study.protocol import Context, Settings
from study.qa.data import PATH_KEYS
from study.qa.devices import precision
from study.qa.tasks.base import QuestionTask
from study.qa.tasks.selection import Selection
from study.qa.training.loop import copy_weights
from study.trainables import sources as code_sources

NOT_KEPT = ("transfer.", *(f"data.{key}" for key in PATH_KEYS))


def save_artifacts(task: QuestionTask, settings: Settings, context: Context) -> None:
    """All that answering new questions takes besides the encoder."""
    folder = context.artifacts
    folder.mkdir(parents=True, exist_ok=True)
    save_file(copy_weights(task.model), folder / "weights.safetensors")
    if (name := settings["model.name"]).rpartition(":")[0].endswith(".py"):
        settings = settings | {"model.name": save_code(name, folder / "code")}
    card = {
        "settings": {key: value for key, value in settings.items() if not key.startswith(NOT_KEPT)},
        "revision": (context.inputs["tokens"] / "revision").read_text(),
        "dim": task.inputs.table.shape[1],
        "threshold": task.metrics.threshold if isinstance(task, Selection) else None,
    }
    if "train.precision" in settings:
        card["trained_in"] = precision(settings, context.device)
    (folder / "model.json").write_text(json.dumps(card, indent=1))
    shutil.copyfile(context.inputs["tokens"] / "rarity.json.gz", folder / "rarity.json.gz")
    if task.neighbours:
        shutil.copyfile(context.inputs["texts"] / "train.json.gz", folder / "train.json.gz")


def save_code(entry: str, folder: Path) -> str:
    """Copy a user's model and the local modules that it imports. Return its entry within `folder`."""
    found = code_sources.snapshot(entry)
    for file, source in found.sources.items():
        root = next(root for root in found.roots if Path(file).is_relative_to(root))
        copy = folder / Path(file).relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source)
    return Path(entry).name
