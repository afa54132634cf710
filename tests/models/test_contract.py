"""What every model must do: those of the zoo and the manual's own, on each task and kind of encoder."""

import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load, save
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import BertConfig, BertModel

from study.zoo.kv_memnn import KvMemnn
from study.zoo.registry import BY_TASK
from study.zoo.siamese import Recurrence
from study.zoo.transformer import Backbone, OnTransformer
from tests.models.batches import DIM, WORDS, alone, build, random_batch, reversed_candidates, shaken

READ_ALL_CANDIDATES = (KvMemnn,)
OWN = {"selection": "Net", "span": "Pointer"}
CASES = [
    (task, name, on_transformer, {})
    for task, zoo in BY_TASK.items()
    for name in (*zoo, OWN[task])
    for on_transformer in (False, True)
    if on_transformer or name != "cross-encoder"
]


def documented(name):
    page, names = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return names[name]


@pytest.fixture(params=[*CASES, ("selection", "attentive-bilstm", False, {"layers": 2})], ids=str)
def make(request):
    task, name, on_transformer, values = request.param

    def make(seed=0, dropout=0.0):
        torch.manual_seed(seed)
        model = (
            documented(name)(DIM, dropout)
            if name == OWN[task]
            else build(name, seed, dropout, task, **values)
        )
        if not on_transformer:
            return model
        sizes = {
            "hidden_size": DIM,
            "intermediate_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
        }
        bert = BertModel(BertConfig(vocab_size=WORDS, initializer_range=0.3, **sizes)).eval()
        template = [(1, 0), (-1, 0), (2, 0), (-2, 1), (2, 1)]
        return OnTransformer(Backbone(bert, template, 0, bf16=False), model, has_own=False)

    return make


def outputs(model, batch):
    """Scores, or the logits of real tokens."""
    output = model(batch)
    return output if output.ndim == 1 else output[batch.answer.mask]


def test_an_output_does_not_depend_on_the_rest_of_the_batch(make):
    """A model that reads all of a question's candidates gets them together, but in reverse."""
    model, batch = shaken(make(dropout=0.5)).eval(), random_batch()
    if isinstance(model, READ_ALL_CANDIDATES):
        parts = [model(reversed_candidates(batch, question)).flip(0) for question in batch.owner.unique()]
    else:
        parts = [outputs(model, alone(batch, pair)) for pair in range(len(batch.owner))]
    torch.testing.assert_close(outputs(model, batch), torch.cat(parts))


def shortfall(output, batch):
    """0 once every right answer, or every target token, leads by a margin."""
    if output.ndim == 1:
        right = torch.tensor([0, 1, 0, 1, 0, 0, 0, 1], dtype=torch.bool)
        pairs = right[:, None] & ~right & (batch.owner[:, None] == batch.owner)
        return (0.5 - output[:, None] + output)[pairs].relu().sum()
    logits, real = output[[2, 4]], batch.answer.mask[[2, 4], :, None]
    right = F.one_hot(torch.tensor([[0, 1], [2, 2]]), logits.shape[1]).mT.bool()
    return (0.5 - (logits * right).sum(1, keepdim=True) + logits)[real & ~right].relu().sum()


def overfits(model):
    batch, optimizer = random_batch(dtype=torch.float32), torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(200):
        if (loss := shortfall(model(batch), batch)) == 0:
            return True
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return False


def test_it_overfits_a_tiny_set(make, request):
    # The printed pointer cannot reach a token whose column of the ReLU memory has died, so it gets more starts.
    is_printed_pointer = request.node.callspec.params["make"][:2] == ("span", "mmn")
    assert any(overfits(make(seed)) for seed in range(5 if is_printed_pointer else 1))


@pytest.mark.parametrize(
    ("task", "name"), [(t, n) for t, zoo in BY_TASK.items() for n in zoo if n != "cross-encoder"]
)
def test_every_weight_gets_a_gradient_as_ddp_expects(task, name):
    model, batch = build(name, task=task), random_batch(dtype=torch.float32)
    outputs(model, batch).sum().backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


def test_saved_weights_give_the_same_outputs(make):
    model, other, batch = shaken(make()), make(1).double(), random_batch()
    other.load_state_dict(load(save(model.state_dict())))
    assert torch.equal(outputs(model, batch), outputs(other, batch))


def test_the_seed_decides_the_outputs(make):
    batch = random_batch(dtype=torch.float32)
    first, again, other = (outputs(make(seed, dropout=0.3), batch) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_bidirectional_layer_equals_torch_s_on_packed_sequences():
    text = random_batch().answer
    ours, theirs = Recurrence(8, 5, True).double(), torch.nn.LSTM(8, 5, bidirectional=True).double()
    reverse = {f"{name}_reverse": weight for name, weight in ours.backwards.state_dict().items()}
    theirs.load_state_dict(ours.forwards.state_dict() | reverse)
    packed = pack_padded_sequence(text.vectors, text.mask.sum(1), batch_first=True, enforce_sorted=False)
    expected = pad_packed_sequence(theirs(packed)[0], batch_first=True)[0]
    torch.testing.assert_close(ours(text.vectors, text.mask)[text.mask], expected[text.mask])


STEP = "W", "b", "w_y", "w_p", "w_a", "b_a"
MEMORY = " ".join(f"memory.{side}.{name}" for side in ("rows", "columns") for name in STEP)
SAVED_NAMES = {
    ("selection", "mmn"): f"head.alpha similarity.b_s similarity.p1 similarity.p2 slots.V slots.U {MEMORY}",
    (
        "selection",
        "mmn-plus",
    ): "exact head.by_vector head.by_rarity head.by_default head.lead head.prior head.expects "
    f"head.length similarity.w similarity.p1 similarity.p2 slots.V slots.U memory.gamma {MEMORY}",
    ("span", "mmn"): f"head.w similarity.b_s similarity.p1 similarity.p2 {MEMORY}",
}


@pytest.mark.parametrize(("task", "name"), SAVED_NAMES)
def test_mmn_s_weights_keep_the_names_that_saved_models_have(task, name):
    assert set(build(name, task=task).state_dict()) == set(SAVED_NAMES[task, name].split())
