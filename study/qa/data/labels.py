"""Which candidates of a user's file are right: by a label for each, or by the indexes of the right ones."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from study.qa.data.cells import listed, text_of

_LABELS = {
    word: right
    for right, words in (
        (True, "1 true t yes y right correct relevant positive good"),
        (False, "0 false f no n wrong incorrect irrelevant negative bad"),
    )
    for word in words.split()
}


def is_label(value: Any) -> bool:
    return _word(value) in _LABELS


def is_index(value: Any) -> bool:
    return _word(value).isdecimal()


def by_labels(cell: Any, candidates: int) -> list[bool]:
    labels = listed(cell)
    for value in labels:
        if not is_label(value):
            shown = repr(text_of(value)[:40]) if text_of(value) else "empty"
            raise ValueError(f"the label is {shown}; write 1 for a right answer, 0 for a wrong one")
    if len(labels) != candidates:
        raise ValueError(f"{candidates} candidates but {len(labels)} labels")
    return [_LABELS[_word(value)] for value in labels]


def by_indexes(cell: Any, candidates: int, first: int) -> list[bool]:
    indexes, known = _indexes(cell), [str(first + place) for place in range(candidates)]
    for index in indexes:
        if index not in known:
            raise ValueError(
                f"{index[:40]!r} is not the index of one of {candidates} candidates, from {first}"
            )
        if indexes.count(index) > 1:
            raise ValueError(f"the other rows name right candidates by index, but this has {index} twice")
    return [index in indexes for index in known]


def holds_indexes(rows: Sequence[tuple[Any, Any]]) -> bool:
    """Whether most (candidates, label) cells fit indexes and not labels. One faulty row does not decide it."""
    lists = [(candidates, cell) for candidates, cell in rows if isinstance(candidates, list)]
    unlike_labels = sum(
        len(listed(cell)) != len(candidates) and all(map(is_index, _indexes(cell)))
        for candidates, cell in lists
    )
    return unlike_labels > len(lists) / 2


def first_index(rows: Sequence[tuple[Any, Any]]) -> int | None:
    """What indexes count from, if an index shows it by lying outside the other way's range."""
    if any("0" in _indexes(cell) for _, cell in rows):
        return 0
    return 1 if any(str(len(listed(candidates))) in _indexes(cell) for candidates, cell in rows) else None


def _indexes(cell: Any) -> list[str]:
    return [_word(value) for value in listed(cell)] if text_of(cell) else []


def _word(value: Any) -> str:
    word = text_of(value).lower()
    with suppress(ValueError):
        word = f"{float(word.replace(',', '.')):g}"  # 1.0, 1,00 or 1E+00
    return word
