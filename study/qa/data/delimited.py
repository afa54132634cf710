"""CSV and TSV as people save them: which separator they have, where the header is, and whether quotes count."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.qa.data.cells import Table
from study.qa.data.text import open_text

HeaderScore = Callable[[Sequence[str]], int]  # how many of a row's cells are names that the caller knows
LacksHeader = Callable[[Sequence[Sequence[str]]], bool]  # from the first rows, where none has two such names
TOP_LINES = 30  # how far down a title may push the header
SEPARATORS = ",\t;|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_delimited(path: Path, header_score: HeaderScore, lacks_header: LacksHeader) -> Table:
    csv.field_size_limit(2**31 - 1)
    with open_text(path) as file:
        lines = file.readlines()
    if lines and "\0" in lines[0]:
        raise StudyError(f"{path}, line 1: this is not UTF-8 text; save the file as UTF-8")
    tops = {separator: _top_rows(lines, separator) for separator in SEPARATORS}
    guesses = [(index, separator) for index in tops[","] for separator in SEPARATORS]
    if not guesses:
        return Table([], [], str(path))

    # A header has at least two names that we know. Else the table starts at the first line with several cells.
    start, separator = max(guesses, key=lambda guess: header_score(tops[guess[1]][guess[0]]))
    is_known = header_score(tops[separator][start]) > 1
    if not is_known:
        separator = max(SEPARATORS, key=lambda separator: _regularity(tops[separator], separator))
        top = tops[separator]
        start = min(top, key=lambda index: sum(map(bool, top[index])) < 2)
        records = _records(lines, start, separator, _regularity(top, separator)[2], path)
        filled = (cells for _, cells in records if "".join(cells).strip())
        if (first_rows := list(islice(filled, TOP_LINES))) and lacks_header(first_rows):
            numbers = [str(number) for number in range(1, len(first_rows[0]) + 1)]
            return _table(lines, start, separator, numbers, path, has_header=False)
    return _table(lines, start, separator, tops[separator][start], path, has_header=True)


def _table(
    lines: Sequence[str], start: int, separator: str, names: Sequence[str], path: Path, has_header: bool
) -> Table:
    header = [name.strip('"') for name in names]
    body = start + 1 if has_header else start
    if any(map(_QUOTED.fullmatch, names)):
        records: Iterable[tuple[int, list[str]]] = _quoted(lines[body:], separator, path, body + 1)
    else:
        records = _records(lines, body, separator, len(header), path)
    rows = []
    for offset, cells in records:
        place = f"line {body + 1 + offset}"
        if "".join(cells[len(header) :]).strip():
            raise StudyError(
                f"{path}, {place}: {len(cells)} fields where line {start + 1} has {len(header)}; "
                f"put text that holds {separator!r} in double quotes"
            )
        if "".join(cells).strip() and cells != header:
            rows.append((place, dict(zip(header, cells, strict=False))))
    return Table([name for name in header if name], rows, f"{path}, line {start + 1}", has_header)


def _records(
    lines: Sequence[str], start: int, separator: str, width: int, path: Path
) -> Iterable[tuple[int, list[str]]]:
    """Each row from the line with index `start` on, and how many lines after that one it begins."""
    unquoted = _unquoted_tsv(lines[start:], width) if separator == "\t" else None
    return unquoted or _quoted(lines[start:], separator, path, start + 1)


def _top_rows(lines: Sequence[str], separator: str) -> dict[int, list[str]]:
    """The first lines' cells, by the line's index. Each line is read alone, as a title may leave a quote open."""
    quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    return {
        index: [cell.strip() for cell in next(csv.reader([line], delimiter=separator, quoting=quoting))]
        for index, line in enumerate(lines[:TOP_LINES])
        if line.strip()
    }


def _regularity(top: Mapping[int, Sequence[str]], separator: str) -> tuple[int, bool, int]:
    """How many lines the separator cuts alike, whether it is a tab, which text seldom holds, and their width."""
    widths = Counter(len(cells) for cells in top.values() if len(cells) > 1)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return widths[width], separator == "\t", width


def _unquoted_tsv(lines: Sequence[str], width: int) -> list[tuple[int, list[str]]] | None:
    """A row per line, unless a program quoted the cells. In most TSV files a quote is plain text."""
    rows = [
        (offset, line.removesuffix("\n").split("\t")) for offset, line in enumerate(lines) if line.strip()
    ]
    with_quotes = [cell for _, cells in rows for cell in cells if '"' in cell]
    if all(map(_QUOTED.fullmatch, with_quotes)):
        # Programs quote every cell, or what holds a quote or a comma. Otherwise "Dune" is someone's text.
        has_all_quoted = len(with_quotes) == sum(len(cells) for _, cells in rows)
        by_program = has_all_quoted or any(re.search('[",]', cell[1:-1]) for cell in with_quotes)
        return None if by_program else rows
    if any(len(cells) != width for _, cells in rows):
        with suppress(csv.Error):
            records = csv.reader(lines, delimiter="\t", strict=True)
            if all(len(cells) == width for cells in records if "".join(cells).strip()):
                return None  # quoted cells hold line breaks or tabs
    return rows


def _quoted(lines: Sequence[str], separator: str, path: Path, first: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=separator != "\t")
    offset = 0
    try:
        for cells in reader:
            yield offset, cells
            offset = reader.line_num
    except csv.Error:
        raise StudyError(
            f"{path}, line {first + offset}: a quoted field is not closed, or goes on after its closing "
            'quote; write a quote inside quotes as ""'
        ) from None
