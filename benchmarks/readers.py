"""Reading each data set for the first time, and users' files at two sizes."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.timing import Desk, Row, cpu_seconds, duration, growth
from study.engine.cluster import environment
from study.errors import StudyError
from study.qa import data
from study.qa.data.catalog import READERS
from study.support.files import stamp

ROWS, QUICK_ROWS = 20_000, 400
FILES, QUICK_FILES = 50_000, 200


def candidates(rows: int) -> pd.DataFrame:
    """Ten candidates for each question, of about WikiQA's lengths."""
    return pd.DataFrame(
        {
            "question": f"where did the heron leave lantern {row // 10}",
            "answer": f"On day {row} " + "the heron left a lantern by the mill, " * 3,
            "label": int(row % 10 == 0),
        }
        for row in range(rows)
    )


def write_squad(table: pd.DataFrame, path: Path) -> None:
    answers = [{"text": "the mill", "answer_start": 0}]
    articles = [
        {
            "paragraphs": [
                {
                    "context": f"the mill. {text * 5}",
                    "qas": [{"id": str(row), "question": f"where {row}", "answers": answers}],
                }
            ]
        }
        for row, text in enumerate(table["answer"][::2])
    ]
    path.write_text(json.dumps({"data": articles}))


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False, quoting=csv.QUOTE_NONE),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": pd.DataFrame.to_parquet,
    "json": write_squad,
}


def first_read(scratch: Path, values: dict[str, Any]) -> tuple[float, int]:
    """CPU seconds, and the questions read."""
    settings = data.data_settings(values)
    with environment({"STUDY_CACHE": str(Desk(scratch).cache)}):
        return cpu_seconds(lambda: data.load(settings)), sum(map(len, data.load(settings).splits.values()))


def look_at_folder(scratch: Path, files: int) -> float:
    """CPU seconds to tell that none of so many files has changed."""
    folder = scratch / f"{files} files"
    folder.mkdir()
    for number in range(files):
        (folder / str(number)).touch()
    return cpu_seconds(lambda: stamp(folder))


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    for name in [name for name in READERS if name != "files"]:
        # A limit that cuts nothing keeps this apart from what an earlier benchmark has read.
        try:
            seconds, questions = first_read(scratch, {"name": name, "limit": 10**9})
        except StudyError as error:
            yield Row(f"Reading `{name}`", "", notes=str(error).partition(":")[0])
        else:
            yield Row(f"Reading `{name}`", duration(seconds), notes=f"CPU time; {questions:,} questions")
    rows = QUICK_ROWS if quick else ROWS
    tables = candidates(rows), candidates(10 * rows)
    for suffix, write in WRITERS.items():
        found = []
        for table in tables:
            write(table, path := scratch / f"{len(table)}.{suffix}")
            found.append(first_read(scratch, {"name": "files", "path": str(path)}))
        (small, _), (large, questions) = found
        notes = f"CPU time; {questions:,} questions in {path.stat().st_size / 1e6:.0f} MB"
        yield growth(f"Reading a .{suffix} file beside a tenth of it", large, small, 10, duration, notes)
    files = QUICK_FILES if quick else FILES
    small, large = look_at_folder(scratch, files), look_at_folder(scratch, 10 * files)
    notes = f"CPU time; {10 * files:,} files"
    yield growth("Checking a data folder beside a tenth of it", large, small, 10, duration, notes)
