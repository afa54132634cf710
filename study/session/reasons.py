"""Why runs that a study once had must train again."""

from collections.abc import Iterator

from study.planner.plan import Arm, Plan
from study.planner.planner import Planner
from study.support.masking import masked
from study.trainables.cache import Cache

MOST_REASONS = 6


def keys_of(plan: Plan) -> dict[str, dict[str, str]]:
    return {arm.label: masked(dict(configuration.key)) for arm, configuration in plan.untuned.items()}


def untrained(planner: Planner, arm: Arm) -> int:
    """Its runs and trials."""
    trials = sum(search.planned - search.settled for search in planner.own_searches(arm))
    return trials + planner.finals.expected(arm) - planner.finals.settled(arm, planner.records)


def reasons_by_arm(planner: Planner, cache: Cache) -> dict[Arm, list[str]]:
    keys, earlier = keys_of(planner.plan), cache.validity.claim.keys
    reasons = {
        arm: [
            *_key_changes(earlier.get(arm.label, {}), keys[arm.label]),
            *map(str, cache.objections.get(arm.label, ())),
        ]
        for arm in planner.plan.arms
        if untrained(planner, arm)
    }
    return {arm: found for arm, found in reasons.items() if found}


def retraining_line(planner: Planner, cache: Cache) -> str:
    by_arm = reasons_by_arm(planner, cache)
    if not by_arm:
        return ""
    reasons = list(dict.fromkeys(reason for found in by_arm.values() for reason in found))
    if len(reasons) > MOST_REASONS:
        reasons[MOST_REASONS:] = [f"and {len(reasons) - MOST_REASONS} more"]
    count = min(sum(untrained(planner, arm) for arm in by_arm), planner.total - planner.settled)
    line = f"Training {count} {'run' if count == 1 else 'runs'} again: {'; '.join(reasons)}."
    is_code = any(reason.startswith("the code") or "unset →" in reason for reason in reasons)
    is_library = any(
        change.what.startswith("library") for found in cache.objections.values() for change in found
    )
    return (
        f"{line} If that cannot change a result, stop and add --keep-cached."
        if is_code or is_library
        else line
    )


def _key_changes(then: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for name in dict.fromkeys([*now, *then] if then else []):
        if then.get(name) != now.get(name):
            is_setting = "." in name and " " not in name
            yield (
                f"{name}: {then.get(name, 'unset')} → {now.get(name, 'unset')}"
                if is_setting
                else f"{name} changed"
            )
