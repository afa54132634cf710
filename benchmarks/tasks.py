"""The built-in trainable, set up in this process."""

from importlib import import_module
from pathlib import Path

from study.protocol import Context, Layer, Settings
from study.qa.trainable import qa

WIKIQA = {"data": "wikiqa", "encoder": "minilm-table"}


def prepared(folder: Path, *layers: Settings, final: bool = False) -> tuple[Settings, Context]:
    settings = qa.resolve([Layer(values) for values in layers])
    inputs = qa.prepare(settings)
    return settings, Context(folder / "artifacts", folder / "checkpoint", inputs=inputs, final=final)


def import_libraries(settings: Settings) -> None:
    """As a study does before any run's clock starts."""
    for name in qa.libraries(settings):
        import_module(name)
