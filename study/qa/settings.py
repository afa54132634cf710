"""The `encoder` and `train` sections of a spec. `data` and `model` have their settings beside their code."""

from typing import Literal

from pydantic import Field

from study.zoo.settings import Section


class EncoderSettings(Section):
    dim: int = Field(128, ge=1, le=4096, description="Size of a token's vector.")


class TableSettings(EncoderSettings):
    dim: int = Field(
        128, ge=1, le=4096, description="A wider table is cut to this many principal components."
    )
    normalize: bool = Field(True, description="Centre the table and scale it to a mean norm of 1.")


class VectorFileSettings(TableSettings):
    path: str = Field(description="A GloVe or word2vec text file, gzipped or not.")


class TrainSettings(Section):
    epochs: int = Field(
        5, ge=0, le=100_000, description="Passes over the data; 0 scores the untrained model."
    )
    patience: int = Field(
        0, ge=0, description="Stop after this many epochs with no better dev score; 0: never."
    )
    batch_size: int = Field(
        50, ge=1, description="Candidates in a step, over all workers, rounded to whole questions."
    )
    loss: Literal["pointwise", "hinge", "listwise"] = Field(
        "listwise", description="Cross-entropy per pair, a right answer's margin, or a softmax per question."
    )
    margin: float = Field(0.2, gt=0, description="The hinge loss's margin.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on the pooled features.")
    optimizer: Literal["adam", "adamw", "adagrad", "sgd", "rmsprop", "adadelta"] = Field(
        "adam", description="The optimizer. Changing it leaves `lr` as it is."
    )
    lr: float = Field(1e-3, gt=0, description="The learning rate.")
    rho: float = Field(
        0.9, gt=0, lt=1, description="Decay of RMSprop's and AdaDelta's mean squared gradient."
    )
    momentum: float = Field(0.0, ge=0, lt=1, description="SGD's momentum.")
    schedule: Literal["constant", "step", "linear"] = Field(
        "constant", description="Keep the rate, halve it at intervals, or let it fall to 0."
    )
    halve_every: int = Field(10, ge=1, description="Epochs between two halvings of the step schedule.")
    warmup: float = Field(0.0, ge=0, lt=1, description="Share of all steps over which the rate rises from 0.")
    clip: float = Field(5.0, ge=0, description="The largest norm of a step's gradient; 0: no limit.")
    weight_decay: float = Field(0.0, ge=0, description="λ of the L2 penalty; with AdamW, decoupled decay.")
    average: float = Field(
        0.0, ge=0, lt=1, description="Score a moving average of the weights with this decay per step; 0: off."
    )
    classify: bool = Field(False, description="Also report accuracy, precision, recall and F1.")

    def unused(self) -> set[str]:
        if not self.epochs:
            return set(type(self).model_fields) - {"epochs", "classify"}
        used = {
            "margin": self.loss == "hinge",
            "rho": self.optimizer in ("rmsprop", "adadelta"),
            "momentum": self.optimizer == "sgd",
            "halve_every": self.schedule == "step",
        }
        return {name for name, is_used in used.items() if not is_used}
