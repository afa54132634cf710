"""The values that one searched setting may take. A value's place is its position among them, from 0 to 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, get_args

from study.errors import SettingError

Kind = Literal["int", "float", "log", "log_int", "near_one"]
KINDS = get_args(Kind)
RESOLUTION = 1e-3  # of a range: rounding moves no value further
FORMS = (
    "write a list of choices, {int: [1, 5]}, {float: [0, 0.6], step: 0.1}, {log: [1e-4, 1e-1]}, "
    "{log_int: [16, 1024]}, {near_one: [0.9, 0.9999]} or {by: key, cases: ...}"
)


@dataclass(frozen=True)
class Interval:
    """Numbers from `low` to `high`. With a step, they are `low`, `low + step` and so on."""

    kind: Kind
    low: float
    high: float
    step: float | None = None

    is_ordered = True

    @cached_property
    def size(self) -> float:
        if not self.step:
            return math.inf
        return int((_exact(self.high) - _exact(self.low)) / _exact(self.step)) + 1

    @cached_property
    def levels(self) -> int:
        """How many equal parts of the places stand for one value each, or 0 if they do not."""
        return int(self.size) if self.step and self.kind in ("int", "float") else 0

    @property
    def landmarks(self) -> tuple[Any, ...]:
        """The values to check before a search starts."""
        return self.nearest(self.low), self.nearest(self.high)

    def __iter__(self) -> Iterator[Any]:
        return map(self._stepped, range(int(self.size)))

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and self.nearest(value) == value

    def nearest(self, value: Any) -> Any:
        inside = min(max(value, self.low), self.high) if is_number(value) else self.low
        if not self.step:
            return inside
        return self._stepped(min(round((inside - self.low) / self.step), int(self.size) - 1))

    def at(self, place: float) -> Any:
        if self.levels:
            return self._stepped(_part(place, self.levels))
        value = self._unrounded(place)
        if self.step:
            return self.nearest(value)
        gap = abs(self._unrounded(place + RESOLUTION) - value) or math.ulp(value)
        return self.nearest(round(value, math.ceil(-math.log10(gap))))

    def place(self, value: Any) -> float:
        if self.levels:
            return (round((value - self.low) / (self.step or 1)) + 0.5) / self.levels
        low, high = self._stretch(self.low), self._stretch(self.high)
        return (self._stretch(value) - low) / (high - low)

    def as_written(self) -> dict[str, Any]:
        has_own_step = self.step and not (self.step == 1 and self.kind in ("int", "log_int"))
        return {self.kind: [self.low, self.high]} | ({"step": self.step} if has_own_step else {})

    def _stepped(self, steps: int) -> Any:
        assert self.step
        if self.kind in ("int", "log_int"):
            return self.low + steps * self.step
        return float(_exact(self.low) + steps * _exact(self.step))

    def _stretch(self, value: float) -> float:
        """To the scale on which the range is drawn evenly."""
        if self.kind == "near_one":
            return -math.log1p(-value)
        return math.log(value) if self.kind in ("log", "log_int") else value

    def _unrounded(self, place: float) -> float:
        low, high = self._stretch(self.low), self._stretch(self.high)
        stretched = low + float(place) * (high - low)
        if self.kind == "near_one":
            return -math.expm1(-stretched)
        return math.exp(stretched) if self.kind in ("log", "log_int") else stretched


@dataclass(frozen=True)
class Choices:
    """Values and intervals, each as likely as another."""

    options: tuple[Any, ...]

    @cached_property
    def is_ordered(self) -> bool:
        return all(is_number(option) or isinstance(option, Interval) for option in self.options)

    @property
    def size(self) -> float:
        return sum(option.size if isinstance(option, Interval) else 1 for option in self.options)

    @property
    def levels(self) -> int:
        return 0 if any(isinstance(option, Interval) for option in self.options) else len(self.options)

    @property
    def landmarks(self) -> tuple[Any, ...]:
        return tuple(
            value
            for option in self.options
            for value in (option.landmarks if isinstance(option, Interval) else [option])
        )

    def __iter__(self) -> Iterator[Any]:
        for option in self.options:
            yield from option if isinstance(option, Interval) else [option]

    def __contains__(self, value: Any) -> bool:
        return any(_holds(option, value) for option in self.options)

    def nearest(self, value: Any) -> Any:
        close = [each.nearest(value) if isinstance(each, Interval) else each for each in self.options]
        if self.is_ordered and is_number(value):
            return min(close, key=lambda each: abs(each - value))
        return next((each for each in close if _holds(each, value)), close[0])

    def at(self, place: float) -> Any:
        index = _part(place, len(self.options))
        option = self._in_order[index]
        return option.at(place * len(self.options) - index) if isinstance(option, Interval) else option

    def place(self, value: Any) -> float:
        index, option = next(pair for pair in enumerate(self._in_order) if _holds(pair[1], value))
        inner = option.place(value) if isinstance(option, Interval) else 0.5
        return (index + min(max(inner, 1e-9), 1 - 1e-9)) / len(self.options)  # its ends border other options

    def as_written(self) -> list[Any]:
        return [option.as_written() if isinstance(option, Interval) else option for option in self.options]

    @cached_property
    def _in_order(self) -> list[Any]:
        if not self.is_ordered:
            return list(self.options)
        return sorted(self.options, key=lambda option: option.low if isinstance(option, Interval) else option)


Range = Interval | Choices


def parse_range(key: str, written: Any) -> Range:
    if not (isinstance(written, list) and written):
        return _parse_interval(key, written)
    options = [_parse_interval(key, each) if _names_a_kind(each) else each for each in written]
    for option in filter(_hides_a_range, options):
        raise SettingError(
            key,
            f"the choice {option!r} holds a range, which would be passed on as it is; "
            "give that setting a key of its own, with {by: key, cases: ...} if it depends on this one",
        )
    if any(_holds(earlier, option) for index, option in enumerate(options) for earlier in options[:index]):
        raise SettingError(key, "lists a choice twice")
    return Choices(tuple(options))


def is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _names_a_kind(written: Any) -> bool:
    return isinstance(written, dict) and any(written.keys() - {"step"} == {kind} for kind in KINDS)


def _hides_a_range(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_hides_a_range, value))
    has_ends = any(isinstance(value.get(kind), list) and len(value[kind]) == 2 for kind in KINDS)
    return has_ends or any(map(_hides_a_range, value.values()))


def _parse_interval(key: str, written: Any) -> Interval:
    if not _names_a_kind(written):
        raise SettingError(key, f"{written!r} is not a range; {FORMS}")
    [kind] = written.keys() - {"step"}
    is_whole = kind in ("int", "log_int")
    ends, step = written[kind], written.get("step", 1 if is_whole else None)
    noun = "whole number" if is_whole else "number"

    def fits(value: Any) -> bool:
        return type(value) is int if is_whole else is_number(value)

    if not isinstance(ends, list) or len(ends) != 2 or not all(map(fits, ends)):
        raise SettingError(key, f"{kind} takes two {noun}s, [low, high]; got {ends!r}")
    low, high = ends if is_whole else map(float, ends)
    if low >= high:
        raise SettingError(key, f"the range {ends} must go from low to high; for one value write [{ends[0]}]")
    if kind in ("log", "log_int") and low <= 0:
        raise SettingError(
            key,
            f"a log range must start above 0, not at {ends[0]}; to include 0, write [0, {{{kind}: [low, high]}}]",
        )
    if kind == "near_one" and high >= 1:
        raise SettingError(key, f"a near_one range must end below 1, not at {ends[1]}")
    if "step" in written and not (fits(step) and 0 < _exact(step) <= _exact(high) - _exact(low)):
        raise SettingError(key, f"step must be a positive {noun} that fits into {ends}; got {step!r}")
    return Interval(kind, low, high, step)


def _holds(option: Any, value: Any) -> bool:
    if isinstance(option, Interval):
        return value in option or value == option
    return option == value and isinstance(option, bool) == isinstance(value, bool)  # in Python, True == 1


def _part(place: float, parts: int) -> int:
    return min(int(place * parts), parts - 1)


def _exact(number: float) -> Decimal:
    """As it was written, so that three steps of 0.1 are 0.3."""
    return Decimal(str(number))
