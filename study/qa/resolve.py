"""Layers of flat settings to one checked, complete configuration."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from study.errors import SettingError, suggest
from study.protocol import Entry, Layer, Location, Settings
from study.qa import data
from study.qa.encoders.pretrained import PretrainedTransformer
from study.qa.encoders.static import ENCODERS, MINILM
from study.qa.sections import OWN_SETTINGS, checked, section
from study.qa.settings import FINE_TUNING, TRANSFORMER_LENGTHS, TrainSettings
from study.qa.tasks.references import REFERENCES
from study.zoo.registry import BY_TASK, MODELS
from study.zoo.settings import SettingsBlock

SECTIONS = ("data", "encoder", "model", "train", "transfer")
EXAMPLES = {"train": "{epochs: 5}", "transfer": "{data: stackexchange}"}
PATHS = {"encoder.path", *(f"data.{key}" for key in data.PATH_KEYS)}
Sections = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class GivenValue:
    value: Any
    under: str  # the section's name when this was set; empty if it had none yet


def resolve(layers: Sequence[Layer]) -> Settings:
    flat = [_expanded(layer) for layer in layers]
    sections = {"data": _data(flat), "encoder": _encoder(flat)}
    task = data.task_of(data.data_settings(sections["data"]))
    sections["model"] = _model(flat, task, sections["encoder"]["name"] not in ENCODERS)
    sections["train"] = _train(flat, sections, task)
    sections["transfer"] = _transfer(flat, sections, task)
    if sections["model"]["name"] in REFERENCES:
        train = {"classify": True} if sections["train"]["classify"] else {}
        sections |= {"encoder": {}, "train": train, "transfer": {}}
    return _flat(sections)


def _flat(sections: Sections) -> Settings:
    return {f"{name}.{key}": value for name, values in sections.items() for key, value in values.items()}


def _expanded(layer: Layer, sections: Sequence[str] = SECTIONS) -> Settings:
    """The layer with its shorthands expanded and its paths absolute."""
    values: Settings = {}
    for key, value in layer.values.items():
        head, _, rest = key.partition(".")
        if head not in sections:
            raise SettingError(key, f"unknown setting; {suggest(head, sections)}")
        if key == head and value in (None, {}):
            continue
        if key in ("train", "transfer"):
            raise SettingError(key, f"should be a map, such as {EXAMPLES[key]}")
        if head == "transfer":
            values |= _flat({head: _first_stage_value(rest, value, layer.folder)})
            continue
        key = f"{key}.name" if key == head else key
        if (key.endswith(".name") or (key in PATHS and value is not None)) and not isinstance(value, str):
            raise SettingError(key, f"should be text, not {value!r}")
        if key in PATHS and value:
            value = Location.of(value, layer.folder)
        elif key == "model.name" and ":" in value:
            value = _own_model(value, layer.folder)
        elif key == "encoder.name" and value not in ENCODERS:
            value = _checkpoint(value, layer.folder)
        values[key] = value
    if "encoder.path" in values:
        values.setdefault("encoder.name", "file")
    return values


@contextmanager
def _in_transfer() -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise SettingError(f"transfer.{error.key}", error.problem) from None


def _first_stage_value(key: str, value: Any, folder: Path) -> Settings:
    if key in ("data", "data.name") and value is None:
        return {"data.name": None}
    with _in_transfer():
        return _expanded(Layer({key: value}, folder), ("data", "train"))


def _checkpoint(name: str, folder: Path) -> str:
    """A model's folder or hub name. A likely misspelling of a built-in encoder is refused without asking the hub."""
    place = Location.of(name, folder)
    if "://" in name or (Path(place) / "config.json").is_file():
        return place
    if Path(place).is_file() or ".txt" in name:
        problem = f"no encoder is called {name}; a file goes under encoder.path"
    elif "/" not in name and (name.startswith("glove") or get_close_matches(name, ENCODERS)):
        problem = f"no encoder is called {name}; {suggest(name, ENCODERS)}"
    elif not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        problem = f"{name} is no Hugging Face name, and there is no {place}/config.json"
    else:
        return name
    raise SettingError("encoder.name", problem)


def _own_model(reference: str, folder: Path) -> Entry:
    entry = Entry.of(reference, folder)
    file = entry.rpartition(":")[0]
    if file.endswith(".py") and not Path(file).is_file():
        raise SettingError("model.name", f"there is no file {file}")
    return entry


def _merge(
    layers: Sequence[Settings], prefix: str, default: str, keys_of: Callable[[str], Collection[str]]
) -> dict[str, Any]:
    """The last value of each of a section's keys.

    A later layer may name another model or encoder. Keys that were set for the earlier one, and that the new
    one lacks, are then dropped without an error. A user's own model takes any key.
    """
    names: list[str] = []
    given: dict[str, GivenValue] = {}
    for layer in layers:
        values = section(layer, prefix)
        if prefix != "train" and "name" in values:
            names.append(values.pop("name"))
        given |= {key: GivenValue(value, names[-1] if names else "") for key, value in values.items()}
    name = names[-1] if names else default
    if any(not setting.under for setting in given.values()):
        names.append(default)
    known = {key for each in (*names, name) for key in keys_of(each)}
    merged: dict[str, Any] = {"name": name}
    for key, setting in given.items():
        for_own_model = not setting.under or isinstance(setting.under, Entry)
        if key in keys_of(name) or (isinstance(name, Entry) and for_own_model):
            merged[key] = setting.value
        elif setting.under == name or (key not in known and not isinstance(setting.under, Entry)):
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
        values = {key: v for key, v in values.items() if key.partition(".")[0] not in new} | new
    return data.resolve_data(values)


def _encoder(layers: Sequence[Settings]) -> dict[str, Any]:
    def kind(name: str) -> type[SettingsBlock]:
        return ENCODERS.get(name, PretrainedTransformer).Settings

    given = _merge(layers, "encoder", "minilm-table", lambda name: kind(name).model_fields)
    values = checked(kind(given["name"]), given, "encoder").effective()
    return {"name": given["name"], **values} | {key: given[key] for key in values.keys() & {"path"}}


def _model(layers: Sequence[Settings], task: data.TaskKind, on_transformer: bool) -> dict[str, Any]:
    def keys_of(name: str) -> Collection[str]:
        """The model's keys for both tasks, so that one spec can run on both kinds of data."""
        if name in REFERENCES:
            return ()
        if isinstance(name, Entry):
            return OWN_SETTINGS[task].model_fields
        if name not in MODELS:
            fix = "name the class too, as in my_net.py:Net" if name.endswith(".py") else suggest(name, MODELS)
            raise SettingError("model.name", f"no model is called {name}; {fix}")
        return {key for zoo in BY_TASK.values() if name in zoo for key in zoo[name].settings.model_fields}

    given = _merge(layers, "model", "mmn-plus", keys_of)
    name, lengths = given["name"], TRANSFORMER_LENGTHS[task] if on_transformer else {}
    if isinstance(name, Entry):
        for key, place in {"dim": "encoder.dim", "dropout": "train.dropout"}.items():
            if key in given:
                raise SettingError(f"model.{key}", f"your model gets this from {place}; set that")
        given = {key: value for key, value in given.items() if value is not None}
        return given | checked(OWN_SETTINGS[task], lengths | given, "model").effective()
    if task == "span" and name not in BY_TASK[task]:
        choices = ", ".join(BY_TASK[task])
        raise SettingError("model.name", f"{name} ranks candidates, but this data holds spans; use {choices}")
    if name in REFERENCES:
        return given
    preset = BY_TASK[task][name]
    if preset.needs_transformer and not on_transformer:
        raise SettingError("encoder.name", f"{name} needs a Hugging Face encoder, such as {MINILM}")
    return {
        "name": name,
        **checked(preset.settings, {**preset.model, **lengths, **given}, "model").effective(),
    }


def _train(
    layers: Sequence[Settings], sections: Sections, task: data.TaskKind, inherited: Settings | None = None
) -> dict[str, Any]:
    preset, frozen = BY_TASK[task].get(sections["model"]["name"]), sections["encoder"].get("frozen")
    fine_tunes = frozen is False  # a static encoder has no such setting
    defaults = {
        **(preset.train if preset else {}),
        **(FINE_TUNING if fine_tunes else {}),
        **(inherited or {}),
    }
    given = _merge(layers, "train", "", lambda _: TrainSettings.model_fields)
    values = checked(TrainSettings, defaults | given, "train").effective()
    idle = ["loss", "margin", "classify"] if task == "span" else []
    if frozen is None:
        idle.append("precision")
    if not fine_tunes or (preset and preset.needs_transformer):
        idle.append("head_lr")
    return {key: value for key, value in values.items() if key not in idle}


def _transfer(layers: Sequence[Settings], sections: Sections, task: data.TaskKind) -> dict[str, Any]:
    """The first stage's data and training. It ignores `train`, so variants that differ there share one stage."""
    layers = [section(layer, "transfer") for layer in layers]
    sources = [layer for layer in layers if section(layer, "data")]
    if not any(layers) or (sources and sources[-1].get("data.name", "") is None):
        return {}
    off = [place for place, layer in enumerate(sources, 1) if layer.get("data.name", "") is None]
    inherited = {key: sections["train"][key] for key in ("precision", "classify") if key in sections["train"]}
    with _in_transfer():
        source = _data(sources[max(off, default=0) :])
        if (other := data.task_of(data.data_settings(source))) != task:
            raise SettingError("data.name", f"this data is for {other}, but the study's is for {task}")
        return _flat({"data": source, "train": _train(layers, sections, task, inherited)})


def first_stage(settings: Settings) -> Settings | None:
    if stage := section(settings, "transfer"):
        return stage | {
            key: value for key, value in settings.items() if key.startswith(("encoder.", "model."))
        }
    return None
