"""The records in a CSV or JSON file of scores, which its program may still be writing."""

import csv
import json
from collections.abc import Iterator
from typing import Any

from study.errors import StudyError
from study.trainables.command.reading import Reader, Record, flat_fields


def csv_records(text: str, reader: Reader, is_finished: bool) -> list[Record]:
    """The header is the first row that names a score, and it tells the separator."""
    lines = text.splitlines(keepends=True)
    for start, line in enumerate(lines):
        separator = max(",;\t|", key=line.count)
        header = [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
        if any("." in key for key in reader.values_in(dict.fromkeys(header, ""))):
            rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
            return list(_csv_rows(header, rows, separator))
    if is_finished and lines:
        reader.names |= dict.fromkeys(lines[0].strip().split(max(",;\t|", key=lines[0].count)))
    return []


def _csv_rows(header: list[str], rows: Iterator[list[str]], separator: str) -> Iterator[Record]:
    for cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise StudyError(f"the row {separator.join(cells)[:200]} has more cells than the header")
        if separator == ";":  # which spreadsheets use where the decimal sign is a comma
            cells = [cell.replace(",", ".") for cell in cells]
        if any(cells) and cells != header:
            yield {name: cell for name, cell in zip(header, cells, strict=False) if cell}


def json_records(text: str, reader: Reader, is_finished: bool, is_rewritten: bool) -> list[Record]:
    """From JSON Lines, a list of records, Hugging Face's log_history, or a list for each score."""
    documents, decoder, position = [], json.JSONDecoder(), 0
    while (position := _skip_space(text, position)) < len(text):
        try:
            document, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if is_finished:
                raise StudyError(f"not JSON: {error}") from None
            break
        documents.append(document)
    records = _records_of(documents[0] if len(documents) == 1 else documents, reader)
    if is_rewritten and not is_finished and len(documents) == 1:
        # A lone record may yet be replaced, and a last test score may have epochs put before it.
        while records and (records[-1] is documents[0] or reader.main not in reader.values_in(records[-1])):
            records.pop()
    return records


def _skip_space(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position


def _records_of(document: Any, reader: Reader) -> list[Record]:
    if isinstance(document, list):
        return [record for record in document if isinstance(record, dict)]
    if not isinstance(document, dict):
        return []
    fields = flat_fields(document)
    for name, inner in fields.items():
        records = _records_of(inner, reader) if isinstance(inner, list) else []
        if any(reader.main in reader.values_in(record) for record in records):
            beside = {key: value for key, value in fields.items() if key != name and _is_test(key, reader)}
            return [*records, beside] if beside else records
    curve = reader.values_in(document).get(reader.main)
    if not isinstance(curve, list) or ("dev" in document and not reader.read):
        return [document]  # in a function's result, a list holds one value for each example
    columns = {name: value for name, value in fields.items() if isinstance(value, list)}
    columns = {name: column for name, column in columns.items() if len(column) == len(curve)}
    epochs: list[Record] = [
        dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
    ]
    beside = {name: value for name, value in fields.items() if name not in columns and _is_test(name, reader)}
    return [*epochs, beside] if beside else epochs


def _is_test(name: str, reader: Reader) -> bool:
    return any(key.startswith("test.") for key in reader.values_in({name: 0}))
