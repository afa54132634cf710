"""CAM, KV-MemNN and GSAMN against their equations, written out word by word with no batches or padding."""

from collections import namedtuple

import pytest
import torch

from study.zoo.cam import Cam
from study.zoo.settings import CamSettings
from tests.models.batches import DIM, build, random_batch, shaken

Word = namedtuple("Word", "id vector rarity")


def words(text, row):
    fields = text.ids[row].tolist(), text.vectors[row], text.rarity[row]
    return [Word(*word) for word in zip(*fields, strict=True) if word[0]]


def attended(logits, vectors):
    return sum(p * vector for p, vector in zip(torch.stack(logits).softmax(0), vectors, strict=True))


def shared_rarity(question, sentence):
    return sum(word.rarity for word in question if word.id in {other.id for other in sentence})


def kv_memnn(model, question, candidates):
    """Every key is a vector of its own, in one memory."""
    A, W = torch.diag(1 + model.A), model.window
    asked = {word.id: word.rarity for word in question}

    def embed(bag, size):
        return A @ sum(word.vector for word in bag) / size**0.5

    memory = []
    for sentence in candidates:
        for centre in range(len(sentence)):
            window = sentence[max(centre - (W - 1) // 2, 0) : centre + W // 2 + 1]
            matches = sum(asked.get(word.id, 0) for word in window)
            memory.append((embed(window, W), matches, embed(sentence, len(sentence))))
    q = embed(question, len(question))
    for R in model.R:
        logits = [q @ key + model.key_match * matches for key, matches, _ in memory]
        o = attended(logits, [value for *_, value in memory])
        q = (torch.eye(DIM) + R) @ (q + o)
    for sentence in candidates:
        yield q @ embed(sentence, len(sentence)) + model.answer_match * shared_rarity(question, sentence)


def gsamn(model, question, candidates):
    def gate(cell, cells, affine):
        return attended([cell @ affine(other) / len(cell) ** 0.5 for other in cells], cells).sigmoid()

    for sentence in candidates:
        texts = zip((question, sentence), model.segments, strict=True)
        X, c = [model.embed(w.vector) + segment for text, segment in texts for w in text], model.controller
        for affine in model.hops:
            updated = [gate(x, [*X, c], affine) * x for x in X]
            X, c = updated, gate(c, [*X, c], affine) * c + sum(updated) / len(updated)
        yield model.score(c)[0]


def cam(model, question, candidates):
    settings = model.settings
    zero = torch.zeros(settings.hidden, dtype=torch.float64)

    def prepare(word):
        gate, value = model.gated(settings.scale * word.vector).chunk(2)
        return gate.sigmoid() * value.tanh()

    def features(text, other, logit, windows):
        null = [zero] if settings.null_word else []
        compared = [
            x * attended([logit(x, y) for y in other] + [y.sum() for y in null], other + null) for x in text
        ]
        for width, window in enumerate(windows, 1):
            padded = [zero] * ((width - 1) // 2) + compared + [zero] * (width // 2)
            spans = [torch.cat(padded[at : at + width]) for at in range(len(text))]
            yield torch.stack([window.linear(span).relu() for span in spans]).amax(0)

    for sentence in candidates:
        Q, A = [*map(prepare, question)], [*map(prepare, sentence)]
        pooled = [*features(A, Q, lambda a, q: a @ model.align(q), model.windows)]
        if settings.both_ways:
            pooled += features(Q, A, lambda q, a: a @ model.align(q), model.question_windows)
        score = model.head(torch.cat(pooled))[0]
        if settings.word_overlap:
            score = score + model.by_overlap * shared_rarity(question, sentence)
        yield score


@pytest.mark.parametrize(
    ("name", "equations", "values"),
    [
        ("kv-memnn", kv_memnn, {"hops": 2, "window": 7}),
        ("kv-memnn", kv_memnn, {"hops": 3, "window": 2}),
        ("gsamn", gsamn, {"hops": 1}),
        ("gsamn", gsamn, {"hops": 3}),
        ("cam", cam, {"both_ways": False, "null_word": False, "bilinear": True, "scale": 1}),
        (
            "cam",
            cam,
            {"both_ways": True, "null_word": True, "bilinear": False, "word_overlap": True, "width": 4},
        ),
    ],
)
def test_scores_and_gradients_equal_the_equations(name, equations, values):
    model, batch = shaken(build(name, **values)), random_batch()
    expected = []
    for row in batch.owner.unique():
        candidates = [words(batch.answer, pair) for pair in (batch.owner == row).nonzero()[:, 0]]
        expected += equations(model, words(batch.question, row), candidates)

    def with_gradients(scores):
        return scores, torch.autograd.grad(scores.sin().sum(), list(model.parameters()))

    torch.testing.assert_close(with_gradients(model(batch)), with_gradients(torch.stack(expected)))


def test_a_cam_saved_before_its_newer_settings_is_the_same_model():
    """Such a model's card names only its sizes."""
    saved = Cam(CamSettings(hidden=12, width=3), DIM, 0.0)
    named = build("cam", scale=1, bilinear=True, null_word=False, both_ways=False, word_overlap=False)
    named.load_state_dict(saved.state_dict())
    batch = random_batch(dtype=torch.float32)
    torch.testing.assert_close(saved(batch), named(batch))
