"""WikiQA: search queries, each with the sentences of a Wikipedia summary."""

from collections.abc import Mapping
from pathlib import Path

from study.errors import StudyError
from study.qa.data.records import SPLITS, Corpus, Question
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch
from study.qa.data.splits import keep_questions
from study.qa.data.text import read_lines

SOURCE = Source(
    "WikiQA",
    "https://download.microsoft.com/download/E/5/f/E5FCFCEE-7005-4814-853D-DAA7C66507E0/WikiQACorpus.zip",
    "467c13f9e104552c0a9c16f41836ca8d89f9c0cc4b6e4355e104d5c3109ffa45",
    "wikiqa/WikiQA-train.tsv, WikiQA-dev.tsv and WikiQA-test.tsv",
)
CREDIT = (
    "WikiQA (Yang, Yih and Meek, 2015), labelled by crowd workers, in its official splits. "
    "Microsoft Research Data License."
)


def locate(settings: DataSettings) -> dict[str, Path]:
    names = {split: f"WikiQA-{split}.tsv" for split in SPLITS}
    return {split: fetch([f"wikiqa/{n}", f"WikiQACorpus/{n}"], SOURCE) for split, n in names.items()}


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    splits, notes = keep_questions({split: read_file(files[split]) for split in SPLITS}, settings.keep)
    return Corpus("selection", splits, [CREDIT, *notes])


def read_file(path: Path) -> list[Question]:
    pairs: dict[tuple[str, str], list[tuple[str, bool]]] = {}
    for number, line in read_lines(path):
        cells = line.split("\t")  # quotes are plain text here
        if cells[0] == "QuestionID":
            continue
        if len(cells) != 7 or cells[6] not in ("0", "1"):
            raise StudyError(f"{path}, line {number}: WikiQA has 7 tab-separated fields, the last 0 or 1")
        pairs.setdefault((cells[0], cells[1]), []).append((cells[5], cells[6] == "1"))
    return [Question.from_pairs(name, text, rows) for (name, text), rows in pairs.items()]
