"""One run in progress: its results become a record, its files checkpoints and artifacts."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from study.engine.jobs import Task
from study.errors import StudyError
from study.protocol import Context, Result
from study.store.archive import pack, unpack
from study.store.records import Record, Scores
from study.support.files import stamp

SHAPE = 'a result looks like {"dev": {"accuracy": 0.91}, "test": {"accuracy": [1, 0, 1]}}'
PARTS = {"train", "dev", "test", "info", "case"}


class Recorder:
    def __init__(self, task: Task, run_id: str, folder: Path, **placement: Any) -> None:
        self.task, self.folder, self.record = task, folder / "run", Record(run_id=run_id)
        resume = None
        if saved := task.checkpoints.get(run_id):
            unpack(saved, self.folder)
            self.record = Record.model_validate_json((self.folder / "record.json").read_bytes())
            resume = (self.folder / "checkpoint").rename(folder / "resume")
        for name in ("artifacts", "checkpoint"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        self.context = Context(
            self.folder / "artifacts",
            self.folder / "checkpoint",
            resume,
            metric=task.metric,
            mode=task.mode,
            final=task.final,
            **placement,
        )
        self.record.device = self.context.device.partition(":")[0]
        self.record.workers = self.context.world_size
        self._gives_test = self._is_closed = False
        self._files = stamp(self.context.checkpoint)
        self.start_clock()

    def start_clock(self) -> None:
        self._clock = self._saved = time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.record.status != "done"

    def add(self, result: Result) -> None:
        if not isinstance(result, Mapping) or not result or not result.keys() <= PARTS:
            raise StudyError(f"the trainable gave {repr(result)[:200]}; {SHAPE}")
        record, task = self.record, self.task
        splits = ("train", "dev", "test") if task.final else ("train", "dev")
        scores = {split: _scores(split, result[split]) for split in splits if split in result}
        means = {
            f"{split}_{name}": float(np.mean(value))
            for split in scores
            for name, value in scores[split].items()
        }
        scores.pop("train", None)
        if (count := result.get("info", {}).get("parameters")) is not None:
            record.parameters = int(count)
        record.cases = dict(result.get("case") or record.cases)
        self._gives_test |= "test" in scores
        if self._is_closed or ("train" in result and "dev" not in result):
            raise StudyError(
                f"give an epoch's scores in one result, with dev; only the last may lack it; {SHAPE}"
            )
        if "dev" in scores:
            self._add_epoch(
                scores, {name: mean for name, mean in means.items() if not name.startswith("test_")}
            )
        else:
            record.scores, self._is_closed = record.scores | scores, "test" in result
        for name in ("train_loss", f"dev_{task.metric}", f"test_{task.metric}"):
            if not math.isfinite(means.get(name, 0)):
                record.status = "diverged"
                record.error = f"{name} was {means[name]} at epoch {len(record.epochs)}"

    def checkpoint(self, least_seconds: float) -> bytes:
        """The run so far, if the trainable has just written a checkpoint and one is due."""
        before, self._files = self._files, stamp(self.context.checkpoint)
        if self._files == before or self.is_over or time.monotonic() - self._saved < least_seconds:
            return b""
        self._count_time()
        (self.folder / "record.json").write_text(self.record.model_dump_json())
        self._saved = time.monotonic()
        return pack(self.folder)

    def close(self, error: str = "") -> tuple[Record, bytes]:
        self._count_time()
        record = self.record
        if not record.epochs and not error:
            error = f"the trainable gave no dev score; {SHAPE}"
        if self._gives_test and "test" not in record.scores and not error:
            error = (
                f"the best epoch, {record.best_epoch}, has no test score; give one every epoch, "
                'or end with {"test": ...} alone, from the best weights'
            )
        if error and not self.is_over:
            record.status, record.error = "failed", error
        if self.is_over:
            record.scores, record.cases = {}, {}
        return record, pack(self.context.artifacts) if self.task.final and not self.is_over else b""

    def _add_epoch(self, scores: dict[str, Scores], means: dict[str, float]) -> None:
        record, task = self.record, self.task
        if task.metric not in scores["dev"]:
            raise StudyError(f"metric {task.metric} is not among the dev scores: {', '.join(scores['dev'])}")
        record.epochs.append(means)
        sign = 1 if task.mode == "max" else -1
        curve = [
            sign * epoch[f"dev_{task.metric}"] for epoch in record.epochs[(record.best_epoch or 1) - 1 :]
        ]
        if record.best_epoch is None or curve[-1] > curve[0]:
            record.best_epoch, record.scores = len(record.epochs), scores
        if (bar := task.bars.get(len(record.epochs))) is not None and max(curve) < sign * bar:
            record.status = "pruned"

    def _count_time(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.record.seconds += (self._clock - before) / len(self.task.run_ids)


def _scores(split: str, given: Any) -> Scores:
    if not isinstance(given, Mapping):
        raise StudyError(f'"{split}" must map metrics to values; {SHAPE}')
    scores = {}
    for name, value in given.items():
        try:
            array = np.asarray(_plain(value), dtype=float).squeeze()
        except (TypeError, ValueError):
            array = np.empty(0)
        if value is None or array.ndim > 1 or not array.size:
            raise StudyError(
                f"{split} {name} must be a number, or one for each example; got {repr(value)[:100]}"
            )
        scores[str(name)] = array.tolist()
    return scores


def _plain(value: Any) -> Any:
    """Tensors, on any device and with gradients or not, as lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return (
        [item.tolist() if hasattr(item, "tolist") else item for item in value]
        if isinstance(value, list | tuple)
        else value
    )
