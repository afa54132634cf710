"""The imports that a worker's first run would otherwise pay for."""

from importlib import import_module

import torch

from study import code
from study.protocol import Settings
from study.qa.optimizer import Optimizer
from study.qa.resolve import preset_of, train_settings


def warm_up(settings: Settings) -> None:
    import_module("study.qa.fit")
    if preset := preset_of(settings):
        preset.load()
    else:
        code.load(settings["model.name"])
    if "encoder.frozen" in settings:
        import_module("study.qa.contextual")
        import_module("transformers.modeling_utils")
    # Torch imports its compiler, which takes seconds, only once an optimizer is used.
    Optimizer(torch.nn.ParameterList([torch.zeros(1)]), train_settings(settings)).step(torch.ones(1), 0.0)
