import pytest
import torch

from study.zoo.packed_lstm import distinct_words, read_words
from study.zoo.siamese import Recurrence
from tests.models.batches import DIM, random_batch


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bidirectional", [False, True])
def test_states_and_gradients_equal_the_library_s(bidirectional, seed):
    torch.manual_seed(seed)
    layer, texts = Recurrence(DIM, 5, bidirectional).double(), random_batch(seed)[:2]
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=0.5)  # the biases start at 0
    fast = read_words(list(layer.children()), texts, *distinct_words(texts))
    library = [layer(text.vectors, text.mask) for text in texts]
    ours, theirs = (
        torch.cat([each[text.mask] for each, text in zip(states, texts, strict=True)])
        for states in (fast, library)
    )
    torch.testing.assert_close(ours, theirs)
    direction, weights = torch.randn_like(ours), list(layer.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(each, weights, direction) for each in (ours, theirs)))


def test_vectors_that_depend_on_context_or_are_trained_are_not_shared():
    question, answer = random_batch()[:2]
    in_context = answer.vectors + 1e-3 * torch.randn_like(answer.vectors) * answer.mask[:, :, None]
    assert distinct_words([question, answer._replace(vectors=in_context)]) is None
    assert distinct_words([question, answer._replace(vectors=answer.vectors.requires_grad_())]) is None
