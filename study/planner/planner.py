"""Decides from a plan and its results so far what should train next."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from study.planner.finals import Finals
from study.planner.plan import Arm, Plan
from study.planner.queue import RunQueue
from study.planner.results import Results
from study.store.records import Curve, Record
from study.trainables.runs import Run

if TYPE_CHECKING:
    from study.planner.search import ArmSearch
    from study.planner.seeds import SeedAdder
    from study.planner.tuning import Tuning


class Planner:
    """Whoever takes a run from `next` owes one `tell` for it. Resuming is making a new planner."""

    def __init__(self, plan: Plan, results: Results) -> None:
        self.plan, self.results = plan, results
        self.wanted: dict[str, Run] = {}  # every run but trials, by id
        self.records: dict[str, Record] = {}  # those of them that are settled
        self.tuning = self._make_tuning()
        self.finals = Finals(plan, self.tuning)
        self._adders = self._make_adders()
        self._open = dict(self.tuning.by_key) if self.tuning else {}
        self._ready, self._ready_trials = RunQueue(), deque[Run]()
        self._waiting: dict[str, list[Run]] = defaultdict(list)  # by the id of their first stage
        self._references = {run.id: run for runs in plan.references.values() for run in runs.values()}
        self._want(self._references.values())
        self._conclude_searches()

    @property
    def searches(self) -> list[ArmSearch]:
        return list(self.tuning.by_key.values()) if self.tuning else []

    @property
    def looks(self) -> dict[str, list[int]]:
        """For each group that adds seeds, the numbers of seeds after which it tests."""
        return {group: list(adder.looks.counts) for adder in self._adders for group in adder.groups}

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
        trials = sum(search.planned for search in self.searches)
        return len(self.wanted) - len(self._references) + trials + self.finals.unplanned

    @property
    def settled(self) -> int:
        """Of `total`."""
        references = sum(run_id in self.records for run_id in self._references)
        return len(self.records) - references + sum(search.settled for search in self.searches)

    def next(self, trials: bool = True) -> Run | None:
        """Nothing, while all that is left waits for a result.

        A search with no trial running goes first, because its final runs wait for it. Any other search goes
        last: the longer it waits, the more results its next trial can learn from.
        """
        while trials and self.tuning and self._open and not self._ready_trials:
            search = self.tuning.next_search()
            if search is None or (search.running and self._ready):
                break
            self._start_trial(search, self.tuning.ask(search))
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
            assert self.tuning
            search = self._open[run.search]
            search.tell(record)
            if self.tuning.keep_to_time_limit() or search.is_over:
                self._conclude_searches()
            return
        self.records[run.id] = record
        self._ready.note_duration(run, record.seconds)
        self._release(self._waiting.pop(run.id, []))
        self._add_seeds()

    def own_searches(self, arm: Arm) -> list[ArmSearch]:
        """A shared search belongs to its group's baseline alone."""
        return self.tuning.of.get(arm, []) if self.tuning else []

    def records_of(self, runs: Iterable[Run]) -> dict[int, Record]:
        """By seed, for those of an arm's runs that are settled."""
        return {run.seed: self.records[run.id] for run in runs if run.id in self.records}

    def records_by_fold(self, runs: Sequence[Run]) -> list[dict[int, Record]]:
        """`records_of` each fold. A study without folds has one."""
        folds = range(self.plan.spec.folds or 1)
        return [
            self.records_of(run for run in runs if (run.configuration.fold or 0) == fold) for fold in folds
        ]

    def _start_trial(self, search: ArmSearch, runs: list[Run]) -> None:
        if not runs:
            self._conclude_searches()
            return
        self._want(run.first_stage for run in runs if run.first_stage)
        stored = search.stored_results(runs)
        for run in runs:
            if run.id in stored:
                self.tell(run, stored[run.id])
            else:
                self._release([run])

    def _conclude_searches(self) -> None:
        """Plan the final runs of every arm that waits for no search any more."""
        for search in [search for search in self._open.values() if search.is_over]:
            search.refresh()
            del self._open[search.key]
        self._want(self.finals.begin(self._open))
        self._add_seeds()

    def _add_seeds(self) -> None:
        for adder in self._adders:
            while runs := adder.more_runs():
                self._want(runs)

    def _want(self, runs: Iterable[Run]) -> None:
        new = {stage.id: stage for run in runs for stage in run.with_stages() if stage.id not in self.wanted}
        self.wanted |= new
        self.records |= self.results.find(list(new.values())) if new else {}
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

    def _make_tuning(self) -> Tuning | None:
        if self.plan.spec.search is None:
            return None
        from study.planner.tuning import Tuning  # SciPy takes a while to import

        return Tuning(self.plan, self.results)

    def _make_adders(self) -> list[SeedAdder]:
        groups = [group for group, budget in self.plan.budgets.items() if budget.adds_seeds]
        if not groups:
            return []
        from study.planner.seeds import SeedAdder  # as above

        return (
            [SeedAdder(self, groups)]
            if self.plan.spec.overall
            else [SeedAdder(self, [group]) for group in groups]
        )
