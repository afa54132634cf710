import torch

from study.zoo.inputs import Batch, Pools, Text
from study.zoo.registry import BY_TASK

DIM, WORDS, M, N = 8, 40, 7, 11


def build(name, seed=0, dropout=0.0, task="selection", **values):
    preset = BY_TASK[task][name]
    small = {"question_length": M, "answer_length": N, "l_q": 2, "l_a": 3, "k_q": 3, "k_a": 6, "hidden": 12}
    small = {key: value for key, value in small.items() if key in preset.settings.model_fields}
    torch.manual_seed(seed)
    return preset.load()(preset.settings(**{**preset.model, **small, **values}), DIM, dropout)


def shaken(model):
    """In double precision, with every weight moved so that none that starts at zero hides a fault."""
    with torch.no_grad():
        for weight in model.double().parameters():
            weight += 0.3 * torch.randn_like(weight)
    return model


def random_batch(seed=0, dtype=torch.float64, questions=(5, 1, 3), answers=((9, 2, 4), (1, 7), (6, 8, 3))):
    generator = torch.Generator().manual_seed(seed)
    table = torch.randn(WORDS, DIM, generator=generator, dtype=dtype) / 2
    table[0] = 0
    rarity = torch.rand(WORDS, generator=generator, dtype=dtype)

    def ids(lengths, width):
        tokens = torch.randint(1, WORDS, (*lengths.shape, width), generator=generator)
        return tokens * (torch.arange(width) < lengths[..., None])

    def text(lengths):
        tokens = ids(torch.tensor(lengths), max(lengths))
        return Text(table[tokens], tokens > 0, tokens, rarity[tokens])

    def pool(sentences, size, width):
        return ids(torch.randint(width + 1, (sentences, size), generator=generator), width)

    owner = torch.tensor([index for index, lengths in enumerate(answers) for _ in lengths])
    pools = Pools(table, pool(len(questions), 2, M), pool(len(owner), 3, N))
    return Batch(text(questions), text([n for lengths in answers for n in lengths]), owner, pools)


def alone(batch, pair):
    """One pair with no padding at all."""

    def trimmed(text, row):
        return Text(*(field[row : row + 1, : text.mask[row].sum()] for field in text))

    question = int(batch.owner[pair])
    pools = Pools(batch.pools.table, batch.pools.questions[[question]], batch.pools.answers[[pair]])
    return Batch(trimmed(batch.question, question), trimmed(batch.answer, pair), torch.tensor([0]), pools)


def reversed_candidates(batch, question):
    """One question alone, with its candidates in reverse."""
    pairs = (batch.owner == question).nonzero()[:, 0].flip(0)
    pools = Pools(batch.pools.table, batch.pools.questions[question[None]], batch.pools.answers[pairs])
    return Batch(batch.question.take(question[None]), batch.answer.take(pairs), 0 * pairs, pools)
