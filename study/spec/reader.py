"""From a YAML file, the files it extends and the command line to one checked document."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from study.errors import SettingError, StudyError, suggest
from study.protocol import Layer, Settings
from study.spec.dotted import flatten
from study.spec.schema import Metric, Paper, Resources, Spec
from study.spec.search import Search

NAMED = ("data", "encoder", "model")  # `model: mmn` is short for `model: {name: mmn}`
SECTIONS = (*NAMED, "train", "transfer", "params")
# On the command line, their values are taken as typed and not parsed as YAML.
TEXT_KEYS = ("name", "description", "storage", "reports", "trainable", "command", "read", "read_from")
COMMAND_LINE = "the command line"
MAX_BYTES = 8 << 20
_PARTS: dict[str, type[BaseModel]] = {
    "search": Search,
    "resources": Resources,
    "paper": Paper,
    "metric": Metric,
}


@dataclass(frozen=True)
class Document:
    spec: Spec
    layers: list[Layer]  # of the trainable's settings; the last is the command line's
    sources: dict[str, Layer]  # where each of the spec's other keys was last set
    folder: Path

    def source(self, key: str) -> Layer:
        return _source(self.sources, key)


class _Constructor(SafeConstructor):
    """As in YAML 1.2's core schema, a date is text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read(spec: str | Path | Mapping[str, Any], overrides: Sequence[str] | Mapping[str, Any] = ()) -> Document:
    if isinstance(spec, Mapping):
        name, written = "study", list(_extended(Layer(_plain(spec), origin="the spec"), []))
    else:
        name, written = Path(spec).stem, list(_extended(_read_file(Path(spec).expanduser()), []))
    typed = _plain(overrides) if isinstance(overrides, Mapping) else _parse_overrides(overrides)
    keys: dict[str, Any] = {"name": name}
    layers, sources = [], {"": written[-1]}
    for layer in [*written, Layer(typed, origin=COMMAND_LINE)]:
        with blame(layer.origin):
            own = {key: value for key, value in layer.values.items() if _section(key) in SECTIONS}
            layers.append(Layer(settings_of(own), layer.folder, layer.origin))
            inherited = layer not in written[-1:] and layer.origin != COMMAND_LINE
            for key, value in layer.values.items():
                if key not in own and not (inherited and key == "name"):
                    _merge(keys, sources, layer, str(key), value)
    return Document(_validate(keys, sources), layers, sources, written[-1].folder)


def settings_of(written: Mapping[str, Any]) -> Settings:
    """Overrides in any mix of nested and dotted form, as dotted names."""
    flat = {}
    for key, value in flatten(written).items():
        if key in SECTIONS and value in (None, {}):
            continue
        if key in ("train", "params"):
            raise SettingError(key, f"must be a mapping of settings; got {value!r}")
        flat[f"{key}.name" if key in NAMED else key] = value
    return flat


@contextmanager
def blame(origin: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise StudyError(f"{origin}: {error}") from None


def _plain(value: Any) -> Any:
    """Turn arrays, tuples and paths into the lists and text that a YAML file would give."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if not isinstance(value, str | int | float | Path | None):
        raise StudyError(f"the spec: values must be numbers, text, lists or mappings; got {value!r}")
    return str(value) if isinstance(value, Path) else value


def _section(key: Any) -> str:
    return str(key).partition(".")[0]


def _parse(text: str | bytes, origin: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        parsed = yaml.load(text)
        json.dumps(parsed)
    except MarkedYAMLError as error:
        problem = str(error.problem).partition(" with value")[0]
        if isinstance(error, DuplicateKeyError):
            problem += "; keep one"
        elif "'\\t'" in problem:
            problem += "; indent with spaces"
        raise StudyError(f"{origin}, line {error.problem_mark.line + 1}: {problem}") from None
    except YAMLError as error:
        raise StudyError(f"{origin}: not YAML text in UTF-8 ({str(error).splitlines()[0]})") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise StudyError(f"{origin}: values must be numbers, text, lists or mappings ({error})") from None
    return parsed


def _read_file(path: Path, named_by: str = "") -> Layer:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise StudyError(f"{path}: a spec may have at most {MAX_BYTES >> 20} MB; is this a data file?")
        values = _parse(path.read_bytes(), str(path))
    except OSError as error:
        others = [str(other) for other in path.parent.glob("*.y*ml")]
        fix = f"; {suggest(str(path), others)}" if others else ""
        raise StudyError(f"{named_by}{path}: {error.strerror}{fix}") from None
    if not isinstance(values, dict):
        raise StudyError(f"{path}: a spec is a mapping of keys such as data, model and variants")
    return Layer(values, path.absolute().parent, str(path))


def _extended(layer: Layer, chain: list[Path]) -> Iterator[Layer]:
    parents = layer.values.pop("extends", None) or []
    for parent in parents if isinstance(parents, list) else [parents]:
        path = (layer.folder / Path(str(parent)).expanduser()).resolve()
        if path in chain:
            raise StudyError(f"{layer.origin}: extends: {parent} leads back to itself")
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        yield from _extended(_read_file(shown, f"{layer.origin}: extends: "), [*chain, path])
    yield layer


def _parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    typed = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not key or not equals or not text:
            raise StudyError(f"{COMMAND_LINE}: {override!r} is not key=value, as in train.epochs=3")
        if key in typed:
            raise StudyError(f"{COMMAND_LINE}: {key}: is given twice; keep one")
        is_text = _section(key) in TEXT_KEYS and key != "read"
        typed[key] = text if is_text else _parse(text, f"{COMMAND_LINE}: {key}")
    return typed


def _merge(keys: dict[str, Any], sources: dict[str, Layer], layer: Layer, key: str, value: Any) -> None:
    """`search` and `resources` merge key by key; anything else replaces what was there. null unsets."""
    if key == "read" and isinstance(value, dict):
        value = flatten(value)  # so that a later read.dev.loss replaces a nested {dev: {loss: ...}}
    if key in ("search", "search.space", "resources") and isinstance(value, dict) and value:
        for inner, item in value.items():
            _merge(keys, sources, layer, f"{key}.{inner}", item)
        return
    *path, name = key.split(".", 2 if _section(key) in ("search", "variants", "across") else 1)
    if (
        key in ("variants", "sweep")
        and value
        and sources.get("variants", sources.get("sweep", layer)) is not layer
    ):
        keys.pop("sweep" if key == "variants" else "variants", None)
    if path == ["metric"] and isinstance(keys.get("metric"), str):
        keys["metric"] = {"name": keys["metric"]}
    for depth, part in enumerate(path):
        keys[part] = dict(keys.get(part) or {}) if isinstance(keys.get(part), dict | None) else None
        if keys[part] is None:
            raise SettingError(key, f"{'.'.join(path[: depth + 1])} is not a mapping; set it as a whole")
        keys = keys[part]
    if value is None:
        keys.pop(name, None)
    else:
        keys[name] = value
    for inner in [known for known in sources if known.startswith(f"{key}.")]:
        del sources[inner]
    sources[key] = layer


def _source(sources: Mapping[str, Layer], key: str) -> Layer:
    outer = [known for known in sources if not known or key == known or key.startswith(f"{known}.")]
    inner = [known for known in sources if known.startswith(f"{key}.")]
    return sources[inner[-1] if inner and outer == [""] else max(outer, key=len)]


def _validate(keys: dict[str, Any], sources: Mapping[str, Layer]) -> Spec:
    try:
        return Spec.model_validate(keys)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
        place = [str(part) for part in error["loc"]]
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if error["type"] == "extra_forbidden":
            known = (
                [*Spec.model_fields, *SECTIONS, "extends"]
                if len(place) == 1
                else _PARTS[place[0]].model_fields
            )
            problem = f"unknown key; {suggest(place[-1].lower(), known)}"
        elif error["type"] == "missing":
            problem = "is required"
        elif error["type"] != "value_error":
            problem = f"{problem.partition(' or instance of')[0]}; got {error['input']!r}"
        key = ".".join(place)
        raise StudyError(": ".join(filter(None, [_source(sources, key).origin, key, problem]))) from None
