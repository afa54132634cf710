"""A file as a table. Its cells may hold text, a number, a list or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

Row = tuple[str, dict[str, Any]]  # its place, such as "line 7", and its cells by column


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Row]
    where: str  # the file, and the table's first line where it has one
    has_header: bool = True  # without one, the columns are called 1, 2, 3 and so on


def text_of(value: Any) -> str:
    is_missing = value is None or (isinstance(value, float) and isnan(value))  # NaN is pandas' empty cell
    return "" if is_missing else str(value).strip()


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
