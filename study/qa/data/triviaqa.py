"""TriviaQA: trivia questions with evidence documents, in the authors' layout or that of the MRQA task."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from study.errors import StudyError
from study.qa.data.records import Corpus, Question
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch, find
from study.qa.data.spans import first_mention
from study.qa.data.splits import Splits, carve, subset, train_on_found_answers
from study.qa.data.text import laid_out_as, open_text, parse_json, read_lines, read_text

OFFICIAL = Source(
    "TriviaQA",
    "http://nlp.cs.washington.edu/triviaqa/data/triviaqa-rc.tar.gz",
    "ef94fac6db0541e5bb5b27020d067a8b13b1c1ffc52717e836832e02aaed87b9",
    "that archive, or its folders as triviaqa/qa and triviaqa/evidence",
)
MRQA_DEV = Source(
    "TriviaQA in the MRQA layout",
    "https://s3.us-east-2.amazonaws.com/mrqa/release/v2/dev/TriviaQA-web.jsonl.gz",
    "faf8add436de5a5fa81071a4e7190850d7e9a20acc811439e8a127ba8ec25640",
    "triviaqa/dev/TriviaQA-web.jsonl and triviaqa/train/TriviaQA-web.jsonl",
)
CREDIT = (
    "TriviaQA (Joshi, Choi, Weld and Zettlemoyer, 2017), labelled by distant supervision. "
    "Apache 2.0; its authors do not own the questions and documents."
)
SPLIT = "Official test answers are hidden: test is the official dev set, dev a tenth of train by question."
WORDS = 800  # of each document; they average nearly 3,000
SAMPLE = 5_000  # every full file but the verified ones has more questions than this


def locate(settings: DataSettings) -> dict[str, Path]:
    if settings.layout == "mrqa":
        train, dev = (
            [f"triviaqa/{split}/TriviaQA-web.jsonl", f"triviaqa/mrqa-TriviaQA-web-{split}-sample.jsonl"]
            for split in ("train", "dev")
        )
        found = find(train, replace(MRQA_DEV, sha256=None))
        return {"test": fetch(dev, MRQA_DEV)} | ({"train": found} if found else {})
    roots = ("triviaqa/", "triviaqa/triviaqa-rc/", "triviaqa-rc/", "", "triviaqa/rc-sample/")
    qa, evidence = (fetch([root + part for root in roots], OFFICIAL) for part in ("qa", "evidence"))
    verified = "verified-" if settings.verified else ""
    names = {
        "train": f"{settings.domain}-train.json",
        "test": f"{verified}{settings.domain}-dev.json",
    }
    files = {}
    for split, name in names.items():
        if not (found := next((path for path in (qa / name, qa / f"{name}.gz") if path.exists()), None)):
            raise StudyError(f"{qa} has no {name}; it is part of {OFFICIAL.url}")
        files[split] = found
    return files | {kind: evidence / kind for kind in ("wikipedia", settings.domain)}


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    official = settings.layout == "official"
    parts = {
        split: list(read_official(files[split], settings) if official else read_mrqa(files[split]))
        for split in ("train", "test")
        if split in files
    }
    if "train" in parts:
        notes, splits = [CREDIT, SPLIT], carve(parts["train"], ["dev"]) | {"test": parts["test"]}
    else:
        notes = [CREDIT, "No MRQA train file was there: its dev file is split 80/10/10, by question."]
        splits = carve(parts["test"], ["dev", "test"])
    if len(next(iter(parts.values()))) < SAMPLE:
        held = " and ".join(f"{files[split].name} holds {len(parts[split]):,}" for split in parts)
        notes.append(f"This is only a sample of TriviaQA's examples: {held}.")
    if official:
        splits = _with_evidence(splits, files, settings)
        unit = "one document" if settings.domain == "web" else "all its documents"
        tested = ", tested on its verified part" if settings.verified else ""
        notes.append(
            f"Domain: {settings.domain}{tested}. "
            f"An example is a question with {unit}, each cut to its first {WORDS} words."
        )
    splits, not_found = train_on_found_answers(splits)
    return Corpus("span", splits, [*notes, *not_found])


def read_official(path: Path, settings: DataSettings) -> Iterator[Question]:
    """Questions whose `context` lists their evidence files, one a line, for `_with_evidence` to read."""
    with laid_out_as("TriviaQA", path):
        for entry in parse_json(read_text(path), path)["Data"]:
            if not entry.get("QuestionPartOfVerifiedEval", True):
                continue
            answer, name = entry["Answer"], entry["QuestionId"]
            aliases = (answer.get(key, ()) for key in ("Aliases", "NormalizedAliases", "HumanAnswers"))
            answers = tuple(dict.fromkeys([answer["Value"], *(text for texts in aliases for text in texts)]))
            documents = [
                f"{kind}/{page['Filename']}"
                for kind, key in (("wikipedia", "EntityPages"), ("web", "SearchResults"))
                for page in entry.get(key, ())
                if page.get("DocPartOfVerifiedEval", True) and kind in ("wikipedia", settings.domain)
            ]
            examples = {f"{name}--{document}": document for document in documents}
            for key, context in (
                examples if settings.domain == "web" else {name: "\n".join(documents)}
            ).items():
                yield Question(key, entry["Question"], context=context, answers=answers)


def _with_evidence(splits: Splits, files: Mapping[str, Path], settings: DataSettings) -> Splits:
    """Only the documents of the limited subset are read: all of them take gigabytes."""

    def opening(document: str) -> str:
        kind, name = document.split("/", 1)
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise StudyError(f"{files[kind]}: the evidence file {name} lies outside this folder")
        with open_text(files[kind] / name) as file:
            return " ".join(file.read(WORDS * 50).split(maxsplit=WORDS)[:WORDS])

    def complete(question: Question) -> Question:
        context = "\n".join(map(opening, question.context.splitlines()))
        return replace(question, context=context, span=first_mention(context, question.answers))

    return {
        split: list(map(complete, subset(questions, settings.limit_of(split), lambda question: question.id)))
        for split, questions in splits.items()
    }


def read_mrqa(path: Path) -> Iterator[Question]:
    for number, line in read_lines(path):
        with laid_out_as("MRQA", f"{path}, line {number}"):
            record = parse_json(line, path, number)
            for entry in () if "header" in record else record["qas"]:
                found = (span for answer in entry["detected_answers"] for span in answer["char_spans"])
                span = min(((start, last + 1) for start, last in found), default=None)
                answers = tuple(entry["answers"])
                yield Question(
                    entry["qid"], entry["question"], context=record["context"], answers=answers, span=span
                )
