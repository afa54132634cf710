"""Every model by name, with the settings that its name stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from .mmn.settings import MmnSettings
from .mmn.span_settings import MmnSpanSettings
from .settings import (
    CamSettings,
    CnnSettings,
    GsamnSettings,
    KvMemnnSettings,
    LstmSettings,
    ModelSettings,
    RecallSettings,
    SpanSettings,
)


@dataclass(frozen=True)
class Preset:
    code: str  # module:Class, below this package
    settings: type[ModelSettings]
    model: Mapping[str, Any] = field(default_factory=dict)
    train: Mapping[str, Any] = field(default_factory=dict)

    @property
    def needs_transformer(self) -> bool:
        return self.code.startswith("transformer:")

    @property
    def module(self) -> str:
        return f"{__package__}.{self.code.partition(':')[0]}"

    def load(self) -> Any:
        return getattr(import_module(self.module), self.code.partition(":")[2])


MMN_TRAINING = {
    "optimizer": "rmsprop",
    "lr": 0.01,
    "schedule": "step",
    "loss": "pointwise",
    "dropout": 0.5,
    "batch_size": 50,
}
REPAIRS = {
    "similarity": "full",
    "position_bias": False,
    "start": "neutral",
    "residual": True,
    "token_weights": True,
    "exact_match": True,
    "lead_match": True,
    "answer_prior": True,
    "question_type": True,
    "length_feature": True,
}
REPAIRED_TRAINING = {"lr": 0.015, "batch_size": 100, "weight_decay": 0.004, "average": 0.98}
BILSTM_TRAINING = {"loss": "hinge", "dropout": 0.3, "batch_size": 64, "classify": True}
CAM = {"scale": 6.0, "bilinear": False, "null_word": True}
CAM_TRAINING = {"lr": 0.005, "batch_size": 100, "average": 0.98}
KV_MEMNN_TRAINING = {"lr": 0.005, "weight_decay": 0.01, "average": 0.98}

MODELS = {
    "mmn": Preset("mmn.selection:Mmn", MmnSettings, train=MMN_TRAINING),
    "mmn-plus": Preset("mmn.selection:Mmn", MmnSettings, REPAIRS, REPAIRED_TRAINING),
    "mmn-recall": Preset("recall:MmnRecall", RecallSettings, train=REPAIRED_TRAINING),
    "attentive-bilstm": Preset("siamese:Lstm", LstmSettings, train=BILSTM_TRAINING),
    "lstm": Preset(
        "siamese:Lstm", LstmSettings, {"bidirectional": False, "attentive": False}, BILSTM_TRAINING
    ),
    "cnn": Preset("siamese:Cnn", CnnSettings, train=BILSTM_TRAINING),
    "cam": Preset("cam:Cam", CamSettings, CAM, CAM_TRAINING),
    "kv-memnn": Preset("kv_memnn:KvMemnn", KvMemnnSettings, train=KV_MEMNN_TRAINING),
    "gsamn": Preset("gsamn:Gsamn", GsamnSettings, train={"lr": 5e-3}),
    "cross-encoder": Preset("transformer:CrossEncoderHead", ModelSettings),
}

SPAN = {"hops": 4, "k_q": 15, "k_a": 150}
SPAN_REPAIRS = {
    **{key: value for key, value in REPAIRS.items() if key in MmnSpanSettings.model_fields},
    "reader": 48,
}
SPAN_MODELS = {
    "mmn": Preset("mmn.span:MmnSpan", MmnSpanSettings, SPAN, MMN_TRAINING),
    "mmn-plus": Preset(
        "mmn.span:MmnSpan",
        MmnSpanSettings,
        SPAN | SPAN_REPAIRS,
        {"lr": 0.01, "batch_size": 16, "average": 0.95},
    ),
    "cross-encoder": Preset("transformer:CrossEncoderSpanHead", SpanSettings),
}
BY_TASK = {"selection": MODELS, "span": SPAN_MODELS}
