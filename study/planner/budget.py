"""How a group's trials are split into independent searches, and its seeds among their winners."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from study.errors import SettingError
from study.spec.schema import Spec

if TYPE_CHECKING:
    from study.planner.plan import Arm

DEFAULT_REPEATS, LEAST_REPEATS = 4, 3
LEAST_TRIALS = 5  # of a search that is to count as tuning
COMPARED_TRIALS, LONE_TRIALS = 11, 20  # of each search, by default
SEARCH_SEED = 1_000_003  # the first search's trials train on it, and each other search takes the next
SEED_STRIDE = 1000  # between the seeds of one trial


@dataclass(frozen=True)
class Budget:
    seeds: Sequence[int]  # all that a variant may get
    first_seeds: int  # how many of them it gets in any case
    repeats: int = 1
    total: int | None = None  # trials for each variant, or None for a whole grid in each search
    counts_luck: bool = False  # whether a verdict needs several searches
    least_trials: int = 0  # that each search needs for a verdict
    shortfall: str = ""  # why there can be no verdict, and what one would take

    @property
    def adds_seeds(self) -> bool:
        return self.first_seeds < len(self.seeds)

    @cached_property
    def repeat_of(self) -> dict[int, int]:
        """By seed, the search whose winner trains on it."""
        return {seed: position % self.repeats for position, seed in enumerate(self.seeds)}

    def explain(self) -> Iterator[str]:
        if self.shortfall:
            yield self.shortfall
        elif self.repeats > 1:
            yield f"A variant's trials make {self.repeats} independent searches, whose winners share its seeds."
        if self.adds_seeds:
            yield f"While its verdict is open, a variant gets more seeds, up to {len(self.seeds)}."

    def trials(self, repeat: int, arm: Arm) -> int:
        return len(arm.grid or []) if self.total is None else len(range(repeat, self.total, self.repeats))


def trial_seeds(repeat: int, count: int) -> list[int]:
    return [SEARCH_SEED + repeat + SEED_STRIDE * number for number in range(count)]


def budget_of(spec: Spec, arms: Sequence[Arm]) -> Budget:
    """For the arms of one group."""
    options = spec.search
    seeds = spec.seeds if len(arms) > 1 else spec.seeds[: spec.first_seeds]  # a lone variant has no verdict
    if options is None or not any(arm.space for arm in arms):
        return Budget(seeds, spec.first_seeds)
    counts_luck = len(arms) > 1 and not options.shared
    largest_space = max(len(arm.grid) if arm.grid else LEAST_TRIALS for arm in arms if arm.space)
    least_trials = min(LEAST_TRIALS, largest_space)
    repeats = options.repeats or (_affordable_repeats(spec, least_trials) if counts_luck else 1)

    if "seeds" not in spec.model_fields_set:
        seeds = list(range(max(repeats, len(seeds))))
    if repeats > len(seeds):
        raise SettingError(
            "search.repeats", f"each of {repeats} searches needs a seed; set `seeds: {repeats}`"
        )
    kept = {seed for repeat in range(repeats) for seed in trial_seeds(repeat, options.trial_seeds)}
    if taken := kept.intersection(seeds):
        raise SettingError("seeds", f"{min(taken)} is kept for search trials; choose another")

    total = options.trials
    if total is None and options.sampler != "grid":
        total = (
            max(repeats, DEFAULT_REPEATS) * COMPARED_TRIALS
            if counts_luck and repeats > 1
            else repeats * LONE_TRIALS
        )
    is_short = repeats == 1 or (total is not None and total // repeats < least_trials)
    shortfall = _shortfall(spec, total, least_trials) if counts_luck and is_short else ""
    return Budget(seeds, max(repeats, spec.first_seeds), repeats, total, counts_luck, least_trials, shortfall)


def _affordable_repeats(spec: Spec, least_trials: int) -> int:
    """Where there are too few for a verdict, one search finds the better winner."""
    assert spec.search
    limits = [DEFAULT_REPEATS]
    if spec.search.trials:
        limits.append(spec.search.trials // least_trials)
    if "seeds" in spec.model_fields_set:
        limits.append(len(spec.seeds))
    return min(limits) if min(limits) >= LEAST_REPEATS else 1


def _shortfall(spec: Spec, total: int | None, least_trials: int) -> str:
    assert spec.search
    repeats = spec.search.repeats or LEAST_REPEATS
    needs = []
    if repeats == 1:
        repeats = LEAST_REPEATS
        needs.append(f"search.repeats={repeats}")
    if total is not None and total < repeats * least_trials:
        needs.append(f"search.trials={repeats * least_trials}")
    if len(spec.seeds) < repeats:
        needs.append(f"seeds={repeats}")
    return (
        "The budget is too small for a verdict: it cannot tell a variant's effect from the luck of its search. "
        f"That takes at least {' and '.join(needs)}, for {repeats} independent searches."
    )
