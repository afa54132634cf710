"""A table as LaTeX, Markdown and CSV. In each, what users wrote stays text."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from study.report.blocks import Cell, TableBlock
from study.report.latex import latex
from study.report.wording import one_line

# A static server names no encoding for Markdown, and browsers then guess a wrong one.
IN_ASCII = str.maketrans(
    {
        "−": "-",
        "–": "-",
        "±": "+/-",
        "δ": "delta",
        "×": "x",
        "≈": "~",
        "·": "-",
        "…": "...",
        "“": '"',
        "”": '"',
    }
)
# On the page, p is always corrected.
CSV_NAMES = {"p": "p_uncorrected", "at_baseline_p": "at_baseline_p_uncorrected"}


def export(table: TableBlock, warnings: Sequence[str]) -> dict[str, bytes]:
    """The table by file suffix. The study's warnings travel with it where the format has room."""
    return {
        "tex": latex(table, warnings).encode(),
        "md": _markdown(table, warnings).encode("ascii", "xmlcharrefreplace"),
        "csv": _csv(table).encode(),
    }


def _titles(table: TableBlock) -> list[str]:
    return [f"{column.over}: {column.title}" if column.over else column.title for column in table.columns]


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|$~#]", r"\\\g<0>", one_line(text).translate(IN_ASCII))


def _markdown(table: TableBlock, warnings: Sequence[str]) -> str:
    def about(cell: Cell) -> str:
        return f": {_escaped(cell.about)}" if cell.about else ""

    rows = [
        list(map(_escaped, _titles(table))),
        ["---:" if c.kind == "number" else ":---" for c in table.columns],
    ]
    for heading, body in table.bodies:
        if heading:
            rows.append([f"*{_escaped(heading).strip()}*", *[""] * (len(table.columns) - 1)])
        rows += [
            [f"*{_escaped(c.text)}*" if c.tone == "paper" else _escaped(c.words) + about(c) for c in row]
            for row in body
        ]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([grid, *(_escaped(remark) for remark in (table.note, *warnings) if remark)]) + "\n"


def inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[+−-][\d.]+", value):
        return value.replace("−", "-")
    return f"'{value}" if re.match(r"\s*[=+@-]|[\t\r]", value) else value


def _csv(table: TableBlock) -> str:
    data = table.data
    if data is None:
        data = pd.DataFrame(
            [[cell.words for cell in row] for _, body in table.bodies for row in body], columns=_titles(table)
        )
    return data.map(inert).rename(columns=CSV_NAMES).rename(columns=inert).to_csv(index=False)
