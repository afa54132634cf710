"""Where a search's next points come from. It takes the first that is allowed and new."""

import itertools
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from study.planner.joint import JointModel, Observation, Region
from study.planner.spaces import own_point
from study.planner.trial import Trial
from study.protocol import Settings
from study.spec.space import point_at, range_of, ranges_of
from study.support.files import digest

if TYPE_CHECKING:
    from study.planner.optuna_bridge import Tpe
    from study.planner.search import ArmSearch

RANDOM_TRIALS = 10  # before TPE has anything to learn from; at most half of a search
REPEATS_BEFORE_NEXT_SOURCE = 10
REPEATS_BEFORE_GIVING_UP = 5000


class Sampler:
    """The `grid` sampler, and every other's last resort."""

    def __init__(self, search: ArmSearch) -> None:
        self.search, self.arm = search, search.arm

    def candidates(self) -> Iterator[Settings]:
        return self._unvisited

    def seed(self, *draw: object) -> int:
        """The same in every variant, so that none is luckier than another."""
        return int(digest([self.search.options.seed, self.search.repeat, *draw]), 16) % 2**32

    @cached_property
    def _unvisited(self) -> Iterator[Settings]:
        """Shuffled, so that a budget below the grid's size favours no corner."""
        points = self.arm.grid or []
        return iter(random.Random(self.seed()).sample(points, len(points)))


class RandomSampler(Sampler):
    def __init__(self, search: ArmSearch) -> None:
        super().__init__(search)
        self._draws = itertools.count()

    def candidates(self) -> Iterator[Settings]:
        patience = REPEATS_BEFORE_NEXT_SOURCE if self.arm.grid else REPEATS_BEFORE_GIVING_UP
        # A resumed search replays its first draws, which are all in the journal.
        for draw in itertools.islice(self._draws, len(self.search.known) + patience):
            yield point_at(self.arm.space, {key: self.seed(draw, key) / 2**32 for key in self.arm.space})
        yield from super().candidates()


class TpeSampler(RandomSampler):
    def candidates(self) -> Iterator[Settings]:
        trials = list(self.search.known.values())
        if len(trials) - len(self.search.running) >= min(RANDOM_TRIALS, self.search.budget / 2):
            self._tpe.learn(trials)
            for attempt in range(REPEATS_BEFORE_NEXT_SOURCE):
                yield self._tpe.propose(self.seed(len(trials), attempt))
        yield from super().candidates()

    @cached_property
    def _tpe(self) -> Tpe:
        from study.planner.optuna_bridge import Tpe  # Optuna takes a while to import

        return Tpe(self.arm.space)


class Siblings:
    """The searches of one repeat, one for each variant of a group, as the joint model sees them."""

    def __init__(self, searches: Sequence[ArmSearch]) -> None:
        self.searches = searches
        dimensions = {key: each for search in searches for key, each in search.arm.space.items()}
        self.keys = list(dimensions)
        ordered = [all(values.is_ordered for values in ranges_of(each)) for each in dimensions.values()]
        self.regions = [self._region(search) for search in searches]
        self.model = JointModel(self.regions, np.array(ordered))
        self._places: dict[Trial, np.ndarray] = {}

    def seen_by(self, search: ArmSearch) -> list[Observation]:
        """Others' trials up to this search's next one. So a variant that is added later has no advantage."""
        return [
            Observation(variant, self._places_of(variant, trial), trial.score if trial.status else None)
            for variant, sibling in enumerate(self.searches)
            for trial in itertools.islice(sibling.known.values(), len(search.known) + 1)
        ]

    def _places_of(self, variant: int, trial: Trial) -> np.ndarray:
        if trial not in self._places:
            self._places[trial] = self._locate(self.searches[variant], trial.point)
        return self._places[trial]

    def _locate(self, search: ArmSearch, point: Settings) -> np.ndarray:
        """A setting that the variant does not search is put in the middle."""
        places = {key: range_of(key, each, point).place(point[key]) for key, each in search.arm.space.items()}
        return np.array([places.get(key, 0.5) for key in self.keys])

    def _region(self, search: ArmSearch) -> Region:
        space, settings = search.arm.space, search.untuned.settings
        levels = {key: {values.levels for values in ranges_of(each)} for key, each in space.items()}
        return Region(
            own=self._locate(search, own_point(space, settings)),
            is_searched=np.array([key in space for key in self.keys]),
            # A dependent range has levels only if all its cases have the same.
            levels=np.array([min(levels[key]) if len(levels.get(key, ())) == 1 else 0 for key in self.keys]),
        )


class JointSampler(RandomSampler):
    def __init__(self, search: ArmSearch, siblings: Siblings) -> None:
        super().__init__(search)
        self.siblings, self.variant = siblings, siblings.searches.index(search)

    def candidates(self) -> Iterator[Settings]:
        # Variants learn most from each other where their random trials differ.
        rng = np.random.default_rng(self.seed(self.variant, len(self.search.known)))
        for places in self.siblings.model.candidates(self.variant, self.siblings.seen_by(self.search), rng):
            yield point_at(self.arm.space, dict(zip(self.siblings.keys, places.tolist(), strict=True)))
        yield from super().candidates()


def make_samplers(searches: Sequence[ArmSearch]) -> list[Sampler]:
    """For the searches of one group and repeat."""
    name = searches[0].options.sampler
    if name == "joint":
        siblings = Siblings(searches)
        return [JointSampler(search, siblings) for search in searches]
    kind = {"tpe": TpeSampler, "random": RandomSampler, "grid": Sampler}[name]
    return [kind(search) for search in searches]
