"""The attentive Bi-LSTM paper's WikiSQL files, which hold no candidates, recast as answer selection."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from study.errors import StudyError
from study.qa.data.records import Corpus, Question
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch
from study.qa.data.splits import carve, keep_questions
from study.qa.data.text import read_lines

SOURCE = Source(
    "The TSV copy of WikiSQL",
    "https://github.com/Bynow76/AS_data",
    files="wikisql/wikisql_labels_dev.tsv and wikisql_labels_test.tsv",
)
NOTES = (
    "WikiSQL (Zhong, Xiong and Socher, 2017), written by crowd workers. BSD 3-Clause; the TSV copy states "
    "no licence.",
    "WikiSQL has no candidate answers: a question's SQL query is taken as right, and the other queries on "
    "its table as wrong. There is no train file: the larger file (wikisql_labels_test) is split 90/10 by "
    "table into train and dev, and test is wikisql_labels_dev. Scores cannot be compared with published "
    "WikiSQL results.",
)
_ROW = re.compile(r"(.+?)\t(SELECT .+?)\t(\d+-\d+-\d+)(?:\t|$)")  # a few questions hold a tab themselves


def locate(settings: DataSettings) -> dict[str, Path]:
    files = {"train": "test", "test": "dev"}
    return {split: fetch(f"wikisql/wikisql_labels_{name}.tsv", SOURCE) for split, name in files.items()}


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    splits = carve(_questions(files["train"]), ["dev"], lambda question: question.id.partition("#")[0])
    splits, left_out = keep_questions(splits | {"test": _questions(files["test"])}, "mixed")
    return Corpus("selection", splits, [*NOTES, *left_out])


def read_rows(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each row's question, query and table."""
    for number, line in read_lines(path, "cp1252"):
        if not (row := _ROW.match(line)):
            raise StudyError(
                f"{path}, line {number}: expected a question, an SQL query and a table id, with tabs"
            )
        yield " ".join(row[1].split()), row[2], row[3]


def _questions(path: Path) -> list[Question]:
    tables: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for text, query, table in read_rows(path):
        tables[table][text].add(query)
    questions = []
    for table, asked in tables.items():
        queries = sorted(set().union(*asked.values()))
        for number, (text, right) in enumerate(asked.items()):
            questions.append(
                Question.from_pairs(f"{table}#{number}", text, [(q, q in right) for q in queries])
            )
    return questions
