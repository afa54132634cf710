"""mmn-recall against a plain transcription, and against leaks of a label or a position."""

import pytest
import torch
from torch.nn import functional as F

from tests.models.batches import build, random_batch, shaken

RIGHT = torch.tensor([0, 1, 1, 0, 0, 0, 0, 1], dtype=torch.bool)  # the second question has no right answer
OTHERWISE = torch.tensor([1, 0, 0, 1, 0, 0, 1, 0], dtype=torch.bool)


def remembering(*examples):
    model = shaken(build("mmn-recall"))
    model.precedents.write(examples)
    return model


def directions(batch, question):
    """The question's, and each of its candidates'."""
    rows = (batch.owner == question).nonzero()[:, 0]
    texts = [(batch.question, question), *((batch.answer, row) for row in rows)]
    sums = torch.stack([text.vectors[row, text.mask[row]].sum(0) for text, row in texts])
    units = sums / sums.norm(dim=1, keepdim=True)
    return units[0], units[1:]


def test_it_equals_a_transcription():
    known, asked = [random_batch(1), random_batch(2)], random_batch(3)
    model = remembering(*((batch, RIGHT) for batch in known)).eval()
    keys, values = [], []
    for batch in known:
        for question in (0, 2):
            key, answers = directions(batch, question)
            keys.append(key)
            values.append(answers[RIGHT[batch.owner == question]].mean(0) - answers.mean(0))
    expected = []
    for question in range(3):
        key, answers = directions(asked, question)
        recalled = (10 * torch.stack(keys) @ key).softmax(0) @ torch.stack(values)
        expected.append(answers @ (model.by_question * key + 4 * model.precedents.weight * recalled))
    torch.testing.assert_close(model(asked), model.pair(asked) + 4 * torch.cat(expected))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_candidates_changes_nothing(seed, training):
    batch, other = random_batch(seed), random_batch(seed + 10)
    order = torch.randperm(len(RIGHT), generator=torch.Generator().manual_seed(seed))

    def shuffled(batch):
        return batch._replace(answer=batch.answer.take(order), owner=batch.owner[order])

    as_given = remembering((batch, RIGHT), (other, RIGHT)).train(training)
    mixed = remembering((shuffled(batch), RIGHT[order]), (shuffled(other), RIGHT[order])).train(training)
    torch.testing.assert_close(mixed(shuffled(batch)), as_given(batch)[order])


def padded(text):
    return type(text)(F.pad(text.vectors, (0, 0, 0, 2)), *(F.pad(field, (0, 2)) for field in text[1:]))


COPIES = {
    "itself": lambda batch: batch,
    "with more padding": lambda batch: batch._replace(
        question=padded(batch.question), answer=padded(batch.answer)
    ),
    "reworded": lambda batch: batch._replace(question=random_batch(5).question),
    "with other candidates": lambda batch: batch._replace(answer=random_batch(5).answer),
}


@pytest.mark.parametrize("kind", COPIES)
def test_in_training_a_question_reads_neither_its_own_labels_nor_a_copy_s(kind):
    batch, other = random_batch(1), random_batch(2)

    def first_question(own_labels, other_labels):
        return remembering((COPIES[kind](batch), own_labels), (other, other_labels))(batch)[:3]

    only_first_changed = torch.cat([OTHERWISE[:3], RIGHT[3:]])
    scores = first_question(RIGHT, RIGHT)
    torch.testing.assert_close(first_question(only_first_changed, RIGHT), scores)
    assert not torch.allclose(first_question(RIGHT, OTHERWISE), scores)


def test_a_question_with_no_precedent_to_read_still_trains():
    batch = random_batch()
    model = remembering((batch, RIGHT & (batch.owner == 0)))
    model(batch).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
