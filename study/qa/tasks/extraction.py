"""Span extraction as a task for the training loop."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from study.errors import StudyError
from study.qa.data import Question
from study.qa.encoders.tokens import read_split
from study.qa.encoders.windows import Windows
from study.qa.tasks.answer_metrics import SPAN_METRICS
from study.qa.tasks.base import QuestionTask, summed
from study.qa.tasks.metrics import Values
from study.zoo.inputs import Batch


class Answer(NamedTuple):
    text: str  # context[start:end]
    start: int
    end: int
    score: float  # the start logit plus the end logit


def best_spans(logits: Tensor, longest: int) -> Tensor:
    """Each window's best score, first token and last token, (B, 3). Logits are -inf at padding."""
    starts, ends = logits.unbind(2)
    longest = min(longest, ends.shape[1])
    following = F.pad(ends, (0, longest - 1), value=-torch.inf).unfold(1, longest, 1)  # (B, n, longest)
    score, place = (starts[:, :, None] + following).flatten(1).max(1)
    return torch.stack([score, place // longest, place // longest + place % longest], 1)


class Extraction(QuestionTask):
    returns = "a start and an end logit per token"

    def __init__(self, *arguments: Any, windows: Windows, longest: int) -> None:
        super().__init__(*arguments)
        self.windows, self.longest = windows, longest

    def shape(self, batch: Batch) -> tuple[int, ...]:
        return (*batch.answer.mask.shape, 2)

    def logits(self, rows: np.ndarray) -> Tensor:
        logits, lengths = self.forward(rows), self.tokens.answer_lengths[self.tokens.answers_of(rows)[0]]
        padding = np.arange(logits.shape[1]) >= lengths[:, None]
        return logits.masked_fill(self.inputs.put(padding)[:, :, None], -torch.inf)

    def plan(self, rng: np.random.Generator) -> list[np.ndarray]:
        rows = self.tokens.rows("train")
        rows = rows[np.logical_or.reduceat(self.tokens.labels, self.tokens.offsets[:-1])[rows]]
        if not len(rows):
            raise StudyError("no training question has its answer inside a window; raise model.answer_length")
        return self.inputs.cut(rows, self.settings.batch_size, rng, by_answers=True)

    def terms(self, rows: np.ndarray) -> int:
        return len(rows)

    def loss(self, rows: np.ndarray) -> Tensor:
        """Eq. 19. One softmax spans all of a question's windows, so that their logits can be compared."""
        logits, put = self.logits(rows), self.inputs.put
        places, real, right = self.grid(rows)
        targets = self.windows.targets[self.tokens.answers_of(rows)[0]].clip(min=0)

        def pooled(by_window: Tensor, counted: np.ndarray) -> Tensor:
            return by_window[put(places)].masked_fill(put(~counted)[:, :, None], -torch.inf).logsumexp(1)

        at_targets = logits.gather(1, put(targets)[:, None])[:, 0]
        return (pooled(logits.logsumexp(1), real) - pooled(at_targets, right)).sum()

    @torch.no_grad()
    def answers(self, split: str, questions: Sequence[Question]) -> list[Answer]:
        """The best span in any of each question's windows."""
        self.model.eval()
        rows = self.tokens.rows(split)
        found = torch.zeros(len(self.tokens.labels), 3, device=self.context.device)
        for batch in self.own_batches(rows):
            windows = self.inputs.put(self.tokens.answers_of(batch)[0])
            found[windows] = best_spans(self.logits(batch).float(), self.longest)
        spans, answers = summed(found, self.context).numpy(force=True), []
        bounds = pairwise(self.tokens.offsets[rows[0] : rows[-1] + 2])
        for question, (begin, stop) in zip(questions, bounds, strict=True):
            window = begin + spans[begin:stop, 0].argmax()
            score, first, last = spans[window].tolist()
            start, end = self.windows.locate(window, int(first), int(last)) if np.isfinite(score) else (0, 0)
            text = question.context[start:end].lstrip()  # some tokenizers count the space before a word
            answers.append(Answer(text, end - len(text), end, score))
        return answers

    def evaluate(self, split: str) -> Values:
        questions = read_split(self.context.inputs["texts"], split)
        answers = self.answers(split, questions)
        if not all(np.isfinite(answer.score) for answer in answers):
            return {name: [np.nan] * len(answers) for name in SPAN_METRICS}
        return {
            name: [metric(answer.text, q.answers) for answer, q in zip(answers, questions, strict=True)]
            for name, metric in SPAN_METRICS.items()
        }
