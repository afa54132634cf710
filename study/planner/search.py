"""One arm's search: its budget, its journal in the run store, and which trials stop early."""

import json
import math
import random
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from study.errors import SettingError
from study.planner.plan import Arm
from study.planner.results import Results
from study.planner.sampler import Sampler, Trial
from study.planner.spaces import MAX_GRID
from study.protocol import Settings
from study.spec.dotted import flatten, overlaps
from study.spec.schema import SEARCH_SEED, Search
from study.spec.space import Range, as_written, grid, range_of
from study.store.records import Curve, JournalEntry, Record, curve_of
from study.support.files import digest
from study.trainables.runs import Configuration, Run

DEFAULT_TRIALS = 20
RANDOM_TRIALS = 10  # before TPE has anything to learn from
REPEATS_BEFORE_RANDOM = 10
REPEATS_BEFORE_GIVING_UP = 500


@dataclass(frozen=True)
class SettledTrial:
    point: Settings
    asked: float
    finished: float
    record: Record
    curve: Curve


@dataclass(frozen=True)
class RunningTrial:
    point: Settings
    asked: float
    proposal: Trial
    thresholds: Mapping[int, float]  # by epoch: the best score so far that it needs in order to go on


class ArmSearch:
    def __init__(self, arm: Arm, untuned: Configuration, options: Search, results: Results) -> None:
        self.arm, self.untuned, self.options, self.results = arm, untuned, options, results
        self.metric, self.sign = untuned.metric.name, 1 if untuned.metric.mode == "max" else -1
        space = repr(sorted((key, as_written(dimension)) for key, dimension in arm.space.items()))
        self.key = digest([untuned.id, space, options.sampler, options.pruner, options.grace, options.seed])
        whole = len(self._grid or []) if options.sampler == "grid" else DEFAULT_TRIALS
        self.budget = options.trials or whole
        self.journal: dict[str, SettledTrial] = {}  # by run
        self.running: dict[str, RunningTrial] = {}
        self._sampler = Sampler(arm.space, options.seed)
        self._seen: set[str] = set()  # the records of the stored journal, valid or not
        self._retries: deque[Settings] = deque()
        self._untold: deque[SettledTrial] = deque()
        self._exhausted = False

    def resume(self) -> None:
        """Take in the stored trials. Failed ones are tried again."""
        self._retries.extend(self.refresh())
        if self.missing and self.journal and self._grid:  # so that a used-up space needs no asking
            self._exhausted = not any(map(self._new_run, self._grid))

    def refresh(self) -> list[Settings]:
        """Take in what is new in the journal, as from another study. Returns the points that failed."""
        entries = sorted(self.results.journal(self.key, self._seen), key=lambda entry: entry.finished)
        self._seen.update(entry.record for entry in entries)
        points = {entry.record: self._restored(entry.point) for entry in entries}
        runs = {record: run for record, point in points.items() if (run := self._new_run(point))}
        records, failed = self.results.recall(runs), []
        for entry in entries:
            record, point = records.get(entry.record), points[entry.record]
            if record and record.status == "failed":
                failed.append(point)
            elif record and not self._knows(record.run):
                self._untold.append(self._settle(point, entry.asked, entry.finished, record))
        return failed

    @property
    def missing(self) -> int:
        """Trials not yet started."""
        return 0 if self._exhausted else max(0, self.budget - len(self.journal) - len(self.running))

    @property
    def settled(self) -> int:
        return min(len(self.journal), self.budget)

    @property
    def planned(self) -> int:
        return self.settled + len(self.running) + self.missing

    @property
    def is_over(self) -> bool:
        return not self.missing and not self.running

    @property
    def trials(self) -> list[SettledTrial]:
        """The first to finish within the budget, in the order in which they were asked for."""
        own = self._own_point
        first = sorted(self.journal.values(), key=lambda trial: (trial.point != own, trial.finished))
        return sorted(first[: self.budget], key=lambda trial: (trial.point != own, trial.asked))

    @property
    def winner(self) -> SettledTrial | None:
        complete = [trial for trial in self.trials if trial.record.status == "done"]
        return max(complete, key=self._score, default=None)

    def ask(self) -> Run | None:
        """A configuration that this search has not tried, or None once the space is used up."""
        while self._untold:
            trial = self._untold.popleft()
            self._teach(self._sampler.adopt(trial.point), trial)
        for point, proposal in self._candidates():
            if run := self._new_run(point):
                proposal = proposal or self._sampler.adopt(point)
                self.running[run.id] = RunningTrial(point, time.time(), proposal, self._thresholds())
                return run
            if proposal:
                self._sampler.withdraw(proposal)
        self._exhausted = True
        return None

    def should_stop(self, run: Run, curve: Curve) -> bool:
        threshold = self.running[run.id].thresholds.get(len(curve))
        return threshold is not None and max(self.sign * value for _, value in curve) < threshold

    def tell(self, record: Record) -> None:
        running = self.running.pop(record.run)
        trial = self._settle(running.point, running.asked, time.time(), record)
        self._seen.add(record.id)
        entry = JournalEntry(record=record.id, point=trial.point, asked=trial.asked, finished=trial.finished)
        self.results.add_to_journal(self.key, entry)
        self._teach(running.proposal, trial)

    def importance(self) -> dict[str, float]:
        scored = [(trial.point, self._score(trial)) for trial in self.trials]
        return self._sampler.importance([pair for pair in scored if not math.isnan(pair[1])])

    def _settle(self, point: Settings, asked: float, finished: float, record: Record) -> SettledTrial:
        self.journal[record.run] = SettledTrial(
            point, asked, finished, record, curve_of(record.epochs, self.metric)
        )
        return self.journal[record.run]

    def _score(self, trial: SettledTrial) -> float:
        """Higher is better."""
        return self.sign * trial.record.scores.get("dev", {}).get(self.metric, math.nan)

    def _teach(self, proposal: Trial, trial: SettledTrial) -> None:
        self._sampler.tell(proposal, self._score(trial), len(trial.curve), trial.record.status == "done")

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
        run = Run(configuration, SEARCH_SEED, self.arm.label, label, self.arm.timeout, search=self.key)
        return None if self._knows(run.id) else run

    def _thresholds(self) -> dict[int, float]:
        if self.options.pruner == "none":
            return {}
        is_asha, thresholds = self.options.pruner == "asha", {}
        counted = ("done", "pruned") if is_asha else ("done",)
        peers = [trial for trial in self.journal.values() if trial.record.status in counted]
        curves = [np.maximum.accumulate([self.sign * value for _, value in peer.curve]) for peer in peers]
        epoch = self.options.grace
        while epoch < max(map(len, curves), default=0):
            reached = [curve[epoch - 1] for curve in curves if len(curve) >= epoch]
            if len(reached) >= 3:
                thresholds[epoch] = float(np.quantile(reached, 2 / 3 if is_asha else 1 / 2))
            epoch = epoch * 3 if is_asha else epoch + 1
        return thresholds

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
