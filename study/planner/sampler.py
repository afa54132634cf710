"""Optuna's side of a search: proposing points, learning from their scores, and what mattered."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import Trial, TrialState

from study.protocol import Settings
from study.spec.space import Cases, Range, Space, range_of
from study.support.files import digest

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Sampler:
    """Higher scores are better."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed = space, seed
        self._study = optuna.create_study(direction="maximize")
        self._draws = itertools.count()

    def propose(self, learned: bool) -> tuple[Settings, Trial]:
        """A key's nth random draw is the same in every variant, so that none is luckier than another."""
        draw, point = next(self._draws), Settings()
        self._study.sampler = TPESampler(seed=self._seed(draw)) if learned else RandomSampler()
        trial = self._study.ask()
        for key, name, values in self._ranges(point):
            if not learned:
                self._study.sampler = RandomSampler(self._seed(draw, key))
            point[key] = _suggest(trial, name, values)
        return point, trial

    def adopt(self, point: Settings) -> Trial:
        """A trial for a point that was chosen elsewhere."""
        ranges = list(self._ranges(point))
        self._study.enqueue_trial({name: _encode(values, point[key]) for key, name, values in ranges})
        return self._study.ask({name: _distribution(values) for _, name, values in ranges})

    def withdraw(self, trial: Trial) -> None:
        self._study.tell(trial, state=TrialState.FAIL)

    def tell(self, trial: Trial, score: float, epochs: int, is_complete: bool) -> None:
        """TPE ranks a pruned trial with no score last, and so steers away from what fails or diverges."""
        if is_complete:
            self._study.tell(trial, score)
            return
        if not np.isnan(score):
            trial.report(score, epochs)
        self._study.tell(trial, state=TrialState.PRUNED)

    def importance(self, scored: Sequence[tuple[Settings, float]]) -> dict[str, float]:
        """PED-ANOVA over each setting's place in its range, so that dependent ranges compare."""
        if len(scored) < 8 or len(self.space) < 2 or len({score for _, score in scored}) < 2:
            return {}
        study = optuna.create_study(direction="maximize")
        for point, score in scored:
            places = {key: _place(values, point[key]) for key, _, values in self._ranges(point)}
            params, kinds = {k: v[0] for k, v in places.items()}, {k: v[1] for k, v in places.items()}
            study.add_trial(optuna.create_trial(params=params, distributions=kinds, value=score))
        return {key: float(share) for key, share in optuna.importance.get_param_importances(study).items()}

    def _seed(self, *draw: Any) -> int:
        return int(digest([self.seed, *draw]), 16) % 2**32

    def _ranges(self, point: Settings) -> Iterator[tuple[str, str, Range]]:
        """Each key with its name for Optuna, where a dependent range is one parameter for each case."""
        for key, dimension in self.space.items():
            name = f"{key}@{point[dimension.by]}" if isinstance(dimension, Cases) else key
            yield key, name, range_of(key, dimension, point)


def _encode(values: Range, value: Any) -> Any:
    return values.values.index(value) if values.kind == "choice" else value


def _distribution(values: Range) -> BaseDistribution:
    """Choices go by position, because Optuna's must be scalars."""
    if values.kind == "choice":
        return CategoricalDistribution(range(len(values.values)))
    low, high = values.values
    return (
        IntDistribution(low, high)
        if values.kind == "int"
        else FloatDistribution(low, high, log=values.kind == "log")
    )


def _suggest(trial: optuna.Trial, name: str, values: Range) -> Any:
    if values.kind == "choice":
        return values.values[trial.suggest_categorical(name, range(len(values.values)))]
    low, high = values.values
    if values.kind == "int":
        return trial.suggest_int(name, low, high)
    return min(max(float(f"{trial.suggest_float(name, low, high, log=values.kind == 'log'):.4g}"), low), high)


def _place(values: Range, value: Any) -> tuple[float, BaseDistribution]:
    if values.kind == "choice":
        return _encode(values, value), _distribution(values)
    low, high, value = np.log([*values.values, value]) if values.kind == "log" else (*values.values, value)
    return float((value - low) / (high - low)), FloatDistribution(0, 1)
