import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.qa.tasks.answer_metrics import exact_match, token_f1


@pytest.mark.parametrize(
    ("prediction", "answers", "match", "f1"),
    [
        ("The  Old Mill!", ["old mill"], 1, 1),
        ("old stone mill", ["a bakery", "the mill"], 0, 0.5),
        ("mill mill", ["mill"], 0, 2 / 3),
        ("theatre", ["atre"], 0, 0),
        ("", ["mill"], 0, 0),
        ("mill", [], 0, 0),
    ],
)
def test_worked_examples(prediction, answers, match, f1):
    assert exact_match(prediction, answers) == match
    assert token_f1(prediction, answers) == pytest.approx(f1)


@given(st.text("abc ,", max_size=12), st.text("abc ,", max_size=12))
def test_f1_is_symmetric_and_bounded(one, other):
    assert 0 <= token_f1(one, [other]) == token_f1(other, [one]) <= 1


@pytest.mark.parametrize(
    ("system", "published"),
    [
        ("bert-ensemble", (86.206, 92.196)),
        ("match-lstm-boundary-ensemble", (67.635, 76.756)),
        ("logistic-regression-baseline", (40.142, 50.982)),
    ],
)
def test_published_squad_scores(real_data, system, published):
    articles = json.loads(gzip.decompress((real_data / "squad/dev-v1.1.json.gz").read_bytes()))["data"]
    asked = [entry for article in articles for part in article["paragraphs"] for entry in part["qas"]]
    right = {entry["id"]: [answer["text"] for answer in entry["answers"]] for entry in asked}
    predicted = json.loads((real_data / f"squad/predictions/{system}.json").read_bytes())
    for metric, score in zip((exact_match, token_f1), published, strict=True):
        total = sum(metric(predicted[name], answers) for name, answers in right.items() if name in predicted)
        assert round(100 * total / len(right), 3) == score
