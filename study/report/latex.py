"""A table for a paper: it needs only booktabs, and fits the text width of a 10 pt article."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from string import ascii_lowercase

from study.report.blocks import Cell, Column, TableBlock, spans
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
TEXT_WIDTH, GAP = 345, 5  # points, as are all widths here; GAP lies between two columns
NARROWEST_TEXT = 42  # of a column of wrapped text
LONGEST_INLINE = 8  # letters; a longer remark beside a number becomes a footnote
# Upper bounds on the widths of letters in Computer Modern at 8 pt.
WIDTHS = {
    **dict.fromkeys("bdhknpquvxy?_{}\\^~", 4.75),
    **dict.fromkeys("aceogz0123456789$*/–", 4.25),
    **dict.fromkeys("fjrst()-I", 3.4),
    **dict.fromkeys("il.,:;[]!'|", 2.4),
    **dict.fromkeys("mw%&#+−±≈=<>×", 7.1),
    **dict.fromkeys("MW—…→", 8.8),
    " ": 2.9,
}
OTHER_WIDTH, CODE_POINT_WIDTH, EMPHASIS = 6.7, 44, 1.17  # the last is a factor for bold and italics
STYLES = {"better": "textbf", "worse": "textbf", "paper": "textit"}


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


def width(text: str) -> float:
    return sum(map(_letter_width, one_line(text)))


@cache
def _letter_width(letter: str) -> float:
    return CODE_POINT_WIDTH if "U+" in tex(letter) else WIDTHS.get(letter, OTHER_WIDTH)


@dataclass(frozen=True)
class Fitted:
    index: int  # among the table's columns
    column: Column
    width: float
    wraps: bool = False

    @property
    def alignment(self) -> str:
        return f"p{{{self.width:.0f}pt}}" if self.wraps else "r" if self.column.kind == "number" else "l"

    def set(self, text: str, style: str = "", mark: str = "") -> str:
        words = _breakable(text, self.width) if self.wraps else tex(text)
        words = (rf"\{style}{{{words}}}" if style else words) + (f"$^{{{mark}}}$" if mark else "")
        return _ragged(words) if self.wraps and words else words


def latex(table: TableBlock, warnings: Sequence[str]) -> str:
    """Text wraps as far as needed. Columns that still find no room go on in a second table below."""
    cells = [cell for _, rows in table.bodies for row in rows for cell in row]
    described = dict.fromkeys(f"{cell.text}: {cell.about}" for cell in cells if cell.about)
    remarks = dict.fromkeys(cell.detail for cell in cells if len(cell.detail) > LONGEST_INLINE)
    marks = {remark: _mark(number) for number, remark in enumerate(remarks)}
    notes = (table.title, table.note, *described, *warnings)
    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {tex(note)}" for note in notes if note)]
    lines += [rf"{{\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}%", r"\begin{tabular}{@{}l@{}}"]
    for number, part in enumerate(_parts(table)):
        lines += [*([r"\addlinespace"] if number else []), *_tabular(table, part, marks)]
    lines += [r"\addlinespace[2pt]"] if marks else []
    for remark, mark in marks.items():
        lines.append(
            _paragraph(f"$^{{{mark}}}${_breakable(remark, TEXT_WIDTH)}", min(width(remark) + 12, TEXT_WIDTH))
            + r" \\"
        )
    return "\n".join([*lines, r"\end{tabular}}", ""])


def _parts(table: TableBlock) -> list[list[Fitted]]:
    """Each begins with the names that tell the rows apart. Columns under one heading stay together if they can."""
    columns = [_natural(table, index) for index, column in enumerate(table.columns) if column.in_latex]
    named = 2 if [each.column.kind for each in columns[:3]] == ["name", "name", "number"] else 1
    names, others = columns[:named], columns[named:]
    parts = [[*names]]
    for place, fitted in enumerate(others):
        over = fitted.column.over
        opens_span = over and (place == 0 or others[place - 1].column.over != over)
        coming = [each for each in others[place:] if each.column.over == over] if opens_span else [fitted]
        if len(parts[-1]) > named and _total(_squeezed([*parts[-1], *coming])) > TEXT_WIDTH:
            parts.append([*names])
        parts[-1].append(fitted)
    return list(map(_squeezed, parts))


def _natural(table: TableBlock, index: int) -> Fitted:
    column, cells = table.columns[index], {row[index] for _, rows in table.bodies for row in rows}
    widths = [
        width(_inline(cell)) * (EMPHASIS if cell.tone in STYLES else 1)
        + (0 if _inline(cell) == cell.words else 9)
        for cell in cells
    ]
    sharing = sum(other.over == column.over for other in table.columns)
    heading = min((width(column.over) * EMPHASIS + GAP) / sharing, NARROWEST_TEXT)
    return Fitted(index, column, max([width(column.title), heading, *widths]))


def _squeezed(part: Sequence[Fitted]) -> list[Fitted]:
    """With its widest text wrapped until it fits, or can get no narrower. A number wraps only if it is very long."""
    for most in range(TEXT_WIDTH, NARROWEST_TEXT - 1, -3):
        limits = [max(most, 2 * NARROWEST_TEXT) if each.column.kind != "name" else most for each in part]
        squeezed = [
            replace(each, width=limit, wraps=True) if each.width > max(limit, NARROWEST_TEXT + 8) else each
            for each, limit in zip(part, limits, strict=True)
        ]
        if _total(squeezed) <= TEXT_WIDTH:
            break
    return squeezed


def _total(part: Sequence[Fitted]) -> float:
    return sum(each.width + GAP for each in part) - GAP


def _tabular(table: TableBlock, part: Sequence[Fitted], marks: dict[str, str]) -> Iterator[str]:
    def across(text: str, columns: Sequence[Fitted], side: str, style: str = "textrm") -> str:
        room = _total(columns) - GAP
        words = rf"\{style}{{{_breakable(text, room)}}}"
        words = _paragraph(words, room) if width(text) * EMPHASIS > room + 1 else words
        edges = ["@{}" if columns[end] is part[end] else "" for end in (0, -1)]
        return rf"\multicolumn{{{len(columns)}}}{{{side.join(edges)}}}{{{words if text else ''}}}"

    yield rf"\begin{{tabular}}{{@{{}}{''.join(each.alignment for each in part)}@{{}}}}"
    yield r"\toprule"
    headings, rules, start = [], [], 0
    for over, number in spans([each.column for each in part]):
        headings.append(across(over, part[start : start + number], "c"))
        rules += [rf"\cmidrule(l){{{start + 1}-{start + number}}}"] if over else []
        start += number
    yield from [" & ".join(headings) + r" \\", *rules] if headings else []
    yield " & ".join(each.set(each.column.title) for each in part) + r" \\"
    for heading, rows in table.bodies:
        yield r"\midrule"
        if heading:
            yield across(heading, part, "l", "textit") + r" \\"
        for row in rows:
            cells = [(each, row[each.index]) for each in part]
            texts = (
                each.set(_inline(c), STYLES.get(c.tone, ""), marks.get(c.detail, "")) for each, c in cells
            )
            yield " & ".join(texts) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular} \\"


def _inline(cell: Cell) -> str:
    return cell.words if len(cell.detail) <= LONGEST_INLINE else cell.text


def _mark(number: int) -> str:
    return ascii_lowercase[number] if number < len(ascii_lowercase) else str(number + 1)


def _breakable(text: str, room: float) -> str:
    """A word that is too long for a line may break between any two letters."""
    words = unicodedata.normalize("NFC", one_line(text)).split(" ")
    return " ".join(
        r"\allowbreak{}".join(map(tex, word)) if width(word) * EMPHASIS > room else tex(word)
        for word in words
    )


def _ragged(words: str) -> str:
    r"""\raggedright would redefine the \\ that ends the row."""
    return rf"\rightskip=0pt plus 1fil\relax {words}"


def _paragraph(words: str, room: float) -> str:
    return rf"\parbox[t]{{{room:.0f}pt}}{{\raggedright {words}\strut}}"
