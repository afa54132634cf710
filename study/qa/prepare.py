"""What runs share, built once into the cache: the texts, their tokens, and the pools."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from study.files import build_once, cache_folder, content_digest, digest
from study.protocol import Settings
from study.qa import data
from study.qa.encoders import ENCODERS, Encoder
from study.qa.pools import Search, find_pools
from study.qa.resolve import data_settings, model_settings, section
from study.qa.tokens import Tokens, tokenize, write_questions
from study.zoo.mmn.settings import MmnSettings

POOL_STEP = 64  # pools are found at a multiple of this size, so that trials with other sizes share them


def encoder_of(settings: Settings) -> Encoder:
    return ENCODERS[settings["encoder.name"]](**section(settings, "encoder"))


def search_of(settings: Settings) -> Search | None:
    """How the model's pools are found, if it has any."""
    model = model_settings(settings)
    if isinstance(model, MmnSettings) and model.pooled:
        return Search(model.aggregate, model.own_candidates, model.l_q, model.l_a)
    return None


@cache
def _code() -> str:
    here = Path(__file__).parent
    files = [here / f"{name}.py" for name in ("prepare", "encoders", "tokens", "pools")]
    return digest([content_digest(file) for file in (*files, *sorted(here.glob("data/**/*.py")))])


def _folder(kind: str, *key: Any) -> Path:
    return cache_folder() / "prepared" / f"{kind}-{digest([_code(), key])}"


def texts_folder(settings: Settings) -> Path:
    # The fingerprint stands for the files, so that moving them changes nothing.
    values = {key: key in data.PATH_KEYS or value for key, value in section(settings, "data").items()}
    return _folder("texts", values, data.fingerprint(data_settings(settings)))


def tokens_folder(settings: Settings) -> Path:
    encoder = encoder_of(settings)
    values = encoder.settings.model_dump(exclude={"path"})
    lengths = settings["model.question_length"], settings["model.answer_length"]
    return _folder("tokens", texts_folder(settings).name, encoder.revision(), values, lengths)


def prepare(settings: Settings) -> dict[str, Path]:
    def splits() -> dict[str, Any]:
        corpus = data.load(data_settings(settings))
        return {split: corpus.splits[split] for split in data.SPLITS}

    def write_texts(folder: Path) -> None:
        for split, questions in splits().items():
            write_questions(folder, split, questions)

    def write_tokens(folder: Path) -> None:
        lengths = settings["model.question_length"], settings["model.answer_length"]
        tokenize(splits(), encoder_of(settings), *lengths).save(folder)

    inputs = {"texts": build_once(texts_folder(settings), write_texts)}
    if "encoder.name" in settings:
        inputs["tokens"] = build_once(tokens_folder(settings), write_tokens)
    if (search := search_of(settings)) and search.aggregate != "bilinear":  # which moves with the weights
        inputs["pools"] = _pools(inputs["tokens"], search)
    return inputs


def _pools(tokens_folder: Path, search: Search) -> Path:
    size = -(-max(search.l_q, search.l_a) // POOL_STEP) * POOL_STEP
    search = search._replace(l_q=size, l_a=size)

    def write(folder: Path) -> None:
        tokens = Tokens.load(tokens_folder)
        questions, answers = find_pools(tokens, np.arange(len(tokens.splits)), search)
        np.save(folder / "questions", questions.astype(np.int32))
        np.save(folder / "answers", answers.astype(np.int32))

    return build_once(_folder("pools", tokens_folder.name, search), write)
