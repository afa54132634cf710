import pytest
import torch

from tests.models.batches import build, random_batch, shaken
from tests.models.transcription import transcribed

VARIANTS = [
    {},
    *({"refine": refine} for refine in ("rows", "columns", "direct", "none")),
    *({"init": init} for init in ("similarity", "normal")),
    *({"aggregate": aggregate} for aggregate in ("mean", "bilinear")),
    *({"attention": attention} for attention in ("rows", "columns", "none")),
    {"hops": 1, "reader": 6, "gate": 1},
    {"k_q": 20, "k_a": 30},
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("name", "form"), [("mmn", "rank-one"), ("mmn", "scalar"), ("mmn-plus", "full")])
def test_outputs_and_gradients_equal_the_transcription(name, form, variant):
    model, batch = shaken(build(name, similarity=form, **variant)), random_batch()
    fast, direct = model(batch), transcribed(model, batch)
    torch.testing.assert_close(fast, direct, rtol=1e-9, atol=1e-11)
    assert fast.std() > 1e-3

    names, weights = zip(*model.named_parameters(), strict=True)
    direction = torch.randn_like(fast)
    ours, theirs = (
        dict(zip(names, torch.autograd.grad(scores @ direction, weights), strict=True))
        for scores in (fast, direct)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-11)


def test_the_trace_ends_on_the_model_s_scores():
    model, batch = shaken(build("mmn-plus", hops=2)), random_batch()
    trace = model.trace(batch)
    assert len(trace.scores) == len(trace.memories) == 3
    assert torch.equal(trace.scores[-1], model(batch))
    assert not torch.allclose(trace.scores[0], trace.scores[-1])


def test_a_residual_memory_starts_as_no_memory():
    batch = random_batch(dtype=torch.float32)
    torch.testing.assert_close(build("mmn-plus")(batch), build("mmn-plus", refine="none")(batch))
