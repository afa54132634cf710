"""In a run's process: its results become epochs, checkpoints and an outcome in the run's folder."""

import json
import math
import pickle
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from study.engine.isolation.request import ARTIFACTS, CHECKPOINT, EPOCHS, EXAMPLES, OUTCOME, RESUME, Request
from study.engine.isolation.scores import SHAPE, Arrays, Scores, arrays_of, info_of, mean_of, scores_of
from study.engine.isolation.watcher.study_watcher import in_working_folder, written_files
from study.errors import StudyError
from study.protocol import Context, Result
from study.store.archive import UNREADABLE, pack, pack_examples, unpack, unpack_examples
from study.store.events import Epoch, Outcome
from study.support.files import files_under, stamp
from study.trainables.scoring import Scorer

PARTS = {"train", "dev", "test", "info", "case", "epoch"}
WRITTEN = "written"  # the part of a checkpoint that holds the files of the working folder
PACKING_SHARE = 0.05  # of its time, the most that a run spends on packing checkpoints


class RunOver(BaseException):
    """Ends a run that has diverged, through whatever `except Exception` its framework has."""


class _Context(Context):
    """Notices whether the trainable looks at `resume`. One that does not has started over.

    And at `fold`: one that does not would train the same thing on every fold.
    """

    def __getattribute__(self, name: str) -> Any:
        if name == "resume" and not vars(self).get("has_resumed"):
            vars(self)["has_resumed"] = True
            _restore_written_files(vars(self)["checkpoint"].with_name(WRITTEN))
        elif name == "fold":
            vars(self)["knows_fold"] = True
        return super().__getattribute__(name)


class Recorder:
    def __init__(self, request: Request, folder: Path) -> None:
        self.request, self.folder = request, folder
        self.kept = folder / "kept"  # what a checkpoint holds
        self.outcome = Outcome(workers=request.world_size)
        self.epochs: list[Epoch] = []
        self._best: dict[str, Scores] = {}  # by split
        self._latest: dict[str, Scores] = {}
        self._gives_test = self._is_closed = False
        self._clock = self._due = time.monotonic()
        self._resume = self._unpack_checkpoint()
        for name in ("artifacts", "checkpoint"):
            (self.kept / name).mkdir(parents=True, exist_ok=True)
        self._files = stamp(self.kept / "checkpoint")
        self._epoch_lines = (folder / EPOCHS).open("ab", buffering=0)

    def start(self, device: str, scorers: Mapping[str, Scorer]) -> None:
        request = self.request
        self.context = _Context(
            artifacts=self.folder / ARTIFACTS,
            checkpoint=self.kept / "checkpoint",
            resume=self._resume,
            inputs=request.inputs,
            device=device,
            rank=request.rank,
            world_size=request.world_size,
            metric=request.metric,
            mode=request.mode,
            final=request.final,
            fold=request.fold,
            folds=request.folds,
            scoring=scorers,
            report=self._report,
        )
        self.outcome.device = device.partition(":")[0]
        self._clock = time.monotonic()
        self._due = self._clock + request.checkpoint_seconds

    @property
    def is_over(self) -> bool:
        return self.outcome.status != "done"

    def add(self, result: Result) -> None:
        if not isinstance(result, Mapping) or not result or not result.keys() <= PARTS:
            raise StudyError(f"the trainable gave {repr(result)[:200]}; {SHAPE}")
        self._go_on_from_checkpoint()
        request, outcome = self.request, self.outcome
        if request.folds and result.keys() & {"dev", "test"} and not vars(self.context).get("knows_fold"):
            raise StudyError(
                "the spec has `folds`, but the trainable gave scores without reading context.fold"
            )
        splits = ("train", "dev", "test") if request.final else ("train", "dev")
        scores = {
            split: scores_of(split, result[split], request.metric, self.context.scoring)
            for split in splits
            if split in result
        }
        outcome.info |= info_of(result.get("info", {}))
        if "parameters" in outcome.info:
            outcome.parameters = int(outcome.info.pop("parameters"))
        outcome.cases = dict(result.get("case") or outcome.cases)
        self._gives_test |= bool(scores.get("test"))
        if result.keys() & {"train", "dev", "epoch"}:
            self._add_epoch(result.get("epoch"), scores)
            self._checkpoint_if_due()
        elif "test" in result:
            self._best, self._is_closed = self._best | scores, True

    def close(self, error: str = "") -> None:
        self._count_time()
        outcome = self.outcome
        if not error and not self.is_over and not self.request.rank:
            self._go_on_from_checkpoint()
            self._judge_the_end()
            error = "" if self.is_over else self._missing_score()
        if error and not self.is_over:
            outcome.status, outcome.error = "failed", error
        if self.is_over:
            outcome.cases = {}
        else:
            outcome.scores = {
                split: {name: mean_of(each) for name, each in found.items()}
                for split, found in self._best.items()
            }
            if self.request.final and (examples := pack_examples(_detailed(self._best_arrays()))):
                (self.folder / EXAMPLES).write_bytes(examples)
        self._hand_over(OUTCOME, lambda draft: draft.write_bytes(pickle.dumps(outcome)))

    def _report(self, result: Result) -> None:
        if self.request.rank:
            return
        self.add(result)
        if self.is_over:
            raise RunOver

    def _add_epoch(self, number: Any, scores: dict[str, Scores]) -> None:
        """A result with the last epoch's number adds to that epoch."""
        if self._is_closed:
            raise StudyError(f'a result with only "test" ends the run, but another epoch followed; {SHAPE}')
        last = self.epochs[-1]["epoch"] if self.epochs else None
        number = (0 if last is None else last) + 1 if number is None else number
        if isinstance(number, str) or int(number) != number or (last is not None and number < last):
            raise StudyError(f'"epoch" must be a whole number that never falls; got {number!r} after {last}')
        if number != last:
            self.epochs.append({"epoch": int(number)})
            self._latest = {}
        epoch, metric = self.epochs[-1], f"dev_{self.request.metric}"
        for split, found in scores.items():
            if split != "train" and found:
                self._latest[split] = self._latest.get(split, {}) | found
            if split != "test":
                epoch.update((f"{split}_{name}", mean_of(values)) for name, values in found.items())
        self._epoch_lines.write(json.dumps(epoch).encode() + b"\n")
        if not math.isfinite(epoch.get("train_loss", 0)):
            self._diverge("train_loss", epoch)
        elif math.isinf(epoch.get(metric, 0)):
            self._diverge(metric, epoch)
        elif not math.isnan(epoch.get(metric, math.nan)) and (
            number == self.outcome.best_epoch or self._beats_best(epoch[metric])
        ):
            self.outcome.best_epoch, self._best = int(number), self._latest

    def _beats_best(self, value: float) -> bool:
        if not self._best:
            return True
        best = mean_of(self._best["dev"][self.request.metric])
        return value > best if self.request.mode == "max" else value < best

    def _judge_the_end(self) -> None:
        """A NaN may stand for an epoch without validation. More of them at the end than ever before is divergence."""
        metric, gap, longest = f"dev_{self.request.metric}", list[Epoch](), 0
        for epoch in (each for each in self.epochs if metric in each):
            if math.isnan(epoch[metric]):
                gap.append(epoch)
            else:
                gap, longest = [], max(longest, len(gap))
        test = self._best.get("test", {}).get(self.request.metric)
        if len(gap) > longest:
            self._diverge(metric, gap[0])
        elif test is not None and not math.isfinite(value := mean_of(test)):
            name = f"test_{self.request.metric}"
            self._diverge(name, {"epoch": self.outcome.best_epoch or 0, name: value})

    def _diverge(self, name: str, epoch: Epoch) -> None:
        self.outcome.status, self.outcome.error = (
            "diverged",
            f"{name} was {epoch[name]} at epoch {epoch['epoch']}",
        )

    def _missing_score(self) -> str:
        if self.outcome.best_epoch is None:
            given = dict.fromkeys(
                name[4:] for epoch in self.epochs for name in epoch if name.startswith("dev_")
            )
            if given:
                return f"metric {self.request.metric} is not among the dev scores: {', '.join(given)}"
            return f"the trainable gave no dev score; {SHAPE}"
        if self._gives_test and not self._best.get("test"):
            return (
                f"the best epoch, {self.outcome.best_epoch}, has no test score; give one every epoch, "
                'or end with {"test": ...} alone, from the best weights'
            )
        return ""

    def _best_arrays(self) -> dict[str, Arrays]:
        """Trials and folds are compared by their means, so the noise of their examples is not worked out."""
        with_noise = self.request.final and not self.request.folds
        return {split: arrays_of(found, with_noise) for split, found in self._best.items()}

    def _checkpoint_if_due(self) -> None:
        """Only just after the trainable has written one, so that its files and our epochs agree."""
        before, self._files = self._files, stamp(self.kept / "checkpoint")
        if self._files == before or self.is_over or time.monotonic() < self._due:
            return
        self._count_time()
        state = {"outcome": asdict(self.outcome), "epochs": self.epochs, "gives_test": self._gives_test}
        (self.kept / "state.json").write_text(json.dumps(state))
        (self.kept / EXAMPLES).write_bytes(pack_examples(self._best_arrays()))
        _keep_written_files(self.kept / WRITTEN)
        self._hand_over(CHECKPOINT, lambda draft: pack(self.kept, draft))
        least, now = self.request.checkpoint_seconds, time.monotonic()
        self._due = now + (max(least, (now - self._clock) / PACKING_SHARE) if least else 0)

    def _unpack_checkpoint(self) -> Path | None:
        if not (self.folder / RESUME).exists():
            return None
        try:
            unpack(self.folder / RESUME, self.folder / "unpacked")
        except UNREADABLE:
            print("The checkpoint is missing or damaged, so this run starts over.")
            return None
        (self.folder / "unpacked").rename(self.kept)
        return (self.kept / "checkpoint").rename(self.folder / "resume")

    def _go_on_from_checkpoint(self) -> None:
        """At the first result, when it is clear whether the trainable has done so."""
        if self._resume and vars(self.context).get("has_resumed"):
            state, examples = (
                json.loads((self.kept / "state.json").read_text()),
                (self.kept / EXAMPLES).read_bytes(),
            )
            self.outcome = Outcome(**state["outcome"] | {"device": self.outcome.device})
            self.epochs, self._gives_test = state["epochs"], state["gives_test"]
            self._best = {
                split: dict(found) for split in ("dev", "test") if (found := unpack_examples(examples, split))
            }
            self._epoch_lines.write("".join(json.dumps(epoch) + "\n" for epoch in self.epochs).encode())
        self._resume = None

    def _hand_over(self, name: str, write: Callable[[Path], object]) -> None:
        """The worker sees the file whole or not at all."""
        draft = self.folder / f"{name}.draft"
        write(draft)
        draft.replace(self.folder / name)

    def _count_time(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.outcome.seconds += (self._clock - before) / len(self.request.run_ids)


def _detailed(splits: Mapping[str, Arrays]) -> dict[str, Arrays]:
    return {
        split: {name: each for name, each in found.items() if each.ndim} for split, found in splits.items()
    }


def _keep_written_files(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name, file in written_files().items():
        link = Path(f"{folder}{name}")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)  # packing follows it


def _restore_written_files(folder: Path) -> None:
    for file in files_under(folder) if folder.exists() else []:
        place = Path(in_working_folder(f"/{file.relative_to(folder)}"))
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, place)
