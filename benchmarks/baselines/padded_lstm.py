"""The attentive Bi-LSTM as a textbook writes it: padded pairs through a bidirectional nn.LSTM.

It pads a batch to its longest text, and does not pack: packed sequences are slower on a CPU.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from study.qa.encoders.tokens import Tokens

HIDDEN, DROPOUT, BATCH, MARGIN = 60, 0.3, 64, 0.2


class AttentiveBiLstm(nn.Module):
    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(table)
        self.lstm = nn.LSTM(table.shape[1], HIDDEN, batch_first=True, bidirectional=True)
        self.W_am, self.W_qm = (nn.Linear(2 * HIDDEN, 2 * HIDDEN, bias=False) for _ in range(2))
        self.w_ms = nn.Linear(2 * HIDDEN, 1, bias=False)
        self.dropout = nn.Dropout(DROPOUT)

    def encode(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        ids = ids[:, : int((ids > 0).sum(1).max())]
        return self.lstm(self.embedding(ids))[0], (ids == 0)[:, :, None]

    def pool(self, states: Tensor, padding: Tensor) -> Tensor:
        return self.dropout(states.masked_fill(padding, -torch.inf).max(1).values)

    def forward(self, questions: Tensor, answers: Tensor) -> Tensor:
        o_q = self.pool(*self.encode(questions))
        h_a, padding = self.encode(answers)
        logits = self.w_ms(torch.tanh(self.W_am(h_a) + self.W_qm(o_q)[:, None]))
        h_a = h_a * logits.masked_fill(padding, -torch.inf).softmax(1)
        return F.cosine_similarity(o_q, self.pool(h_a, padding))


def train_epoch(model: AttentiveBiLstm, optimizer: torch.optim.Optimizer, tokens: Tokens) -> None:
    rows = np.random.default_rng(0).permutation(tokens.rows("train"))
    for batch in np.array_split(rows, -(-len(tokens.answers_of(rows)[0]) // BATCH)):
        answers, owner = tokens.answers_of(batch)
        scores = model(torch.tensor(tokens.questions[batch[owner]]), torch.tensor(tokens.answers[answers]))
        right = tokens.labels[answers]
        pairs = torch.tensor(right[:, None] & ~right & (owner[:, None] == owner))
        optimizer.zero_grad()
        F.relu(MARGIN - scores[:, None] + scores)[pairs].mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
