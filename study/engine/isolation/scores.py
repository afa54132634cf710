"""A trainable's values as arrays of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from study.errors import StudyError

SHAPE = 'a result looks like {"dev": {"accuracy": 0.91}, "test": {"accuracy": [1, 0, 1]}}'
Scores = dict[str, np.ndarray]  # by metric: one number, or one for each example


def scores_of(split: str, given: Any, metric: str) -> Scores:
    """A side value that is no number is left out: a name or a confusion matrix must not cost the run."""
    if not isinstance(given, Mapping):
        raise StudyError(f'"{split}" must map metrics to values; {SHAPE}')
    scores = {}
    for name, value in given.items():
        if (array := _numbers(value)) is not None:
            scores[str(name)] = array
        elif name == metric and value is not None and split != "train":
            raise StudyError(
                f"{split} {name} must be a number, or one for each example; got {repr(value)[:100]}"
            )
    return scores


def mean_of(values: np.ndarray) -> float:
    return float(values.mean() if values.ndim else values)


def _numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.array(_plain(value), dtype=float).squeeze()
    except (TypeError, ValueError, OverflowError):
        return None
    return array if value is not None and array.ndim <= 1 and array.size else None


def _plain(value: Any) -> Any:
    """Tensors, on any device and with gradients or not, as lists."""
    if hasattr(value, "tolist") and not isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [item.tolist() if hasattr(item, "tolist") else item for item in value]
    return value
