"""What runs share, built once into the cache: the texts, their tokens, and the pools."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from study.protocol import Settings
from study.qa import data
from study.qa.data import records
from study.qa.encoders.pools import PoolSearch, find_pools
from study.qa.encoders.pretrained import PretrainedTransformer
from study.qa.encoders.static import ENCODERS, Encoder
from study.qa.encoders.tokens import Tokens, tokenize, write_rarity, write_split
from study.qa.encoders.windows import Windows, tokenize_windows
from study.qa.sections import data_settings, model_settings, section, task_of
from study.support.files import build_once, cache_folder, content_digest, digest
from study.zoo.mmn.settings import MmnSettings


def encoder_of(settings: Settings) -> Encoder:
    return ENCODERS.get(settings["encoder.name"], PretrainedTransformer)(**section(settings, "encoder"))


def pool_search_of(settings: Settings) -> PoolSearch | None:
    """How the model's pools are found, if it has any."""
    model = model_settings(settings)
    if isinstance(model, MmnSettings) and model.pooled:
        return PoolSearch(model.aggregate, model.own_candidates, model.l_q, model.l_a)
    return None


@cache
def _code() -> str:
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(records.__file__)]
    return digest([content_digest(file) for file in files])


def _folder(kind: str, *key: Any) -> Path:
    return cache_folder() / "prepared" / f"{kind}-{digest([_code(), key])}"


def texts_folder(settings: Settings) -> Path:
    return _folder("texts", data.fingerprint(data_settings(settings)))


def _lengths(settings: Settings) -> list[Any]:
    keys = ["question_length", "answer_length"]
    if task_of(settings) == "span":
        keys.append("overlap")
    return [settings[f"model.{key}"] for key in keys]


def tokens_folder(settings: Settings) -> Path:
    encoder = encoder_of(settings)
    values = encoder.settings.model_dump(include={"dim", "normalize"})
    reading = type(encoder).__name__, encoder.revision(), values  # two encoders share MiniLM's revision
    return _folder("tokens", texts_folder(settings).name, reading, _lengths(settings))


def _splits(settings: Settings) -> dict[str, Sequence[data.Question]]:
    corpus = data.load(data_settings(settings))
    return {split: corpus.splits[split] for split in data.SPLITS}


def encode(
    splits: Mapping[str, Sequence[data.Question]], encoder: Encoder, settings: Settings
) -> tuple[Tokens, Windows | None]:
    lengths = _lengths(settings)
    if task_of(settings) == "span":
        return tokenize_windows(splits, encoder, *lengths)
    return tokenize(splits, encoder, *lengths), None


def prepare_tokens(settings: Settings) -> Path:
    def write(folder: Path) -> None:
        splits, encoder = _splits(settings), encoder_of(settings)
        if isinstance(encoder, PretrainedTransformer):
            encoder.check_fits(*_lengths(settings)[:2])
        tokens, windows = encode(splits, encoder, settings)
        for arrays in filter(None, (tokens, windows)):
            arrays.save(folder)
        write_rarity(folder, tokens)
        (folder / "revision").write_text(encoder.revision())

    return build_once(tokens_folder(settings), write)


def prepare(settings: Settings) -> dict[str, Path]:
    def write_texts(folder: Path) -> None:
        for split, questions in _splits(settings).items():
            write_split(folder, split, questions)

    inputs = {"texts": build_once(texts_folder(settings), write_texts)}
    if "encoder.name" in settings:
        inputs["tokens"] = prepare_tokens(settings)
        if isinstance(encoder := encoder_of(settings), PretrainedTransformer):
            inputs["encoder"] = encoder.folder
    # Bilinear pools depend on the model's weights, so each run finds its own.
    if (search := pool_search_of(settings)) and search.aggregate != "bilinear":
        inputs["pools"] = _pools(inputs["tokens"], search.widened())
    return inputs


def _pools(tokens_folder: Path, search: PoolSearch) -> Path:
    def write(folder: Path) -> None:
        tokens = Tokens.load(tokens_folder)
        questions, answers = find_pools(tokens, np.arange(len(tokens.splits)), search)
        np.save(folder / "questions", questions.astype(np.int32))
        np.save(folder / "answers", answers.astype(np.int32))

    return build_once(_folder("pools", tokens_folder.name, search), write)
