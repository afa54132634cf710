"""A user's own files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.qa.data import columns as naming
from study.qa.data.cells import Row, Table, listed, text_of
from study.qa.data.labels import by_indexes, by_labels, first_index, holds_indexes
from study.qa.data.records import SPLITS, Corpus, Question, TaskKind, wording
from study.qa.data.settings import PATH_KEYS, Columns, DataSettings, task_of
from study.qa.data.spans import Span, find_span
from study.qa.data.splits import carve, counted, keep_questions, passage_groups, train_on_found_answers
from study.qa.data.tables import read_table
from study.support.files import digest, local_copy

NAMED_PLACES = 3
SAMPLE_ROWS = 100  # enough to tell what a column holds
Key = tuple[str, str, str]  # a question's id, text and context


@dataclass(frozen=True)
class QuestionFile:
    questions: list[Question]
    notes: list[str]  # how the file was understood, where that is not plain from it


def locate(settings: DataSettings) -> dict[str, Path]:
    files = {key: local_copy(location) for key in PATH_KEYS if (location := getattr(settings, key))}
    for key, path in files.items():
        if not path.is_file():
            raise StudyError(
                f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'} (data.{key})"
            )
    return files


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    task = task_of(settings)
    files = {"train" if key == "path" else key: path for key, path in files.items()}
    found = {
        split: read_file(path, settings.columns, True, task, settings.first_index)
        for split, path in files.items()
    }
    splits = {split: file.questions for split, file in found.items()}
    notes = [f"Own data: {', '.join(path.name for path in files.values())}."]
    notes += [note for file in found.values() for note in file.notes]
    if task == "selection":
        for split, path in files.items():
            if settings.keep != "all" and not any(len(set(q.labels)) == 2 for q in splits[split]):
                raise StudyError(
                    f"{path}: no question has both a right and a wrong answer, so there is nothing to rank; "
                    "check the label and id columns"
                )
        splits, left_out = keep_questions(splits, settings.keep)
        notes += left_out
    elif any((lost := {split: sum(not q.answers for q in splits[split]) for split in splits}).values()):
        splits = {split: [q for q in questions if q.answers] for split, questions in splits.items()}
        notes.append(f"Questions without an answer are left out: {counted(lost)}.")
    if missing := [split for split in SPLITS if split not in splits]:
        rest = splits["train"]
        splits |= carve(rest, missing, passage_groups(rest)) if task == "span" else carve(rest, missing)
        unit = "passage" if task == "span" else "question"
        notes.append(
            f"A tenth of {files['train'].name} is held out for {' and for '.join(missing)}, by {unit}."
        )
    if task == "span":
        splits, not_found = train_on_found_answers(splits)
        notes += not_found
    return Corpus(task, splits, notes)


def read_questions(
    path: str | Path,
    columns: Columns | Mapping[str, str] | None = None,
    labelled: bool = False,
    task: TaskKind | None = None,
) -> list[Question]:
    """A file's questions, in order. Unless `labelled`, labels and right answers are neither needed nor read.

    Without a `task`, a file that has a context column holds span questions.
    """
    return read_file(local_copy(str(path)), columns, labelled, task).questions


def read_file(
    path: Path,
    columns: Columns | Mapping[str, str] | None,
    labelled: bool,
    task: TaskKind | None,
    first: int | None = None,
) -> QuestionFile:
    """`first` is the index of a first candidate, for a file that names the right ones by index."""
    given = {role: name for role, name in dict(columns or {}).items() if name}
    table = read_table(
        path, lambda cells: naming.header_score(cells, given), lambda rows: naming.lacks_header(rows, given)
    )
    task = task or naming.likely_task(table.header, given)
    roles = _roles(table, given, task, labelled)
    rows = [(place, {role: cells.get(name) for role, name in roles.items()}) for place, cells in table.rows]
    if "id" not in given and naming.plain(roles.get("id", "")) == "id" and _ids_number_rows(rows):
        for _, cells in rows:
            del cells["id"]
    notes = []
    if not table.has_header:
        read_as = ", ".join(f"column {number} as the {role}" for role, number in roles.items())
        notes.append(f"{path.name} has no header, and is read with {read_as}.")
    first = _first_index(rows, first, f"{path}: {roles['label']}") if "label" in roles else None
    if first is not None:
        notes.append(
            f"In {path.name}, {roles['label']} is read as the right candidates' indexes, from {first}."
        )

    groups: dict[str, tuple[Key, str, list[Any]]] = {}
    places: dict[str, str] = {}
    for place, cells in rows:
        try:
            key = _key(cells)
            known, _, entries = groups.setdefault(key[0], (key, text_of(cells.get("category")), []))
            places.setdefault(key[0], place)
            if key != known and (wording(key[1]), key[2]) != (wording(known[1]), known[2]):
                raise ValueError(
                    f"the id {key[0]} already belongs to another question; check data.columns.id"
                )
            if task == "selection":
                entries += _pairs(cells, first)
            elif labelled:
                entries += _answers(cells, key[2])
        except ValueError as error:
            raise StudyError(f"{path}, {place}: {error}") from None
    questions = [_question(*group, task, labelled) for group in groups.values()]
    return QuestionFile(questions, [*notes, *_not_found(questions, places, path)])


def _roles(table: Table, given: Mapping[str, str], task: TaskKind, labelled: bool) -> dict[str, str]:
    if not table.has_header and not all(map(str.isdecimal, given.values() or [""])):
        top = [[cells.get(name, "") for name in table.header] for _, cells in table.rows[:SAMPLE_ROWS]]
        if task == "span" or not (given := naming.columns_by_position(top, labelled)):
            raise StudyError(f"{table.where}: the file has no header; {naming.NO_HEADER}")
    elif task == "selection":
        given = naming.index_column([cells for _, cells in table.rows[:SAMPLE_ROWS]]) | dict(given)
    return naming.assign_roles(table.header, given, task, labelled, table.where)


def _first_index(rows: list[Row], given: int | None, column: str) -> int | None:
    """The index of a first candidate, or None where the label column holds labels."""
    cells = [(cells["answer"], cells["label"]) for _, cells in rows]
    if given is not None or not holds_indexes(cells):
        return given
    if (found := first_index(cells)) is None:
        raise StudyError(
            f"{column} does not have a label for each candidate. If it has the right ones' indexes, "
            "set data.first_index to 0 or 1: they fit both ways of counting"
        )
    return found


def _not_found(questions: list[Question], places: Mapping[str, str], path: Path) -> list[str]:
    """Where the first answers are that their contexts lack. If most are such, a column is likely wrong."""
    answered = [question for question in questions if question.answers]
    if not (lost := [question for question in answered if not question.span]):
        return []
    if len(lost) > len(answered) / 2:
        raise StudyError(
            f"{path}, {places[lost[0].id]}: the answer {lost[0].answers[0][:60]!r} is not in the context. "
            f"That is so for {len(lost):,} of {len(answered):,} questions; check the answer and context columns"
        )
    named = "; ".join(places[question.id] for question in lost[:NAMED_PLACES])
    return [
        f"In {path.name}, the answer is not in the context for {len(lost):,} of {len(answered):,} questions "
        f"({named}{'; and others' if len(lost) > NAMED_PLACES else ''})."
    ]


def _ids_number_rows(rows: list[Row]) -> bool:
    """Whether a column called just `id` numbers the rows, or each question's rows, and not the questions."""
    if "context" in rows[0][1] or isinstance(rows[0][1]["answer"], list):
        return False  # a row is a question here
    questions = {text_of(cells["question"]) for _, cells in rows}
    both = {(text_of(cells["id"]), text_of(cells["question"])) for _, cells in rows}
    return len(both) == len(rows) > len(questions)


def _key(cells: Mapping[str, Any]) -> Key:
    for role in ("question", "id", "context"):
        if role in cells and (isinstance(cells[role], list | dict) or not text_of(cells[role])):
            raise ValueError(f"the {role} is {'not text' if text_of(cells[role]) else 'empty'}")
    text = text_of(cells["question"])
    context = str(cells.get("context", ""))  # unstripped, as offsets count from its start
    (text + context).encode()  # refuses a lone surrogate, which JSON allows but tokenizers do not
    return text_of(cells.get("id")) or _made_id(text, context), text, context


@lru_cache(maxsize=1)  # a question's rows mostly follow each other
def _made_id(text: str, context: str) -> str:
    return f"q{digest([wording(text), context])[:12]}"


def _pairs(cells: Mapping[str, Any], first: int | None) -> list[tuple[str, bool]]:
    candidates = [text_of(candidate) for candidate in listed(cells["answer"])]
    if not all(candidates) or any(isinstance(candidate, dict) for candidate in listed(cells["answer"])):
        raise ValueError("the answer is empty, or not text")
    "".join(candidates).encode()
    if "label" not in cells:
        labels = [False] * len(candidates)
    elif first is None:
        labels = by_labels(cells["label"], len(candidates))
    else:
        labels = by_indexes(cells["label"], len(candidates), first)
    return list(zip(candidates, labels, strict=True))


def _answers(cells: Mapping[str, Any], context: str) -> list[tuple[str, Span | None]]:
    """From texts, SQuAD's list of {text, answer_start}, or Hugging Face's one such map of lists."""
    found = []
    for answer in listed(cells["answer"]):
        texts, starts = answer, cells.get("start")
        if isinstance(answer, dict):
            if "text" not in answer:
                raise ValueError("an answer has no `text`")
            texts, starts = answer["text"], answer.get("answer_start")
        for text, start in zip_longest(map(text_of, listed(texts)), listed(starts)):
            if text:
                found.append((text, span := find_span(context, text, _offset(start))))
                # Scoring goes by words, so the right span would not match an answer that is spaced otherwise.
                if span and (spelled := context[slice(*span)]).lower().split() != text.lower().split():
                    found.append((spelled, span))
    return found


def _offset(value: Any) -> int | None:
    try:
        return int(float(text_of(value))) if text_of(value) else None
    except ValueError, OverflowError:
        raise ValueError(f"the answer's start is {value!r}, not a number") from None


def _question(key: Key, category: str, entries: list[Any], task: TaskKind, labelled: bool) -> Question:
    name, text, context = key
    texts, marks = tuple(entry[0] for entry in entries), tuple(entry[1] for entry in entries)
    if task == "selection":
        return Question(name, text, category, candidates=texts, labels=marks if labelled else ())
    return Question(
        name, text, category, context=context, answers=texts, span=next(filter(None, marks), None)
    )
