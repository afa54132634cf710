"""Which column of a user's file plays which role."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from study.errors import StudyError, suggest
from study.qa.data.cells import listed
from study.qa.data.labels import is_index, is_label
from study.qa.data.records import TaskKind

_INDEXES = "answerindex answerindexes answerindices answeridx correctindex correctindexes correctindices"
# Each role has groups of names. The first group that the file has a name from wins.
_COMMON = {
    "question": ("question questions qtext questiontext query querytext", "q sentence1 text1 texta prompt"),
    "id": ("questionid qid queryid", "id"),
    "category": ("category", "topic"),
}
_NAMES: dict[TaskKind, dict[str, tuple[str, ...]]] = {
    "selection": _COMMON
    | {
        "answer": (
            "answer answers atext answertext candidate candidates candidateanswer sentence response passage",
            "a sentence2 text2 textb document text",
            "choices options sentences",
        ),
        "label": ("label labels correct iscorrect relevant isrelevant relevance", "target gold y", _INDEXES),
    },
    "span": _COMMON
    | {
        "context": ("context paragraph", "passage document story text"),
        "answer": ("answer answers answertext",),
        "start": ("answerstart", "start"),
    },
}
_KNOWN = {name for roles in _NAMES.values() for groups in roles.values() for name in " ".join(groups).split()}
NO_HEADER = "add one, or number the columns in data.columns, such as {question: 1, answer: 2, label: 3}"


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def header_score(cells: Sequence[str], given: Mapping[str, str]) -> int:
    """How much a row looks like the header."""
    names = {plain(name) for name in given.values() if not name.isdecimal()}  # any row may hold a number
    return len(set(map(plain, cells)) & (_KNOWN | names))


def lacks_header(rows: Sequence[Sequence[str]], given: Mapping[str, str]) -> bool:
    """Whether the first of a file's first rows is data.

    It is if the user numbers the columns, if it has a label, or if the next row repeats one of its texts.
    """
    if all(cell.isdecimal() for cell in rows[0] if cell):
        return False  # pandas writes such a header
    if given and all(map(str.isdecimal, given.values())):
        return True
    has_label = any(is_label(rows[0][place]) for place in _label_places(rows))
    repeated = [
        a for row in rows[1:2] if row != rows[0] for a, b in zip(rows[0], row, strict=False) if a == b
    ]
    return (has_label or any(" " in cell.strip() for cell in repeated)) and not header_score(rows[0], given)


def columns_by_position(rows: Sequence[Sequence[str]], labelled: bool) -> dict[str, str]:
    """The roles in a file with no header, if it is a question, a candidate and any label; else none."""
    labels = _label_places(rows)
    columns = [[cell.strip() for cell in cells] for cells in zip(*rows, strict=True)]
    texts = [place for place, cells in enumerate(columns) if " " in "".join(cells)]  # ids have no spaces
    texts = [place for place in texts if place not in labels]
    layouts = [(3, 2, 1)] if labelled else [(3, 2, 1), (2, 2, 0)]
    if (sum(map(any, columns)), len(texts), len(labels)) not in layouts:
        return {}
    # A question stays the same over its rows, so the order is in doubt if the second text stays more often.
    first, second = (sum(a == b for a, b in pairwise(columns[place])) for place in texts)
    roles = zip(("question", "answer", "label"), [*texts, *labels], strict=False)
    return {role: str(place + 1) for role, place in roles} if first >= second else {}


def _label_places(rows: Sequence[Sequence[str]]) -> list[int]:
    columns = zip(*(row for row in rows if len(row) == len(rows[0])), strict=True)
    return [place for place, cells in enumerate(columns) if _mostly(is_label, cells)]


def _mostly(holds: Callable[[Any], bool], cells: Sequence[Any]) -> bool:
    """A faulty cell should be reported with its line, and not change what its column is taken for."""
    return sum(map(holds, cells)) > len(cells) / 2


def index_column(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Beside a list of candidates, numbers in a column such as `answers` say which are right."""
    values = {
        name: [value for row in rows for value in listed(row.get(name)) if value is not None]
        for name in rows[0]
        if plain(name) in _names("selection", "answer")
    }
    # Numbers in quotes count only if there are no others: the candidates may be numerals too.
    numbers = [name for name, its in values.items() if _mostly(lambda value: type(value) is int, its)]
    numbers = numbers or [name for name, its in values.items() if _mostly(is_index, its)]
    has_candidates = any(isinstance(rows[0][name], list) for name in values if name not in numbers)
    return {"label": numbers[0]} if has_candidates and len(numbers) == 1 else {}


def is_selection(names: Iterable[str], names_a_label: bool) -> bool:
    """Whether these columns have no contexts, and have candidates or the user names a column of labels."""
    found = set(map(plain, names))
    if found & {"paragraphs", *_names("span", "context")}:
        return False
    return names_a_label or bool(found & _names("selection", "answer"))


def _names(task: TaskKind, role: str) -> set[str]:
    return set(" ".join(_NAMES[task][role]).split())


def likely_task(header: Sequence[str], given: Mapping[str, str]) -> TaskKind:
    contexts = {"context", "paragraph", "story", plain(given.get("context", "context"))}
    return "span" if contexts & set(map(plain, header)) else "selection"


def assign_roles(
    header: Sequence[str], given: Mapping[str, str], task: TaskKind, labelled: bool, where: str
) -> dict[str, str]:
    """Each role's column. Without labels, `given` may come from other files and need not fit this one."""
    needed = ["question", "answer", "label"] if task == "selection" else ["question", "context", "answer"]
    needed, optional = (needed, ["start"]) if labelled else (needed[:2], [])
    free = [name for name in header if plain(name) not in map(plain, given.values())]
    roles = {}
    for role in (*needed, "id", "category", *optional):
        if role not in _NAMES[task]:
            continue
        matches = []
        if wanted := given.get(role):
            matches = [n for n in header if n == wanted] or [n for n in header if plain(n) == plain(wanted)]
            if labelled and not matches:
                raise StudyError(
                    f"{where}: no column {wanted} (data.columns.{role}); {suggest(wanted, header)}"
                )
        for group in _NAMES[task][role]:
            matches = matches or [name for name in free if plain(name) in group.split()]
        if len(matches) > 1:
            fix = f"name one in data.columns.{role}" if len(set(matches)) > 1 else "rename one"
            raise StudyError(f"{where}: the columns {' and '.join(matches)} could each be the {role}; {fix}")
        if matches:
            roles[role] = matches[0]
        elif role in needed:
            other = likely_task(header, given)
            fix = f"name it in data.columns.{role}"
            if labelled and other != task:
                fix += f", or set data.task: {other}"
            if not header_score(header, given):
                fix += f". If the file has no header, {NO_HEADER}"
            raise StudyError(f"{where}: no {role} column among {', '.join(header)[:200]}; {fix}")
    return roles
