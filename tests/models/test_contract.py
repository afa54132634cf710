"""What every registered model must do."""

import pytest
import torch
from safetensors.torch import load, save
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from study.zoo.registry import MODELS
from study.zoo.siamese import Recurrence
from tests.models.batches import alone, build, random_batch, shaken

every_model = pytest.mark.parametrize(
    ("name", "values"), [*((name, {}) for name in MODELS), ("attentive-bilstm", {"layers": 2})], ids=str
)


@every_model
def test_a_score_does_not_depend_on_the_rest_of_the_batch(name, values):
    model, batch = shaken(build(name, dropout=0.5, **values)).eval(), random_batch()
    singly = torch.cat([model(alone(batch, pair)) for pair in range(len(batch.owner))])
    torch.testing.assert_close(model(batch), singly)


@every_model
def test_it_overfits_a_tiny_set(name, values):
    model, batch = build(name, **values), random_batch(dtype=torch.float32)
    right = torch.tensor([0, 1, 0, 1, 0, 0, 0, 1], dtype=torch.bool)
    pairs = right[:, None] & ~right & (batch.owner[:, None] == batch.owner)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(200):
        scores = model(batch)
        loss = (0.5 - scores[:, None] + scores)[pairs].relu().sum()
        if loss == 0:
            return
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    pytest.fail(f"the loss stayed at {loss}")


@every_model
def test_saved_weights_give_the_same_scores(name, values):
    model, other, batch = shaken(build(name, **values)), build(name, 1, **values).double(), random_batch()
    other.load_state_dict(load(save(model.state_dict())))
    assert torch.equal(model(batch), other(batch))


@every_model
def test_the_seed_decides_the_scores(name, values):
    batch = random_batch(dtype=torch.float32)
    first, again, other = (build(name, seed, dropout=0.3, **values)(batch) for seed in (1, 1, 2))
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
