"""SemEval Task 3, subtask A (2015 and 2016): which comments in a forum thread answer its question."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, parse

from study.qa.data.records import Corpus, Question
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch, find
from study.qa.data.splits import carve, keep_questions
from study.qa.data.text import laid_out_as, open_bytes

_UPLOADS = "http://alt.qcri.org/semeval2016/task3/data/uploads"
SOURCES = {
    "semeval2015": Source(
        "SemEval-2015 Task 3",
        "http://alt.qcri.org/semeval2015/task3/index.php?id=data-and-tools",
        files="cqa/semeval2015/CQA-QL-train.xml, CQA-QL-devel.xml and the labelled CQA-QL-test.xml",
    ),
    "semeval2016": Source(
        "SemEval-2016 Task 3",
        f"{_UPLOADS}/semeval2016-task3-cqa-ql-traindev-v3.2.zip",
        files="cqa/semeval2016/SemEval2016-Task3-CQA-QL-{train-part1,train-part2,dev,test}.xml",
    ),
}
FILES = {
    "semeval2015": {"train": "CQA-QL-train.xml", "dev": "CQA-QL-devel.xml", "test": "CQA-QL-test.xml"},
    "semeval2016": {
        part: f"SemEval2016-Task3-CQA-QL-{part}.xml" for part in ("train-part1", "train-part2", "dev", "test")
    },
}
CREDIT = (
    "{} (Nakov, Màrquez, Magdy, Moschitti, Glass, Randeree et al.), from the Qatar Living forum. "
    "Free for general research use, with citation. Only comments labelled Good count as right."
)


def locate(settings: DataSettings) -> dict[str, Path]:
    files = {}
    for part, name in FILES[settings.name].items():
        source = SOURCES[settings.name]
        if (settings.name, part) == ("semeval2016", "test"):
            source = replace(source, url=f"{_UPLOADS}/semeval2016_task3_test.zip")
        if path := (find if part.startswith("train") else fetch)([f"cqa/{settings.name}/{name}"], source):
            files[part] = path
    return files


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    names = FILES[settings.name]
    splits = {split: read_file(files[split]) for split in ("dev", "test")}
    trained = [part for part in files if part.startswith("train")]
    absent = " and ".join(name for part, name in names.items() if part not in files)
    if trained:
        splits = {"train": [question for part in trained for question in read_file(files[part])]} | splits
        used = f" {absent} was not there, so train is {names[trained[0]]} alone." if absent else ""
        note = f"The splits are official.{used}"
    else:
        splits = carve(splits["dev"], ["dev"], share=0.2) | {"test": splits["test"]}
        note = f"Without {absent}, the official dev set is split 80/20 into train and dev. Test is official."
    splits, left_out = keep_questions(splits, settings.keep)
    return Corpus("selection", splits, [CREDIT.format(SOURCES[settings.name].title), note, *left_out])


def read_file(path: Path) -> list[Question]:
    with open_bytes(path) as file, laid_out_as("labelled SemEval", path):
        root = parse(file).getroot()
        repeated = "SubtaskA_Skip_Because_Same_As_RelQuestion_ID"
        threads = [thread for thread in root.iter("Thread") if repeated not in thread.attrib]
        return [*map(_from_2015, root.iter("Question")), *map(_from_2016, threads)]


def _from_2015(question: Element) -> Question:
    pairs = [
        (_post(comment, "CSubject", "CBody"), _is_good(comment.attrib["CGOLD"]))
        for comment in question.iter("Comment")
    ]
    text = _post(question, "QSubject", "QBody")
    return Question.from_pairs(question.attrib["QID"], text, pairs, question.get("QCATEGORY", ""))


def _from_2016(thread: Element) -> Question:
    (question,) = thread.iter("RelQuestion")
    pairs = [
        (_text(comment, "RelCText"), _is_good(comment.attrib["RELC_RELEVANCE2RELQ"]))
        for comment in thread.iter("RelComment")
    ]
    text = _post(question, "RelQSubject", "RelQBody")
    return Question.from_pairs(question.attrib["RELQ_ID"], text, pairs, question.get("RELQ_CATEGORY", ""))


def _is_good(label: str) -> bool:
    if label in ("", "?"):
        raise ValueError("a comment has no label")
    return label == "Good"


def _post(element: Element, subject_tag: str, body_tag: str) -> str:
    """Subject and body. The forum fills an empty subject with the body's first words."""
    subject, body = _text(element, subject_tag), _text(element, body_tag)
    return body if body.startswith(subject) else f"{subject} {body}".strip()


def _text(element: Element, tag: str) -> str:
    return " ".join(element.findtext(tag, "").split())
