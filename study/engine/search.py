"""One arm's search: Optuna's ask and tell over a journal in the run store."""

import itertools
import math
import random
import time
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from study.errors import SettingError
from study.files import digest
from study.protocol import Settings
from study.spec.plan import Arm
from study.spec.runs import Configuration, Run
from study.spec.schema import SEARCH_SEED, Search
from study.spec.searched import MAX_GRID
from study.spec.space import Cases, Range, as_written, grid, range_of
from study.store.records import Record

optuna.logging.set_verbosity(optuna.logging.ERROR)
DEFAULT_TRIALS = 20
REPEATS_BEFORE_RANDOM = 10
REPEATS_BEFORE_GIVING_UP = 500


class Tuner:
    def __init__(self, arm: Arm, untuned: Configuration, options: Search) -> None:
        self.arm, self.untuned, self.options = arm, untuned, options
        self.metric, self.sign = untuned.metric.name, 1 if untuned.metric.mode == "max" else -1
        space = {key: as_written(dimension) for key, dimension in arm.space.items()}
        self.key = digest(
            [
                untuned.id,
                repr(sorted(space.items())),
                options.sampler,
                options.pruner,
                options.grace,
                options.seed,
            ]
        )
        whole = len(self._grid or []) if options.sampler == "grid" else DEFAULT_TRIALS
        self.budget = options.trials or whole
        self.journal: dict[str, Record] = {}
        self.running: dict[str, tuple[Settings, float, optuna.Trial]] = {}
        self._retries: deque[Settings] = deque()
        self._untold: list[Record] = []
        self._exhausted = False
        self._asks = itertools.count()

    def resume(self, journal: Mapping[str, Record]) -> None:
        """Take in stored trials. Failed ones are tried again."""
        self._retries.extend(record.point for record in journal.values() if record.status == "failed")
        self.merge({run_id: record for run_id, record in journal.items() if record.status != "failed"})

    def merge(self, journal: Mapping[str, Record]) -> None:
        new = {
            run_id: r
            for run_id, r in journal.items()
            if run_id not in self.journal and run_id not in self.running
        }
        self.journal |= new
        self._untold += sorted(new.values(), key=lambda record: record.finished)

    @property
    def missing(self) -> int:
        """Trials not yet started."""
        return 0 if self._exhausted else max(0, self.budget - len(self.journal) - len(self.running))

    @property
    def is_over(self) -> bool:
        return not self.missing and not self.running

    @property
    def trials(self) -> list[Record]:
        """The first to finish within the budget, in the order in which they were asked for."""
        own = self._own_point
        first = sorted(self.journal.values(), key=lambda record: (record.point != own, record.finished))
        return sorted(first[: self.budget], key=lambda record: (record.point != own, record.asked))

    @property
    def winner(self) -> Record | None:
        complete = [record for record in self.trials if record.status == "done"]
        return max(complete, key=lambda record: self.sign * self.value(record), default=None)

    def value(self, record: Record) -> float:
        if record.status not in ("done", "pruned") or not record.best_epoch:
            return math.nan
        return record.epochs[record.best_epoch - 1][f"dev_{self.metric}"]

    def ask(self) -> Run | None:
        """A configuration that has not trained, or None once the space is used up."""
        for point, trial in self._candidates():
            if run := self._new_run(point):
                self.running[run.id] = (point, time.time(), trial or self._enqueued(point))
                return run
            if trial:
                self._study.tell(trial, state=TrialState.FAIL)
        self._exhausted = True
        return None

    def notice_exhaustion(self) -> None:
        """So that a finished search over a small space is known to be finished without asking."""
        if (
            self.missing
            and self.journal
            and self._grid is not None
            and not any(map(self._new_run, self._grid))
        ):
            self._exhausted = True

    def tell(self, record: Record) -> None:
        record.point, record.asked, trial = self.running.pop(record.run_id)
        record.finished = time.time()
        self.journal[record.run_id] = record
        state, value, steps = self._outcome(record)
        for step, reached in steps.items():
            trial.report(reached, step)
        self._study.tell(trial, value, state)

    def importance(self) -> dict[str, float]:
        """PED-ANOVA over each setting's place in its range, so that dependent ranges compare."""
        scored = [record for record in self.trials if not math.isnan(self.value(record))]
        if len(scored) < 8 or len(self.arm.space) < 2 or len(set(map(self.value, scored))) < 2:
            return {}
        study = optuna.create_study(direction="maximize")
        for record in scored:
            places = {key: _place(values, record.point[key]) for key, _, values in self._ranges(record.point)}
            params, kinds = {k: v[0] for k, v in places.items()}, {k: v[1] for k, v in places.items()}
            study.add_trial(
                optuna.create_trial(params=params, distributions=kinds, value=self.sign * self.value(record))
            )
        return {key: float(share) for key, share in optuna.importance.get_param_importances(study).items()}

    def _candidates(self) -> Iterator[tuple[Settings, optuna.Trial | None]]:
        for record in self._untold:
            state, value, steps = self._outcome(record)
            params, kinds = self._encode(record.point)
            self._study.add_trial(
                optuna.create_trial(
                    state=state, value=value, params=params, distributions=kinds, intermediate_values=steps
                )
            )
        self._untold.clear()
        if self._own_point is not None:
            yield self._own_point, None
        while self._retries:
            yield self._retries.popleft(), None
        if self.options.sampler != "grid":
            # A resumed search replays its first draws, which are all in the journal.
            patience = REPEATS_BEFORE_RANDOM + len(self.journal) * (self.options.sampler == "random")
            yield from (self._sample(self.options.sampler) for _ in range(patience))
        if self._grid is None:
            yield from (self._sample("random") for _ in range(REPEATS_BEFORE_GIVING_UP + len(self.journal)))
        yield from ((point, None) for point in self._unvisited)

    def _sample(self, sampler: str) -> tuple[Settings, optuna.Trial]:
        # The nth draw has the same seed for every variant, so that none is luckier than another.
        seed = int(digest([self.options.seed, next(self._asks)]), 16) % 2**32
        samplers = optuna.samplers
        self._study.sampler = (
            samplers.TPESampler(seed=seed) if sampler == "tpe" else samplers.RandomSampler(seed)
        )
        trial, point = self._study.ask(), Settings()
        for key, name, values in self._ranges(point):
            point[key] = _suggest(trial, name, values)
        return point, trial

    def _enqueued(self, point: Settings) -> optuna.Trial:
        params, kinds = self._encode(point)
        self._study.enqueue_trial(params)
        return self._study.ask(kinds)

    def _new_run(self, point: Settings) -> Run | None:
        try:
            configuration = self.arm.configure(point)
        except SettingError:  # values that are each allowed, but not together
            return None
        label = f"{self.arm.label}, trial {len(self.journal) + len(self.running)}"
        run = Run(configuration, SEARCH_SEED, label, self.arm.timeout, search=self.key)
        if run.id in self.journal or run.id in self.running:
            return None
        return Run(configuration, SEARCH_SEED, label, self.arm.timeout, search=self.key, bars=self._bars())

    def _bars(self) -> dict[int, float]:
        """The pruning rule, as numbers that travel with a trial: it can then stop itself, wherever it trains."""
        if self.options.pruner == "none":
            return {}
        is_asha, bars = self.options.pruner == "asha", {}
        peers = [r for r in self.journal.values() if r.status == "done" or (is_asha and r.status == "pruned")]
        curves = [
            np.maximum.accumulate([self.sign * e[f"dev_{self.metric}"] for e in r.epochs]) for r in peers
        ]
        epoch = self.options.grace
        while epoch < max(map(len, curves), default=0):
            reached = [curve[epoch - 1] for curve in curves if len(curve) >= epoch]
            if len(reached) >= 3:
                bars[epoch] = self.sign * float(np.quantile(reached, 2 / 3 if is_asha else 1 / 2))
            epoch = epoch * 3 if is_asha else epoch + 1
        return bars

    def _outcome(self, record: Record) -> tuple[TrialState, float | None, dict[int, float]]:
        """TPE ranks a pruned trial with no score last, and so steers away from what fails or diverges."""
        value = self.sign * self.value(record)
        if record.status == "done":
            return TrialState.COMPLETE, value, {}
        return TrialState.PRUNED, None, {} if math.isnan(value) else {len(record.epochs): value}

    def _ranges(self, point: Settings) -> Iterator[tuple[str, str, Range]]:
        """Each key with its name for Optuna, where a dependent range is one parameter for each case."""
        for key, dimension in self.arm.space.items():
            name = f"{key}@{point[dimension.by]}" if isinstance(dimension, Cases) else key
            yield key, name, range_of(key, dimension, point)

    def _encode(self, point: Settings) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        ranges = list(self._ranges(point))
        params = {
            name: r.values.index(point[key]) if r.kind == "choice" else point[key] for key, name, r in ranges
        }
        return params, {name: _distribution(values) for _, name, values in ranges}

    @cached_property
    def _study(self) -> optuna.Study:
        return optuna.create_study(direction="maximize")

    @cached_property
    def _grid(self) -> list[Settings] | None:
        return grid(self.arm.space, MAX_GRID)

    @cached_property
    def _unvisited(self) -> Iterator[Settings]:
        """Shuffled, so that a budget below the grid's size favours no corner."""
        points = self._grid or []
        return iter(random.Random(self.options.seed).sample(points, len(points)))

    @cached_property
    def _own_point(self) -> Settings | None:
        """The spec's own settings. One that lies outside its range gives way to the nearest value inside."""
        point: Settings = {}
        for key, _, values in self._ranges(point):
            if key not in self.untuned.settings:
                point[key] = values.values[0]
            elif (own := self.untuned.settings[key]) in values:
                point[key] = values.values[values.values.index(own)] if values.kind == "choice" else own
            elif values.kind != "choice" and isinstance(own, int | float):
                point[key] = min(values.values, key=lambda end: abs(end - own))
            else:
                point[key] = values.values[0]
        return point if any(self.untuned.settings.get(key, math.nan) == point[key] for key in point) else None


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
        return values.values.index(value), _distribution(values)
    low, high, value = np.log([*values.values, value]) if values.kind == "log" else (*values.values, value)
    return float((value - low) / (high - low)), FloatDistribution(0, 1)
