"""Untrained scorers to show beside the variants."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import log

import numpy as np

from study.protocol import Context, Result, Settings
from study.qa.data import Question
from study.qa.encoders.tokens import read_split
from study.qa.tasks.metrics import SelectionMetrics

Scorer = Callable[[Sequence[Question]], list[float]]
K1, B = 1.2, 0.75


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def constant(questions: Sequence[Question]) -> list[float]:
    """The metrics average over ties, so this scores exactly what a random order does on average."""
    return [0.0 for question in questions for _ in question.candidates]


def overlap(questions: Sequence[Question]) -> list[float]:
    return [len({*words(q.text)} & {*words(candidate)}) for q in questions for candidate in q.candidates]


def bm25(questions: Sequence[Question]) -> list[float]:
    """Okapi BM25 with Lucene's IDF, the split's candidates being the collection."""
    documents = [Counter(words(candidate)) for q in questions for candidate in q.candidates]
    queries = [sorted({*words(q.text)}) for q in questions for _ in q.candidates]
    frequency = Counter(word for document in documents for word in document)
    mean_length = sum(document.total() for document in documents) / len(documents) or 1

    def score(query: list[str], document: Counter[str]) -> float:
        damping = K1 * (1 - B + B * document.total() / mean_length)
        return sum(
            log((len(documents) + 1) / (frequency[word] + 0.5)) * (K1 + 1) / (1 + damping / document[word])
            for word in query
            if word in document
        )

    return list(map(score, queries, documents, strict=True))


REFERENCES: dict[str, tuple[str, Scorer]] = {
    "random-order": ("random order", constant),
    "token-overlap": ("token overlap", overlap),
    "bm25": ("BM25", bm25),
}


def fit_reference(settings: Settings, context: Context) -> Iterator[Result]:
    scorer, metrics = (
        REFERENCES[settings["model.name"]][1],
        SelectionMetrics(settings.get("train.classify", False)),
    )
    for split in ("dev", "test") if context.final else ("dev",):
        questions = read_split(context.inputs["texts"], split)
        labels = np.array([label for question in questions for label in question.labels])
        offsets = np.cumsum([0, *(len(question.labels) for question in questions)])
        yield {split: metrics(split, np.array(scorer(questions), float), labels, offsets)}
