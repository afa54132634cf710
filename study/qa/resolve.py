"""Layers of flat settings to one checked, complete configuration."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from study.errors import SettingError, suggest
from study.protocol import Entry, Layer, Location, Settings
from study.qa import data
from study.qa.encoders import ENCODERS
from study.qa.references import REFERENCES
from study.qa.settings import TrainSettings
from study.zoo.registry import MODELS
from study.zoo.settings import ModelSettings, Section

SECTIONS = ("data", "encoder", "model", "train")
PATHS = {"encoder.path", *(f"data.{key}" for key in data.PATH_KEYS)}
Checked = TypeVar("Checked", bound=Section)


@dataclass(frozen=True)
class Value:
    value: Any
    under: str  # the section's name when this was set; empty if it had none yet


def section(settings: Settings, name: str) -> dict[str, Any]:
    """One section's settings, without their prefix."""
    return {key[len(name) + 1 :]: value for key, value in settings.items() if key.startswith(f"{name}.")}


def checked(kind: type[Checked], values: Mapping[str, Any], prefix: str) -> Checked:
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


def resolve(layers: Sequence[Layer]) -> Settings:
    flat = [_spelt_out(layer) for layer in layers]
    sections = {"data": _data(flat), "encoder": _encoder(flat), "model": _model(flat)}
    preset = MODELS.get(sections["model"]["name"])
    given = _merge(flat, "train", "", lambda _: TrainSettings.model_fields)
    train = checked(TrainSettings, {**(preset.train if preset else {}), **given}, "train")
    sections["train"] = train.effective()
    if sections["model"]["name"] in REFERENCES:
        sections |= {"encoder": {}, "train": {"classify": True} if train.classify else {}}
    return {f"{name}.{key}": value for name, values in sections.items() for key, value in values.items()}


def _spelt_out(layer: Layer) -> Settings:
    """The layer with its shorthands expanded and its paths absolute."""
    values: Settings = {}
    for key, value in layer.values.items():
        head = key.partition(".")[0]
        if head not in SECTIONS:
            raise SettingError(key, f"unknown setting; {suggest(head, SECTIONS)}")
        if key == head and value in (None, {}):
            continue
        if key == "train":
            raise SettingError(key, "should be a map, such as {epochs: 5}")
        key = f"{key}.name" if key == head else key
        if (key.endswith(".name") or (key in PATHS and value is not None)) and not isinstance(value, str):
            raise SettingError(key, f"should be text, not {value!r}")
        if key in PATHS and value:
            value = Location.of(value, layer.folder)
        elif key == "model.name" and ":" in value:
            value = _own_model(value, layer.folder)
        values[key] = value
    if "encoder.path" in values:
        values.setdefault("encoder.name", "file")
    return values


def _own_model(reference: str, folder: Path) -> Entry:
    entry = Entry.of(reference, folder)
    file = entry.rpartition(":")[0]
    if file.endswith(".py") and not Path(file).is_file():
        raise SettingError("model.name", f"there is no file {file}")
    return entry


def _merge(
    layers: Sequence[Settings], prefix: str, default: str, keys_of: Callable[[str], Collection[str]]
) -> dict[str, Any]:
    """A section's last values, less those that only an earlier name has. A user's own model takes any key."""
    names: list[str] = []
    given: dict[str, Value] = {}
    for layer in layers:
        values = section(layer, prefix)
        if prefix != "train" and "name" in values:
            names.append(values.pop("name"))
        given |= {key: Value(value, names[-1] if names else "") for key, value in values.items()}
    name = names[-1] if names else default
    names += [default] * any(not setting.under for setting in given.values())
    known = {key for each in (*names, name) for key in keys_of(each)}
    merged: dict[str, Any] = {"name": name}
    for key, setting in given.items():
        if key in keys_of(name) or (isinstance(name, Entry) and setting.under in ("", name)):
            merged[key] = setting.value
        elif key not in known and not isinstance(setting.under, Entry):
            fix = suggest(key, keys_of(name)) if keys_of(name) else "it has none"
            raise SettingError(f"{prefix}.{key}", f"{name or prefix} has no such setting; {fix}")
    return merged


def _data(layers: Sequence[Settings]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for layer in layers:
        new = section(layer, "data")
        if any(new.get(key) for key in data.PATH_KEYS) and "name" not in new:
            keeps_name = new.keys() <= data.accepted_keys(values.get("name", "files"))
            new["name"] = values.get("name", "files") if keeps_name else "files"
        if "name" in values and new.get("name", values["name"]) != values["name"]:
            kept = data.accepted_keys(new["name"])
            values = {key: value for key, value in values.items() if key in kept}
        values |= new
    resolved = data.resolve_data(values)
    if data.task_of(data.data_settings(resolved)) != "selection":
        raise SettingError("data.name", "these models rank candidate answers, and this data holds spans")
    return resolved


def _encoder(layers: Sequence[Settings]) -> dict[str, Any]:
    def keys_of(name: str) -> Collection[str]:
        if name not in ENCODERS:
            fix = "a file goes under encoder.path" if ".txt" in name else suggest(name, ENCODERS)
            raise SettingError("encoder.name", f"no encoder is called {name}; {fix}")
        return ENCODERS[name].Settings.model_fields

    given = _merge(layers, "encoder", "minilm-table", keys_of)
    values = checked(ENCODERS[given["name"]].Settings, given, "encoder").effective()
    return {"name": given["name"], **values} | {key: given[key] for key in values.keys() & {"path"}}


def _model(layers: Sequence[Settings]) -> dict[str, Any]:
    def keys_of(name: str) -> Collection[str]:
        if name in REFERENCES:
            return ()
        if name not in MODELS and not isinstance(name, Entry):
            fix = "name the class too, as in my_net.py:Net" if name.endswith(".py") else suggest(name, MODELS)
            raise SettingError("model.name", f"no model is called {name}; {fix}")
        return (MODELS[name].settings if name in MODELS else ModelSettings).model_fields

    given = _merge(layers, "model", "mmn-plus", keys_of)
    name = given["name"]
    if name in REFERENCES:
        return given
    if isinstance(name, Entry):
        return given | checked(ModelSettings, given, "model").effective()
    preset = MODELS[name]
    return {"name": name, **checked(preset.settings, {**preset.model, **given}, "model").effective()}


def model_settings(settings: Settings) -> ModelSettings:
    """The typed `model` section of a resolved configuration."""
    preset = MODELS.get(settings["model.name"])
    return checked(preset.settings if preset else ModelSettings, section(settings, "model"), "model")


def train_settings(settings: Settings) -> TrainSettings:
    return checked(TrainSettings, section(settings, "train"), "train")


def data_settings(settings: Settings) -> data.DataSettings:
    return data.data_settings(section(settings, "data"))
