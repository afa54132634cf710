import re
from statistics import mean

import pytest

from study.qa.data.demo import PAST, WORDS
from study.support.files import digest


def words(text):
    return set(re.findall(r"\w+", text))


def hit_rate(questions, score):
    """P@1, expected over ties."""

    def hit(question):
        scores = [score(question, index) for index in range(len(question.labels))]
        return mean(label for label, s in zip(question.labels, scores, strict=True) if s == max(scores))

    return mean(map(hit, questions))


@pytest.fixture
def questions(corpus):
    return [question for split in corpus(name="demo").splits.values() for question in split]


def test_size_note_and_no_repeats(corpus, questions):
    demo = corpus(name="demo")
    assert [len(split) for split in demo.splits.values()] == [600, 150, 200]
    assert "synthetic" in demo.notes[0]
    assert (
        len({question.text for question in questions}) == len({question.id for question in questions}) == 950
    )


def test_it_is_the_same_everywhere(questions):
    assert digest([(question.text, question.candidates) for question in questions]) == "852e44e786505d338c44"


def test_exactly_the_right_sentence_tells_the_event(questions):
    vocabulary = words(" ".join(WORDS.values())) | set(PAST.values())
    for question in questions:
        named = {PAST.get(word, word) for word in words(question.text) & vocabulary}
        told = [
            named <= words(sentence)
            and not words(sentence) & {"never", "not", "almost", "refused", "dreamed"}
            for sentence in question.candidates
        ]
        assert tuple(told) == question.labels
        assert sum(told) == 1


def test_order_says_nothing_and_overlap_only_something(questions):
    chance = hit_rate(questions, lambda question, index: 0)
    for sign in (1, -1):
        assert hit_rate(questions, lambda _, index, sign=sign: sign * index) == pytest.approx(
            chance, abs=0.03
        )
    overlap = hit_rate(questions, lambda q, index: len(words(q.text) & words(q.candidates[index])))
    assert chance + 0.1 < overlap < 0.6


def test_spans_lie_in_the_right_sentence(corpus, questions):
    spans = [question for split in corpus(name="demo", task="span").splits.values() for question in split]
    for span, selection in zip(spans, questions, strict=True):
        start, end = span.span
        assert (span.context[start:end],) == span.answers
        assert selection.labels[span.context.count(".", 0, start)]


def test_limits_give_nested_subsets(corpus):
    small, large = corpus(name="demo", limit=10), corpus(name="demo", **{"limit.train": 50})
    assert [len(split) for split in large.splits.values()] == [50, 150, 200]
    assert all(
        len(small.splits[s]) == 10 and set(small.splits[s]) < set(large.splits[s]) for s in small.splits
    )
    assert small.splits["train"] != corpus(name="demo").splits["train"][:10]
