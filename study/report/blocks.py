"""What a report is made of, before any format is chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    about: str = ""  # a name's description
    items: tuple[str, ...] = ()  # a list below a line of text
    opens: int | None = None  # a run's place in its block's details

    @property
    def words(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


@dataclass(frozen=True)
class Column:
    title: str
    kind: str = "number"  # or "name", or "prose", which wraps
    over: str = ""  # a heading shared with its neighbours
    in_latex: bool = True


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
    draw: Callable[[Axes], object]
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
    folded: bool = False


@dataclass(frozen=True)
class CodeBlock:
    title: str
    text: str
    folded: bool = False


@dataclass(frozen=True)
class BaselineChoice:
    title: str
    baseline: str
    options: Sequence[tuple[str, Sequence[TableBlock]]]  # the gain tables against each other variant
    note: str


@dataclass(frozen=True)
class RunsBlock:
    table: TableBlock
    details: Mapping[str, Any]  # for the page's script, as JSON


Block = TableBlock | Gallery | TextBlock | CodeBlock | BaselineChoice | RunsBlock


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def spans(columns: Sequence[Column]) -> list[tuple[str, int]]:
    """The upper header, as headings and their widths; empty if there is none."""
    found = [(over, len(list(run))) for over, run in groupby(column.over for column in columns)]
    return found if any(over for over, _ in found) else []


def chunks[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
