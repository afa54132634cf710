"""A trainable's values as arrays of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from study.errors import StudyError
from study.trainables.scoring import INPUTS, Score, Scorer, scores_from

SHAPE = 'a result looks like {"dev": {"accuracy": 0.91}, "test": {"accuracy": [1, 0, 1]}}'
Arrays = dict[str, np.ndarray]  # by metric: one number, or one for each example
Scores = dict[str, np.ndarray | Score]


def scores_of(split: str, given: Any, metric: str, scorers: Mapping[str, Scorer]) -> Scores:
    """A side value that is no number is left out: a name or a confusion matrix must not cost the run."""
    if not isinstance(given, Mapping):
        raise StudyError(f'"{split}" must map metrics to values; {SHAPE}')
    scores = Scores()
    order = _order_of(split, given["ids"]) if "ids" in given else []
    for name, value in given.items():
        if name == "ids" or (scorers and name in INPUTS):
            continue
        if isinstance(value, Score):  # a command's reader has needed it already
            scores[name] = value
        elif (array := _numbers(value)) is not None:
            if order and array.ndim and name == metric and len(array) != len(order):
                raise StudyError(f"{split} has {len(order)} ids, but {len(array)} values of {name}")
            scores[str(name)] = array[order] if array.shape == (len(order),) else array
        elif name == metric and value is not None and split != "train":
            raise StudyError(
                f"{split} {name} must be a number, or one for each example; got {repr(value)[:100]}"
            )
    return scores | scores_from(given, scorers, split)


def mean_of(values: np.ndarray | Score) -> float:
    return float(np.mean(values))


def arrays_of(scores: Scores, with_noise: bool) -> Arrays:
    return {
        name: each.by_block if with_noise and isinstance(each, Score) else np.asarray(each, dtype=float)
        for name, each in scores.items()
    }


def info_of(given: Any) -> dict[str, float]:
    """The numbers among a result's "info". Several timings of one thing count by their mean."""
    if not isinstance(given, Mapping):
        raise StudyError(
            f'"info" must map names to numbers, as in {{"latency": 12.5}}; got {repr(given)[:100]}'
        )
    numbers = {str(name): _numbers(value) for name, value in given.items()}
    return {
        name: mean_of(each) for name, each in numbers.items() if each is not None and np.isfinite(each).all()
    }


def _order_of(split: str, ids: Any) -> list[int]:
    """Examples sorted by id are in the same order in every run, however they were shuffled."""
    ids = ids.tolist() if isinstance(ids, np.ndarray) else _plain(ids)
    if not isinstance(ids, list | range):
        raise StudyError(f"{split} ids must list an id for each example; got {repr(ids)[:100]}")
    return sorted(range(len(ids)), key=lambda position: str(ids[position]))


def _numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.array(_plain(value), dtype=float).squeeze()
    except TypeError, ValueError, OverflowError:
        return None
    return array if value is not None and array.ndim <= 1 and array.size else None


def _plain(value: Any) -> Any:
    """Tensors, on any device and with gradients or not, as lists."""
    if hasattr(value, "tolist") and not isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [item.tolist() if hasattr(item, "tolist") else item for item in value]
    return value
