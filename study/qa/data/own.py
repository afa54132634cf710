"""A user's own files."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.qa.data.columns import assign_roles, header_score, likely_task, plain
from study.qa.data.records import SPLITS, Corpus, Question, TaskKind, wording
from study.qa.data.settings import PATH_KEYS, Columns, DataSettings, task_of
from study.qa.data.spans import Span, find_span
from study.qa.data.splits import carve, counted, keep_questions, passage_groups
from study.qa.data.tables import Row, read_table
from study.support.files import digest, local_copy

_LABELS = {
    word: right
    for right, words in (
        (True, "1 true t yes y right correct relevant positive good"),
        (False, "0 false f no n wrong incorrect irrelevant negative bad"),
    )
    for word in words.split()
}
Key = tuple[str, str, str]  # a question's id, text and context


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
    splits = {split: read_questions(path, settings.columns, True, task) for split, path in files.items()}
    notes = [f"Own data: {', '.join(path.name for path in files.values())}."]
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
    given = {role: name for role, name in dict(columns or {}).items() if name}
    table = read_table(local_copy(str(path)), lambda cells: header_score(cells, given))
    task = task or likely_task(table.header, given)
    roles = assign_roles(table.header, given, task, labelled, table.where)
    rows = [(place, {role: cells.get(name) for role, name in roles.items()}) for place, cells in table.rows]
    if "id" not in given and plain(roles.get("id", "")) == "id" and _ids_number_rows(rows):
        for _, cells in rows:
            del cells["id"]

    groups: dict[str, tuple[Key, str, list[Any]]] = {}
    for place, cells in rows:
        try:
            key = _key(cells)
            first, _, entries = groups.setdefault(key[0], (key, _text(cells.get("category")), []))
            if key != first and (wording(key[1]), key[2]) != (wording(first[1]), first[2]):
                raise ValueError(
                    f"the id {key[0]} already belongs to another question; check data.columns.id"
                )
            if task == "selection":
                entries += _pairs(cells, labelled)
            elif labelled:
                entries += _answers(cells, key[2])
        except ValueError as error:
            raise StudyError(f"{path}, {place}: {error}") from None
    return [_question(*group, task, labelled) for group in groups.values()]


def _ids_number_rows(rows: list[Row]) -> bool:
    """Whether a column called just `id` numbers the rows, or each question's rows, and not the questions."""
    if "context" in rows[0][1] or isinstance(rows[0][1]["answer"], list):
        return False  # a row is a question here
    questions = {_text(cells["question"]) for _, cells in rows}
    both = {(_text(cells["id"]), _text(cells["question"])) for _, cells in rows}
    return len(both) == len(rows) > len(questions)


def _key(cells: Mapping[str, Any]) -> Key:
    for role in ("question", "id", "context"):
        if role in cells and (isinstance(cells[role], list | dict) or not _text(cells[role])):
            raise ValueError(f"the {role} is {'not text' if _text(cells[role]) else 'empty'}")
    text = _text(cells["question"])
    context = str(cells.get("context", ""))  # unstripped, as offsets count from its start
    (text + context).encode()  # refuses a lone surrogate, which JSON allows but tokenizers do not
    return _text(cells.get("id")) or _made_id(text, context), text, context


@lru_cache(maxsize=1)  # a question's rows mostly follow each other
def _made_id(text: str, context: str) -> str:
    return f"q{digest([wording(text), context])[:12]}"


def _pairs(cells: Mapping[str, Any], labelled: bool) -> list[tuple[str, bool]]:
    candidates = [_text(candidate) for candidate in _listed(cells["answer"])]
    if not all(candidates) or any(isinstance(candidate, dict) for candidate in _listed(cells["answer"])):
        raise ValueError("the answer is empty, or not text")
    "".join(candidates).encode()
    labels = [_label(label) for label in _listed(cells["label"])] if labelled else [False] * len(candidates)
    if len(labels) != len(candidates):
        raise ValueError(f"{len(candidates)} candidates but {len(labels)} labels")
    return list(zip(candidates, labels, strict=True))


def _label(value: Any) -> bool:
    word = _text(value).lower()
    with suppress(ValueError):
        word = f"{float(word.replace(',', '.')):g}"  # 1.0, 1,00 or 1E+00
    if word not in _LABELS:
        raise ValueError(f"the label is {_text(value)[:40]!r}; write 1 for a right answer, 0 for a wrong one")
    return _LABELS[word]


def _answers(cells: Mapping[str, Any], context: str) -> list[tuple[str, Span | None]]:
    """From texts, SQuAD's list of {text, answer_start}, or Hugging Face's one such map of lists."""
    found = []
    for answer in _listed(cells["answer"]):
        texts, starts = answer, cells.get("start")
        if isinstance(answer, dict):
            if "text" not in answer:
                raise ValueError("an answer has no `text`")
            texts, starts = answer["text"], answer.get("answer_start")
        for text, start in zip_longest(map(_text, _listed(texts)), _listed(starts)):
            if text:
                found.append((text, find_span(context, text, _offset(start))))
    if found and not any(span for _, span in found):
        raise ValueError(f"the answer {found[0][0][:60]!r} is not in the context")
    return found


def _offset(value: Any) -> int | None:
    try:
        return int(float(_text(value))) if _text(value) else None
    except (ValueError, OverflowError):
        raise ValueError(f"the answer's start is {value!r}, not a number") from None


def _question(key: Key, category: str, entries: list[Any], task: TaskKind, labelled: bool) -> Question:
    name, text, context = key
    texts, marks = tuple(entry[0] for entry in entries), tuple(entry[1] for entry in entries)
    if task == "selection":
        return Question(name, text, category, candidates=texts, labels=marks if labelled else ())
    return Question(
        name, text, category, context=context, answers=texts, span=next(filter(None, marks), None)
    )


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
