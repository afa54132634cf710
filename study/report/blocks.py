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
class TableBlock:
    slug: str
    title: str
    columns: Sequence[Column]
    bodies: Sequence[tuple[str, Sequence[Sequence[Cell]]]]  # (heading or "", the rows under it)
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
class TextBlock:
    title: str
    lines: Sequence[Cell]  # a line's `detail` is printed before it, in bold


@dataclass(frozen=True)
class CodeBlock:
    title: str
    text: str
    folded: bool = False


Block = TableBlock | Gallery | TextBlock | CodeBlock


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
