"""TREC-QA: factoid questions, each with sentences from news text."""

import re
from collections.abc import Mapping
from pathlib import Path

from study.errors import StudyError
from study.qa.data.own import read_questions
from study.qa.data.records import SPLITS, Corpus, Question
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch
from study.qa.data.splits import keep_questions
from study.qa.data.text import read_lines

SOURCE = Source(
    "TREC-QA",
    "http://cs.jhu.edu/~xuchen/packages/jacana-qa-naacl2013-data-results.tar.bz2",
    files="that archive, or trecqa/jacana/train.xml (or train-all.xml), dev.xml and test.xml",
)
CREDIT = (
    "TREC-QA (Wang, Smith and Mitamura, 2007, from NIST's TREC QA tracks; prepared by Heilman and Smith, "
    "2010, and Yao et al., 2013). Its copies state no licence."
)


def locate(settings: DataSettings) -> dict[str, Path]:
    files = {}
    for split in SPLITS:
        name, official = split, f"{split}-less-than-40.manual-edit.xml"
        if split == "train" and settings.train_all:
            name, official = "train-all", "train2393.cleanup.xml"
        places = [f"jacana/{name}.xml", f"jacana/{official}", official, f"csv/{name}.csv"]
        files[split] = fetch([f"trecqa/{place}" for place in places], SOURCE)
    return files


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    clean = settings.name == "trecqa"
    splits, left_out = keep_questions({split: read_file(files[split]) for split in SPLITS}, "all")
    notes = [
        CREDIT,
        f"Training is on {'TRAIN-ALL' if settings.train_all else 'TRAIN'}; "
        f"dev and test are the {'clean' if clean else 'raw'} versions.",
        *left_out,
    ]
    if clean:
        mixed, left_out = keep_questions({split: splits[split] for split in ("dev", "test")}, "mixed")
        splits |= mixed
        notes += left_out
    if tables := [path.name for path in files.values() if ".csv" in path.suffixes]:
        notes.append(f"Read from the CSV copy, which has <num> for numbers: {', '.join(tables)}.")
    return Corpus("selection", splits, notes)


def read_file(path: Path) -> list[Question]:
    """The files only look like XML: no root, no escaping, and the tokens on the line after each tag."""
    if ".csv" in path.suffixes:
        return read_questions(path, labelled=True, task="selection")
    questions, lines = [], read_lines(path)
    name, text, pairs = "", "", list[tuple[str, bool]]()
    for number, line in lines:
        tag = line.strip()
        if opening := re.fullmatch(r"<QApairs id=['\"](.+)['\"]>", tag):
            name = opening[1]
        elif tag in ("<question>", "<positive>", "<negative>"):
            sentence = " ".join(next(lines, (0, ""))[1].split())
            if tag == "<question>":
                text = sentence
            else:
                pairs.append((sentence, tag == "<positive>"))
        elif tag == "</QApairs>":
            if not (name and text):
                raise StudyError(f"{path}, line {number}: this QApairs block has no id or no question")
            questions.append(Question.from_pairs(name, text, pairs))
            name, text, pairs = "", "", []
    if name:
        raise StudyError(f"{path}: the file ends inside question {name}")
    return questions
