"""An epoch of span extraction on SQuAD, at two sizes."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.tasks import import_libraries, prepared
from benchmarks.timing import Row, cpu_seconds, duration, growth
from study.qa.trainable import qa

QUESTIONS, QUICK_QUESTIONS = 400, 5
SETTINGS = {"data": "squad", "encoder": "minilm-table", "encoder.dim": 64, "train.epochs": 1}


def epoch(scratch: Path, model: str, questions: int) -> float:
    limits = {"data.limit.train": questions, "data.limit.dev": questions // 5, "data.limit.test": 1}
    settings, context = prepared(scratch, SETTINGS, limits, {"model": model})
    import_libraries(settings)
    return cpu_seconds(lambda: list(qa.fit(settings, 0, context)))


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    questions = QUICK_QUESTIONS if quick else QUESTIONS
    for model in ("mmn", "mmn-plus"):
        small, large = epoch(scratch, model, questions), epoch(scratch, model, 10 * questions)
        work = f"Span epoch of `{model}`, {10 * questions:,} questions beside {questions:,}"
        yield growth(work, large, small, 10, duration, "CPU time, with a fifth as many dev questions")
