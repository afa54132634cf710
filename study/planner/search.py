"""One arm's search: its budget, its journal in the run store, and which trials stop early."""

import json
import math
import random
import time
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from study.errors import SettingError
from study.planner.plan import Arm
from study.planner.sampler import Sampler, Trial
from study.planner.spaces import MAX_GRID
from study.protocol import Settings
from study.spec.dotted import flatten, overlaps
from study.spec.schema import SEARCH_SEED, Search
from study.spec.space import Range, as_written, grid, range_of
from study.store.records import Record
from study.support.files import digest
from study.trainables.program import Configuration, Run

DEFAULT_TRIALS = 20
RANDOM_TRIALS = 10  # before TPE has anything to learn from
REPEATS_BEFORE_RANDOM = 10
REPEATS_BEFORE_GIVING_UP = 500


class Tuner:
    def __init__(self, arm: Arm, untuned: Configuration, options: Search) -> None:
        self.arm, self.untuned, self.options = arm, untuned, options
        self.metric, self.sign = untuned.metric.name, 1 if untuned.metric.mode == "max" else -1
        space = repr(sorted((key, as_written(dimension)) for key, dimension in arm.space.items()))
        self.key = digest([untuned.id, space, options.sampler, options.pruner, options.grace, options.seed])
        whole = len(self._grid or []) if options.sampler == "grid" else DEFAULT_TRIALS
        self.budget = options.trials or whole
        self.journal: dict[str, Record] = {}
        self.running: dict[str, tuple[Settings, float, Trial]] = {}
        self._sampler = Sampler(arm.space, options.seed)
        self._retries: deque[Settings] = deque()
        self._untold: list[Record] = []
        self._exhausted = False

    def resume(self, journal: Mapping[str, Record]) -> None:
        """Take in stored trials. Failed ones are tried again."""
        self._retries.extend(self._restored(r.point) for r in journal.values() if r.status == "failed")
        self.merge(journal)

    def merge(self, journal: Mapping[str, Record]) -> None:
        for record in sorted(journal.values(), key=lambda record: record.finished):
            if record.status != "failed" and not self._knows(record.run_id):
                record.point = self._restored(record.point)
                self.journal[record.run_id] = record
                self._untold.append(record)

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
        while self._untold:
            record = self._untold.pop(0)
            self._teach(self._sampler.adopt(record.point), record)
        for point, trial in self._candidates():
            if run := self._new_run(point):
                self.running[run.id] = (point, time.time(), trial or self._sampler.adopt(point))
                return run
            if trial:
                self._sampler.withdraw(trial)
        self._exhausted = True
        return None

    def notice_exhaustion(self) -> None:
        """So that a finished search over a small space is known to be finished without asking."""
        if self.missing and self.journal and self._grid:
            self._exhausted = not any(map(self._new_run, self._grid))

    def tell(self, record: Record) -> None:
        record.point, record.asked, trial = self.running.pop(record.run_id)
        record.finished = time.time()
        self.journal[record.run_id] = record
        self._teach(trial, record)

    def importance(self) -> dict[str, float]:
        scored = [(record.point, self.sign * self.value(record)) for record in self.trials]
        return self._sampler.importance([pair for pair in scored if not math.isnan(pair[1])])

    def _teach(self, trial: Trial, record: Record) -> None:
        self._sampler.tell(trial, self.sign * self.value(record), len(record.epochs), record.status == "done")

    def _knows(self, run_id: str) -> bool:
        return run_id in self.journal or run_id in self.running

    def _candidates(self) -> Iterator[tuple[Settings, Trial | None]]:
        if self._own_point is not None:
            yield self._own_point, None
        while self._retries:
            yield self._retries.popleft(), None
        if self.options.sampler == "tpe" and len(self.journal) >= RANDOM_TRIALS:
            yield from (self._sampler.propose(learned=True) for _ in range(REPEATS_BEFORE_RANDOM))
        if self.options.sampler != "grid":
            # A resumed search replays its first draws, which are all in the journal.
            patience = len(self.journal) + (REPEATS_BEFORE_RANDOM if self._grid else REPEATS_BEFORE_GIVING_UP)
            yield from (self._sampler.propose(learned=False) for _ in range(patience))
        yield from ((point, None) for point in self._unvisited)

    def _new_run(self, point: Settings) -> Run | None:
        try:
            configuration = self.arm.configure(point)
        except SettingError:  # values that are each allowed, but not together
            return None
        label = f"{self.arm.label}, trial {len(self.journal) + len(self.running)}"
        run = Run(configuration, SEARCH_SEED, label, self.arm.timeout, search=self.key)
        if self._knows(run.id):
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

    def _restored(self, stored: Settings) -> Settings:
        """The journal is JSON, in which a choice such as {0: 1.5} has text for keys."""
        point = dict(stored)
        for key, dimension in self.arm.space.items():
            if isinstance(stored[key], dict | list):
                choices = range_of(key, dimension, point).values
                point[key] = next(each for each in choices if json.loads(json.dumps(each)) == stored[key])
        return point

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
        """The spec's own settings, as far as they lie in the space."""
        own, point = self.untuned.settings, Settings()
        for key, dimension in self.arm.space.items():
            point[key] = _nearest(key, range_of(key, dimension, point), own)
        return point if any(overlaps(key, known) for key in point for known in own) else None


def _nearest(key: str, values: Range, own: Settings) -> Any:
    if values.kind == "choice":
        return next(
            (each for each in values if flatten({key: each}).items() <= own.items()), values.values[0]
        )
    if own.get(key) in values:
        return own[key]
    is_number = isinstance(own.get(key), int | float)
    return min(values.values, key=lambda end: abs(end - own[key])) if is_number else values.values[0]
