"""What a report is made of, before any format is chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")


@dataclass(frozen=True)
class Look:
    """How one variant is drawn everywhere."""

    colour: str
    marker: str = "o"


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # a remark in small type
    tone: str = ""  # a verdict or other style class
    look: Look | None = None


@dataclass(frozen=True)
class Column:
    title: str
    kind: str = "number"  # or "name", or "prose", which wraps
    over: str = ""  # a heading shared with its neighbours


@dataclass(frozen=True)
class Table:
    slug: str
    title: str
    columns: Sequence[Column]
    bodies: Sequence[tuple[str, Sequence[Sequence[Cell]]]]  # runs of rows, each under a heading or ""
    note: str = ""
    data: pd.DataFrame | None = None  # unrounded, for the CSV
    folded: bool = False


@dataclass(frozen=True)
class Chart:
    """One panel. Panels are separate figures, so that they stack on a phone and fit a paper's column."""

    slug: str
    title: str
    draw: Callable[["Axes"], object]
    height: float = 2.7  # inches, without the legend
    legend: Sequence[tuple[str, Look]] = ()


@dataclass(frozen=True)
class Gallery:
    title: str
    note: str
    charts: Sequence[Chart]


@dataclass(frozen=True)
class Text:
    title: str
    lines: Sequence[Cell]  # each one's `detail` leads it in bold


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    folded: bool = False


Block = Table | Gallery | Text | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
