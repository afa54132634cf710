"""The built-in trainable, set up in this process."""

from importlib import import_module
from pathlib import Path

from study.protocol import Context, Layer, Settings
from study.qa.trainable import qa

WIKIQA = {"data": "wikiqa", "encoder": "minilm-table"}


def prepared(folder: Path, *layers: Settings, final: bool = False) -> tuple[Settings, Context]:
    settings = qa.resolve([Layer(values) for values in layers])
    inputs = qa.prepare(settings)
    for name in qa.libraries(settings):  # off the clock, as in a study
        import_module(name)
    return settings, Context(folder / "artifacts", folder / "checkpoint", inputs=inputs, final=final)
