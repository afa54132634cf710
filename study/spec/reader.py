"""From a YAML file, the files it extends and the command line to one checked document."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from study.errors import SettingError, StudyError, suggest
from study.protocol import Layer, Settings
from study.spec.dotted import flatten, overlaps, texts_in
from study.spec.schema import DESCRIPTION, Metric, Paper, Resources, Spec
from study.spec.search import Search
from study.spec.yaml_text import Doubtful, advice_on, parse
from study.support.masking import HIDDEN

NAMED = ("data", "encoder", "model")  # `model: mmn` is short for `model: {name: mmn}`
SECTIONS = (*NAMED, "train", "transfer", "params")
LABELLED = ("variants", "components", "across")  # these map labels to overrides
KINDS_OF_VARIANT = ("variants", "sweep", "components")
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
    _check_texts(keys, sources, layers)
    layers = [replace(layer, values=_plain(layer.values)) for layer in layers]
    return Document(_validate(_plain(keys), sources), layers, sources, written[-1].folder)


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
    """Turn arrays and tuples into lists, and paths and doubtful words into plain text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key) if isinstance(key, str) else key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if not isinstance(value, str | int | float | Path | None):
        raise StudyError(f"the spec: values must be numbers, text, lists or mappings; got {value!r}")
    return str(value) if isinstance(value, Path | Doubtful) else value


def _check_texts(keys: Mapping[str, Any], sources: Mapping[str, Layer], layers: Sequence[Layer]) -> None:
    """Refuse text that stands in for a value, unless a later layer gives the value."""
    for key, text in texts_in(keys):
        if not _is_description(key) and (problem := _problem_with(key, text)):
            raise StudyError(f"{_source(sources, key).origin}: {key}: {problem}")
    for index, layer in enumerate(layers):
        later = [key for other in layers[index + 1 :] for key in other.values]
        for key, text in texts_in(layer.values):
            if (problem := _problem_with(key, text)) and not any(overlaps(key, other) for other in later):
                raise StudyError(f"{layer.origin}: {key}: {problem}")


def _problem_with(key: str, text: str) -> str | None:
    if HIDDEN in text:
        return f"a secret was left out of this spec as {HIDDEN}; give the value on the command line"
    # The other sections have types, which turn `no` into false or refuse it.
    reaches_own_code = not {"params", "model"}.isdisjoint(key.split("."))
    if isinstance(text, Doubtful) and reaches_own_code:
        return f'{text} would arrive as text; {advice_on(text)}, or "{text}" in quotes if it is text'
    return None


def _is_description(key: str) -> bool:
    """The study's, or a label's as in variants.small.description."""
    return key == DESCRIPTION or (_section(key) in LABELLED and key.split(".", 2)[2:] == [DESCRIPTION])


def _section(key: Any) -> str:
    return str(key).partition(".")[0]


def _read_file(path: Path, named_by: str = "") -> Layer:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise StudyError(f"{path}: a spec may have at most {MAX_BYTES >> 20} MB; is this a data file?")
        values = parse(path.read_bytes(), str(path))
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
        is_text = (_section(key) in TEXT_KEYS and key != "read") or _is_description(key)
        typed[key] = text if is_text else parse(text, f"{COMMAND_LINE}: {key}")
    return typed


def _merge(keys: dict[str, Any], sources: dict[str, Layer], layer: Layer, key: str, value: Any) -> None:
    """`search` and `resources` merge key by key; anything else replaces what was there. null unsets."""
    if key == "read" and isinstance(value, dict):
        value = flatten(value)  # so that a later read.dev.loss replaces a nested {dev: {loss: ...}}
    if key in ("search", "search.space", "resources") and isinstance(value, dict) and value:
        for inner, item in value.items():
            _merge(keys, sources, layer, f"{key}.{inner}", item)
        return
    *path, name = key.split(".", 2 if _section(key) in ("search", *LABELLED) else 1)
    if key in KINDS_OF_VARIANT and value:
        _drop_other_kinds(keys, sources, layer, key)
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


def _drop_other_kinds(keys: dict[str, Any], sources: Mapping[str, Layer], layer: Layer, kind: str) -> None:
    """A layer's variants replace those that it inherits, in whichever way each gives them."""
    others = [other for other in KINDS_OF_VARIANT if other != kind]
    for key in others if kind == "components" else [*others, "design"]:
        if sources.get(key, layer) is not layer:
            keys.pop(key, None)


def _source(sources: Mapping[str, Layer], key: str) -> Layer:
    outer = [known for known in sources if not known or key == known or key.startswith(f"{known}.")]
    inner = [known for known in sources if known.startswith(f"{key}.")]
    return sources[inner[-1] if inner and outer == [""] else max(outer, key=len)]


def _validate(keys: dict[str, Any], sources: Mapping[str, Layer]) -> Spec:
    try:
        return Spec.model_validate(keys)
    except SettingError as refusal:
        raise StudyError(f"{_source(sources, refusal.key).origin}: {refusal}") from None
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
