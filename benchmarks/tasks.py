"""The built-in trainable, set up in this process."""

from pathlib import Path

from study.protocol import Context, Layer, Settings
from study.qa.trainable import qa

WIKIQA = {"data": "wikiqa", "encoder": "minilm-table"}


def prepared(folder: Path, *layers: Settings, final: bool = False) -> tuple[Settings, Context]:
    settings = qa.resolve([Layer(values) for values in layers])
    inputs = qa.prepare(settings)
    return settings, Context(folder / "artifacts", folder / "checkpoint", inputs=inputs, final=final)
