"""One question traced through MMN, for a case study like the paper's Table 5."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from study.qa.data import Question
from study.qa.tasks.selection import Selection
from study.zoo.mmn.selection import Mmn


def rounded(values: Tensor) -> list[Any]:
    return values.double().round(decimals=3).tolist()


@torch.no_grad()
def trace_case(
    model: Mmn, task: Selection, splits: Mapping[str, Sequence[Question]], split: str
) -> dict[str, Any]:
    """Trace the first question with 3 to 8 candidates, right and wrong. All variants thus trace the same."""
    fitting = (i for i, q in enumerate(splits[split]) if 3 <= len(q.labels) <= 8 and len(set(q.labels)) == 2)
    if (index := next(fitting, None)) is None:
        return {}
    question, rows = splits[split][index], task.begin_split(split)[index : index + 1]
    batch = task.inputs.batch(rows, task.neighbours)
    trace = model.eval().trace(batch)
    right = question.labels.index(True)
    words = task.tokens.vocabulary()
    question_tokens = [words[token] for token in batch.question.ids[0].tolist() if token]
    answer_tokens = [words[token] for token in batch.answer.ids[right].tolist() if token]

    # Pools number sentences through all splits: with `own_candidates`, an answer's pool reaches beyond train.
    everything = [each for questions in splits.values() for each in questions]
    answers = [text for each in everything for text in each.candidates]
    pools = task.neighbours
    near_questions = pools.questions[rows[0], :3].tolist() if pools else []
    near_answers = pools.answers[task.tokens.offsets[rows[0]] + right, :3].tolist() if pools else []
    return {
        "example": index,
        "question": question.text,
        "candidates": [
            {"text": text, "label": label}
            for text, label in zip(question.candidates, question.labels, strict=True)
        ],
        "scores": [rounded(scores) for scores in trace.scores],
        "question_neighbours": [everything[row].text for row in near_questions if row >= 0],
        "answer_neighbours": [answers[row] for row in near_answers if row >= 0],
        "question_tokens": question_tokens,
        "answer_tokens": answer_tokens,
        "similarity": rounded(trace.similarity[right, :, : len(answer_tokens)]),
        "memory": rounded(trace.memories[-1][right, :, : len(answer_tokens)]) if trace.memories else None,
    }
