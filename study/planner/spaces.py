"""Which part of the search space applies to each arm."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

from study.errors import SettingError, StudyError, suggest
from study.protocol import Settings
from study.spec.constraint import Constraint
from study.spec.dotted import flatten, overlaps
from study.spec.ranges import Choices, Range
from study.spec.reader import NAMED, Document, blame
from study.spec.space import Cases, Space, parse_space, point_at, range_of

if TYPE_CHECKING:
    from study.planner.plan import Arm

MAX_GRID = 100_000
SMALL_GRID = 2000  # other samplers list a space that they might use up
DRAWS_FOR_CONSTRAINTS = 2000  # of which one must be allowed


def narrow_spaces(document: Document, arms: Sequence[Arm]) -> list[Arm]:
    """Each arm with the keys that it does not set and that have an effect on it; every range end is checked."""
    search, source = document.spec.search, document.source("search.space")
    assert search
    with blame(f"{source.origin}, search.space"):
        space = parse_space(_named(search.space))
        if not space:
            raise StudyError(f"{source.origin}: search.space: names no setting")
        refusals: dict[str, SettingError] = {}
        limit = MAX_GRID if search.sampler == "grid" else SMALL_GRID
        arms = [replace(arm, space_folder=source.folder, grid_limit=limit) for arm in arms]
        arms = [replace(arm, space=_narrow(arm, space, refusals)) for arm in arms]
        for arm, (key, dimension) in product(arms if search.shared else [], space.items()):
            if isinstance(dimension, Cases) and key in arm.space and dimension.by in arm.own[-1].values:
                raise SettingError(
                    key, f"cannot be shared with {arm.label}, which sets {dimension.by}; set both there"
                )
        for key in space:
            if not any(key in arm.space for arm in arms):
                raise refusals.get(
                    key, SettingError(key, "every variant sets it, or it has no effect; remove it")
                )
    with blame(document.source("search.where").origin):
        arms = _constrained(arms, [Constraint(text) for text in search.where])
    with blame(document.source("search.start").origin):
        arms = [replace(arm, starts=[_start(space, written) for written in search.start]) for arm in arms]
        for arm in arms:
            _check_starts(arm)
    if search.sampler == "grid" and any(arm.grid is None for arm in arms):
        raise StudyError(
            f"{source.origin}: search.sampler: a grid needs lists, ints or steps, and at most {MAX_GRID:,} points"
        )
    return arms


def own_point(space: Space, own: Settings, given: Settings | None = None) -> Settings:
    """The point of the space that is nearest to an arm's own settings, but for the `given` values."""
    point = Settings()
    for key, dimension in space.items():
        values = range_of(key, dimension, point)
        point[key] = values.nearest(given[key]) if given and key in given else _nearest(key, values, own)
    return point


def starting_points(arm: Arm, own: Settings) -> list[Settings]:
    """The spec's own settings, if it has any of those searched, and then those under `search.start`."""
    has_own = any(overlaps(key, known) for key in arm.space for known in own)
    return [own_point(arm.space, own, given) for given in ([{}, *arm.starts] if has_own else arm.starts)]


def _nearest(key: str, values: Range, own: Settings) -> Any:
    inner = {name: value for name, value in own.items() if name.startswith(f"{key}.")}
    if not (inner and isinstance(values, Choices)):
        return values.nearest(own.get(key))
    return max(
        values.landmarks, key=lambda each: sum(item in inner.items() for item in flatten({key: each}).items())
    )


def _named(values: Settings) -> Settings:
    return {f"{key}.name" if key in NAMED else key: value for key, value in values.items()}


def _start(space: Space, written: Settings, prefix: str = "") -> Settings:
    """By the space's keys, from any mix of nested and dotted form."""
    start = Settings()
    for name, value in written.items():
        key = f"{prefix}{name}"
        if key not in space and isinstance(value, dict):
            start |= _start(space, value, f"{key}.")
        else:
            start |= _named({key: value})
    for key in start.keys() - space.keys():
        raise SettingError("search.start", f"{key} is not in search.space; {suggest(key, space)}")
    return start


def _check_starts(arm: Arm) -> None:
    for start in arm.starts if arm.space else []:
        point = own_point(arm.space, arm.resolve(), start)
        for key in start.keys() & point.keys():
            if start[key] not in range_of(key, arm.space[key], point):
                raise SettingError(
                    "search.start", f"{key} = {start[key]!r} lies outside its range for {arm.label}"
                )
        if not arm.allows(point):
            raise SettingError("search.start", f"{start} breaks search.where for {arm.label}")


def _constrained(arms: Sequence[Arm], constraints: Sequence[Constraint]) -> list[Arm]:
    if not constraints:
        return list(arms)
    known = {key for arm in arms for key in (*arm.resolve(), *arm.space)}
    for constraint in constraints:
        for key in constraint.keys - known:
            raise SettingError(
                "search.where", f"{key} is not a setting; {suggest(key, known)}, and put text in quotes"
            )
    arms, rng = [replace(arm, constraints=constraints) for arm in arms], random.Random(0)
    for arm in (arm for arm in arms if arm.space):
        draws = (
            point_at(arm.space, {key: rng.random() for key in arm.space})
            for _ in range(DRAWS_FOR_CONSTRAINTS)
        )
        if not any(map(arm.allows, draws if arm.grid is None else arm.grid)):
            raise SettingError("search.where", f"leaves {arm.label} nothing, or next to nothing, to try")
    return arms


def _narrow(arm: Arm, space: Space, refusals: dict[str, SettingError]) -> Space:
    untuned = arm.resolve()
    open_keys = {key: dimension for key, dimension in space.items() if not arm.sets(key)}
    narrowed: Space = {}
    for key, dimension in open_keys.items():
        if isinstance(dimension, Cases) and dimension.by not in narrowed:
            if key not in untuned and dimension.by not in untuned:
                continue
            dimension = range_of(key, dimension, untuned)
        for switch in _switches(open_keys, key):
            try:
                if _has_effect(arm, key, dimension, switch):
                    narrowed[key] = dimension
                    break
            except SettingError as error:
                if key in untuned and not switch:
                    raise
                refusals.setdefault(key, error)  # perhaps a key of another variant's model
    return narrowed


def _switches(space: Space, key: str) -> Iterator[Settings]:
    """A key may matter only under some choice for another one."""
    yield {}
    for other, dimension in space.items():
        if other != key and not isinstance(dimension, Cases):
            yield from ({other: value} for value in dimension.landmarks)


def _has_effect(arm: Arm, key: str, dimension: Range | Cases, switch: Settings) -> bool:
    if isinstance(dimension, Cases):
        points = [
            {dimension.by: case, key: end} for case, r in dimension.ranges.items() for end in r.landmarks
        ]
    else:
        points = [{key: value} for value in dimension.landmarks]
    resolved = [arm.resolve(switch | point) for point in points]
    effective = [settings for settings in resolved if any(overlaps(key, known) for known in settings)]
    for settings in effective:
        assert arm.metric
        arm.program.configure(settings, arm.metric)  # finds a missing file or bad code now, not mid-search
    return bool(effective)
