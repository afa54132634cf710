"""Which column of a user's file plays which role."""

import re
from collections.abc import Mapping, Sequence

from study.errors import StudyError, suggest
from study.qa.data.records import TaskKind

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
        ),
        "label": ("label labels correct iscorrect relevant isrelevant relevance", "target gold y"),
    },
    "span": _COMMON
    | {
        "context": ("context paragraph", "passage document story text"),
        "answer": ("answer answers answertext",),
        "start": ("answerstart", "start"),
    },
}
_KNOWN = {name for roles in _NAMES.values() for groups in roles.values() for name in " ".join(groups).split()}


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def header_score(cells: Sequence[str], given: Mapping[str, str]) -> int:
    """How much a row looks like the header."""
    return len(set(map(plain, cells)) & (_KNOWN | set(map(plain, given.values()))))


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
            raise StudyError(f"{where}: no {role} column among {', '.join(header)[:200]}; {fix}")
    return roles
