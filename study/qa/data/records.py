"""What every data reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

TaskKind = Literal["selection", "span"]
SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    category: str = ""
    # Answer selection
    candidates: tuple[str, ...] = ()
    labels: tuple[bool, ...] = ()
    # Span extraction
    context: str = ""
    answers: tuple[str, ...] = ()  # every text that counts as right
    span: tuple[int, int] | None = None  # context[start:end] is the training target, where there is one

    @classmethod
    def from_pairs(
        cls, id: str, text: str, pairs: Sequence[tuple[str, bool]], category: str = ""
    ) -> Question:
        """From (candidate, is it right) pairs."""
        return cls(id, text, category, tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs))


@dataclass(frozen=True)
class Corpus:
    task: TaskKind
    splits: Mapping[str, Sequence[Question]]
    notes: Sequence[str] = ()  # sentences for the report: credit, how it was split, overlap, "synthetic"


def wording(text: str) -> str:
    """The text without case, extra spaces or a final mark, so that two spellings of a question are equal."""
    return " ".join(normalize("NFKC", text).casefold().split()).rstrip("?.! ")
