"""The `encoder` and `train` sections of a spec. `data` and `model` have their settings beside their code."""

from typing import Literal

from pydantic import Field

from study.zoo.settings import SettingsBlock


class EncoderSettings(SettingsBlock):
    dim: int = Field(128, ge=1, le=4096, description="Size of a token's vector.")


class TableSettings(EncoderSettings):
    dim: int = Field(
        128, ge=1, le=4096, description="A wider table is cut to this many principal components."
    )
    normalize: bool = Field(True, description="Centre the table and scale it to a mean norm of 1.")


class VectorFileSettings(TableSettings):
    path: str = Field(description="A GloVe or word2vec text file, gzipped or not, or a spaCy model's folder.")


class TransformerSettings(SettingsBlock):
    frozen: bool = Field(False, description="Keep the encoder fixed, and compute its states once.")
    own_head: bool = Field(
        True, description="Start from the checkpoint's own head for the task, if it has one."
    )
    dropout: bool = Field(True, description="Fine-tune with the checkpoint's own dropout rates.")
    train_words: bool = Field(False, description="Fine-tune the word table too.")

    def unused(self) -> set[str]:
        return {"dropout", "train_words"} if self.frozen else set()


# With a transformer these come before a model's own defaults, which are made for static vectors.
TRANSFORMER_LENGTHS = {
    "selection": {"question_length": 32, "answer_length": 96},
    "span": {"question_length": 64, "answer_length": 320},
}
FINE_TUNING = {
    "epochs": 2,
    "batch_size": 32,
    "optimizer": "adamw",
    "lr": 3e-5,
    "schedule": "linear",
    "warmup": 0.1,
    "clip": 1.0,
    "weight_decay": 0.01,
    "average": 0.0,
}


class TrainSettings(SettingsBlock):
    epochs: int = Field(
        5, ge=0, le=100_000, description="Passes over the data; 0 scores the untrained model."
    )
    patience: int = Field(
        0, ge=0, description="Stop after this many epochs with no better dev score; 0: never."
    )
    batch_size: int = Field(
        50, ge=1, description="Candidates or windows in a step, over all workers, rounded to whole questions."
    )
    loss: Literal["pointwise", "hinge", "listwise"] = Field(
        "listwise", description="Cross-entropy per pair, a right answer's margin, or a softmax per question."
    )
    margin: float = Field(0.2, gt=0, description="The hinge loss's margin.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on the pooled features.")
    optimizer: Literal["adam", "adamw", "adagrad", "sgd", "rmsprop", "adadelta"] = Field(
        "adam", description="The optimizer. Changing it leaves `lr` as it is."
    )
    lr: float = Field(1e-3, gt=0, description="The learning rate; when fine-tuning, the transformer's.")
    head_lr: float = Field(1e-2, gt=0, description="The rate of a model on top of a fine-tuned transformer.")
    precision: Literal["auto", "bf16", "fp32"] = Field(
        "auto", description="A transformer's arithmetic. `auto` is bf16 on a device that has it in hardware."
    )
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
            return set(type(self).model_fields) - {"epochs", "classify", "precision"}
        used = {
            "margin": self.loss == "hinge",
            "rho": self.optimizer in ("rmsprop", "adadelta"),
            "momentum": self.optimizer == "sgd",
            "halve_every": self.schedule == "step",
        }
        return {name for name, is_used in used.items() if not is_used}
