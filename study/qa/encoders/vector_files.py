"""Reading word vectors from a GloVe or word2vec text file, or from a spaCy model."""

import gzip
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from study.errors import StudyError

COMMON_WORDS = 30_000  # a table's first rows, which set its centre, axes and scale

Lookup = tuple[
    list[np.ndarray], dict[str, np.ndarray]
]  # the common words' vectors; those of the wanted words


def text_vectors(path: Path, wanted: Collection[str]) -> Lookup:
    common: list[np.ndarray] = []
    found: dict[str, np.ndarray] = {}
    for number, word, numbers in _rows(path):
        # Text is lower-cased, so a cased entry stands in where the file has no other.
        is_wanted = word in wanted or (word.lower() in wanted and word.lower() not in found)
        if is_wanted or len(common) < COMMON_WORDS:
            vector = _vector(numbers, len(common[0]) if common else None, f"{path}, line {number}")
            if len(common) < COMMON_WORDS:
                common.append(vector)
            if is_wanted:
                found[word.lower()] = vector
    return common, found


def spacy_vectors(folder: Path, wanted: Collection[str]) -> Lookup:
    vocabulary = _spacy_vocabulary(folder)
    found = {}
    for word in wanted:
        if spelling := next(filter(vocabulary.has_vector, (word, word.title(), word.upper())), None):
            found[word] = vocabulary.get_vector(spelling)
    return list(vocabulary.vectors.data[:COMMON_WORDS]), found


def spacy_vocabulary_folder(model: Path) -> Path | None:
    """A model's package holds the model one folder further down."""
    files = [*model.glob("vocab/vectors"), *model.glob("*/vocab/vectors")]
    return files[0].parent if len(files) == 1 else None


def spacy_package(name: str) -> Path:
    package = find_spec(name)
    if not (package and package.origin):
        raise StudyError(f"encoder.name: {name} is not installed; run `python -m spacy download {name}`")
    return Path(package.origin).parent


@lru_cache(1)
def _spacy_vocabulary(folder: Path) -> Any:
    try:
        from spacy.vocab import Vocab
    except ImportError:
        raise StudyError("reading a spaCy model's vectors needs spaCy; run `pip install spacy`") from None
    try:
        vocabulary = Vocab().from_disk(folder, exclude=["strings", "lookups"])
    except (OSError, EOFError, ValueError) as error:
        raise StudyError(f"{folder}: spaCy cannot read its vectors ({error})") from None
    if not vocabulary.vectors.size:
        raise StudyError(f"{folder}: this spaCy model has no word vectors; use an md or lg model")
    return vocabulary


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, word and the rest, without word2vec's header of two counts."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
            width = 0
            for number, line in enumerate(lines, 1):
                if line.strip() and not (number == 1 and re.fullmatch(r"\d+\s+\d+\s*", line)):
                    word, _, numbers = line.replace("\t", " ").partition(" ")
                    width = width or len(numbers.split())
                    if not re.match(r"\s*[-+]?\.?\d", numbers):
                        word, *rest = line.rsplit(None, width)  # an entry such as ". . ." holds spaces
                        numbers = " ".join(rest)
                    yield number, word, numbers
    except (OSError, EOFError, UnicodeError) as error:
        raise StudyError(f"{path}: not a GloVe or word2vec file in UTF-8 text ({error})") from None


def _vector(numbers: str, dim: int | None, place: str) -> np.ndarray:
    try:
        vector = np.array(numbers.split(), np.float32)
    except ValueError:
        vector = np.empty(0, np.float32)
    if not len(vector) or len(vector) != (dim or len(vector)) or not np.isfinite(vector).all():
        raise StudyError(f"{place}: expected a word and {dim or 'its'} numbers, separated by spaces")
    return vector
