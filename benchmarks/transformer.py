"""A fine-tuning epoch and prediction on WikiQA, against sentence-transformers' CrossEncoder.

Each side keeps its own defaults, so ours cuts long texts and may use bfloat16; the MAP shows what that costs.
An epoch runs from the checkpoint's name to dev scores. Prediction scores the test split.
"""

import contextlib
import io
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.tasks import prepared
from benchmarks.timing import Desk, Row, cpu_seconds, speedup
from study.engine.cluster import environment
from study.errors import StudyError
from study.qa.data import SPLITS, Question
from study.qa.encoders.tokens import read_split
from study.qa.tasks.metrics import SelectionMetrics
from study.qa.trainable import qa

CHECKPOINT = "cross-encoder/ms-marco-MiniLM-L6-v2"
SETTINGS = {"data": "wikiqa", "encoder": CHECKPOINT, "model": "cross-encoder", "train.epochs": 1}
# Questions; meant to take the baseline a minute.
BUDGET = {"data.limit.train": 60, "data.limit.dev": 40, "data.limit.test": 80}
QUICK = {"data.limit": 5}
Outcome = tuple[float, float, float]  # CPU seconds of the epoch and of prediction, and dev MAP


def pairs(questions: Sequence[Question]) -> list[tuple[str, str]]:
    return [(question.text, answer) for question in questions for answer in question.candidates]


def labels(questions: Sequence[Question]) -> np.ndarray:
    return np.concatenate([question.labels for question in questions])


def ours(scratch: Path, budget: dict[str, int]) -> Outcome:
    desk = Desk(scratch)
    with environment({"STUDY_CACHE": str(desk.cache)}):
        start = time.process_time()
        settings, context = prepared(desk.folder, SETTINGS, budget, final=True)
        results = qa.fit(settings, 0, context)
        dev = next(results)["dev"]
        return time.process_time() - start, cpu_seconds(lambda: list(results)), fmean(dev["map"])


def theirs(scratch: Path, train: list[Question], dev: list[Question], test: list[Question]) -> Outcome:
    from datasets import Dataset
    from sentence_transformers import CrossEncoder, CrossEncoderTrainer, CrossEncoderTrainingArguments

    start = time.process_time()
    model = CrossEncoder(CHECKPOINT, device="cpu")
    questions, answers = map(list, zip(*pairs(train), strict=True))
    data = Dataset.from_dict({"question": questions, "answer": answers, "label": labels(train).astype(float)})
    arguments = CrossEncoderTrainingArguments(
        str(scratch / "trainer"),
        num_train_epochs=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    with contextlib.redirect_stdout(io.StringIO()):  # its log would break our table
        CrossEncoderTrainer(model, arguments, data).train()
    scores = model.predict(pairs(dev))
    epoch = time.process_time() - start
    offsets = np.cumsum([0, *(len(question.labels) for question in dev)])
    dev_map = fmean(SelectionMetrics(classify=False)("dev", scores, labels(dev), offsets)["map"])
    return epoch, cpu_seconds(lambda: model.predict(pairs(test))), dev_map


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    if not all(map(find_spec, ("sentence_transformers", "datasets", "accelerate"))):
        raise StudyError("the baseline is not installed: pip install -e '.[benchmarks]'")
    import sentence_transformers  # noqa: F401 - imports the libraries that both sides use, off the clock

    budget = QUICK if quick else BUDGET
    texts = prepared(scratch, SETTINGS, budget)[1].inputs["texts"]  # and downloads
    train, dev, test = (read_split(texts, split) for split in SPLITS)
    our_epoch, our_prediction, our_map = ours(scratch, budget)
    epoch, prediction, their_map = theirs(scratch, train, dev, test)
    notes = f"CPU time; {len(pairs(train)):,} pairs; dev MAP {our_map:.3f} against {their_map:.3f}"
    yield speedup("Transformer fine-tuning epoch", our_epoch, epoch, 2, notes)
    notes = (
        f"CPU time; {len(pairs(test)):,} pairs; ours saves its weights too, but tokenized in the row above"
    )
    yield speedup("Transformer prediction", our_prediction, prediction, 1, notes)
