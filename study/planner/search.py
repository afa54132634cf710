"""One of an arm's independent searches: its trials, and its journal in the run store."""

import json
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from study.errors import SettingError
from study.planner import pruning
from study.planner.budget import trial_seeds
from study.planner.plan import Arm
from study.planner.results import Results
from study.planner.samplers import Sampler
from study.planner.trial import Trial
from study.protocol import Settings
from study.spec.search import Search
from study.spec.space import range_of
from study.store.records import Curve, JournalEntry, Record, curve_of
from study.support.files import digest
from study.trainables.runs import Configuration, Run

LEAST_PARALLEL, WAVES = 3, 4  # a sampler that learns sees results at least so many times


@dataclass
class Clock:
    """The seconds that a study has searched for, in this and earlier invocations."""

    elapsed: float = 0
    _last_read: float | None = None

    def advance(self) -> float:
        now = time.monotonic()
        self.elapsed += now - (self._last_read or now)
        self._last_read = now
        return self.elapsed


class ArmSearch:
    sampler: Sampler  # it may look at this search's siblings, so it is made after them

    def __init__(
        self,
        arm: Arm,
        untuned: Configuration,
        options: Search,
        repeat: int,
        budget: int,
        starts: list[Settings],
        results: Results,
        clock: Clock,
    ) -> None:
        self.arm, self.untuned, self.options, self.repeat = arm, untuned, options, repeat
        self.budget, self.starts, self.results, self.clock = budget, starts, results, clock
        space = repr(sorted((key, dimension.as_written()) for key, dimension in arm.space.items()))
        method = options.model_dump(include={"sampler", "pruner", "grace", "seed", "where", "trial_seeds"})
        self.key = digest([untuned.id, space, method, repeat, repr(starts)])
        self.known: dict[str, Trial] = {}  # all trials by id, in the order in which they became known
        self.running: list[Trial] = []
        self._trial_of: dict[str, Trial] = {}  # by each run that is under way
        self._points: set[str] = set()  # those tried or refused, to spare configuring them again
        self._seen: set[str] = set()  # the records of the stored journal, valid or not
        self._retries: deque[Settings] = deque()
        self._is_exhausted = False

    def resume(self) -> None:
        """Take in the stored trials. Failed ones are tried again."""
        self._retries.extend(self.refresh())
        if self.missing and self.arm.grid and len(self.arm.grid) <= self.budget:
            self._adopt_stored(self.arm.grid)
        if self.missing and self.known and self.arm.grid:  # so that a used-up space needs no asking
            self._is_exhausted = not any(map(self._new_trial, self.arm.grid))

    def refresh(self) -> list[Settings]:
        """Take in what is new in the journal, as from another study. Returns the points to try again."""
        entries = sorted(self.results.journal(self.key, self._seen), key=lambda entry: entry.finished)
        self._seen.update(entry.record for entry in entries)
        self.clock.elapsed = max([self.clock.elapsed, *(entry.elapsed for entry in entries)])
        points = {repr(entry.point): entry.point for entry in entries}
        trials = [trial for point in points.values() if (trial := self._new_trial(self._restored(point)))]
        owners = {run.id: (run, trial) for trial in trials for run in trial.runs}
        entries = [entry for entry in entries if entry.run in owners]
        records = self.results.recall({entry.record: owners[entry.run][0] for entry in entries})
        for entry in entries:
            record, trial = records.get(entry.record), owners[entry.run][1]
            if record and record.status != "failed" and trial.status is None and trial.id not in self.known:
                trial.asked, trial.finished = entry.asked, entry.finished
                trial.add(record)
                if trial.status:
                    self._admit(trial)
        valid = {owners[record.run][1] for record in records.values()}
        return [trial.point for trial in trials if trial in valid and trial.status is None]

    @property
    def missing(self) -> int:
        """Trials not yet started."""
        most = min(self.budget, len(self.arm.grid)) if self.arm.grid else self.budget
        return 0 if self._is_exhausted else max(0, most - len(self.known))

    @property
    def can_start_trial(self) -> bool:
        learns = self.options.sampler in ("joint", "tpe")
        usual = max(LEAST_PARALLEL, math.ceil(self.budget / WAVES)) if learns else math.inf
        return self.missing > 0 and len(self.running) < (self.options.parallel or usual)

    @property
    def settled(self) -> int:
        """Runs of trials."""
        return min(len(self.known) - len(self.running), self.budget) * self.options.trial_seeds

    @property
    def planned(self) -> int:
        """Runs of trials."""
        return self.settled + (len(self.running) + self.missing) * self.options.trial_seeds

    @property
    def is_over(self) -> bool:
        return not self.missing and not self.running

    @property
    def trials(self) -> list[Trial]:
        """The starts and the first others to finish within the budget, in the order of asking."""
        ended = [trial for trial in self.known.values() if trial.status]
        first = sorted(ended, key=lambda trial: (trial.point not in self.starts, trial.finished))
        return sorted(first[: self.budget], key=lambda trial: (trial.point not in self.starts, trial.asked))

    @property
    def winner(self) -> Trial | None:
        complete = [trial for trial in self.trials if trial.status == "done"]
        return max(complete, key=lambda trial: trial.score, default=None)

    def ask(self) -> list[Run]:
        """The runs of a configuration that this search has not tried, or none once the space is used up."""
        self.clock.advance()
        for point in self._candidates():
            if trial := self._new_trial(point):
                return self._begin(trial)
        self._is_exhausted = True
        return []

    def should_stop(self, run: Run, curve: Curve) -> bool:
        if self.options.trial_seeds > 1:
            return False
        trial = self._trial_of[run.id]
        trial.note_curve(curve)
        peers = [
            pruning.Peer(each.best_so_far, each.status == "done")
            for each in self.known.values()
            if each is not trial
        ]
        return pruning.should_stop(self.options.pruner, self.options.grace, trial.best_so_far, peers)

    def tell(self, record: Record) -> None:
        trial = self._trial_of.pop(record.run)
        trial.add(record)
        if trial.status is None:
            return
        self.running.remove(trial)
        trial.finished = time.time()
        for each in trial.records.values():
            self._seen.add(each.id)
            entry = JournalEntry(
                record=each.id,
                point=trial.point,
                asked=trial.asked,
                finished=trial.finished,
                elapsed=self.clock.advance(),
            )
            self.results.add_to_journal(self.key, entry)

    def stored_results(self, runs: list[Run]) -> dict[str, Record]:
        """For a trial just asked for. What another search stopped early serves if this one would stop it too."""
        whole = self.results.find(runs)
        for record in [] if whole else self.results.stopped(runs[0]):
            curve = curve_of(record.epochs, self.untuned.metric.name)
            if any(self.should_stop(runs[0], curve[:epochs]) for epochs in range(1, len(curve) + 1)):
                return {record.run: record}
        return whole

    def _adopt_stored(self, points: list[Settings]) -> None:
        """For a space that the budget covers: what is stored counts at once, also in a dry run."""
        trials = {trial.id: trial for point in points if (trial := self._new_trial(point))}
        stored = self.results.find([run for trial in trials.values() for run in trial.runs])
        for trial in trials.values():
            if all(run.id in stored for run in trial.runs):
                for run in self._begin(trial):
                    self.tell(stored[run.id])

    def _begin(self, trial: Trial) -> list[Run]:
        self._admit(trial)
        self.running.append(trial)
        self._trial_of |= dict.fromkeys((run.id for run in trial.runs), trial)
        return trial.runs

    def _admit(self, trial: Trial) -> None:
        self.known[trial.id] = trial
        self._points.add(repr(trial.point))

    def _candidates(self) -> Iterator[Settings]:
        yield from self.starts
        while self._retries:
            yield self._retries.popleft()
        yield from self.sampler.candidates()

    def _new_trial(self, point: Settings) -> Trial | None:
        if repr(point) in self._points or not self.arm.allows(point):
            return None
        try:
            folds = self.arm.configure(point).by_fold
        except SettingError:  # values that are each allowed, but not together
            self._points.add(repr(point))
            return None
        configuration = folds[
            self.repeat % len(folds)
        ]  # a trial trains on one fold, and each search on its own
        search = f"search {self.repeat}, " if self.repeat else ""
        label = f"{self.arm.label}, {search}trial {len(self.known)}"
        runs = [
            Run(configuration, seed, self.arm.label, label, self.arm.timeout, search=self.key)
            for seed in trial_seeds(self.repeat, self.options.trial_seeds)
        ]
        return None if runs[0].id in self.known else Trial(point, runs, time.time())

    def _restored(self, stored: Settings) -> Settings:
        """The journal is JSON, in which a choice such as {0: 1.5} has text for keys."""
        point = {key: stored[key] for key in self.arm.space}
        for key, dimension in self.arm.space.items():
            if isinstance(stored[key], dict | list):
                choices = range_of(key, dimension, point).landmarks
                point[key] = next(each for each in choices if json.loads(json.dumps(each)) == stored[key])
        return point
