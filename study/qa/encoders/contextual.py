"""A prepared checkpoint on a worker: loading it, and a frozen one's features."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from study.protocol import Settings
from study.qa.data import SPLITS
from study.qa.devices import precision
from study.qa.encoders.batches import StaticInputs
from study.qa.encoders.pretrained import HEAD_CLASSES, checkpoint_facts, quiet_transformers, rows_of
from study.qa.encoders.tokens import Tokens, mapped
from study.qa.sections import task_of
from study.support.files import build_once, cache_folder, content_digest, digest
from study.zoo import transformer
from study.zoo.inputs import Batch, Text
from study.zoo.transformer import Backbone, Encoded

Features = Callable[[Batch, np.ndarray], Encoded]  # from a batch and the rows of its answers


class PairInputs(StaticInputs):
    """Batches whose ids are a checkpoint's, as `Backbone` takes them."""

    scoring_batch = 256  # enough candidates to sort into passes with little padding

    def __init__(self, tokens: Tokens, device: str, encoder: Path) -> None:
        super().__init__(tokens, device)
        tokenizer = Tokenizer.from_file(str(encoder / "tokenizer.json"))
        rows = rows_of(tokenizer, tokens.vocabulary()[1:], checkpoint_facts(encoder)["unknown"])
        self.ids = self.put(np.array([-1, *rows]) + 1)

    def _text(self, sentences: Tensor, rows: np.ndarray) -> Text:
        text = super()._text(sentences, rows)
        return text._replace(ids=self.ids.take(text.ids))


def keeps_head(settings: Settings, encoder: Path) -> bool:
    return settings["encoder.own_head"] and checkpoint_facts(encoder)["head"] == task_of(settings)


def load_backbone(settings: Settings, encoder: Path, device: str) -> Backbone:
    found, in_bf16 = checkpoint_facts(encoder), precision(settings, device) == "bf16"
    with quiet_transformers() as library:
        kind = getattr(library, f"AutoModel{HEAD_CLASSES[found['head']]}")
        network = kind.from_pretrained(encoder, local_files_only=True, dtype=torch.float32)
        if device == "cpu" and in_bf16:
            network.set_attn_implementation("eager")  # the fused kernel is the slower one there
    network = network if keeps_head(settings, encoder) else network.base_model
    if not settings.get("encoder.dropout", True):
        for layer in network.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0.0
    backbone = Backbone(network, found["template"], found["pad"], in_bf16)
    if not settings.get("encoder.train_words"):
        backbone.fix_words()
    return backbone.to(device)


def computed_features(settings: Settings, encoder: Path, device: str) -> Features:
    """A frozen encoder's output, with its states rounded as they are for storage."""
    backbone = load_backbone(settings, encoder, device).eval()

    @torch.no_grad()
    def features(batch: Batch, answers: np.ndarray) -> Encoded:
        *states, own = backbone(batch)
        return Encoded._make([*(state.half().float() for state in states), own])

    return features


def stored_features(settings: Settings, encoder: Path, tokens: Path, inputs: PairInputs) -> Features:
    """A frozen encoder's output from this node's cache. The first run to need it fills the cache."""
    owners = inputs.tokens.answers_of(np.arange(len(inputs.tokens.splits)))[1]
    m = inputs.tokens.question_lengths.clip(max=inputs.questions.shape[1])[owners]
    n = inputs.tokens.answer_lengths.clip(max=inputs.answers.shape[1])
    starts = np.append(0, (1 + m + n).cumsum())  # a pair has rows for its first state, question and answer
    has_own = keeps_head(settings, encoder)
    own_shape = ((inputs.answers.shape[1], 2) if task_of(settings) == "span" else ()) if has_own else (0,)

    def places(batch: Batch, answers: np.ndarray) -> Iterator[np.ndarray]:
        """The stored rows of the first states, the questions and the answers. Padding repeats a last row."""
        yield starts[answers]
        for text, skipped, length in (
            (batch.question, 0, m[answers]),
            (batch.answer, m[answers], n[answers]),
        ):
            steps = np.minimum(np.arange(text.mask.shape[1]), length[:, None] - 1)
            yield (starts[answers] + 1 + skipped)[:, None] + steps

    def head_index(batch: Batch, answers: np.ndarray) -> tuple:
        """Where a batch lies in the outputs of the checkpoint's head. A span head has one for each token."""
        return (answers, slice(batch.answer.mask.shape[1])) if len(own_shape) == 2 else (answers,)

    def write(folder: Path) -> None:
        compute, create = computed_features(settings, encoder, inputs.device), np.lib.format.open_memmap
        states = create(folder / "states.npy", "w+", np.float16, (int(starts[-1]), inputs.table.shape[1]))
        own = np.zeros((len(n), *own_shape), np.float32)
        for rows in (rows for split in SPLITS for rows in inputs.scoring(inputs.tokens.rows(split))):
            batch, answers = inputs.batch(rows), inputs.tokens.answers_of(rows)[0]
            *found, own[head_index(batch, answers)] = (
                each.numpy(force=True) for each in compute(batch, answers)
            )
            masks: tuple = (
                slice(None),
                batch.question.mask[batch.owner].cpu().numpy(),
                batch.answer.mask.cpu().numpy(),
            )
            for place, state, real in zip(places(batch, answers), found, masks, strict=True):
                states[place[real]] = state[real]
        states.flush()
        np.save(folder / "own", own)

    device = torch.device(inputs.device).type
    key = [_code(), tokens.name, encoder.name, has_own, precision(settings, inputs.device), device]
    folder = build_once(cache_folder() / "prepared" / f"features-{digest(key)}", write)
    states, own = mapped(folder / "states.npy"), mapped(folder / "own.npy")

    def features(batch: Batch, answers: np.ndarray) -> Encoded:
        found = [*(states[place] for place in places(batch, answers)), own[head_index(batch, answers)]]
        return Encoded._make(inputs.put(each).float() for each in found)

    return features


@cache
def _code() -> list[str]:
    return [
        torch.__version__,
        *(content_digest(Path(file)) for file in (__file__, transformer.__file__)),
    ]
