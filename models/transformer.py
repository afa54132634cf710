"""A Hugging Face encoder that reads a question and an answer together, and any model on top of it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from .inputs import Batch, Text
from .recall import MmnRecall
from .settings import ModelSettings

# A batch goes through the network in passes of like length. By device: the most padding and tokens in a pass.
PASSES = {"cpu": (128, 2048), "cuda": (4096, 32768)}
# Without cuDNN's, which plans anew for each shape.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def passes(lengths: Sequence[int], padding: int, size: int) -> Iterator[slice]:
    """Cut lengths, the longest first, into runs of at most `size` tokens with at most `padding` wasted."""
    start = wasted = 0
    for index, length in enumerate(lengths):
        wasted += lengths[start] - length
        if index > start and (wasted > padding or (index + 1 - start) * lengths[start] > size):
            yield slice(start, index)
            start, wasted = index, 0
    yield slice(start, len(lengths))


class Encoded(NamedTuple):
    """B pairs as a transformer leaves them. Values at padding are arbitrary but finite."""

    first: Tensor  # (B, d), the state of [CLS]
    question: Tensor  # (B, m, d)
    answer: Tensor  # (B, n, d)
    own: Tensor  # by the checkpoint's head: (B,) scores or (B, n, 2) logits; (B, 0) without one


class Backbone(nn.Module):
    """Reads a batch's pairs with a checkpoint. The batch's ids are the checkpoint's plus 1, as 0 is padding."""

    def __init__(self, network: Any, template: Sequence[Sequence[int]], pad: int, bf16: bool) -> None:
        """`template` has an (id, type) for each special token, with ids -1 and -2 for the two texts."""
        super().__init__()
        self.network, self.template, self.pad, self.bf16 = network, template, pad, bf16
        self._body, network.base_model.forward = network.base_model.forward, self._in_precision

    def _in_precision(self, *arguments: Any, **named: Any) -> Any:
        """Only the body runs in bf16. The head does not, since scores with 8 bits of precision would often tie."""
        with torch.autocast(self.network.device.type, torch.bfloat16, self.bf16), sdpa_kernel(ATTENTION):
            output = self._body(*arguments, **named)
        for name in output.keys() & {"last_hidden_state", "pooler_output"}:
            output[name] = output[name].to(self.network.dtype)
        self._states = output.last_hidden_state
        return output

    def fix_words(self) -> None:
        """Keep the word table out of gradients, optimizer and checkpoints. It can be half of all weights."""
        words = self.network.get_input_embeddings()
        table = words.weight.detach()
        del words.weight
        words.register_buffer("weight", table, persistent=False)

    def _joined(self, question: Tensor, answer: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each pair's ids and types without gaps, its length, and where its texts' tokens now stand."""
        texts = {-1: question, -2: answer}
        parts = [texts.get(id, answer.new_full((len(answer), 1), id + 1)) for id, _ in self.template]
        ids = torch.cat(parts, 1)
        types = torch.cat([torch.full_like(p, t) for p, (_, t) in zip(parts, self.template, strict=True)], 1)
        places = ((ids > 0).cumsum(1) - 1).split([part.shape[1] for part in parts], 1)
        order = (ids == 0).argsort(dim=1, stable=True)
        of_texts = torch.cat([p for p, (id, _) in zip(places, self.template, strict=True) if id < 0], 1)
        return ids.gather(1, order), types.gather(1, order), (ids > 0).sum(1), of_texts

    def _pass(self, ids: Tensor, types: Tensor) -> tuple[Any, Tensor]:
        named = {"token_type_ids": types} if any(kind for _, kind in self.template) else {}
        mask = ids > 0
        output = self.network(torch.where(mask, ids - 1, self.pad), attention_mask=mask.long(), **named)
        return output, vars(self).pop("_states")

    def forward(self, batch: Batch, tokens: bool = True) -> Encoded:
        """Without `tokens`, the states of the question and the answer are left empty."""
        question, answer = batch.question.ids[batch.owner], batch.answer.ids
        ids, types, lengths, places = self._joined(question, answer)
        lengths, order = lengths.sort(descending=True, stable=True)
        sizes, m, device = lengths.tolist(), question.shape[1], ids.device.type
        states, own = [], []
        with torch.autocast(device, enabled=False):  # while it is open, the passes share their bf16 weights
            for run in passes(sizes, *PASSES[device]):
                rows, width = order[run], sizes[run.start]
                output, hidden = self._pass(ids[rows, :width], types[rows, :width])
                wanted = F.pad(places[rows, : None if tokens else 0], (1, 0))
                wanted = wanted + hidden.shape[1] * torch.arange(len(rows), device=ids.device)[:, None]
                states.append(F.embedding(wanted, hidden.flatten(0, 1)))
                own.append(self._own(output, places[rows, m:]))
        back = order.argsort()
        state = torch.cat(states).index_select(0, back)
        return Encoded(state[:, 0], state[:, 1 : m + 1], state[:, m + 1 :], torch.cat(own)[back])

    @staticmethod
    def _own(output: Any, places: Tensor) -> Tensor:
        if "start_logits" in output:
            return torch.stack(
                [output.start_logits.gather(1, places), output.end_logits.gather(1, places)], 2
            )
        if "logits" not in output:
            return output.last_hidden_state[:, 0, :0]
        logits = output.logits
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]


class CrossEncoderHead(nn.Module):
    """The usual cross-encoder: a linear score of the first token's state."""

    outputs = 1

    def __init__(self, settings: ModelSettings, dim: int, dropout: float) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Dropout(dropout), nn.Linear(dim, self.outputs))

    def forward(self, encoded: Encoded) -> Tensor:
        return self.score(encoded.first)[:, 0]


class CrossEncoderSpanHead(CrossEncoderHead):
    """The usual span head: a start and an end logit from each token's state."""

    outputs = 2

    def forward(self, encoded: Encoded) -> Tensor:
        return self.score(encoded.answer)


class OnTransformer(nn.Module):
    """A model that takes a transformer's token states for its vectors.

    Where the checkpoint has a head for the task, the model's output joins that head's through a gate that
    starts shut. Training then starts from the checkpoint's own scores.
    """

    def __init__(self, backbone: Backbone | None, head: nn.Module, has_own: bool) -> None:
        """A frozen backbone stays outside, and `forward` is given what it computes."""
        super().__init__()
        self.backbone = backbone
        self.head = None if backbone and has_own and isinstance(head, CrossEncoderHead) else head
        self.gate = nn.Parameter(torch.zeros(())) if has_own and self.head is not None else None

    def head_weights(self) -> list[nn.Parameter]:
        """The weights that learn at the head's rate."""
        if self.backbone is None or self.head is None or isinstance(self.head, CrossEncoderHead):
            return []
        return [*self.parameters(recurse=False), *self.head.parameters()]

    def undecayed(self) -> list[nn.Parameter]:
        norms_and_biases = [w for w in self.backbone.parameters() if w.ndim < 2] if self.backbone else []
        return [*norms_and_biases, *self.parameters(recurse=False), *getattr(self.head, "undecayed", list)()]

    def forward(self, batch: Batch, encoded: Encoded | None = None) -> Tensor:
        if encoded is None:
            assert self.backbone is not None
            encoded = self.backbone(
                batch, tokens=self.head is not None and type(self.head) is not CrossEncoderHead
            )
        if self.head is None:
            return encoded.own
        if isinstance(self.head, CrossEncoderHead):
            output = self.head(encoded)
        elif isinstance(self.head, MmnRecall):
            output = self.head(batch, contextual(batch, encoded))
        else:
            output = self.head(contextual(batch, encoded))
        return output if self.gate is None else encoded.own + self.gate * output


def contextual(batch: Batch, encoded: Encoded) -> Batch:
    """Each answer with its own question. States are scaled to the unit norm of a static table's vectors."""

    def text(static: Text, states: Tensor) -> Text:
        return static._replace(vectors=F.normalize(states, dim=2) * static.mask[:, :, None])

    pools = batch.pools and batch.pools._replace(questions=batch.pools.questions[batch.owner])
    return Batch(
        text(batch.question.take(batch.owner), encoded.question),
        text(batch.answer, encoded.answer),
        torch.arange(len(batch.owner), device=batch.owner.device),
        pools,
    )
