"""Nested settings as flat dotted names, and back."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from study.errors import SettingError
from study.protocol import Settings


def flatten(nested: Mapping[Any, Any], prefix: str = "") -> Settings:
    """{"a": {"b": 1}} becomes {"a.b": 1}. A mapping that is empty or has keys other than text stays whole."""
    flat: Settings = {}
    for key, value in nested.items():
        name = f"{prefix}{key}"
        is_section = isinstance(value, dict) and value and all(isinstance(inner, str) for inner in value)
        if is_section and name.startswith("params.") and any("." in inner for inner in value):
            is_section = False  # the function's own keys, such as layer names
        for inner, leaf in (flatten(value, f"{name}.") if is_section else {name: value}).items():
            if inner in flat:
                raise SettingError(inner, "is given twice; keep one")
            flat[inner] = leaf
    return flat


def nest(flat: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        place = nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return nested


def overlaps(one: str, other: str) -> bool:
    """Whether two keys are the same, or one lies inside the other."""
    return one == other or one.startswith(f"{other}.") or other.startswith(f"{one}.")


def override(base: Settings, changes: Settings) -> Settings:
    """Apply changes. Setting `a` drops an earlier `a.b`, and setting `a.b` drops an earlier plain `a`."""
    if changes.keys() <= base.keys():
        return base | changes
    for key in changes:
        for outer in accumulate(key.split(".")[:-1], "{}.{}".format):
            if outer in changes or (isinstance(base.get(outer), dict) and base[outer]):
                raise SettingError(key, f"lies inside {outer}, which is one value; set that as a whole")
    kept = {
        old: value
        for old, value in base.items()
        if old in changes or not any(overlaps(old, new) for new in changes)
    }
    return kept | changes


def texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every value that is text, however deep, with its dotted key."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from texts_in(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, key)
    elif isinstance(value, str):
        yield key, value
