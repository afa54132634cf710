"""A finished run's files as a model that answers new questions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from threadpoolctl import threadpool_limits

from study.errors import StudyError
from study.protocol import Context, Entry
from study.qa.data import Question
from study.qa.encoders.batches import StaticInputs
from study.qa.encoders.contextual import PairInputs, computed_features
from study.qa.encoders.prepare import encode, encoder_of, pool_search_of
from study.qa.encoders.pretrained import PretrainedTransformer
from study.qa.encoders.static import Encoder, Located
from study.qa.encoders.tokens import read_rarity, read_split
from study.qa.sections import preset_of, section, task_of
from study.qa.tasks.build import task_for, whole_model
from study.qa.tasks.extraction import Answer, Extraction

QUESTIONS_AT_ONCE = 20_000  # bounds memory


class Ranked(NamedTuple):
    text: str
    score: float
    position: int  # among the candidates as they were given
    right: bool | None  # by the dev threshold, where the study had `train.classify`


class CachingEncoder(Encoder):
    """Remembers tokens and vectors, because a model with pools encodes its training texts at every call."""

    def __init__(self, encoder: Encoder, texts: Sequence[str]) -> None:
        self.encoder, self.tokens = encoder, dict(zip(texts, encoder.tokenize(texts), strict=True))
        self.table: dict[str, np.ndarray] = {}
        encoder.reads_a_corpus = False

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        return [self.tokens.get(text) or self.encoder.tokenize([text])[0] for text in texts]

    def locate(self, texts: Sequence[str]) -> list[Located]:
        return self.encoder.locate(texts)

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        if not self.table.keys() >= set(tokens):
            asked = [token for token in tokens if token not in self.table]
            self.table |= dict(zip(asked, self.encoder.vectors(asked), strict=True))
        return np.stack([self.table[token] for token in tokens])


class SavedModel:
    def __init__(
        self, folder: Path, device: str = "cpu", encoder: str | None = None, label: str = ""
    ) -> None:
        """`encoder` is where the vector file or the transformer's folder lies now, if it has moved."""
        if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
            raise StudyError(f"there is no device {device} here; use cpu")
        card = json.loads((folder / "model.json").read_text())
        self.settings = settings = card["settings"]
        self.label, self.task, self.threshold = label, task_of(settings), card["threshold"]
        self.columns: Mapping[str, str] = section(settings, "data.columns")
        if ":" in settings["model.name"]:
            settings["model.name"] = Entry.of(settings["model.name"], folder / "code")
        if encoder and not {"encoder.path", "encoder.frozen"} & settings.keys():
            raise StudyError(f"--encoder: this model uses {settings['encoder.name']}, not a file or folder")
        if encoder:
            settings["encoder.path" if "encoder.path" in settings else "encoder.name"] = encoder
        reader = encoder_of(settings)
        reader.commit = card["revision"]
        if reader.revision() != card["revision"]:
            where = settings.get("encoder.path", reader.name)
            raise StudyError(f"{where} is not the encoder that the model was trained with")
        self._checkpoint = checkpoint = reader.folder if isinstance(reader, PretrainedTransformer) else None
        inputs = {"encoder": checkpoint} if checkpoint else {}
        self._context = Context(folder, folder, inputs=inputs, device=device)
        self.network = whole_model(settings, card["dim"], 0, self._context)
        try:
            self.network.load_state_dict(load_file(folder / "weights.safetensors"))
        except RuntimeError:
            raise StudyError(
                "the saved weights do not fit this version's model; run the study again"
            ) from None
        frozen = settings.get("encoder.frozen")
        self._features = computed_features(settings, checkpoint, device) if checkpoint and frozen else None
        self._rarity = read_rarity(folder)
        self._train = read_split(folder, "train") if pool_search_of(settings) else []
        self._encoder = CachingEncoder(
            reader, [text for q in self._train for text in (q.text, *q.candidates)]
        )

    def rank(self, question: str, candidates: Sequence[str], category: str = "") -> list[Ranked]:
        """The candidates, the best first."""
        self._require("selection")
        if isinstance(candidates, str):
            raise StudyError("candidates should be a list of texts, not one text")
        return self.predict([Question("", question, category, candidates=tuple(candidates))])[0]

    def extract(self, question: str, context: str) -> Answer:
        self._require("span")
        return self.predict([Question("", question, context=context)])[0]

    def predict(self, questions: Iterable[Question | tuple[str, Any]]) -> list[Any]:
        """What `rank` or `extract` gives, for many (question, candidates) or (question, context) at once."""
        asked = [self._checked(question) for question in questions]
        parts = (
            asked[start : start + QUESTIONS_AT_ONCE] for start in range(0, len(asked), QUESTIONS_AT_ONCE)
        )
        # The zoo's operations are too small to share: on a busy machine, threads make them ten times slower.
        is_small = preset_of(self.settings) and not self._checkpoint
        with threadpool_limits(1 if is_small else None):
            return [result for part in parts for result in self._predict(part)]

    def _require(self, task: str) -> None:
        if task != self.task:
            does = "extracts spans; use extract" if self.task == "span" else "ranks candidates; use rank"
            raise StudyError(f"this model {does}")

    def _checked(self, question: Question | tuple[str, Any]) -> Question:
        if not isinstance(question, Question):
            text, given = question
            self._require("span" if isinstance(given, str) else "selection")
            question = Question("", text, **{"context" if isinstance(given, str) else "candidates": given})
        name, texts = (
            ("context", [question.context]) if self.task == "span" else ("candidates", question.candidates)
        )
        if not all(isinstance(text, str) for text in (question.text, *texts)):
            raise StudyError(f"a question and its {name} should be text")
        if not any(texts):
            raise StudyError(f"the question {question.text[:60]!r} has no {name}")
        return replace(
            question, candidates=tuple(question.candidates), labels=(False,) * len(question.candidates)
        )

    def _predict(self, questions: Sequence[Question]) -> Sequence[Any]:
        tokens, windows = encode({"train": self._train, "test": questions}, self._encoder, self.settings)
        rarity = np.array([self._rarity.get(word, 1) for word in tokens.vocabulary()], np.float32)
        tokens, device = replace(tokens, rarity=rarity), self._context.device
        inputs = (
            PairInputs(tokens, device, self._checkpoint) if self._checkpoint else StaticInputs(tokens, device)
        )
        task = task_for(self.network, inputs, self.settings, self._context, self._features, windows)
        if isinstance(task, Extraction):
            return task.answers("test", questions)
        scores = np.split(task.scores("test"), np.cumsum([len(q.candidates) for q in questions])[:-1])
        return [self._ranked(q.candidates, its.tolist()) for q, its in zip(questions, scores, strict=True)]

    def _ranked(self, candidates: Sequence[str], scores: Sequence[float]) -> list[Ranked]:
        ranked = (
            Ranked(text, score, position, None if self.threshold is None else score >= self.threshold)
            for position, (text, score) in enumerate(zip(candidates, scores, strict=True))
        )
        return sorted(ranked, key=lambda candidate: -candidate.score)
