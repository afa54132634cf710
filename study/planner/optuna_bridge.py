"""What Optuna does for a search: the `tpe` sampler, and telling which settings mattered.

Optuna sees each setting as its place in its range, so that all kinds of range are alike to it.
"""

import math
from collections.abc import Iterator, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from study.planner.trial import Trial
from study.protocol import Settings
from study.spec.ranges import Range
from study.spec.space import Cases, Space, range_of

LEAST_TRIALS_FOR_IMPORTANCE = 8

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Tpe:
    def __init__(self, space: Space) -> None:
        self.space = space
        self._study = optuna.create_study(direction="maximize")
        self._mirrors: dict[Trial, optuna.Trial | None] = {}  # None once Optuna knows the result

    def learn(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if trial not in self._mirrors:
                ranges = list(self._ranges(trial.point))
                self._study.enqueue_trial(
                    {name: _encode(each, trial.point[key]) for key, name, each in ranges}
                )
                self._mirrors[trial] = self._study.ask(
                    {name: _distribution(each) for _, name, each in ranges}
                )
            if trial.status and (mirror := self._mirrors[trial]):
                self._tell(mirror, trial)
                self._mirrors[trial] = None

    def propose(self, seed: int) -> Settings:
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=1)
        asked, point = self._study.ask(), Settings()
        for key, name, values in self._ranges(point):
            point[key] = _suggest(asked, name, values)
        self._study.tell(asked, state=TrialState.FAIL)  # if the point trains, `learn` brings it back
        return point

    def _tell(self, mirror: optuna.Trial, trial: Trial) -> None:
        """TPE ranks a pruned trial with no score last, and so steers away from what fails or diverges."""
        if trial.status == "done":
            self._study.tell(mirror, trial.score)
            return
        if trial.status == "pruned":
            mirror.report(trial.score, len(trial.best_so_far))
        self._study.tell(mirror, state=TrialState.PRUNED)

    def _ranges(self, point: Settings) -> Iterator[tuple[str, str, Range]]:
        """Each key with its name for Optuna, where a dependent range is one parameter for each case."""
        for key, dimension in self.space.items():
            name = f"{key}@{point[dimension.by]}" if isinstance(dimension, Cases) else key
            yield key, name, range_of(key, dimension, point)


def importance(space: Space, trials: Sequence[Trial]) -> dict[str, float]:
    """By PED-ANOVA."""
    scored = [trial for trial in trials if math.isfinite(trial.score)]
    if len(scored) < LEAST_TRIALS_FOR_IMPORTANCE or len(space) < 2 or len({t.score for t in scored}) < 2:
        return {}
    study = optuna.create_study(direction="maximize")
    for trial in scored:
        params, kinds = {}, dict[str, BaseDistribution]()
        for key, dimension in space.items():
            if isinstance(dimension, Cases):  # the cases compare by place
                params[key] = range_of(key, dimension, trial.point).place(trial.point[key])
                kinds[key] = FloatDistribution(0, 1)
            else:
                params[key], kinds[key] = _encode(dimension, trial.point[key]), _distribution(dimension)
        study.add_trial(optuna.create_trial(params=params, distributions=kinds, value=trial.score))
    return {key: float(share) for key, share in optuna.importance.get_param_importances(study).items()}


def _distribution(values: Range) -> BaseDistribution:
    if not values.levels:
        return FloatDistribution(0, 1)
    return (
        IntDistribution(0, values.levels - 1)
        if values.is_ordered
        else CategoricalDistribution(range(values.levels))
    )


def _encode(values: Range, value: object) -> float:
    place = values.place(value)
    return int(place * values.levels) if values.levels else place


def _suggest(asked: optuna.Trial, name: str, values: Range) -> object:
    if not values.levels:
        return values.at(asked.suggest_float(name, 0, 1))
    if values.is_ordered:
        level = asked.suggest_int(name, 0, values.levels - 1)
    else:
        level = asked.suggest_categorical(name, range(values.levels))
    return values.at((level + 0.5) / values.levels)
