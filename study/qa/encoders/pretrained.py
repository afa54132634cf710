"""Hugging Face checkpoints as encoders: finding one, and preparing the folder that workers load."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from study.errors import StudyError
from study.qa.encoders.downloads import hub_checkpoint, hub_file
from study.qa.encoders.static import WordPieces, conditioned
from study.qa.settings import TableSettings, TransformerSettings
from study.support.files import build_once, cache_folder, content_digest, digest, local_copy

HEAD_CLASSES = {"selection": "ForSequenceClassification", "span": "ForQuestionAnswering", "": ""}


class PretrainedTransformer(WordPieces):
    """Its static vectors, by which pools are found, are the checkpoint's word table."""

    Settings = TransformerSettings

    @property
    def is_local(self) -> bool:
        return self.name.startswith("/") or "://" in self.name

    def config_file(self) -> Path:
        if not self.is_local:
            return hub_file(self.name, "config.json")
        if not (file := local_copy(self.name) / "config.json").is_file():
            raise StudyError(f"encoder.name: {self.name} is not a model's folder: it has no config.json")
        return file

    def revision(self) -> str:
        if self.is_local:
            return content_digest(self.config_file().parent)
        return self.commit or self.config_file().parent.name  # the hub's cache names a folder by its commit

    def source(self) -> Path:
        """The checkpoint's own files."""
        return local_copy(self.name) if self.is_local else hub_checkpoint(self.name, self.revision())

    @cached_property
    def folder(self) -> Path:
        """The checkpoint as `_convert` leaves it, in the cache."""

        def write(draft: Path) -> None:
            source = self.source()
            try:
                _convert(source, draft)
            except Exception as error:  # each library has errors of its own for a bad or missing file
                cause = str(error).strip().partition("\n")[0][:300]
                raise StudyError(f"encoder.name: cannot use {self.name}: {cause}") from None

        key = digest([self.revision(), content_digest(Path(__file__))])
        return build_once(cache_folder() / "prepared" / f"encoder-{key}", write)

    def check_fits(self, m: int, n: int) -> None:
        if m + n > (room := checkpoint_facts(self.folder)["room"]):
            raise StudyError(
                f"{self.name} reads at most {room} tokens, but model.question_length ({m}) "
                f"and model.answer_length ({n}) add up to {m + n}"
            )

    def tokenizer_file(self) -> Path:
        return self.folder / "tokenizer.json"

    def rows(self, tokens: Sequence[str]) -> list[int]:
        return rows_of(self.tokenizer, tokens, checkpoint_facts(self.folder)["unknown"])

    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        return np.load(self.folder / "table.npy", mmap_mode="r")[self.rows(tokens)]


def rows_of(tokenizer: Any, tokens: Sequence[str], unknown: int) -> list[int]:
    return [unknown if row is None else row for row in map(tokenizer.token_to_id, tokens)]


def checkpoint_facts(folder: Path) -> dict[str, Any]:
    """What `_convert` found out about a checkpoint."""
    return json.loads((folder / "facts.json").read_text())


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """The library, without its progress bars and its tables of unused weights."""
    import transformers

    logging = transformers.utils.logging
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def _convert(source: Path, folder: Path) -> None:
    """Whatever the checkpoint's formats, leave safetensors, tokenizer.json, the word table and facts.json."""
    import torch

    local = {"local_files_only": True, "trust_remote_code": False}
    with quiet_transformers() as library:
        config = library.AutoConfig.from_pretrained(source, **local)
        tokenizer = library.AutoTokenizer.from_pretrained(source, **local)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("its tokenizer's files are missing")
        pair = tokenizer("a", "a", return_token_type_ids=True)
        if config.is_encoder_decoder or pair.sequence_ids()[0] is not None:
            raise ValueError("it is not an encoder of text pairs, such as BERT or RoBERTa")
        built_as = (config.architectures or [""])[0]
        head = next(task for task, ending in HEAD_CLASSES.items() if built_as.endswith(ending))
        head = head if config.num_labels <= 2 else ""  # with three classes, no class is known to mean "right"
        torch.manual_seed(0)  # for what a checkpoint may lack, such as a pooler
        loader = getattr(library, f"AutoModel{HEAD_CLASSES[head]}")
        network, loaded = loader.from_pretrained(source, output_loading_info=True, **local)
        # The library draws what it does not find at random, and only warns.
        if missing := sorted(name for name in loaded["missing_keys"] if "pooler." not in name):
            others = f", but has {min(loaded['unexpected_keys'])}" if loaded["unexpected_keys"] else ""
            raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}{others}")
        network.save_pretrained(folder)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))

    dim = config.hidden_size
    table = network.get_input_embeddings().weight.detach().float().numpy()
    table = conditioned(table, table, TableSettings(dim=dim, normalize=True))
    np.save(folder / "table", np.pad(table, ((0, 0), (0, dim - table.shape[1]))))
    has_types = getattr(config, "type_vocab_size", 0) > 1
    # The tokenizer's layout of a pair: an (id, type) for each special token, with ids -1 and -2 for the texts.
    template: list[list[int]] = []
    for id, kind, text in zip(pair["input_ids"], pair["token_type_ids"], pair.sequence_ids(), strict=True):
        if (
            entry := [id if text is None else -1 - text, kind if has_types else 0]
        ) not in template or text is None:
            template.append(entry)
    positions = min(tokenizer.model_max_length, _positions(network))
    found = {
        "head": head,
        "template": template,
        "pad": tokenizer.pad_token_id or 0,
        "unknown": tokenizer.unk_token_id or 0,
        "room": positions - len(template) + 2,
    }
    (folder / "facts.json").write_text(json.dumps(found))


def _positions(network: Any) -> int:
    """How many tokens the network has positions for. RoBERTa and its kin start counting after the padding's id."""
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return getattr(network.config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1)
