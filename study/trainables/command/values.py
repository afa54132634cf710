"""Parameters as the words of a command line."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

HYDRA_PLAIN_TEXT = re.compile(r"[\w/.@%+*:-]+", re.ASCII)
HYDRA_NOT_TEXT = re.compile(r"true|false|null|[-+]?(inf|nan|[\d_.]+(e[-+]?[\d_]+)?)", re.IGNORECASE)


def as_word(value: Any) -> str:
    if isinstance(value, float) and -math.inf < value < 0:
        return np.format_float_positional(value, trim="0")  # argparse takes -1e-05 for an option
    return value if isinstance(value, str) else json.dumps(value)


def as_flags(params: Mapping[str, Any]) -> Iterator[str]:
    for name, value in params.items():
        if value is True:
            yield f"--{name}"
        elif isinstance(value, list):
            yield from [f"--{name}", *map(as_word, value)]
        elif isinstance(value, str) and value.startswith("-"):
            yield f"--{name}={value}"
        elif value is not False and value is not None:
            yield from [f"--{name}", as_word(value)]


def as_overrides(params: Mapping[str, Any]) -> Iterator[str]:
    return (f"{name}={_hydra_value(value)}" for name, value in params.items())


def _hydra_value(value: Any) -> str:
    """Text is quoted where Hydra would read it as a number, a boolean, a list or a sweep."""
    if isinstance(value, list):
        return "[" + ",".join(map(_hydra_value, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and (not HYDRA_PLAIN_TEXT.fullmatch(value) or HYDRA_NOT_TEXT.fullmatch(value)):
        # In quotes, a backslash is special only before a quote, the closing one included.
        doubled = re.sub(r"(\\+)(?='|\Z)", r"\1\1", value)
        return "'" + doubled.replace("'", "\\'") + "'"
    return as_word(value)
