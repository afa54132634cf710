"""The modules that a run would otherwise import on its own clock. Naming them imports none."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from study.protocol import Settings
from study.qa.encoders.prepare import encoder_of
from study.qa.encoders.pretrained import PretrainedTransformer
from study.qa.sections import preset_of
from study.qa.tasks.references import REFERENCES

# Torch imports the later ones only when an optimizer first steps or a checkpoint is first saved.
TRAINING = ["study.qa.training.fit", "torch._dynamo", "torch.utils.serialization"]
TRANSFORMERS = [
    "study.qa.encoders.contextual",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
]


def libraries(settings: Settings) -> list[str]:
    names = ["study.qa.trainable"]
    if settings["model.name"] in REFERENCES:
        return names
    names += TRAINING
    if preset := preset_of(settings):
        names.append(preset.module)
    if isinstance(encoder := encoder_of(settings), PretrainedTransformer):
        names += [*TRANSFORMERS, *_architecture(encoder)]
    return names


def _architecture(encoder: PretrainedTransformer) -> Iterator[str]:
    """The module in which the transformers library defines this checkpoint's network, if it has the usual name."""
    try:
        kind = json.loads(encoder.config_file().read_bytes())["model_type"].replace("-", "_")
    except ValueError, LookupError, TypeError, AttributeError:
        return  # preparing the checkpoint says what is wrong with it
    library = find_spec("transformers")
    assert library and library.origin
    if (Path(library.origin).parent / "models" / kind / f"modeling_{kind}.py").is_file():
        yield f"transformers.models.{kind}.modeling_{kind}"
