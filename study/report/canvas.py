"""A chart as SVG and PDF, in the report's one style."""

import atexit
import io
import logging
import re
import string
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import zip_longest
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.style
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from study.report.blocks import Chart
from study.report.wording import one_line

WIDTH = 4.8  # inches; its type is still readable at a phone's width
LINE = 0.18  # the height of a line of labels
LEGEND_LETTERS = 70  # how many letters fit on one line of a legend
LEAN_FONT = "DejaVu Sans Lean"
STYLE = {
    "font.family": [LEAN_FONT, "sans-serif"],
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares matplotlib from measuring every label again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c4c8ce",
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ebee",
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "legend.fontsize": 8.5,
    "text.parse_math": False,  # a name may hold $
    "svg.fonttype": "none",
    "svg.hashsalt": "study",
    "pdf.fonttype": 42,  # many venues refuse Type 3
}


@cache
def _lean_font() -> None:
    """Register DejaVu Sans's common letters as a font of their own.

    Every PDF embeds a subset of its font. Cut from all of DejaVu, that takes as long as the drawing.
    """
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    options = subset.Options(layout_features=[], hinting=False, legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH"]
    subsetter, folder = subset.Subsetter(options), TemporaryDirectory()
    subsetter.populate(text=string.printable + "δ−–·…±")
    path = str(Path(folder.name, "lean.ttf"))
    with subset.load_font(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options) as font:
        subsetter.subset(font)
        font.save(path)
    fontManager.ttflist.append(FontEntry(fname=path, name=LEAN_FONT, weight=400, size="scalable"))
    atexit.register(folder.cleanup)


@contextmanager
def _styled() -> Iterator[None]:
    import seaborn as sns  # imported where it draws, so that a rebuild of unchanged figures skips it

    _lean_font()
    with matplotlib.style.context(["default", sns.axes_style("whitegrid"), STYLE]), warnings.catch_warnings():
        # A browser draws the SVG's text with its own fonts, so only the PDF lacks such a letter.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@_styled()
def render(chart: Chart) -> dict[str, bytes]:
    """The chart by file suffix."""
    names = labels([name for name, _ in chart.legend], 60, 1)
    across = max(1, min(4, LEGEND_LETTERS // (max(map(len, names), default=0) + 6)))
    rows = ceil(len(names) / across)
    below = rows * LINE + 0.08 if rows else 0
    figure = Figure(figsize=(WIDTH, chart.height + below), dpi=72)
    FigureCanvasAgg(figure)
    axes = figure.add_subplot()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    chart.draw(axes)
    axes.set_title(label(chart.title, 62, 1))
    # Laid out once for both formats; a figure's own layout engine would draw it twice for each.
    TightLayoutEngine(pad=0.6, rect=(0, below / figure.get_figheight(), 1, 1)).execute(figure)
    if len(chart.title) > 28:  # wide labels narrow the axes, so a long title starts at the figure's edge
        box = axes.get_position()
        axes.set_title(label(chart.title, 62, 1), x=(0.02 - box.x0) / box.width)
    if names:
        handles = [Line2D([], [], color=look.colour, marker=look.marker, ls="") for _, look in chart.legend]
        spacing = {"handletextpad": 0.1, "columnspacing": 0.8, "borderaxespad": 0, "labelspacing": 0.45}
        figure.legend(
            handles, names, loc="lower center", ncols=ceil(len(names) / rows), frameon=False, **spacing
        )

    files = {}
    for suffix, date in (("svg", "Date"), ("pdf", "CreationDate")):  # undated, so that reruns leave no diff
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, metadata={date: None}, dpi=144)
        files[suffix] = buffer.getvalue()
    return files | {"svg": _compact(files["svg"].decode()).encode()}


def _compact(svg: str) -> str:
    """Coordinates to a hundredth of a point, and no indentation."""
    svg = re.sub(r"<metadata>.*?</metadata>|<!DOCTYPE.*?>", "", svg, flags=re.DOTALL)
    svg = re.sub(r"<(?:path|use|text|rect) [^>]*>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", tag[0]), svg)
    svg = svg.replace(f"'{LEAN_FONT}', ", "")
    return re.sub(r"\s*\n\s*", " ", svg).replace("> <", "><")


def label(text: str, width: int = 32, lines: int = 2) -> str:
    """Text that fits. It loses its middle, because long names tend to differ at their ends."""
    text, room = one_line(text), width * lines
    if len(text) > room:
        text = f"{text[: room // 2 - 1]}…{text[-(room // 2) :]}"
    wrapped = textwrap.wrap(text, width)
    return "\n".join(
        wrapped if len(wrapped) <= lines else [text[i : i + width] for i in range(0, len(text), width)]
    )


def labels(names: Sequence[str], width: int = 32, lines: int = 2) -> list[str]:
    """Names that fit and stay distinct. Those that would look alike show the place where they differ."""
    alike: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[label(name, width, lines)].append(name)
    shown: dict[str, str] = {}
    for text, same in alike.items():
        texts = (label(part, width, lines) for part in _telling_parts(same, width * lines))
        shown.update(zip(same, texts if len(same) > 1 else [text], strict=True))
    return [shown[name] for name in names]


def _telling_parts(names: Sequence[str], room: int) -> list[str]:
    """Where no one place tells them all apart, they are numbered."""
    columns = enumerate(zip_longest(*names))
    parting = next((place for place, letters in columns if len(set(letters)) > 1), 0)
    start = max(parting - room // 3, 0)
    parts = [f"…{name[start : start + room - 2]}…" for name in names]
    if len({one_line(part) for part in parts}) == len(parts):
        return parts
    return [f"{part[: room - 7]}… #{number}" for number, part in enumerate(parts, 1)]


def row_height(names: Sequence[str]) -> float:
    return 0.07 + 0.16 * max(label(name).count("\n") + 1 for name in names)


def rows_height(names: Sequence[str]) -> float:
    return 0.85 + max(len(names), 2) * row_height(names)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """One labelled row per name, from the top down."""
    axes.set_yticks(range(len(names)), labels(names))
    axes.set(ylim=(len(names) - 0.4, -0.6), ylabel="")
    axes.grid(False, axis="y")


def logarithmic(axes: Axes, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))


def categories(axes: Axes, names: Sequence[str], shift: float = 0) -> None:
    """Label the places 0, 1, ... along the x axis, slanted where they would collide."""
    step = ceil(len(names) / 20)
    shown = labels(names[::step], 20, 1)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    crowded = (max(map(len, shown)) + 1) * len(shown) > 52
    axes.set_xticks(
        [place + shift for place in range(0, len(names), step)], shown, **(slant if crowded else {})
    )
    axes.set_xlim(shift - 0.5, shift + len(names) - 0.5)
