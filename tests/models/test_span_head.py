"""The span models against their equations, one pair at a time."""

from types import SimpleNamespace

import pytest
import torch

from tests.models.batches import alone, build, random_batch, shaken
from tests.models.transcription import b_s, bilinear, final_memory, full_size


def matching(model, batch):
    """Eq. 1-2 at full size, with M_0 = S."""
    settings = model.settings
    X, rows, question_ids, _ = full_size(batch.question, settings.question_length)
    C, columns, context_ids, _ = full_size(batch.answer, settings.answer_length)
    real = rows[:, :, None] & columns[:, None]
    product = bilinear(model.similarity, X, C, settings.similarity)
    if settings.exact_match:
        product = product + model.exact * (question_ids[:, :, None] == context_ids[:, None])
    F = S = torch.tanh(product + b_s(model)) * real
    if settings.refine != "none":
        view = SimpleNamespace(
            memory=model.memory, settings=SimpleNamespace(**dict(settings), init="similarity")
        )
        M = final_memory(view, batch, S, X, C, real)
        F = (1 + settings.gate * model.memory.gamma * M) * S if settings.residual else M * S
    return F[0, : rows.sum(), : columns.sum()]


def transcribed(model, batch):
    F, X, C, head = matching(model, batch), batch.question.vectors[0], batch.answer.vectors[0], model.head
    if not model.settings.reader:  # Eq. 6-7
        return torch.stack([torch.stack([C[j] @ w * F[:, j].max() for w in head.w.T]) for j in range(len(C))])
    features = [F.amax(0), (F * batch.question.rarity.T).amax(0), batch.answer.rarity[0]]
    tokens = torch.cat([head.narrow(C), 2 * torch.stack(features, 1)], 1)
    states = head.recurrence(tokens[None], batch.answer.mask)[0]
    asked = torch.cat([X[0], X[1] if len(X) > 1 else 0 * X[0], X.sum(0) / len(X) ** 0.5])
    return states @ head.asked(asked).view(-1, 2)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        *({"refine": refine} for refine in ("rows", "columns", "direct", "none")),
        *({"attention": attention} for attention in ("rows", "columns", "none")),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["mmn", "mmn-plus"])
def test_logits_and_gradients_equal_the_transcription(name, variant):
    model, batch = shaken(build(name, task="span", **variant)), random_batch()
    fast = model(batch)[batch.answer.mask]
    direct = torch.cat([transcribed(model, alone(batch, pair)) for pair in range(len(batch.owner))])
    torch.testing.assert_close(fast, direct, rtol=1e-9, atol=1e-11)
    assert fast.std() > 1e-3
    direction, weights = torch.randn_like(fast), list(model.parameters())
    ours, theirs = (torch.autograd.grad(logits, weights, direction) for logits in (fast, direct))
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-10)
