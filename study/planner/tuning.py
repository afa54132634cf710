"""All the searches of a study: making them, whose turn it is, and their time limit."""

import time
from collections import defaultdict

from study.planner.plan import Arm, Plan
from study.planner.results import Results
from study.planner.samplers import make_samplers
from study.planner.search import ArmSearch, Clock
from study.planner.spaces import starting_points
from study.trainables.runs import Run

REFRESH_SECONDS = 2  # between looks at the trials that other studies add to a journal


class Tuning:
    def __init__(self, plan: Plan, results: Results) -> None:
        assert plan.spec.search
        self.plan, self.results, self.options, self.clock = plan, results, plan.spec.search, Clock()
        self.by_key: dict[str, ArmSearch] = {}  # arms of different groups may share a search
        self.of: dict[Arm, list[ArmSearch]] = {}  # by the arm that is tuned, one for each repeat
        self.cut_to: int | None = None  # the trials of each search, if the time limit ended any early
        self._refreshed: dict[str, float] = defaultdict(time.monotonic)
        for group in plan.groups:
            self._add_group(group)
        for search in self.by_key.values():
            search.resume()
        self.keep_to_time_limit()

    def next_search(self) -> ArmSearch | None:
        """The idlest, and then the least advanced. Ties fall by chance, as the later learn from the earlier."""
        able = (search for search in self.by_key.values() if search.can_start_trial)
        return min(able, key=_turn, default=None)

    def ask(self, search: ArmSearch) -> list[Run]:
        if time.monotonic() - self._refreshed[search.key] > REFRESH_SECONDS:
            self._refreshed[search.key] = time.monotonic()
            search.refresh()
        return search.ask() if search.missing else []

    def keep_to_time_limit(self) -> bool:
        """Once time is up, every search gets as many trials as the furthest. Returns whether that is now."""
        if self.cut_to or self.options.minutes is None or self.clock.elapsed < 60 * self.options.minutes:
            return False
        furthest = max(len(search.known) for search in self.by_key.values())
        for search in self.by_key.values():
            if furthest and search.missing and search.budget > furthest:
                search.budget = self.cut_to = furthest
        return self.cut_to is not None

    def _add_group(self, group: str) -> None:
        arms = self.plan.groups[group]
        tuned = [arm for arm in (arms[:1] if self.options.shared else arms) if arm.space]
        for repeat in range(self.plan.budgets[group].repeats if tuned else 0):
            searches = [self._search(arm, repeat) for arm in tuned]
            for arm, search, sampler in zip(tuned, searches, make_samplers(searches), strict=True):
                self.of.setdefault(arm, []).append(search)
                search.sampler = sampler

    def _search(self, arm: Arm, repeat: int) -> ArmSearch:
        budget, untuned = self.plan.budgets[arm.group], self.plan.untuned[arm]
        # The spec's own settings often suit the baseline best. If every search began there, that would be a verdict.
        starts = starting_points(arm, untuned.settings)[repeat :: budget.repeats]
        trials = budget.trials(repeat, arm)
        search = ArmSearch(arm, untuned, self.options, repeat, trials, starts, self.results, self.clock)
        return self.by_key.setdefault(search.key, search)


def _turn(search: ArmSearch) -> tuple[int, int, int]:
    return len(search.running), len(search.known), hash((int(search.key, 16), len(search.known)))
