"""The built-in trainable. Only the hooks that run on workers import torch."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from study.protocol import Context, Description, Layer, Result, Settings, Trainable
from study.qa import data
from study.qa.encoders.prepare import encoder_of, prepare
from study.qa.libraries import libraries
from study.qa.notes import describe
from study.qa.resolve import first_stage, resolve
from study.qa.sections import data_settings, model_settings, preset_of, task_of
from study.qa.tasks.answer_metrics import SPAN_METRICS
from study.qa.tasks.metrics import SelectionMetrics
from study.qa.tasks.references import REFERENCES, fit_reference
from study.trainables import loading
from study.zoo.mmn.settings import MmnSettings

FUSED_SEEDS = 16
FUSED_CELLS = 4_000_000  # of all seeds' similarity matrices in a step, which bounds a fused run's memory

installed = cache(version)


def can_fuse(settings: Settings) -> bool:
    """MMN for selection on static vectors, unless its pools depend on each seed's weights."""
    if settings["model.name"] in REFERENCES or "encoder.frozen" in settings or not settings["train.epochs"]:
        return False
    return isinstance(model_settings(settings), MmnSettings) and settings.get("model.aggregate") != "bilinear"


class QuestionAnswering(Trainable):
    def resolve(self, layers: Sequence[Layer]) -> Settings:
        return resolve(layers)

    def metrics(self, settings: Settings) -> Sequence[str]:
        if task_of(settings) == "span":
            return tuple(SPAN_METRICS)
        return SelectionMetrics(settings.get("train.classify", False)).names

    def identify(self, settings: Settings) -> Mapping[str, str]:
        identity = {"data": data.fingerprint(data_settings(settings))}
        if settings["model.name"] not in REFERENCES:
            identity["encoder"] = encoder_of(settings).revision()
        if "encoder.frozen" in settings:
            identity["transformers"] = installed("transformers")
        return identity

    def describe(self, settings: Settings) -> Description:
        return describe(settings)

    def references(self, settings: Settings) -> Mapping[str, Settings]:
        if task_of(settings) == "span":
            return {}
        shared = {key: value for key, value in settings.items() if key.startswith("data.")}
        if settings.get("train.classify"):
            shared["train.classify"] = True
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

    def libraries(self, settings: Settings) -> Sequence[str]:
        return libraries(settings)

    def warm_up(self, settings: Settings) -> None:
        if settings["model.name"] not in REFERENCES and not preset_of(settings):
            loading.load(settings["model.name"])

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        if settings["model.name"] in REFERENCES:
            return fit_reference(settings, context)
        from study.qa.training.fit import fit

        return (result for _, result in fit(settings, {seed: context}))

    def fit_together(
        self, settings: Settings, contexts: Mapping[int, Context]
    ) -> Iterator[tuple[int, Result]]:
        if can_fuse(settings) and all(context.world_size == 1 for context in contexts.values()):
            from study.qa.training.fit import fit

            return fit(settings, contexts)
        return (
            (seed, result)
            for seed, context in contexts.items()
            for result in self.fit(settings, seed, context)
        )


qa = QuestionAnswering()
