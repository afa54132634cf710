"""The runs that variants are compared on: which settings train on which seed."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING

from study.errors import SettingError
from study.planner.plan import Arm, Plan
from study.planner.trial import dev_score
from study.protocol import Settings
from study.store.records import Record
from study.trainables.runs import Configuration, Run

if TYPE_CHECKING:
    from study.planner.search import ArmSearch
    from study.planner.tuning import Tuning


class Finals:
    def __init__(self, plan: Plan, tuning: Tuning | None) -> None:
        self.plan, self.tuning = plan, tuning
        self.runs: dict[Arm, list[Run]] = {}  # an arm has none until its searches are over
        self.at_baseline: dict[Arm, list[Run]] = {}  # the same seeds, at the baseline's tuned settings
        self.configurations: dict[Arm, Sequence[Configuration]] = {}  # one for each search, if any won
        self._borrowed: dict[Arm, dict[int, Configuration]] = {}  # by search, for `at_baseline`

    @property
    def unplanned(self) -> int:
        """The runs that wait for searches."""
        return sum(self.expected(arm) for arm in self.plan.untuned if arm not in self.runs)

    @property
    def planned(self) -> int:
        """The runs of the study's `runs` table, as far as can be told now."""
        return sum(len(self.runs.get(arm, ())) or self._first_runs(arm) for arm in self.plan.untuned)

    def expected(self, arm: Arm) -> int:
        """How many runs an arm has, or will have at first."""
        if arm in self.runs:
            return len(self.runs[arm]) + len(self.at_baseline[arm])
        return self._first_runs(arm) * (2 if self._borrows(arm) else 1)

    def settled(self, arm: Arm, records: Mapping[str, Record]) -> int:
        return sum(run.id in records for run in [*self.runs.get(arm, []), *self.at_baseline.get(arm, [])])

    def begin(self, open_searches: Collection[str]) -> list[Run]:
        """The first runs of the arms that no longer wait for one of these searches."""
        new = []
        for arm in self.plan.untuned:
            awaited = [
                *self.searches_of(arm),
                *(self.searches_of(self._baseline(arm)) if self._borrows(arm) else []),
            ]
            if arm not in self.runs and not any(search.key in open_searches for search in awaited):
                self._configure(arm)
                new += self.extend(arm, self.plan.budgets[arm.group].first_seeds)
        return new

    def extend(self, arm: Arm, seeds: int) -> list[Run]:
        """Give an arm so many seeds in all. Returns its runs."""
        budget, own, borrowed = self.plan.budgets[arm.group], self.configurations[arm], self._borrowed[arm]
        repeats = list(budget.repeat_of.items())[:seeds] if own else []
        self.runs[arm] = [arm.run(fold, seed) for seed, repeat in repeats for fold in own[repeat].by_fold]
        self.at_baseline[arm] = [
            arm.run(fold, seed)
            for seed, repeat in repeats
            if repeat in borrowed
            for fold in borrowed[repeat].by_fold
        ]
        return [*self.runs[arm], *self.at_baseline[arm]]

    def searches_of(self, arm: Arm) -> list[ArmSearch]:
        """Those whose winners it trains."""
        if not (self.tuning and arm.space):
            return []
        return self.tuning.of.get(self._baseline(arm) if self.tuning.options.shared else arm, [])

    def compared_searches(self, group: str) -> dict[int, int]:
        """By seed, the search that a verdict counts it under. Empty where seeds are what repeats."""
        budget, cut_to = self.plan.budgets[group], self.tuning.cut_to if self.tuning else None
        if budget.shortfall or (budget.counts_luck and cut_to and cut_to < budget.least_trials):
            return dict.fromkeys(budget.seeds, 0)  # as one search, which gives no verdict
        return budget.repeat_of if budget.counts_luck or budget.repeats > 1 else {}

    def best_repeat(self, arm: Arm, records: Mapping[str, Record]) -> int:
        """The search whose winner has the best dev mean over its trial and its final runs so far."""
        scores = {repeat: [s.winner.score] for repeat, s in enumerate(self.searches_of(arm)) if s.winner}
        for run in self.runs.get(arm, []):
            repeat = self.plan.budgets[arm.group].repeat_of[run.seed]
            if repeat in scores and run.id in records and records[run.id].status != "failed":
                scores[repeat].append(dev_score(records[run.id], run.configuration.metric))
        return max(scores, key=lambda repeat: fmean(scores[repeat]), default=0)

    def _first_runs(self, arm: Arm) -> int:
        return self.plan.budgets[arm.group].first_seeds * (self.plan.spec.folds or 1)

    def _configure(self, arm: Arm) -> None:
        repeats = self.plan.budgets[arm.group].repeats
        points = self._winners(arm)
        self.configurations[arm] = (
            [arm.configure(point) for point in points]
            if self.searches_of(arm)
            else [self.plan.untuned[arm] for _ in range(repeats)]
        )
        self._borrowed[arm] = {}
        for repeat, lent in enumerate(self._winners(self._baseline(arm)) if self._borrows(arm) else []):
            own = points[repeat] if points else {}
            point = own | {key: value for key, value in lent.items() if key in arm.space}
            with suppress(SettingError):  # the variant cannot train there, and the tables show the gap
                if arm.allows(point):
                    self._borrowed[arm][repeat] = arm.configure(point)

    def _winners(self, arm: Arm) -> list[Settings]:
        """A search in which nothing completed sends its first trial, so that its failure is counted."""
        searches = self.searches_of(arm)
        if not any(search.winner for search in searches):
            return []
        points = [(search.winner or search.trials[0]).point for search in searches]
        return [{key: value for key, value in point.items() if key in arm.space} for point in points]

    def _baseline(self, arm: Arm) -> Arm:
        return self.plan.groups[arm.group][0]

    def _borrows(self, arm: Arm) -> bool:
        return bool(self.tuning and self.tuning.options.at_baseline and arm is not self._baseline(arm))
