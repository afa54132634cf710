"""A table as LaTeX, Markdown and CSV. In each, what users wrote stays text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pandas as pd

from study.report.blocks import Cell, Column, TableBlock
from study.report.wording import one_line

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
TEX = {
    **{letter: rf"\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # \\ and the rules would take these as their arguments
    **{chr(ord("α") + i): rf"$\{name}$" if name != "o" else name for i, name in enumerate(GREEK.split())},
    **dict(
        zip(
            "−±≈×·→≤≥Δ",
            [
                rf"${s}$"
                for s in [r"-", r"\pm", r"\approx", r"\times", r"\cdot", r"\to", r"\le", r"\ge", r"\Delta"]
            ],
            strict=True,
        )
    ),
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",
    **{"–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
ALIGNMENT = {"number": "r", "name": "l", "prose": r"p{0.5\linewidth}"}


def export(table: TableBlock, warnings: Sequence[str]) -> dict[str, bytes]:
    """The table by file suffix. The study's warnings travel with it where the format has room."""
    return {
        "tex": _latex(table, warnings).encode(),
        "md": _markdown(table, warnings).encode(),
        "csv": _csv(table).encode(),
    }


def spans(columns: Sequence[Column]) -> list[tuple[str, int]]:
    """The upper header, as headings and their widths; empty if there is none."""
    found = [(over, len(list(run))) for over, run in groupby(column.over for column in columns)]
    return found if any(over for over, _ in found) else []


def _words(cell: Cell) -> str:
    return f"{cell.text} ({cell.detail})" if cell.detail else cell.text


def _titles(table: TableBlock) -> list[str]:
    return [f"{column.over}: {column.title}" if column.over else column.title for column in table.columns]


def tex(text: str) -> str:
    """Text for pdfLaTeX without packages. A letter that it lacks is given as its code point."""

    def letter(char: str) -> str:
        parts = unicodedata.normalize("NFD", char)
        base, accent = parts[0], ACCENTS.get(parts[1:])
        if char in TEX or char.isascii():
            return TEX.get(char, char)
        if base.isascii() and accent:
            return rf"\{accent}{{{base}}}"
        return f"{{[}}U+{ord(char):04X}{{]}}"

    return re.sub(r"-\{\}(?!-)", "-", "".join(map(letter, unicodedata.normalize("NFC", one_line(text)))))


def _latex(table: TableBlock, warnings: Sequence[str]) -> str:
    def cell(content: Cell) -> str:
        style = {"better": "textbf", "worse": "textbf", "paper": "textit"}.get(content.tone)
        return rf"\{style}{{{tex(_words(content))}}}" if style else tex(_words(content))

    def lines() -> Iterator[str]:
        yield r"% Needs \usepackage{booktabs}."
        yield from (f"% {tex(remark)}" for remark in (table.title, table.note, *warnings) if remark)
        yield rf"\begin{{tabular}}{{{''.join(ALIGNMENT[column.kind] for column in table.columns)}}}"
        yield r"\toprule"
        if upper := spans(table.columns):
            yield (
                " & ".join(rf"\multicolumn{{{width}}}{{c}}{{{tex(over)}}}" for over, width in upper) + r" \\"
            )
            end = 0
            for over, width in upper:
                end += width
                if over:
                    yield rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
        yield " & ".join(tex(column.title) for column in table.columns) + r" \\"
        for heading, rows in table.bodies:
            yield r"\midrule"
            if heading:
                yield rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\textit{{{tex(heading)}}}}} \\"
            yield from (" & ".join(map(cell, row)) + r" \\" for row in rows)
        yield r"\bottomrule"
        yield r"\end{tabular}"

    return "\n".join(lines()) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|$~#]", r"\\\g<0>", one_line(text))


def _markdown(table: TableBlock, warnings: Sequence[str]) -> str:
    rows = [
        list(map(_escaped, _titles(table))),
        ["---:" if c.kind == "number" else ":---" for c in table.columns],
    ]
    for heading, body in table.bodies:
        if heading:
            rows.append([f"*{_escaped(heading).strip()}*", *[""] * (len(table.columns) - 1)])
        rows += [
            [f"*{_escaped(c.text)}*" if c.tone == "paper" else _escaped(_words(c)) for c in row]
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
            [list(map(_words, row)) for _, body in table.bodies for row in body], columns=_titles(table)
        )
    return data.map(inert).rename(columns=inert).to_csv(index=False)
