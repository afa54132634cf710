"""A search space: the values that each searched setting may take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from study.errors import SettingError
from study.protocol import Settings
from study.spec.ranges import Choices, Range, parse_range


@dataclass(frozen=True)
class Cases:
    """A range for each value of another setting."""

    by: str
    ranges: Mapping[Any, Range]

    def as_written(self) -> dict[str, Any]:
        return {"by": self.by, "cases": {case: values.as_written() for case, values in self.ranges.items()}}


Space = dict[str, Range | Cases]  # a setting comes before those that depend on it


def parse_space(written: Mapping[str, Any]) -> Space:
    space = {key: _parse(key, value) for key, value in written.items() if value is not None}
    for key, cases in space.items():
        if isinstance(cases, Cases) and cases.by in space:
            parent = space[cases.by]
            if not isinstance(parent, Choices) or not parent.levels:
                raise SettingError(key, f"depends on {cases.by}, which must be a list of plain choices")
            for choice in parent:
                range_of(key, cases, {cases.by: choice})
    return dict(sorted(space.items(), key=lambda item: isinstance(item[1], Cases)))


def range_of(key: str, dimension: Range | Cases, chosen: Settings) -> Range:
    if not isinstance(dimension, Cases):
        return dimension
    if dimension.by not in chosen:
        raise SettingError(key, f"depends on {dimension.by}, which is not a setting of this study")
    for case, values in dimension.ranges.items():
        if case == chosen[dimension.by]:
            return values
    raise SettingError(key, f"has no range for {dimension.by} = {chosen[dimension.by]}; add it under cases")


def ranges_of(dimension: Range | Cases) -> list[Range]:
    return list(dimension.ranges.values()) if isinstance(dimension, Cases) else [dimension]


def point_at(space: Space, places: Mapping[str, float]) -> Settings:
    point = Settings()
    for key, dimension in space.items():
        point[key] = range_of(key, dimension, point).at(places[key])
    return point


def grid(space: Space, limit: int) -> list[Settings] | None:
    """Every point of the space, or None where there are more than `limit`."""
    points: list[Settings] = [{}]
    for key, dimension in space.items():
        ranges = [range_of(key, dimension, point) for point in points]
        if sum(values.size for values in ranges) > limit:
            return None
        points = [
            {**point, key: value} for point, values in zip(points, ranges, strict=True) for value in values
        ]
    return points


def _parse(key: str, written: Any) -> Range | Cases:
    match written:
        case {"by": str(by), "cases": dict(cases)} if len(written) == 2 and cases:
            return Cases(by, {case: parse_range(key, value) for case, value in cases.items()})
    return parse_range(key, written)
