"""CSV, TSV, JSON, JSON Lines and Parquet files as rows that know their place. Text is never converted."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.qa.data.cells import Row, Table
from study.qa.data.delimited import HeaderScore, LacksHeader, read_delimited
from study.qa.data.text import laid_out_as, open_bytes, opening, parse_json, read_lines, read_text


def read_table(
    path: Path, header_score: HeaderScore, lacks_header: LacksHeader = lambda rows: False
) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".xml"):
        raise StudyError(f"{path}: save it as CSV, TSV, JSON Lines or Parquet; {suffix} files are not read")
    if reader := _RECORD_READERS.get(suffix):
        rows = list(reader(path))
        if place := next((place for place, cells in rows if not isinstance(cells, dict)), None):
            raise StudyError(f'{path}, {place}: expected an object such as {{"question": ...}}')
        table = Table(list({name: None for _, cells in rows for name in cells}), rows, str(path))
    else:
        table = read_delimited(path, header_score, lacks_header)
    if not table.rows:
        raise StudyError(f"{path}: the file has no rows of data")
    return table


def _json_lines(path: Path) -> Iterator[Row]:
    if re.match(r"\s*\[\s*\{", opening(path)):  # one array, despite the suffix
        return _json(path)
    return ((f"line {number}", parse_json(line, path, number)) for number, line in read_lines(path))


def _json(path: Path) -> Iterator[Row]:
    text = read_text(path)
    if re.match(r"\s*\{.*\} *\n\s*\{", text):  # JSON Lines, as `datasets` writes it under this suffix
        yield from _json_lines(path)
        return
    content = parse_json(text, path) if text.strip() else []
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
