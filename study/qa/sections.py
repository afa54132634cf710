"""The sections of a resolved configuration, as the typed settings that a run works with."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from study.errors import SettingError, suggest
from study.protocol import Settings
from study.qa import data
from study.qa.settings import TrainSettings
from study.zoo.registry import BY_TASK, Preset
from study.zoo.settings import ModelSettings, SettingsBlock, SpanSettings

OWN_SETTINGS: dict[str, type[ModelSettings]] = {"selection": ModelSettings, "span": SpanSettings}


def section(settings: Settings, name: str) -> dict[str, Any]:
    """One section's settings, without their prefix."""
    return {key[len(name) + 1 :]: value for key, value in settings.items() if key.startswith(f"{name}.")}


def checked[Checked: SettingsBlock](kind: type[Checked], values: Mapping[str, Any], prefix: str) -> Checked:
    """Typed settings from those of `values` that `kind` has."""
    fields = kind.model_fields
    values = {key: value for key, value in values.items() if key in fields}
    for key, value in values.items():
        if isinstance(value, bool) and fields[key].annotation in (int, float):
            raise SettingError(f"{prefix}.{key}", f"should be a number, not {str(value).lower()}")
    try:
        return kind(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        problem = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
        if fault["type"] == "literal_error":
            choices = getattr(fields[key].annotation, "__args__", ())
            problem = f"cannot be {fault['input']!r}; {suggest(str(fault['input']), choices)}"
        raise SettingError(
            f"{prefix}.{key}", "is missing" if fault["type"] == "missing" else problem
        ) from None


def task_of(settings: Settings) -> data.TaskKind:
    return data.task_of(data_settings(settings))


def preset_of(settings: Settings) -> Preset | None:
    return BY_TASK[task_of(settings)].get(settings["model.name"])


def model_settings(settings: Settings) -> ModelSettings:
    """The typed `model` section of a resolved configuration."""
    preset = preset_of(settings)
    kind = preset.settings if preset else OWN_SETTINGS[task_of(settings)]
    return checked(kind, section(settings, "model"), "model")


def train_settings(settings: Settings) -> TrainSettings:
    return checked(TrainSettings, section(settings, "train"), "train")


def data_settings(settings: Settings) -> data.DataSettings:
    return data.data_settings(section(settings, "data"))
