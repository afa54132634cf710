import csv
import io
import json
import random
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from study.errors import StudyError
from study.qa.data import Question, catalog, data_settings, fingerprint, read_questions

HEADER = ["question_id", "question", "answer", "label"]
ROWS = [
    ["007", "Who painted the café?", 'Zoë said "me", twice.', "1"],
    ["007", "Who painted the café?", "NA", "0"],
    ["8", "What is the code?", "007", "1"],
    ["8", "What is the code?", "null", "0"],
]
EXPECTED = [
    Question(
        "007", "Who painted the café?", candidates=('Zoë said "me", twice.', "NA"), labels=(True, False)
    ),
    Question("8", "What is the code?", candidates=("007", "null"), labels=(True, False)),
]
RECORDS = [dict(zip(HEADER, row, strict=True)) | {"label": int(row[3])} for row in ROWS]
STORY = "Bells ring. At noon Zoë rang the bell, and the bell cracked."


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def parquet(records):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), content)
    return content.getvalue()


def many(numbers):
    rows = [[f"Who has key {n}?", f"Guest {n + wrong}", 1 - wrong] for n in numbers for wrong in (0, 1)]
    return [HEADER[1:], *rows]


SAME = {
    "plain.csv": table(),
    "zipped.CSV.gz": table(),
    "bom.csv": "\ufeff" + table(),
    "mac.csv": table(lineterminator="\r"),
    "semicolons.csv": "sep=;\n" + table(delimiter=";"),
    "title.csv": table([["Questions", "", "", ""], [], HEADER, [""] * 4, *ROWS, []]),
    "joined.csv": table([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "interleaved.csv": table([HEADER, *ROWS[::2], *ROWS[1::2]]),
    "names.csv": table([["QID", " Query", "Sentence", "Is Correct"], *ROWS]),
    "index.csv": table([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "words.csv": table().replace(",1\r", ",TRUE\r").replace(",0\r", ",no\r"),
    "numbers.csv": table().replace(",1\r", ",1E+00\r").replace(",0\r", ",0.0\r"),
    "quoted.tsv": table(delimiter="\t"),
    "all-quoted.tsv": table(delimiter="\t", quoting=csv.QUOTE_ALL),
    "raw.tsv": "\n".join(map("\t".join, [HEADER, *ROWS])),
    "rows.jsonl": lines(RECORDS),
    "lines.json": lines(RECORDS),
    "array.json": json.dumps(RECORDS, indent=1),
    "array.jsonl": json.dumps(RECORDS, indent=1),
    "lists.jsonl": lines(
        {"id": q.id, "query": q.text, "candidates": q.candidates, "labels": q.labels} for q in EXPECTED
    ),
    "rows.parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_to_save_gives_the_same_questions(write, name):
    assert read_questions(write(name, SAME[name]), labelled=True) == EXPECTED


@pytest.mark.parametrize(
    "answers", [('"Open', "middle", 'closed"'), ('"Dune"', "plain"), ('"Dune" is long', 'a 5" nail')]
)
def test_quotes_in_a_raw_tsv_are_text(write, answers):
    path = write("a.tsv", "question\tanswer\tlabel\n" + "".join(f"Which?\t{a}\t1\n" for a in answers))
    assert read_questions(path)[0].candidates == answers


def test_a_quoted_header_means_quoted_cells(write):
    answer = "looks\t1\nlike\ttwo rows"
    path = write("a.tsv", table([HEADER[1:], ["Which?", answer, 1]], delimiter="\t", quoting=csv.QUOTE_ALL))
    assert read_questions(path)[0].candidates == (answer,)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a",;\t\n ', max_size=6), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(write, texts, separator):
    answers = tuple(f"x{text}x" for text in texts)
    path = write("a.csv", table([HEADER[1:], *(["Which?", a, 1] for a in answers)], delimiter=separator))
    assert read_questions(path)[0].candidates == answers


def test_a_column_map_wins_over_usual_names(write):
    path = write("a.csv", table([["key", "answer", "question", "ok"], *ROWS]))
    columns = {"id": "key", "question": "answer", "answer": "question", "label": "OK"}
    assert read_questions(path, columns, labelled=True) == EXPECTED


@pytest.mark.parametrize("ids", ["1234", "1212"])
def test_an_id_that_numbers_rows_does_not_split_questions(write, ids):
    path = write(
        "a.csv", table([["id", *HEADER[1:]], *([n, *r[1:]] for n, r in zip(ids, ROWS, strict=True))])
    )
    assert [q.candidates for q in read_questions(path)] == [q.candidates for q in EXPECTED]


def test_unlabelled_files(write):
    (ranked,) = read_questions(write("a.csv", "question,candidate\nWho?,Ada\nwho,Leo\n"), {"label": "ok"})
    assert (ranked.candidates, ranked.labels) == (("Ada", "Leo"), ())
    (asked,) = read_questions(write("a.jsonl", lines([{"question": "Who?", "context": STORY}])))
    assert (asked.context, asked.answers, asked.span) == (STORY, (), None)


def squad(answers):
    paragraph = {"context": STORY, "qas": [{"id": "a", "question": "What cracked?", "answers": answers}]}
    return json.dumps({"data": [{"title": "Bells", "paragraphs": [paragraph]}]})


ASKED = {"question": "What cracked?", "context": STORY}
SPANS = {
    "squad.json": (squad([{"text": "bell", "answer_start": 47}]), 47),
    "shifted.json": (squad([{"text": "bell", "answer_start": 49}]), 47),
    "hub.parquet": (parquet([ASKED | {"answers": {"text": ["bell"], "answer_start": [47]}}]), 47),
    "offset.csv": (table([[*ASKED, "answer", "answer_start"], [*ASKED.values(), "bell", 47]]), 47),
    "no-offset.jsonl": (lines([ASKED | {"answer": "bell"}]), 33),
}


@pytest.mark.parametrize("name", SPANS)
def test_span_files(write, name):
    content, start = SPANS[name]
    (question,) = read_questions(write(name, content), labelled=True)
    assert (question.answers, question.span) == (("bell",), (start, start + 4))


BAD = {
    "label.csv": ('question,answer,label\nWho?,"two\nlines",1\nWho?,Leo,2\n', "line 4: the label is '2'"),
    "comma.csv": ("question,label,answer\nWho?,1,Ada, I think\n", "line 2: 4 fields"),
    "open.csv": ('question,answer,label\nWho?,"Ada,1\nWho?,Leo,0\n', "line 2: a quoted field"),
    "blank.csv": ("question,answer,label\nWho?,Ada,1\n,Leo,0\n", "line 3: the question is empty"),
    "ids.csv": ("qid,question,answer,label\n1,Who?,Ada,1\n1,Why?,So,0\n", "line 3: the id 1"),
    "unknown.csv": ("ask,reply,ok\nWho?,Ada,1\n", "line 1: no question column .* data.columns.question"),
    "two.csv": ("question,answer,sentence,label\nWho?,Ada,Leo,1\n", "answer and sentence could each"),
    "latin.csv": ("question,answer,label\nWho?,Zoë,1\n".encode("cp1252"), "line 2: this is not UTF-8"),
    "wide.csv": (table().encode("utf-16"), "line 1: this is not UTF-8"),
    "empty.csv": ("", "no rows"),
    "empty.json": ("", "no rows"),
    "nan.jsonl": (lines([RECORDS[0] | {"answer": float("nan")}]), "line 1: the answer is empty"),
    "book.xlsx": (b"PK", "save it as CSV"),
    "broken.jsonl": (lines(RECORDS[:1]) + "\n{oops\n", "line 3: bad JSON"),
    "list.jsonl": ("[1]\n", "line 1: expected an object"),
    "uneven.jsonl": (
        lines({"question": "Who?", "answers": ["a", "b"], "labels": labels} for labels in ([0, 1], [1])),
        "line 2: 2 candidates but 1 labels",
    ),
    "absent.json": (squad([{"text": "drum"}]), "paragraph 1, question 1: the answer 'drum' is not in"),
    "other.json": ("{}", "not in the SQuAD layout"),
    "text.parquet": ("question", "not a Parquet file"),
}


@pytest.mark.parametrize("name", BAD)
def test_errors_name_file_place_and_cause(write, name):
    content, message = BAD[name]
    with pytest.raises(StudyError, match=f"{name}.*{message}"):
        read_questions(write(name, content), labelled=True)


def test_unusable_data_is_refused(corpus, write, tmp_path):
    for values, message in [
        ({"path": str(tmp_path / "none.csv")}, "none.csv: no such file"),
        ({"path": write("few.csv", table())}, "few.csv: too few"),
        ({"path": write("right.csv", table([HEADER, *ROWS[::2]]))}, "nothing to rank"),
        ({"path": write("rows.json", lines(RECORDS)), "task": "span"}, "set data.task: selection"),
        ({"path": write("map.csv", table()), "columns.label": "lable"}, "did you mean label"),
    ]:
        with pytest.raises(StudyError, match=message):
            corpus(**values)


def test_one_file_is_split_by_question_whatever_its_order(corpus, write):
    header, *rows = many(range(50))
    splits = corpus(path=write("a.csv", table([header, *rows]))).splits
    assert [len(split) for split in splits.values()] == [40, 5, 5]
    assert all(len(question.candidates) == 2 for split in splits.values() for question in split)
    random.Random(0).shuffle(rows)
    again = corpus(path=write("b.csv", table([header, *rows]))).splits
    assert all({q.text for q in splits[name]} == {q.text for q in again[name]} for name in splits)


def test_a_passage_stays_in_one_split(corpus, write):
    rows = [
        {"question": f"{ask} {n}?", "context": f"Ada has key {n}.", "answers": answers}
        for n in range(20)
        for ask, answers in (("Who has", ["Ada"]), ("What is", ["key"]), ("Who lost", []))
    ]
    own = corpus(path=write("a.jsonl", lines(rows)), task="span")
    assert [len({q.context for q in split}) for split in own.splits.values()] == [16, 2, 2]
    assert "Questions without an answer are left out: 20 in train." in own.notes


def test_dev_comes_from_train_and_overlap_is_reported(corpus, write):
    test = table(many([*range(20), 98, 99])).upper()
    own = corpus(train=write("a.csv", table(many(range(20)))), test=write("b.csv", test))
    assert [len(split) for split in own.splits.values()] == [18, 2, 22]
    assert any(note.startswith("18 of the 22 test questions also occur in train") for note in own.notes)


def test_content_counts_and_location_does_not(corpus, write):
    here, there = (write(name, table(many(range(20)))) for name in ("a.csv", "elsewhere/b.csv"))
    before = fingerprint(data_settings({"path": here}))
    assert before == fingerprint(data_settings({"path": there}))
    assert corpus(path=here) is corpus(path=here)
    Path(here).write_text(table(many(range(30))))
    assert fingerprint(data_settings({"path": here})) != before
    assert len(corpus(path=here).splits["train"]) == 24


def test_the_fingerprint_follows_what_a_reader_returns_and_not_its_notes(monkeypatch, tmp_path):
    def with_reader(edit):
        monkeypatch.setenv("STUDY_CACHE", tempfile.mkdtemp(dir=tmp_path))  # as after an edit of the code
        monkeypatch.setattr(catalog.demo, "read", lambda *given: edit(read(*given)))
        try:
            return fingerprint(data_settings({"name": "demo"}))
        finally:
            catalog._load.cache_clear()

    def relabelled(corpus):
        first, *others = corpus.splits["test"]
        changed = replace(first, labels=tuple(not label for label in first.labels))
        return replace(corpus, splits={**corpus.splits, "test": [changed, *others]})

    read = catalog.demo.read
    before = with_reader(lambda corpus: corpus)
    assert with_reader(lambda corpus: replace(corpus, notes=["Other words."])) == before
    assert with_reader(relabelled) != before


@pytest.mark.parametrize("task", ["selection", "span"])
def test_a_slow_corpus_is_read_once(corpus, monkeypatch, task):
    monkeypatch.setattr(catalog, "SLOW_SECONDS", -1)
    first = corpus(name="demo", task=task, limit=7)
    catalog._load.cache_clear()
    monkeypatch.delattr(catalog.demo, "read")
    assert corpus(name="demo", task=task, limit=7) == first


def test_a_question_asked_of_several_passages_stays_in_one_split(corpus, write):
    rows = [
        {"question": f"Who has key {n}?", "context": f"Ada has key {n} on day {day}.", "answers": ["Ada"]}
        for n in range(20)
        for day in range(3)
    ]
    own = corpus(path=write("a.jsonl", lines(rows)), task="span")
    assert [len({q.text for q in split}) for split in own.splits.values()] == [16, 2, 2]


def test_half_an_emoji_is_refused_with_its_line(write):
    with pytest.raises(StudyError, match="line 1"):
        read_questions(write("a.jsonl", '{"question": "Who \\ud83d?", "answer": "Ada"}\n'))
