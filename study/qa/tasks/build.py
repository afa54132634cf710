"""From settings and prepared inputs to a task with its model."""

import inspect
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from study.errors import StudyError
from study.protocol import Context, Settings
from study.qa.devices import use_no_compiler
from study.qa.encoders.batches import StaticInputs, resident
from study.qa.encoders.windows import Windows
from study.qa.sections import model_settings, preset_of, section, task_of, train_settings
from study.qa.tasks.extraction import Extraction
from study.qa.tasks.selection import Selection
from study.spec.dotted import nest
from study.zoo.transformer import OnTransformer

if TYPE_CHECKING:
    from study.qa.encoders.contextual import Features


def build_model(settings: Settings, dim: int) -> nn.Module:
    """The model named, without any transformer below it."""
    checked, dropout = model_settings(settings), train_settings(settings).dropout
    if preset := preset_of(settings):
        return preset.load()(checked, dim, dropout)
    from study.trainables.loading import load

    kind, ours = load(settings["model.name"]), {"name", *type(checked).model_fields}
    arguments = nest({key: value for key, value in section(settings, "model").items() if key not in ours})
    arguments |= {"dim": dim, "dropout": dropout}
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        call = f"{kind.__name__}({', '.join(arguments)})"
        raise StudyError(f"model.name: cannot call {call}: {error} (null unsets an inherited key)") from None
    if not isinstance(model := kind(**arguments), nn.Module):
        raise StudyError(f"model.name: {kind.__name__} is not an nn.Module")
    if settings["train.epochs"] and settings.get("encoder.frozen", True) and not list(model.parameters()):
        raise StudyError(f"model.name: {kind.__name__} has no weights to train; set train.epochs to 0")
    return model


def whole_model(settings: Settings, dim: int, seed: int, context: Context) -> nn.Module:
    if context.device.startswith("cuda"):
        use_no_compiler()
    torch.manual_seed(seed)
    model = build_model(settings, dim)
    if encoder := context.inputs.get("encoder"):
        from study.qa.encoders.contextual import keeps_head, load_backbone

        backbone = None if settings["encoder.frozen"] else load_backbone(settings, encoder, context.device)
        model = OnTransformer(backbone, model, keeps_head(settings, encoder))
        if backbone and model.head is None and settings.get("train.dropout"):
            _set_head_dropout(backbone.network, settings["train.dropout"])
    return model.to(context.device)


def _set_head_dropout(network: Any, rate: float) -> None:
    body = set(network.base_model.modules())
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Dropout) and layer not in body]
    if not layers:
        raise StudyError("train.dropout: this checkpoint's own head has none; leave it at 0")
    for layer in layers:
        layer.p = rate


def task_for(
    model: nn.Module,
    inputs: StaticInputs,
    settings: Settings,
    context: Context,
    features: Features | None,
    windows: Windows | None,
) -> Selection | Extraction:
    shared = model, inputs, settings, context, features
    if windows is None:
        return Selection(*shared)
    return Extraction(*shared, windows=windows, longest=settings["model.span_length"])


def build_task(settings: Settings, seed: int, context: Context) -> Selection | Extraction:
    folder, features = context.inputs["tokens"], None
    inputs = resident(folder, context.device)
    if encoder := context.inputs.get("encoder"):
        from study.qa.encoders.contextual import PairInputs, stored_features

        inputs = PairInputs(inputs.tokens, context.device, encoder)
        if settings["encoder.frozen"]:
            features = stored_features(settings, encoder, folder, inputs)
    model = whole_model(settings, inputs.table.shape[1], seed, context)
    windows = Windows.load(folder) if task_of(settings) == "span" else None
    return task_for(model, inputs, settings, context, features, windows)
