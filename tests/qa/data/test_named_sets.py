"""Each public layout, filled with text of our own. STUDY_DATA is always set, so nothing is downloaded."""

import json

import pytest

from study.errors import StudyError
from study.qa.data import NAMES, SPLITS, Question

pytestmark = pytest.mark.usefixtures("data_folder")


def sizes(corpus):
    return [len(split) for split in corpus.splits.values()]


def everything(corpus):
    return {question.id: question for split in corpus.splits.values() for question in split}


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"demo", "files"}))
def test_a_missing_set_says_where_it_goes(corpus, name):
    with pytest.raises(StudyError, match=r"is missing.*Get it from http.*data: demo"):
        corpus(name=name)


def test_wikiqa(corpus, write):
    rows = [("Q1", '"Open', 1), ("Q1", 'shut"', 0), ("Q2", "No", 0), ("Q3", "Yes", 1)]
    text = "QuestionID\t...\n" + "".join(f"{q}\tIs it {q}?\tD\tDoors\tS\t{s}\t{y}\n" for q, s, y in rows)
    for split in SPLITS:
        write(f"WikiQACorpus/WikiQA-{split}.tsv", text)
    assert [sizes(corpus(name="wikiqa", keep=keep))[0] for keep in ("all", "answered", "mixed")] == [3, 2, 1]
    assert everything(corpus(name="wikiqa"))["Q1"].candidates == ('"Open', 'shut"')
    write("WikiQACorpus/WikiQA-dev.tsv", text + "Q4\tcut off")
    with pytest.raises(StudyError, match=r"WikiQA-dev\.tsv, line 6"):
        corpus(name="wikiqa")


def test_trecqa(corpus, write):
    def block(name, *tags):
        sentences = "".join(f"<{tag}>\nAda\t&\t<\t{tag}\nNNP\n-\n</{tag}>\n" for tag in ("question", *tags))
        return f"<QApairs id='{name}'>\n{sentences}</QApairs>\n"

    text = block(1, "positive", "negative") + block(2, "negative") + block(3)
    for split in SPLITS:
        write(f"trecqa/{split}-less-than-40.manual-edit.xml", text)
    write("trecqa/train2393.cleanup.xml.gz", text + block(4, "positive"))
    assert sizes(corpus(name="trecqa")) == [2, 1, 1]
    assert sizes(corpus(name="trecqa-raw", train_all=True)) == [3, 2, 2]
    pairs = [("Ada & < positive", True), ("Ada & < negative", False)]
    assert everything(corpus(name="trecqa"))["1"] == Question.from_pairs("1", "Ada & < question", pairs)
    write("trecqa/jacana/dev.xml", text[:60])
    with pytest.raises(StudyError, match="ends inside question 1"):
        corpus(name="trecqa")


def test_squad_splits_by_article(corpus, write):
    def article(title):
        answers = [{"text": "Ada", "answer_start": 0}]
        parts = [
            {
                "context": f"Ada saw {title} {n}.",
                "qas": [{"id": f"{title}{n}", "question": "Who?", "answers": answers}],
            }
            for n in range(3)
        ]
        return {"title": title, "paragraphs": parts}

    write("train-v1.1.json", json.dumps({"data": list(map(article, "abcdefghij"))}))
    write("dev-v1.1.json", json.dumps({"data": [article("z")]}))
    squad = corpus(name="squad")
    assert sizes(squad) == [27, 3, 3]
    assert len({question.category for question in squad.splits["test"]}) == 1
    assert "only 10 of the 442" in " ".join(squad.notes)


def test_triviaqa_official(corpus, write):
    def entry(name):
        return {
            "QuestionId": name,
            "Question": f"Who won {name}?",
            "Answer": {"Value": "Ada", "Aliases": ["Ada King"]},
            "EntityPages": [{"Filename": "Race.txt"}],
            "SearchResults": [{"Filename": "1/late.txt"}],
        }

    verified = entry("v") | {"SearchResults": [{"Filename": "1/late.txt", "DocPartOfVerifiedEval": False}]}
    for domain in ("web", "wikipedia"):
        write(f"triviaqa/qa/{domain}-train.json", json.dumps({"Data": list(map(entry, "abcdefghij"))}))
        write(f"triviaqa/qa/{domain}-dev.json", json.dumps({"Data": [entry("t")]}))
    write("triviaqa/qa/verified-web-dev.json", json.dumps({"Data": [verified]}))
    write("triviaqa/evidence/wikipedia/Race.txt", "İn Canada,\n\nADA KING won.")
    write("triviaqa/evidence/web/1/late.txt", "word " * 800 + "Ada")

    web = corpus(name="triviaqa")
    assert sizes(web) == [9, 2, 2]
    found, cut = web.splits["test"]
    assert (found.context[slice(*found.span)], found.answers) == ("ADA KING", ("Ada", "Ada King"))
    assert (cut.span, len(cut.context.split())) == (None, 800)
    assert "only a sample" in " ".join(web.notes)
    assert [q.id for q in corpus(name="triviaqa", verified=True).splits["test"]] == ["v--wikipedia/Race.txt"]
    assert sizes(corpus(name="triviaqa", domain="wikipedia", limit=4)) == [4, 1, 1]


def test_triviaqa_mrqa(corpus, write):
    def file(names):
        found = {"answers": ["Ada"], "detected_answers": [{"char_spans": [[5, 7]]}]}
        rows = [{"context": "Then Ada won.", "qas": [{"qid": n, "question": n} | found]} for n in names]
        return "\n".join(map(json.dumps, [{"header": {}}, *rows]))

    write("triviaqa/dev/TriviaQA-web.jsonl.gz", file("vwxyz"))
    assert sizes(corpus(name="triviaqa", layout="mrqa")) == [3, 1, 1]
    write("triviaqa/train/TriviaQA-web.jsonl.gz", file("abcdefghij"))
    both = corpus(name="triviaqa", layout="mrqa")
    assert sizes(both) == [9, 1, 5]
    assert everything(both)["a"].span == (5, 8)


def test_semeval2015(corpus, write):
    def file(names, label="Good"):
        threads = (
            f'<Question QID="{n}" QCATEGORY="Pets"><QSubject>Vet {n}</QSubject><QBody>Any good?</QBody>'
            f'<Comment CGOLD="{label}"><CSubject>Try</CSubject><CBody>Try Leo.</CBody></Comment>'
            '<Comment CGOLD="Potential"><CSubject>Hm</CSubject><CBody/></Comment></Question>'
            for n in names
        )
        return f"<root>{''.join(threads)}</root>"

    write("CQA-QL-devel.xml", file("abcde"))
    write("CQA-QL-test.xml", file("t"))
    partial = corpus(name="semeval2015")
    assert sizes(partial) == [4, 1, 1]
    assert "Without CQA-QL-train.xml" in partial.notes[1]
    assert everything(partial)["t"] == Question(
        "t", "Vet t Any good?", "Pets", ("Try Leo.", "Hm"), (True, False)
    )
    write("CQA-QL-train.xml", file("xy"))
    assert sizes(corpus(name="semeval2015")) == [2, 5, 1]
    for content, message in ((file("t", "?"), "no label"), ("<root>\n<Question>", "line 2")):
        write("CQA-QL-test.xml", content)
        with pytest.raises(StudyError, match=rf"CQA-QL-test\.xml.*{message}"):
            corpus(name="semeval2015")


def test_semeval2016(corpus, write):
    for part in ("train-part1", "train-part2", "dev", "test"):
        thread = (
            f'<RelQuestion RELQ_ID="{part}"><RelQSubject>Vet</RelQSubject></RelQuestion><RelComment '
            'RELC_RELEVANCE2ORGQ="Bad" RELC_RELEVANCE2RELQ="Good"><RelCText>Leo</RelCText>'
            "</RelComment></Thread>"
        )
        text = f'<xml><Thread>{thread}<Thread SubtaskA_Skip_Because_Same_As_RelQuestion_ID="x">{thread}</xml>'
        write(f"cqa/semeval2016/SemEval2016-Task3-CQA-QL-{part}.xml.gz", text)
    assert sizes(corpus(name="semeval2016")) == [2, 1, 1]


def test_stackexchange(corpus, write):
    rows = "".join(
        f'<row Id="a{n}" PostTypeId="2" ParentId="{n}" '
        'Body="&lt;p&gt;1 &amp;lt; &lt;b&gt;2&lt;/b&gt;.&lt;/p&gt;"/>'
        f'<row Id="{n}" PostTypeId="1" AcceptedAnswerId="b{n}" Title="Tea {n}" '
        'Body="Hot?" Tags="|green|cup|"/>'
        f'<row Id="b{n}" PostTypeId="2" ParentId="{n}" Body="Warm&lt;br&gt;only"/><row PostTypeId="4"/>'
        for n in range(10)
    )
    path = write("tea.stackexchange.com/Posts.xml", f"\ufeff<posts>{rows}</posts>")
    tea = corpus(name="stackexchange", site="tea")
    assert sizes(tea) == [8, 1, 1]
    assert everything(tea)["0"] == Question(
        "0", "Tea 0 Hot?", "green", ("1 < 2.", "Warm only"), (False, True)
    )
    assert corpus(name="stackexchange", path=path).splits == tea.splits


def test_wikisql(corpus, write):
    def file(tables):
        rows = (f"Which\tcafé {c} {t}?\tSELECT {c} FROM it\t1-{t}-1\t0\t0\n" for t in tables for c in "ab")
        return "".join(rows).encode("cp1252")

    write("wikisql_labels_test.tsv", file(range(10)))
    write("wikisql_labels_dev.tsv", file([77]))
    sql = corpus(name="wikisql")
    assert sizes(sql) == [18, 2, 2]
    assert len({question.id.split("#")[0] for question in sql.splits["dev"]}) == 1
    pairs = [("SELECT a FROM it", False), ("SELECT b FROM it", True)]
    assert sql.splits["test"][1] == Question.from_pairs("1-77-1#1", "Which café b 77?", pairs)
