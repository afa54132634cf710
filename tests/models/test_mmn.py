import pytest
import torch

from study.zoo.mmn.settings import MmnSettings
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


@pytest.mark.parametrize("refine", ["both", "rows", "columns", "direct"])
def test_a_neutral_memory_learns_once_gamma_has_moved(refine):
    model, batch = build("mmn-plus", refine=refine), random_batch(dtype=torch.float32)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(batch)[0].backward()
        optimizer.step()
    weights = [*model.memory.named_parameters(), *model.slots.named_parameters()]
    assert [name for name, weight in weights if not weight.grad.any()] == []


def test_the_gate_counts_only_with_a_residual_memory():
    assert "gate" in MmnSettings(residual=True).effective()
    assert "gate" not in MmnSettings().effective() | MmnSettings(residual=True, refine="none").effective()


def test_stacked_models_under_vmap_get_their_own_gradients():
    models, batch = [shaken(build("mmn-plus", seed)) for seed in range(2)], random_batch()
    stacked, _ = torch.func.stack_module_state(models)
    torch.vmap(lambda weights: torch.func.functional_call(models[0], weights, (batch,)))(
        stacked
    ).sum().backward()
    for index, model in enumerate(models):
        model(batch).sum().backward()
        for name, weight in model.named_parameters():
            torch.testing.assert_close(stacked[name].grad[index], weight.grad)
