"""Static encoders: text to tokens, and each token to a vector that does not depend on the data set."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from unicodedata import normalize

import numpy as np
from threadpoolctl import threadpool_limits

from study.errors import StudyError
from study.qa.encoders.downloads import GLOVE, glove_file, hub_file
from study.qa.encoders.vector_files import spacy_package, spacy_vectors, spacy_vocabulary_folder, text_vectors
from study.qa.settings import EncoderSettings, TableSettings, VectorFileSettings
from study.support.files import content_digest, local_copy
from study.zoo.settings import SettingsBlock

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORD = re.compile(r"\w[\w\u0300-\u036f\u3099\u309a]*|[^\w\s]")  # an accent may be a character of its own
FITTED_WORDS = 4000  # MiniLM's most common words, which set the centre, axes and scale of all words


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
        return [WORD.findall(_folded(text)) for text in texts]

    def locate(self, texts: Sequence[str]) -> list[Located]:
        found = (list(WORD.finditer(text)) for text in texts)
        return [([_folded(word[0]) for word in words], [word.span() for word in words]) for words in found]

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        raise NotImplementedError


def _folded(text: str) -> str:
    return normalize("NFC", text.lower())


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

    def weights_file(self) -> Path:
        return hub_file(MINILM, "model.safetensors", self.revision())

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        from safetensors import safe_open

        with safe_open(self.weights_file(), "numpy") as weights:
            table = weights.get_tensor("embeddings.word_embeddings.weight")
        rows = self.tokenizer.get_vocab()
        return conditioned(table[[rows.get(token, rows["[UNK]"]) for token in tokens]], table, self.settings)


class MiniLmWords(Encoder):
    """Whole words, each through all of MiniLM's layers."""

    Settings = TableSettings

    @cached_property
    def minilm(self) -> MiniLmTable:
        minilm = MiniLmTable(MINILM)
        minilm.commit = self.commit
        return minilm

    def revision(self) -> str:
        return self.minilm.revision()

    @cached_property
    def states(self) -> Callable[[Sequence[str]], np.ndarray]:
        from study.qa.encoders.word_states import WordStates

        hub_file(MINILM, "config.json", self.revision())
        return WordStates(self.minilm.weights_file().parent, self.minilm.tokenizer)

    @cached_property
    def common(self) -> np.ndarray:
        rows = self.minilm.tokenizer.get_vocab()  # whole words stand in the order of their frequency
        words = sorted((piece for piece in rows if piece.isalpha() and len(piece) > 1), key=rows.get)
        return self.states(words[:FITTED_WORDS])

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        return conditioned(self.states(tokens), self.common, self.settings)


class VectorFile(Encoder):
    """A text file, or a spaCy model."""

    Settings: ClassVar[type[SettingsBlock]] = VectorFileSettings

    def place(self) -> Path:
        return local_copy(self.settings.path)

    def source(self) -> Path:
        place = self.place()
        if not place.exists():
            raise StudyError(f"encoder.path: there is no file {place}")
        if not (source := spacy_vocabulary_folder(place) if place.is_dir() else place):
            raise StudyError(
                f"encoder.path: {place} is no spaCy model with vectors; "
                "a transformer's folder goes under encoder.name"
            )
        return source

    def revision(self) -> str:
        return content_digest(self.source())

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        path = self.source()
        common, found = (spacy_vectors if path.is_dir() else text_vectors)(path, set(tokens))
        if not found and self.reads_a_corpus:
            raise StudyError(f"{path}: it has a vector for none of the data's words")
        table = np.stack(common)
        unknown = 0.3 * noise(tokens, table.shape[1]) + (table.mean(0) if self.settings.normalize else 0)
        vectors = np.stack([found.get(token, drawn) for token, drawn in zip(tokens, unknown, strict=True)])
        return conditioned(vectors, table, self.settings)


class Glove(VectorFile):
    Settings = TableSettings

    def place(self) -> Path:
        return glove_file(self.name)


class SpacyPackage(VectorFile):
    Settings = TableSettings

    def place(self) -> Path:
        return spacy_package(self.name)


ENCODERS: dict[str, type[Encoder]] = {
    "random": RandomVectors,
    "minilm-table": MiniLmTable,
    "minilm-words": MiniLmWords,
    "file": VectorFile,
    "en_core_web_md": SpacyPackage,
    "en_core_web_lg": SpacyPackage,
    **{f"{release}.{dim}d": Glove for release, (dims, _) in GLOVE.items() for dim in dims},
}
