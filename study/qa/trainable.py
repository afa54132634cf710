"""The built-in trainable. Only `fit` imports torch."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from study.protocol import Context, Description, Layer, Result, Settings, Trainable
from study.qa import data
from study.qa.metrics import Judge
from study.qa.prepare import encoder_of, prepare, tokens_folder
from study.qa.references import REFERENCES, fit_reference
from study.qa.resolve import data_settings, resolve
from study.qa.tokens import Tokens, read_questions

installed = cache(version)


def judge_of(settings: Settings) -> Judge:
    return Judge(settings.get("train.classify", False))


def cut_note(tokens: Tokens) -> str:
    parts = []
    for kind, lengths, limit in (
        ("questions", tokens.question_lengths, tokens.questions.shape[1]),
        ("answers", tokens.answer_lengths, tokens.answers.shape[1]),
    ):
        lost = (lengths - limit).clip(min=0).sum() / lengths.sum()
        parts.append(
            f"{limit} tokens cuts {(lengths > limit).mean():.1%} of {kind} ({lost:.1%} of their tokens)"
        )
    return f"The limit of {parts[0]}; that of {parts[1]}."


class QuestionAnswering(Trainable):
    def resolve(self, layers: Sequence[Layer]) -> Settings:
        return resolve(layers)

    def metrics(self, settings: Settings) -> Sequence[str]:
        return judge_of(settings).names

    def identify(self, settings: Settings) -> Mapping[str, str]:
        identity = {"data": data.fingerprint(data_settings(settings))}
        if settings["model.name"] not in REFERENCES:
            identity |= {"encoder": encoder_of(settings).revision(), "torch": installed("torch")}
        return identity

    def describe(self, settings: Settings) -> Description:
        corpus = data.load(data_settings(settings))
        notes = list(corpus.notes)
        if settings["model.name"] not in REFERENCES and (folder := tokens_folder(settings)).exists():
            notes.append(cut_note(Tokens.load(folder)))
        return Description(
            notes, {split: [(q.id, q.text) for q in corpus.splits[split]] for split in ("dev", "test")}
        )

    def references(self, settings: Settings) -> Mapping[str, Settings]:
        shared = {key: value for key, value in settings.items() if key.startswith("data.")}
        shared |= {"train.classify": True} if judge_of(settings).classify else {}
        return {label: shared | {"model.name": name} for name, (label, _) in REFERENCES.items()}

    def prepare(self, settings: Settings) -> Mapping[str, Path]:
        return prepare(settings)

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        if settings["model.name"] in REFERENCES:
            names = ("dev", "test") if context.final else ("dev",)
            splits = {split: read_questions(context.inputs["texts"], split) for split in names}
            return fit_reference(settings["model.name"], splits, judge_of(settings))
        from study.qa.fit import fit

        return fit(settings, seed, context)


qa = QuestionAnswering()
