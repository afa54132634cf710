"""A search space: the values that each searched setting may take."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from study.errors import SettingError
from study.protocol import Settings

FORMS = (
    "write a list of choices, {int: [1, 5]}, {float: [0, 0.6]}, {log: [1e-4, 1e-1]} or {by: key, cases: ...}"
)


@dataclass(frozen=True)
class Range:
    kind: Literal["int", "float", "log", "choice"]
    values: tuple[Any, ...]  # the two ends, or the choices

    def __contains__(self, value: Any) -> bool:
        if self.kind == "choice":
            return value in self.values
        return _is_number(value, whole=self.kind == "int") and self.values[0] <= value <= self.values[1]

    @property
    def size(self) -> float:
        if self.kind == "int":
            return self.values[1] - self.values[0] + 1
        return len(self.values) if self.kind == "choice" else math.inf

    def __iter__(self) -> Iterator[Any]:
        return iter(range(self.values[0], self.values[1] + 1) if self.kind == "int" else self.values)


@dataclass(frozen=True)
class Cases:
    """A range for each value of another setting."""

    by: str
    ranges: Mapping[Any, Range]


Space = dict[str, Range | Cases]  # a setting comes before those that depend on it


def parse_space(written: Mapping[str, Any]) -> Space:
    space = {key: _parse(key, value) for key, value in written.items() if value is not None}
    for key, cases in space.items():
        if isinstance(cases, Cases) and cases.by in space:
            parent = space[cases.by]
            if not isinstance(parent, Range) or parent.kind != "choice":
                raise SettingError(key, f"depends on {cases.by}, which must be a list of choices")
            for choice in parent:
                range_of(key, cases, {cases.by: choice})
    return dict(sorted(space.items(), key=lambda item: isinstance(item[1], Cases)))


def range_of(key: str, dimension: Range | Cases, chosen: Settings) -> Range:
    if isinstance(dimension, Range):
        return dimension
    if dimension.by not in chosen:
        raise SettingError(key, f"depends on {dimension.by}, which is not a setting of this study")
    for case, values in dimension.ranges.items():
        if case == chosen[dimension.by]:
            return values
    raise SettingError(key, f"has no range for {dimension.by} = {chosen[dimension.by]}; add it under cases")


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


def as_written(dimension: Range | Cases) -> Any:
    if isinstance(dimension, Cases):
        return {"by": dimension.by, "cases": {case: as_written(r) for case, r in dimension.ranges.items()}}
    return list(dimension.values) if dimension.kind == "choice" else {dimension.kind: list(dimension.values)}


def _parse(key: str, written: Any) -> Range | Cases:
    match written:
        case {"by": str(by), "cases": dict(cases)} if len(written) == 2 and cases:
            return Cases(by, {case: _parse_range(key, value) for case, value in cases.items()})
    return _parse_range(key, written)


def _parse_range(key: str, written: Any) -> Range:
    if isinstance(written, list) and written:
        if any(choice in written[:index] for index, choice in enumerate(written)):
            raise SettingError(key, "lists a choice twice")
        return Range("choice", tuple(written))
    if not isinstance(written, dict) or len(written) != 1 or not written.keys() <= {"int", "float", "log"}:
        raise SettingError(key, f"{written!r} is not a range; {FORMS}")
    [(kind, ends)] = written.items()
    if (
        not isinstance(ends, list)
        or len(ends) != 2
        or not all(_is_number(end, kind == "int") for end in ends)
    ):
        numbers = "whole numbers" if kind == "int" else "numbers"
        raise SettingError(key, f"{kind} takes two {numbers}, [low, high]; got {ends!r}")
    if ends[0] >= ends[1]:
        raise SettingError(key, f"the range {ends} must go from low to high; for one value write [{ends[0]}]")
    if kind == "log" and ends[0] <= 0:
        raise SettingError(key, f"a log range must start above 0, not at {ends[0]}; use float to include 0")
    return Range(kind, tuple(ends if kind == "int" else map(float, ends)))


def _is_number(value: Any, whole: bool) -> bool:
    return type(value) is int or (not whole and type(value) is float and math.isfinite(value))
