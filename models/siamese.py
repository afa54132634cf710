"""The attentive Bi-LSTM of Zhang et al. and its baselines: one encoder for both texts, then a cosine."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Batch, Text
from .layers import Convolution, additive_mask, max_over_tokens
from .settings import CnnSettings, LstmSettings


class Recurrence(nn.Module):
    """One LSTM layer over padded sentences.

    The backward direction reads each sentence reversed in place, so it never starts in the padding.
    Packed sequences would do the same, but they miss the fused CPU kernel.
    """

    def __init__(self, dim: int, hidden: int, bidirectional: bool) -> None:
        super().__init__()
        self.forwards = nn.LSTM(dim, hidden, batch_first=True)
        self.backwards = nn.LSTM(dim, hidden, batch_first=True) if bidirectional else None
        # Random biases drown word vectors of norm 1, and two layers then barely learn for several epochs.
        for name, weight in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(weight)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        states = self.forwards(inputs)[0]
        if self.backwards is None:
            return states
        sentences, tokens = mask.shape
        places = torch.arange(sentences * tokens, device=mask.device).view_as(mask)
        mirror = (places[:, :1] + (mask.sum(1, keepdim=True) - 1 - places) % tokens).flatten()

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.flatten(0, 1).index_select(0, mirror).unflatten(0, mask.shape)

        return torch.cat([states, reverse(self.backwards(reverse(inputs))[0])], 2)


class Attention(nn.Module):
    """Eq. 3-5."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.W_am = nn.Linear(size, size, bias=False)
        self.W_qm = nn.Linear(size, size, bias=False)
        self.w_ms = nn.Linear(size, 1, bias=False)

    def forward(self, h_a: Tensor, mask: Tensor, o_q: Tensor) -> Tensor:
        logits = self.w_ms(torch.tanh(self.W_am(h_a) + self.W_qm(o_q)[:, None]))  # (B, n, 1)
        return h_a * (logits + additive_mask(mask)[:, :, None]).softmax(1)


class Siamese(nn.Module):
    def __init__(self, dropout: float, attention: Attention | None = None) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.attention = attention

    def encode(self, *texts: Text) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        h_q, h_a = self.encode(batch.question, batch.answer)
        o_q = self.dropout(max_over_tokens(h_q, batch.question.mask)).index_select(0, batch.owner)
        if self.attention is not None:
            h_a = self.attention(h_a, batch.answer.mask, o_q)
        return F.cosine_similarity(o_q, self.dropout(max_over_tokens(h_a, batch.answer.mask)))


class Lstm(Siamese):
    def __init__(self, settings: LstmSettings, dim: int, dropout: float) -> None:
        size = 2 * settings.hidden if settings.bidirectional else settings.hidden
        super().__init__(dropout, Attention(size) if settings.attentive else None)
        self.layers = nn.ModuleList(
            Recurrence(size if layer else dim, settings.hidden, settings.bidirectional)
            for layer in range(settings.layers)
        )

    def encode(self, *texts: Text) -> list[Tensor]:
        states = [text.vectors for text in texts]
        for layer in self.layers:
            states = [layer(each, text.mask) for each, text in zip(states, texts, strict=True)]
        return states


class Cnn(Siamese):
    def __init__(self, settings: CnnSettings, dim: int, dropout: float) -> None:
        super().__init__(dropout)
        self.window = Convolution(dim, settings.hidden, settings.width)

    def encode(self, *texts: Text) -> list[Tensor]:
        return [self.window(text.vectors).relu() for text in texts]
