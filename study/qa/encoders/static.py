"""Static encoders: text to tokens, and each token to a vector that does not depend on the data set."""

import gzip
import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from study.errors import StudyError
from study.qa.encoders.downloads import GLOVE, glove_file, hub_file
from study.qa.settings import EncoderSettings, TableSettings, VectorFileSettings
from study.support.files import content_digest, local_copy
from study.zoo.settings import SettingsBlock

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORD = re.compile(r"\w+|[^\w\s]")
COMMON_WORDS = 30_000  # a vector file's first rows, which set its centre, axes and scale


Located = tuple[list[str], list[tuple[int, int]]]  # a text's tokens, and the characters of each


class Encoder:
    Settings: ClassVar[type[SettingsBlock]] = EncoderSettings
    reads_a_corpus = (
        True  # then a vector file that has none of the words is an error; in prediction it is not
    )
    commit: str | None = None  # pins a hub model to the commit that a saved model was trained with

    def __init__(self, name: str, **values: Any) -> None:
        self.name = name
        self.settings: Any = self.Settings(**values)

    def revision(self) -> str:
        """Changes when the tokens or the vectors do."""
        return self.name

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        return [WORD.findall(text.lower()) for text in texts]

    def locate(self, texts: Sequence[str]) -> list[Located]:
        found = (list(WORD.finditer(text)) for text in texts)
        return [([word[0].lower() for word in words], [word.span() for word in words]) for words in found]

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        raise NotImplementedError


def noise(tokens: Sequence[str], dim: int) -> np.ndarray:
    """Draws from U(-1, 1) that depend on the token alone."""
    stream = b"".join(hashlib.shake_128(token.encode()).digest(2 * dim) for token in tokens)
    return np.frombuffer(stream, "<i2").reshape(len(tokens), dim) / np.float32(2**15)


def conditioned(vectors: np.ndarray, table: np.ndarray, settings: TableSettings) -> np.ndarray:
    """Fit a centre, principal axes and a scale on `table`, and apply them to `vectors`."""
    if settings.normalize:
        centre = table.mean(0)
        vectors, table = vectors - centre, table - centre
    if settings.dim < table.shape[1]:
        with threadpool_limits(1):  # the last bits would follow the thread count, and training magnifies them
            weakest_first = np.linalg.eigh((table.T @ table).astype(np.float64)).eigenvectors
            axes = weakest_first[:, ::-1][:, : settings.dim]
            axes = (axes * np.sign(axes.sum(0))).astype(
                np.float32
            )  # the solver picks each axis's sign freely
            vectors, table = vectors @ axes, table @ axes
    return vectors / (np.linalg.norm(table, axis=1).mean() or 1) if settings.normalize else vectors


class RandomVectors(Encoder):
    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        vectors = noise(tokens, self.settings.dim)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class WordPieces(Encoder):
    def tokenizer_file(self) -> Path:
        raise NotImplementedError

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.tokenizer_file()))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        return [self.tokenizer.encode(text, add_special_tokens=False).tokens for text in texts]

    def locate(self, texts: Sequence[str]) -> list[Located]:
        encodings = (self.tokenizer.encode(text, add_special_tokens=False) for text in texts)
        return [(encoding.tokens, encoding.offsets) for encoding in encodings]


class MiniLmTable(WordPieces):
    Settings = TableSettings

    def revision(self) -> str:
        return self.tokenizer_file().parent.name

    def tokenizer_file(self) -> Path:
        return hub_file(MINILM, "tokenizer.json", self.commit)

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        from safetensors import safe_open

        with safe_open(hub_file(MINILM, "model.safetensors", self.revision()), "numpy") as weights:
            table = weights.get_tensor("embeddings.word_embeddings.weight")
        rows = self.tokenizer.get_vocab()
        return conditioned(table[[rows.get(token, rows["[UNK]"]) for token in tokens]], table, self.settings)


class VectorFile(Encoder):
    Settings: ClassVar[type[SettingsBlock]] = VectorFileSettings

    def file(self) -> Path:
        path = local_copy(self.settings.path)
        if not path.is_file():
            fix = "; a transformer's folder goes under encoder.name" if path.is_dir() else ""
            raise StudyError(f"encoder.path: there is no file {path}{fix}")
        return path

    def revision(self) -> str:
        return content_digest(self.file())

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        path, wanted = self.file(), set(tokens)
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
        if not found and self.reads_a_corpus:
            raise StudyError(f"{path}: it has a vector for none of the data's words")
        table = np.stack(common)
        unknown = 0.3 * noise(tokens, table.shape[1]) + (table.mean(0) if self.settings.normalize else 0)
        vectors = np.stack([found.get(token, drawn) for token, drawn in zip(tokens, unknown, strict=True)])
        return conditioned(vectors, table, self.settings)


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


class Glove(VectorFile):
    Settings = TableSettings

    def file(self) -> Path:
        return glove_file(self.name)


ENCODERS: dict[str, type[Encoder]] = {
    "random": RandomVectors,
    "minilm-table": MiniLmTable,
    "file": VectorFile,
    **{f"{release}.{dim}d": Glove for release, (dims, _) in GLOVE.items() for dim in dims},
}
