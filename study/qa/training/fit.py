"""Runs on a worker: build each seed's model, train it, then score and keep its best weights."""

from collections.abc import Iterator, Mapping
from typing import Any

from safetensors.torch import load_file

from study.protocol import Context, Result, Settings
from study.qa.data import SPLITS
from study.qa.encoders.tokens import read_split
from study.qa.tasks.build import build_task
from study.qa.tasks.extraction import Extraction
from study.qa.tasks.selection import Selection
from study.qa.training.artifacts import save_artifacts
from study.qa.training.case import trace_case
from study.qa.training.fusion import FusedSeeds
from study.qa.training.loop import Learner, train, train_epoch
from study.zoo.mmn.selection import Mmn


def fit(settings: Settings, contexts: Mapping[int, Context]) -> Iterator[tuple[int, Result]]:
    """More than one seed may be given only where the settings allow fusion."""
    tasks = {seed: build_task(settings, seed, context) for seed, context in contexts.items()}
    for task in tasks.values():
        if earlier := task.context.inputs.get("first_stage"):
            task.model.load_state_dict(load_file(earlier / "weights.safetensors"))
        if isinstance(task, Selection):
            task.memorize()  # after a first stage, whose memory holds other data
    learners = [Learner(task, seed) for seed, task in tasks.items()]
    unfinished = [learner for learner in learners if not learner.is_over]
    yield from train(unfinished, FusedSeeds(unfinished).train_epoch if len(unfinished) > 1 else train_epoch)
    for learner in learners:
        if learner.task.context.final and not learner.diverged:
            learner.task.model.load_state_dict(learner.best)
            yield learner.seed, final_result(tasks[learner.seed], settings)


def final_result(task: Selection | Extraction, settings: Settings) -> Result:
    context = task.context
    if task.settings.classify:
        task.evaluate("dev")  # sets the threshold that goes with the best weights
    result: dict[str, dict[str, Any]] = {
        "test": task.evaluate("test"),
        "info": {"parameters": sum(weight.numel() for weight in task.model.parameters())},
    }
    if context.rank == 0:
        save_artifacts(task, settings, context)
        if isinstance(task, Selection) and isinstance(task.model, Mmn):
            splits = {split: read_split(context.inputs["texts"], split) for split in SPLITS}
            cases = {split: trace_case(task.model, task, splits, split) for split in ("dev", "test")}
            result["case"] = {split: traced for split, traced in cases.items() if traced}
    return result
