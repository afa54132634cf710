"""The readers against counts that were taken independently from the real files."""

import pytest

from study.qa.data import SPLITS, data_settings, read_questions, semeval, stackexchange, trecqa, wikisql

pytestmark = pytest.mark.usefixtures("real_data")


def counts(questions):
    """Questions, pairs, right pairs."""
    return len(questions), sum(len(q.labels) for q in questions), sum(sum(q.labels) for q in questions)


def test_wikiqa(corpus, real_data):
    def counted(keep):
        return list(map(counts, corpus(name="wikiqa", keep=keep).splits.values()))

    assert counted("all") == [(2118, 20360, 1040), (296, 2733, 140), (633, 6165, 293)]
    assert counted("answered") == [(873, 8672, 1040), (126, 1130, 140), (243, 2351, 293)]
    assert [count[0] for count in counted("mixed")] == [857, 122, 237]
    as_own_file = read_questions(real_data / "wikiqa/WikiQA-test.tsv.gz", labelled=True)
    assert counts(as_own_file) == (633, 6165, 293)


def test_trecqa(corpus, real_data):
    files = trecqa.locate(data_settings({"name": "trecqa"}))
    from_xml = [counts(trecqa.read_file(files[split])) for split in SPLITS]
    assert from_xml == [(94, 4718, 348), (82, 1148, 222), (100, 1517, 284)]
    from_csv = [counts(trecqa.read_file(real_data / f"trecqa/csv/{split}.csv")) for split in SPLITS]
    assert from_csv == [(93, 4718, 348), (81, 1148, 222), (95, 1517, 284)]
    assert list(map(counts, corpus(name="trecqa-raw").splits.values())) == from_csv
    clean = corpus(name="trecqa").splits
    assert [counts(clean[split])[:2] for split in ("dev", "test")] == [(65, 1117), (68, 1442)]


def test_squad(corpus):
    train, dev, test = corpus(name="squad").splits.values()
    assert (len(dev), len({q.context for q in dev}), len({q.category for q in dev})) == (10570, 2067, 48)
    assert {q.category for q in train}.isdisjoint(q.category for q in test)
    assert 0.1 <= len(test) / len(train + test) < 0.15
    assert all(q.context[slice(*q.span)] == q.answers[0] for q in train + dev + test)
    assert (len(train + test), len({q.category for q in train + test})) in [(11877, 44), (87599, 442)]


def test_triviaqa_samples(corpus, real_data):
    if (real_data / "triviaqa/qa").exists():
        pytest.skip("these are the counts of the samples")
    for domain, expected in (("web", (3, 2)), ("wikipedia", (4, 2))):
        train, dev, test = corpus(name="triviaqa", domain=domain).splits.values()
        assert (len({q.text for q in train + dev}), len({q.text for q in test})) == expected
    mrqa = [q for split in corpus(name="triviaqa", layout="mrqa").splits.values() for q in split]
    assert len(mrqa) == 3
    assert all(q.context[slice(*q.span)].lower() in map(str.lower, q.answers) for q in mrqa)


def test_semeval():
    files = semeval.locate(data_settings({"name": "semeval2015"}))
    for part, expected in (("dev", (300, 1645, 26)), ("test", (329, 1976, 25))):
        questions = semeval.read_file(files[part])
        assert (*counts(questions)[:2], len({q.category for q in questions})) == expected
    files = semeval.locate(data_settings({"name": "semeval2016"}))
    for part, threads in (("train-part2", 379), ("dev", 244), ("test", 327)):
        assert counts(semeval.read_file(files[part]))[:2] == (threads, threads * 10)


@pytest.mark.parametrize(("site", "expected"), [("beer", (663, 1572, 410)), ("coffee", (225, 327, 105))])
def test_stackexchange(site, expected):
    files = stackexchange.locate(data_settings({"name": "stackexchange", "site": site}))
    assert counts(stackexchange.read_file(files["posts"])) == expected


def test_wikisql(corpus):
    # A plain split on tabs finds one more table id in each file: the query of a question that holds a tab.
    files = wikisql.locate(data_settings({"name": "wikisql"}))
    for split, expected in (("test", (9145, 2705 - 1)), ("train", (17284, 5201 - 1))):
        rows = list(wikisql.read_rows(files[split]))
        assert (len(rows), len({table for _, _, table in rows})) == expected
    tables = [{q.id.split("#")[0] for q in split} for split in corpus(name="wikisql").splits.values()]
    assert sum(map(len, tables)) == len(set().union(*tables))
