"""What a study's searches tried and found, as plain data."""

from typing import TYPE_CHECKING

from study.planner.plan import Arm, Plan
from study.planner.planner import Planner
from study.planner.spaces import own_point
from study.planner.spec_writer import shown
from study.planner.trial import Trial
from study.protocol import Settings
from study.spec.dotted import overlaps
from study.spec.ranges import Interval, Range
from study.spec.space import range_of
from study.store.manifest import Dimension, RepeatSummary, SearchSummary
from study.store.outline import TrialOutline
from study.support.masking import masked

if TYPE_CHECKING:
    from study.planner.search import ArmSearch


def trial_outlines(planner: Planner, arm: Arm) -> list[TrialOutline]:
    return [
        TrialOutline(
            records=[trial.records[run.id].id for run in trial.runs],
            search=repeat,
            settings=_searched(planner.plan, arm, trial.point),
        )
        for trial, repeat in _numbered(planner.own_searches(arm)).items()
    ]


def search_summaries(planner: Planner) -> list[SearchSummary]:
    searched = (arm for arm in planner.plan.arms if any(each.trials for each in planner.own_searches(arm)))
    return [_summary(planner, arm) for arm in searched]


def _numbered(searches: list[ArmSearch]) -> dict[Trial, int]:
    """An arm's trials, each with its search: every search's first, then every search's second, and so on."""
    turns = [(turn, each.repeat, trial) for each in searches for turn, trial in enumerate(each.trials)]
    return {trial: repeat for _, repeat, trial in sorted(turns, key=lambda entry: entry[:2])}


def _summary(planner: Planner, arm: Arm) -> SearchSummary:
    from study.planner.optuna_bridge import importance  # Optuna takes a while to import

    searches = planner.own_searches(arm)
    trials = list(_numbered(searches))
    repeats = [
        RepeatSummary(
            budget=search.budget,
            winner=trials.index(winner) if (winner := search.winner) else None,
            best=_searched(planner.plan, arm, winner.point) if winner else {},
        )
        for search in searches
    ]
    best = repeats[planner.finals.best_repeat(arm, planner.records)]
    point = trials[best.winner or 0].point
    untuned = planner.plan.untuned[arm]
    own = own_point(arm.space, untuned.settings)
    start = next((trial for trial in trials if trial.point == own and own in searches[0].starts), None)
    return SearchSummary(
        group=arm.group,
        variant=arm.variant,
        budget=sum(each.budget for each in repeats),
        shared=searches[0].options.shared,
        winner=best.winner,
        best=best.best,
        space={key: _dimension(key, range_of(key, each, point)) for key, each in arm.space.items()},
        importance=importance(arm.space, trials),
        repeats=repeats,
        start=trials.index(start) if start else None,
        start_is_own=bool(start and start.runs[0].configuration.id in [fold.id for fold in untuned.by_fold]),
    )


def _dimension(key: str, values: Range) -> Dimension:
    if isinstance(values, Interval):
        return Dimension(kind=values.kind, values=list(values.landmarks))
    if values.is_ordered and not values.levels:  # numbers with a range among them
        return Dimension(kind="float", values=[min(values.landmarks), max(values.landmarks)])
    return Dimension(kind="choice", values=masked(list(values.landmarks), key))


def _searched(plan: Plan, arm: Arm, point: Settings) -> Settings:
    """A trial's values, less those that its other values left without effect."""
    settings = arm.resolve(point)
    used = [key for key in point if any(overlaps(key, known) for known in settings)]
    return shown(plan, {key: settings.get(key, point[key]) for key in used})
