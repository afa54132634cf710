"""Decides from a plan and its results so far what should train next."""

import random
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from study.planner.plan import Arm, Plan
from study.planner.queue import RunQueue
from study.planner.results import Results
from study.store.records import Curve, Record
from study.trainables.runs import Configuration, Run

if TYPE_CHECKING:
    from study.planner.search import ArmSearch

REFRESH_SECONDS = 2  # between looks at the trials that other studies add to a journal


class Planner:
    """Whoever takes a run from `next` owes one `tell` for it. Resuming is making a new planner."""

    def __init__(self, plan: Plan, results: Results) -> None:
        self.plan, self.results = plan, results
        self.wanted: dict[str, Run] = {}  # every run but trials, by id
        self.records: dict[str, Record] = {}  # those of them that are settled
        self.finals: dict[Arm, list[Run]] = {}  # an arm has none until its search is over
        self.searches: dict[Arm, ArmSearch] = self._make_searches()  # arms may share one
        self._open = {search.key: search for search in self.searches.values()}
        self._ready, self._ready_trials = RunQueue(), deque[Run]()
        self._waiting: dict[str, list[Run]] = defaultdict(list)  # by the id of their first stage
        self._refreshed: dict[str, float] = defaultdict(time.monotonic)
        self._references = {run.id: run for runs in plan.references.values() for run in runs.values()}
        untuned = [arm for arm in plan.arms if arm not in self.searches]
        self._want(
            [
                *self._references.values(),
                *(run for arm in untuned for run in self._finals(arm, plan.untuned[arm])),
            ]
        )
        for search in self.distinct_searches:
            self._conclude_if_over(search)

    @property
    def distinct_searches(self) -> list["ArmSearch"]:
        return list(dict.fromkeys(self.searches.values()))

    @property
    def is_over(self) -> bool:
        return len(self.records) == len(self.wanted) and not self._open

    @property
    def ready(self) -> int:
        """How many final runs could start now."""
        return len(self._ready)

    @property
    def total(self) -> int:
        """Runs and trials, as far as can be told now. Reference rows are not counted."""
        trials = sum(search.planned for search in self.distinct_searches)
        unplanned = (len(self.plan.untuned) - len(self.finals)) * len(self.plan.spec.seeds)
        return len(self.wanted) - len(self._references) + trials + unplanned

    @property
    def settled(self) -> int:
        """Of `total`."""
        references = sum(run_id in self.records for run_id in self._references)
        return len(self.records) - references + sum(search.settled for search in self.distinct_searches)

    def next(self, trials: bool = True) -> Run | None:
        """Nothing, while all that is left waits for a result.

        A search with no trial running goes first, because its final runs wait for it. Any other search goes
        last: the longer it waits, the more results its next trial can learn from.
        """
        while trials and not self._ready_trials:
            asking = [search for search in self._open.values() if search.missing]
            search = min(asking, key=lambda search: (len(search.running), -search.missing), default=None)
            if search is None or (search.running and self._ready):
                break
            self._ask(search)
        if trials and self._ready_trials:
            return self._ready_trials.popleft()
        return self._ready.take() if self._ready else None

    def more_seeds(self, run: Run, most: int) -> list[Run]:
        """Runs that can train side by side with this one."""
        return [] if run.search else self._ready.take_seeds(run.configuration.id, most)

    def should_stop(self, run: Run, curve: Curve) -> bool:
        """Asked after each of a trial's dev scores."""
        return self._open[run.search].should_stop(run, curve)

    def tell(self, run: Run, record: Record) -> None:
        if run.search:
            search = self._open[run.search]
            search.tell(record)
            self._conclude_if_over(search)
            return
        self.records[run.id] = record
        self._ready.note_duration(run, record.seconds)
        self._release(self._waiting.pop(run.id, []))

    def _ask(self, search: "ArmSearch") -> None:
        if time.monotonic() - self._refreshed[search.key] > REFRESH_SECONDS:
            self._refreshed[search.key] = time.monotonic()
            search.refresh()
        run = search.ask() if search.missing else None
        if run is None:
            self._conclude_if_over(search)
            return
        self._want([run.first_stage] if run.first_stage else [])
        if stored := self.results.find([run]):
            self.tell(run, stored[run.id])
        else:
            self._release([run])

    def _conclude_if_over(self, search: "ArmSearch") -> None:
        """Plan the winner's runs on fresh seeds, for every arm that the search serves."""
        if not search.is_over:
            return
        search.refresh()
        del self._open[search.key]
        winner = search.winner
        for arm in (arm for arm, its in self.searches.items() if its is search):
            if winner is None:
                self.finals[arm] = []
            else:
                tuned = {key: value for key, value in winner.point.items() if key in arm.space}
                self._want(self._finals(arm, arm.configure(tuned)))

    def _finals(self, arm: Arm, configuration: Configuration) -> list[Run]:
        self.finals[arm] = [arm.run(configuration, seed) for seed in self.plan.spec.seeds]
        return self.finals[arm]

    def _want(self, runs: Iterable[Run]) -> None:
        new = {stage.id: stage for run in runs for stage in run.with_stages() if stage.id not in self.wanted}
        self.wanted |= new
        self.records |= self.results.find(list(new.values()))
        missing = [run for run in new.values() if run.id not in self.records]
        # In a fixed order, one bad corner of a sweep could stop the study early on every try.
        turns = {run.configuration.id: random.random() for run in missing}
        self._release(sorted(missing, key=lambda run: turns[run.configuration.id]))

    def _release(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if run.first_stage and run.first_stage.id not in self.records:
                self._waiting[run.first_stage.id].append(run)
            elif run.search:
                self._ready_trials.append(run)
            else:
                self._ready.add(run)

    def _make_searches(self) -> dict[Arm, "ArmSearch"]:
        options = self.plan.spec.search
        if options is None:
            return {}
        from study.planner.search import ArmSearch  # Optuna takes a while to import

        by_key: dict[str, ArmSearch] = {}
        searches = {}
        for arm in self.plan.arms:
            tuned = self.plan.groups[arm.group][0] if options.shared else arm
            if tuned.space and arm.space:
                search = ArmSearch(tuned, self.plan.untuned[tuned], options, self.results)
                searches[arm] = by_key.setdefault(search.key, search)
        for search in by_key.values():
            search.resume()
        return searches
