"""Files as data sets are published: tokenised answers, right candidates by index, and no header."""

import csv
import io
import json
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.errors import StudyError
from study.qa.data import read_questions
from study.qa.data.spans import find_span
from study.qa.encoders.static import RandomVectors
from study.qa.tasks.answer_metrics import exact_match


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    ("context", "answer", "start", "marked"),
    [
        ("A well-made oar.", "well - made", None, "A [well-made] oar."),
        ("It cost $ 3 , 000 .", "$3,000", None, "It cost [$ 3 , 000] ."),
        ("Ask Ada's\n aunt.", "ada 's aunt", None, "Ask [Ada's\n aunt]."),
        ("An ex - cook met an ex-cook.", "ex-cook", None, "An ex - cook met an [ex-cook]."),
        ("An ex - cook met an ex-cook.", "ex-cook", 3, "An [ex - cook] met an ex-cook."),
        ("他在北京大学读书", "北京 大学", None, "他在[北京大学]读书"),
        ("Ada’s oar.", "Ada 's", None, "[Ada’s] oar."),
        ("A cafe\u0301 bar.", "café", None, "A [cafe\u0301] bar."),
        ("A café bar.", "cafe\u0301", 2, "A [café] bar."),
        ("A magic eye.", "ice", None, None),
    ],
)
def test_an_answer_is_found_whatever_its_spacing(context, answer, start, marked):
    span = find_span(context, answer, start)
    assert marked == (span and f"{context[: span[0]]}[{context[slice(*span)]}]{context[span[1] :]}")


@given(
    st.lists(
        st.tuples(st.sampled_from("ab-é."), *[st.sampled_from(["", " ", "\n ", "\xa0"])] * 2), min_size=1
    )
)
def test_any_two_spacings_match(characters):
    written, answer = ("".join(each[0] + each[side] for each in characters).strip() for side in (1, 2))
    assert find_span(f"So  {written} too", answer, None) == (4, 4 + len(written))


def test_the_right_span_scores_as_right(write):
    row = {"question": "What oar?", "context": "A well-made oar.", "answer": "well - made"}
    (question,) = read_questions(write("a.jsonl", lines([row])), labelled=True)
    assert exact_match(question.context[slice(*question.span)], question.answers) == 1


def test_separate_accents_give_the_same_words():
    text = "Zoë's naïve CAFÉ, 한글 がっこう"
    encoder, separate = RandomVectors("random"), normalize("NFD", text)
    ((words, spans),) = encoder.locate([separate])
    assert (
        words
        == encoder.tokenize([separate])[0]
        == ["zoë", "'", "s", "naïve", "café", ",", "한글", "がっこう"]
    )
    assert separate[slice(*spans[4])] == "CAFE\u0301"


def keys(numbers, lost):
    return lines(
        {
            "question": f"Who has key {n}?",
            "context": f"Ada has key {n}.",
            "answer": "Leo" if n in lost else "Ada",
        }
        for n in numbers
    )


def test_answers_that_are_not_found_are_counted_and_scored_but_not_trained_on(corpus, write):
    files = {"train": keys(range(10), {1, 2, 4, 5, 7}), "dev": keys([10], ()), "test": keys([11, 12], {12})}
    own = corpus(task="span", **{split: write(f"{split}.jsonl", text) for split, text in files.items()})
    assert [[q.answers[0] for q in split] for split in own.splits.values()] == [
        ["Ada"] * 5,
        ["Ada"],
        ["Ada", "Leo"],
    ]
    notes = " ".join(own.notes)
    assert (
        "train.jsonl, the answer is not in the context for 5 of 10 questions (line 2; line 3; line 5; and"
        in notes
    )
    assert "(5 in train, 1 in test) are left out of train only" in notes


def test_a_file_most_of_whose_answers_are_not_found_is_refused(write):
    with pytest.raises(
        StudyError, match=r"line 3: the answer 'Leo' is not in the context.* 3 of 5 questions"
    ):
        read_questions(write("a.jsonl", keys(range(5), {2, 3, 4})), labelled=True)


def choices(right, candidates="candidates", column="answers"):
    return [
        {"question": f"Who has key {n}?", candidates: ["Ada", "Leo", "Mona"], column: cell}
        for n, cell in enumerate(right)
    ]


def right_ones(questions):
    return [
        "".join(text[0] for text, right in zip(q.candidates, q.labels, strict=True) if right)
        for q in questions
    ]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (choices([[0], [1, 2], [], [2, 0, 1]]), ["A", "LM", "", "ALM"]),
        (choices([[1], [3]]), ["A", "M"]),
        (choices([0, 2, None], "choices", "answer"), ["A", "M", ""]),
        (choices(["0", "1"], "options", "label"), ["A", "L"]),
        (choices([0.0, 1.0], "answers", "correct_index"), ["A", "L"]),
        (choices([["0"], ["2.0"]]), ["A", "M"]),
        (choices([[0, 1, 0], [1, 1, 0]]), ["L", "AL"]),
    ],
)
def test_right_candidates_by_index(write, records, expected):
    path = write("a.json", json.dumps(records))
    assert right_ones(read_questions(path, labelled=True)) == expected
    assert read_questions(path)[0].candidates == ("Ada", "Leo", "Mona")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ([[0], [3]], "line 2: '3' is not the index of one of 3 candidates, from 0"),
        ([[0], [2], [-1]], "line 3: '-1' is not the index"),
        ([[0], [2], [0, 1, 0]], "line 3: .* has 0 twice"),
        ([[0], [2], [None]], "line 3: '' is not the index"),
        ([[0], [2], ["n/a"]], "line 3: 'n/a' is not the index"),
        ([[1], [2]], "set data.first_index to 0 or 1"),
    ],
)
def test_doubtful_indexes_are_refused(write, right, message):
    with pytest.raises(StudyError, match=message):
        read_questions(write("a.jsonl", lines(choices(right))), labelled=True)


@pytest.mark.parametrize(("first", "expected"), [(0, "L"), (1, "A")])
def test_a_setting_says_what_indexes_count_from(corpus, write, first, expected):
    own = corpus(path=write("a.json", json.dumps(choices([[1]] * 10), indent=1)), first_index=first)
    assert right_ones(own.splits["train"]) == [expected] * 8
    assert f"In a.json, answers is read as the right candidates' indexes, from {first}." in own.notes


def test_a_json_file_with_its_own_names_needs_no_task(corpus, write):
    path = write("a.json", json.dumps(choices([0] * 10, "pool", "pick")))
    own = corpus(path=path, **{"columns.answer": "pool", "columns.label": "pick"})
    assert right_ones(own.splits["train"]) == ["A"] * 8


def headerless(layout):
    pairs = [
        (n, text, label) for n in range(10) for text, label in (('"Ada" has, I think', 1), ("Not Leo, no", 0))
    ]
    return "".join(
        layout.format(n=n, q=f"Who has key {n}?", a=a, label=label) + "\n" for n, a, label in pairs
    )


@pytest.mark.parametrize(
    ("layout", "numbers"),
    [
        ("{q}\t{a}\t{label}", {}),
        ("{label}\t{q}\t{a}\t", {}),
        ("{a}\t{n}\t{q}\t{label}", {"columns.question": 3, "columns.answer": 1, "columns.label": 4}),
    ],
)
def test_a_file_with_no_header_loads_as_one_with_it(corpus, write, layout, numbers):
    named = corpus(path=write("a.tsv", "question\tanswer\tlabel\n" + headerless("{q}\t{a}\t{label}")))
    own = corpus(path=write("b.tsv", headerless(layout)), **numbers)
    assert own.splits == named.splits
    assert any(note.startswith("b.tsv has no header, and is read with column") for note in own.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (headerless("{n}\t{q}\t{a}\t{label}"), "the file has no header; add one, or number"),
        (headerless("q{n}\td{n}\t{label}"), "the file has no header"),
        (headerless("{q}\t{a}\t{label}") + "Who else?\tNo one\tmaybe", "line 21: the label is 'maybe'"),
        (headerless("{a}\t{q}\t{label}"), "the file has no header"),
        (headerless("{q}\t{a}"), "the file has no header"),
        (headerless("{q} {label}\t{a}"), "If the file has no header, add one"),
        (
            "the ask\tthe reply\tcorrect\n" + headerless("{q}\t{a}\t{label}"),
            "no question column among the ask",
        ),
    ],
)
def test_columns_are_not_guessed_where_they_are_in_doubt(write, content, message):
    with pytest.raises(StudyError, match=message):
        read_questions(write("a.tsv", content), labelled=True)


def test_questions_to_answer_need_neither_header_nor_labels(write):
    named = read_questions(write("a.tsv", "question\tanswer\n" + headerless("{q}\t{a}")))
    assert read_questions(write("b.tsv", headerless("{q}\t{a}"))) == named


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("answer", ["It is Ada", "Ada,\nI think"])
def test_a_program_s_file_with_no_header(write, separator, quoting, answer):
    text = io.StringIO()
    rows = [["Who is it?", answer, 1], ["Who is it?", "Not Leo", 0], ["Who is it?", "Mona", 0]]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    (question,) = read_questions(write("a.csv", text.getvalue()), labelled=True)
    assert question.candidates == (answer, "Not Leo", "Mona")


def test_a_header_of_numbers_is_a_header(write):
    path = write("a.csv", "0,1,2\nWho is it?,It is Ada,1\n")
    (question,) = read_questions(path, {"question": "0", "answer": "1", "label": "2"}, labelled=True)
    assert question.candidates == ("It is Ada",)
