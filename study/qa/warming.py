"""The imports that a worker's first run would otherwise pay for."""

from importlib import import_module

from study.protocol import Settings
from study.qa.resolve import preset_of
from study.trainables import loading


def warm_up(settings: Settings) -> None:
    import_module("study.qa.fit")
    if preset := preset_of(settings):
        preset.load()
    else:
        loading.load(settings["model.name"])
    if "encoder.frozen" in settings:
        import_module("study.qa.contextual")
        import_module("transformers.modeling_utils")
