"""Which part of the search space applies to each arm."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from study.errors import SettingError, StudyError
from study.protocol import Settings
from study.spec.dotted import overlaps
from study.spec.reader import NAMED, Document, blame
from study.spec.space import Cases, Range, Space, grid, parse_space, range_of

if TYPE_CHECKING:
    from study.planner.plan import Arm

MAX_GRID = 100_000


def narrow_spaces(document: Document, arms: Sequence["Arm"]) -> list["Arm"]:
    """Each arm with the keys that it does not set and that have an effect on it; every range end is checked."""
    search, source = document.spec.search, document.source("search.space")
    assert search
    with blame(f"{source.origin}, search.space"):
        space = parse_space({f"{key}.name" if key in NAMED else key: v for key, v in search.space.items()})
        if not space:
            raise StudyError(f"{source.origin}: search.space: names no setting")
        refusals: dict[str, SettingError] = {}
        arms = [replace(arm, space_folder=source.folder) for arm in arms]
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
    if search.sampler == "grid" and any(grid(arm.space, MAX_GRID) is None for arm in arms):
        raise StudyError(
            f"{source.origin}: search.sampler: a grid needs lists or int ranges, with at most {MAX_GRID:,} points"
        )
    return arms


def _narrow(arm: "Arm", space: Space, refusals: dict[str, SettingError]) -> Space:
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
        if other != key and isinstance(dimension, Range) and dimension.kind in ("choice", "int"):
            yield from ({other: value} for value in dimension.values)


def _has_effect(arm: "Arm", key: str, dimension: Range | Cases, switch: Settings) -> bool:
    if isinstance(dimension, Cases):
        points = [{dimension.by: case, key: end} for case, r in dimension.ranges.items() for end in r.values]
    else:
        points = [{key: value} for value in dimension.values]
    resolved = [arm.resolve(switch | point) for point in points]
    effective = [settings for settings in resolved if any(overlaps(key, known) for known in settings)]
    for settings in effective:
        assert arm.metric
        arm.program.configure(settings, arm.metric)  # finds a missing file or bad code now, not mid-search
    return bool(effective)
