"""SQuAD 1.1: questions whose answers are spans of Wikipedia paragraphs."""

from collections.abc import Mapping
from pathlib import Path

from study.qa.data.own import read_questions
from study.qa.data.records import Corpus
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch
from study.qa.data.splits import carve

_SITE = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
_FILES = "squad/train-v1.1.json and dev-v1.1.json"
TRAIN = Source(
    "SQuAD",
    f"{_SITE}/train-v1.1.json",
    "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
    _FILES,
)
DEV = Source(
    "SQuAD",
    f"{_SITE}/dev-v1.1.json",
    "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
    _FILES,
)
TRAIN_ARTICLES = 442
CREDIT = "SQuAD 1.1 (Rajpurkar, Zhang, Lopyrev and Liang, 2016), written by crowd workers. CC BY-SA 4.0."
SPLIT = (
    "The official test set is hidden: test is a tenth of the official train set, by article. Dev is official."
)


def locate(settings: DataSettings) -> dict[str, Path]:
    return {
        "train": fetch(["squad/train-v1.1.json", "squad/train-v1.1-first44articles.json"], TRAIN),
        "dev": fetch("squad/dev-v1.1.json", DEV),
    }


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    train, dev = (read_questions(files[split], labelled=True, task="span") for split in ("train", "dev"))
    notes = [CREDIT, SPLIT]
    if (articles := len({question.category for question in train})) < TRAIN_ARTICLES:
        notes.append(
            f"Train and test come from only {articles} of the {TRAIN_ARTICLES} training articles "
            f"({len(train):,} questions, in {files['train'].name})."
        )
    return Corpus("span", carve(train, ["test"], lambda question: question.category) | {"dev": dev}, notes)
