"""Metrics that are no mean over examples: a function that the spec names, applied to a run's predictions."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import nan
from typing import Any, Self

import numpy as np

from study.errors import StudyError
from study.support.jackknife import pseudo_values

Scorer = Callable[[Any, Any], float]  # of labels and predictions, as in scikit-learn
Column = np.ndarray | list[Any]
INPUTS = ("labels", "predictions")
BLOCKS = 100  # each costs a call of the scorer, and gives the test a degree of freedom


class Score(float):
    """A metric's value. It keeps its inputs, as only the best epoch is worth the cost of `by_block`."""

    name: str
    scorer: Scorer
    columns: tuple[Column, Column]

    @classmethod
    def of(cls, name: str, scorer: Scorer, labels: Column, predictions: Column) -> Self:
        has_diverged = isinstance(predictions, np.ndarray) and not np.isfinite(predictions).all()
        value = nan if has_diverged else scorer(labels, predictions)
        try:
            score = cls(value)
        except TypeError, ValueError:
            raise StudyError(f"scoring.{name} must return one number; got {repr(value)[:100]}") from None
        score.name, score.scorer, score.columns = name, scorer, (labels, predictions)
        return score

    @cached_property
    def by_block(self) -> np.ndarray:
        """Jackknife values for blocks of examples; just the score where some block cannot be left out."""
        places = np.arange(len(self.columns[0]))
        blocks = min(len(places), BLOCKS)
        if blocks < 2 or not np.isfinite(self):
            return np.array(float(self))
        try:
            # At random, or examples sorted by class would hide some noise; and alike in every run and NumPy.
            block_of = np.random.RandomState(0).permutation(places) % blocks
            rests = (places[block_of != block] for block in range(blocks))
            left_out = [self.scorer(*(_taken(column, rest) for column in self.columns)) for rest in rests]
            values = pseudo_values(float(self), np.asarray_chkfinite(left_out, dtype=float))
        except (
            Exception
        ) as error:  # the score itself stands, and a finished training is worth more than its noise
            print(f"The noise of {self.name} is not counted: without some examples it gave {error!r}")
            return np.array(float(self))
        return values


def scores_from(given: Mapping[str, Any], scorers: Mapping[str, Scorer], split: str) -> dict[str, Score]:
    """`given` is one split's values. With `ids`, its examples are put in their order."""
    present = [name for name in INPUTS if given.get(name) is not None]
    if not scorers or not present:
        return {}
    if len(present) < len(INPUTS):
        raise StudyError(f'{split} has "{present[0]}", but `scoring` needs both "predictions" and "labels"')
    labels, predictions = (_column(given[name], f"{split} {name}") for name in INPUTS)
    if len(labels) != len(predictions):
        raise StudyError(f"{split} has {len(predictions)} predictions, but {len(labels)} labels")
    if "ids" in given:
        ids = _column(given["ids"], f"{split} ids")
        if len(ids) != len(labels):
            raise StudyError(f"{split} has {len(ids)} ids, but {len(labels)} labels")
        order = np.argsort(list(map(str, ids)), kind="stable")
        labels, predictions = _taken(labels, order), _taken(predictions, order)
    return {name: Score.of(name, scorer, labels, predictions) for name, scorer in scorers.items()}


def _column(values: Any, name: str) -> Column:
    """A copy: numbers as an array with a row for each example, and anything else, such as texts, as a list."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple | range) or not values:
        raise StudyError(f"{name} must hold one item for each example; got {repr(values)[:100]}")
    items = [item.tolist() if hasattr(item, "tolist") else item for item in values]
    try:
        array = np.array(items)
    except ValueError:  # the items differ in length
        return items
    return array if array.dtype.kind in "biuf" else items


def _taken(column: Column, places: np.ndarray) -> Column:
    return column[places] if isinstance(column, np.ndarray) else [column[place] for place in places]
