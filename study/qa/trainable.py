"""The built-in trainable. Only the hooks that run on workers import torch."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from study.protocol import Context, Description, Layer, Result, Settings, Trainable
from study.qa import data
from study.qa.answer_metrics import SPAN_METRICS
from study.qa.data.splits import overlap_notes
from study.qa.metrics import Judge
from study.qa.prepare import encoder_of, prepare, prepare_tokens
from study.qa.references import REFERENCES, fit_reference
from study.qa.resolve import data_settings, first_stage, model_settings, resolve, task_of
from study.qa.tokens import Tokens, read_questions
from study.zoo.mmn.settings import MmnSettings

FUSED_SEEDS = 16
FUSED_CELLS = 4_000_000  # of all seeds' similarity matrices in a step, which bounds a fused run's memory

installed = cache(version)


def judge_of(settings: Settings) -> Judge:
    return Judge(settings.get("train.classify", False))


def can_fuse(settings: Settings) -> bool:
    """MMN for selection on static vectors, unless its pools move with each seed's weights."""
    if settings["model.name"] in REFERENCES or "encoder.frozen" in settings or not settings["train.epochs"]:
        return False
    return isinstance(model_settings(settings), MmnSettings) and settings.get("model.aggregate") != "bilinear"


def cut_notes(tokens: Tokens) -> Iterator[str]:
    for kind, lengths, limit in (
        ("questions", tokens.question_lengths, tokens.questions.shape[1]),
        ("answers", tokens.answer_lengths, tokens.answers.shape[1]),
    ):
        if cut := (lengths > limit).sum():
            lost = (lengths - limit).clip(min=0).sum() / lengths.sum()
            share = f"{lost:.1%}" if lost >= 0.001 else "under 0.1%"
            yield f"The limit of {limit} tokens cuts {cut:,} of {len(lengths):,} {kind} ({share} of all tokens)."


class QuestionAnswering(Trainable):
    def resolve(self, layers: Sequence[Layer]) -> Settings:
        return resolve(layers)

    def metrics(self, settings: Settings) -> Sequence[str]:
        return tuple(SPAN_METRICS) if task_of(settings) == "span" else judge_of(settings).names

    def identify(self, settings: Settings) -> Mapping[str, str]:
        identity = {"data": data.fingerprint(data_settings(settings))}
        if settings["model.name"] not in REFERENCES:
            identity["encoder"] = encoder_of(settings).revision()
        if "encoder.frozen" in settings:
            identity["transformers"] = installed("transformers")
        return identity

    def describe(self, settings: Settings) -> Description:
        corpus = data.load(data_settings(settings))
        notes = list(corpus.notes)
        if settings["model.name"] not in REFERENCES:
            notes += encoder_of(settings).notes()
            notes += cut_notes(Tokens.load(prepare_tokens(settings)))
        if earlier := first_stage(settings):
            notes += (f"First stage: {note}" for note in self.describe(earlier).notes)
            taught = data.load(data_settings(earlier)).splits["train"]
            for note in overlap_notes({**corpus.splits, "train": taught}):
                notes += [note.replace(" in train", " in the first stage's training data")] * (
                    " in train" in note
                )
        return Description(
            notes, {split: [(q.id, q.text) for q in corpus.splits[split]] for split in ("dev", "test")}
        )

    def references(self, settings: Settings) -> Mapping[str, Settings]:
        if task_of(settings) == "span":
            return {}
        shared = {key: value for key, value in settings.items() if key.startswith("data.")}
        shared |= {"train.classify": True} if judge_of(settings).classify else {}
        return {label: shared | {"model.name": name} for name, (label, _) in REFERENCES.items()}

    def first_stage(self, settings: Settings) -> Settings | None:
        return first_stage(settings)

    def prepare(self, settings: Settings) -> Mapping[str, Path]:
        return prepare(settings)

    def companions(self, settings: Settings, gpu: bool) -> int:
        """On a CPU fusion wins only on toy data, and its rounding would cost exact repeats."""
        if not (gpu and can_fuse(settings)):
            return 1
        cells = (
            settings["train.batch_size"] * settings["model.question_length"] * settings["model.answer_length"]
        )
        return max(1, min(FUSED_SEEDS, FUSED_CELLS // cells))

    def warm_up(self, settings: Settings) -> None:
        if settings["model.name"] not in REFERENCES:
            import_module("study.qa.warming").warm_up(settings)

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        if settings["model.name"] in REFERENCES:
            names = ("dev", "test") if context.final else ("dev",)
            splits = {split: read_questions(context.inputs["texts"], split) for split in names}
            return fit_reference(settings["model.name"], splits, judge_of(settings))
        from study.qa.fit import fit

        return (result for _, result in fit(settings, {seed: context}))

    def fit_together(
        self, settings: Settings, contexts: Mapping[int, Context]
    ) -> Iterator[tuple[int, Result]]:
        if can_fuse(settings) and all(context.world_size == 1 for context in contexts.values()):
            from study.qa.fit import fit

            return fit(settings, contexts)
        return (
            (seed, result)
            for seed, context in contexts.items()
            for result in self.fit(settings, seed, context)
        )


qa = QuestionAnswering()
