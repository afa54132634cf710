"""CSV, TSV, JSON, JSON Lines and Parquet files as rows that know their place. Text is never converted."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.qa.data.text import laid_out_as, open_bytes, open_text, parse_json, read_lines, read_text

Row = tuple[str, dict[str, Any]]  # its place, such as "line 7", and its cells by column
HEADER_LINES = 30  # how far down a title may push the header
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Row]
    where: str  # the file, and the header's line where it has one


def read_table(path: Path, header_score: Callable[[Sequence[str]], int]) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".xml"):
        raise StudyError(f"{path}: save it as CSV, TSV, JSON Lines or Parquet; {suffix} files are not read")
    if reader := _RECORD_READERS.get(suffix):
        rows = list(reader(path))
        if place := next((place for place, cells in rows if not isinstance(cells, dict)), None):
            raise StudyError(f'{path}, {place}: expected an object such as {{"question": ...}}')
        table = Table(list({name: None for _, cells in rows for name in cells}), rows, str(path))
    else:
        table = _delimited(path, header_score)
    if not table.rows:
        raise StudyError(f"{path}: the file has no rows of data")
    return table


def _json_lines(path: Path) -> Iterator[Row]:
    return ((f"line {number}", parse_json(line, path, number)) for number, line in read_lines(path))


def _json(path: Path) -> Iterator[Row]:
    text = read_text(path)
    if re.match(r"\s*\{.*\} *\n\s*\{", text):  # JSON Lines, as `datasets` writes it under this suffix
        yield from _json_lines(path)
        return
    content = parse_json(text, path)
    with laid_out_as("SQuAD", path):
        records = content["data"] if isinstance(content, dict) else list(content)
    for number, record in enumerate(records or (), 1):
        if isinstance(record, dict) and "paragraphs" in record:
            yield from _article(record, path, f"article {number}")
        else:
            yield f"record {number}", record


def _article(article: dict[str, Any], path: Path, place: str) -> Iterator[Row]:
    with laid_out_as("SQuAD", f"{path}, {place}"):
        for number, paragraph in enumerate(article["paragraphs"], 1):
            shared = {"context": paragraph["context"], "category": article.get("title") or place}
            for index, cells in enumerate(paragraph["qas"], 1):
                yield f"{place}, paragraph {number}, question {index}", cells | shared


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path) as file:
        try:
            records = pq.ParquetFile(file).read(use_threads=False).to_pylist()
        except pa.ArrowException as error:
            raise StudyError(f"{path}: not a Parquet file ({error})") from None
    return ((f"row {number}", record) for number, record in enumerate(records, 1))


_RECORD_READERS = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".pq": _parquet,
}


def _delimited(path: Path, header_score: Callable[[Sequence[str]], int]) -> Table:
    csv.field_size_limit(2**31 - 1)
    with open_text(path) as file:
        lines = file.readlines()
    if lines and "\0" in lines[0]:
        raise StudyError(f"{path}, line 1: this is not UTF-8 text; save the file as UTF-8")
    guesses = [
        (index, separator, [name.strip() for name in next(csv.reader([line], delimiter=separator))])
        for index, line in enumerate(lines[:HEADER_LINES])
        for separator in ",\t;|"
        if line.strip()
    ]
    if not guesses:
        return Table([], [], str(path))
    # A header has at least two names that we know, or else it is the first line that has several cells.
    start, separator, header = max(
        guesses, key=lambda guess: (max(1, header_score(guess[2])), sum(map(bool, guess[2])) > 1)
    )
    header = [name.strip('"') for name in header]
    body = lines[start + 1 :]
    records = _unquoted_tsv(lines[start], body) if separator == "\t" else None
    rows = []
    for offset, cells in records or _quoted(body, separator, path, start + 2):
        place = f"line {start + 2 + offset}"
        if "".join(cells[len(header) :]).strip():
            raise StudyError(
                f"{path}, {place}: {len(cells)} fields where the header has {len(header)}; "
                f"put text that holds {separator!r} in double quotes"
            )
        if "".join(cells).strip() and cells != header:
            rows.append((place, dict(zip(header, cells, strict=False))))
    return Table([name for name in header if name], rows, f"{path}, line {start + 1}")


def _unquoted_tsv(header: str, lines: Sequence[str]) -> list[tuple[int, list[str]]] | None:
    """A row per line, unless a program quoted the cells. In most TSV files a quote is plain text."""
    if '"' in header:
        return None
    rows = [
        (offset, line.removesuffix("\n").split("\t")) for offset, line in enumerate(lines) if line.strip()
    ]
    with_quotes = [cell for _, cells in rows for cell in cells if '"' in cell]
    if all(map(_QUOTED.fullmatch, with_quotes)):
        # Programs quote what holds a quote or a comma. Otherwise "Dune" is someone's text.
        by_program = any(re.search('[",]', cell[1:-1]) for cell in with_quotes)
        return None if by_program else rows
    width = header.count("\t") + 1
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
