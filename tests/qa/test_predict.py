import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file

import study
from study import cli
from study.errors import StudyError
from study.predict import load_model
from study.qa import data
from study.qa.predict.saved_model import SavedModel
from study.qa.tasks.answer_metrics import token_f1
from study.qa.tasks.build import build_task
from study.qa.tasks.metrics import ranking
from study.store import tables as table_store
from study.store.filesystem import Folder
from study.support.files import files_under
from tests.engine.conftest import server  # noqa: F401
from tests.qa.runs import SMALL, context_for, resolved, run

OWN_MODELS = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/own-model.md").read_text(), re.S
)
SPANS = {"data.task": "span", "model.answer_length": 32}


def held_out(task="selection", limit=12):
    return data.load(data.data_settings({"name": "demo", "task": task, "limit": limit})).splits["test"]


def in_given_order(ranked):
    return [candidate.score for candidate in sorted(ranked, key=lambda candidate: candidate.position)]


@pytest.mark.parametrize(
    "values",
    [
        {"model.gate": 5},
        {"model": "mmn", "model.own_candidates": True},
        {"model": "mmn", "model.aggregate": "bilinear"},
        {"model": "mmn", "model.init": "normal"},
        {"model": "attentive-bilstm"},
        {"model": "kv-memnn"},
        {"model": "gsamn"},
        {"model": "mmn-recall"},
        {"model": "own.py:Net"},
        {"encoder": "BertForSequenceClassification", "train.precision": "bf16"},
        {"encoder": "RobertaModel", "encoder.frozen": True},
        SPANS,
        SPANS | {"model": "own.py:Pointer"},
        SPANS | {"encoder": "BertModel", "model": "cross-encoder"},
    ],
    ids=str,
)
def test_a_saved_model_repeats_its_run_s_test_scores(tmp_path, monkeypatch, tiny, values):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("\n".join(OWN_MODELS))
    values = (
        {"data.limit": 12} | values | ({"encoder": tiny(values["encoder"])} if "encoder" in values else {})
    )
    stored, settings = run(tmp_path, values)[-1]["test"], resolved(SMALL, values)
    task = build_task(settings, 0, context_for(settings, tmp_path))
    task.model.load_state_dict(load_file(tmp_path / "artifacts/weights.safetensors"))
    (tmp_path / "own.py").unlink()

    model = SavedModel(tmp_path / "artifacts")
    questions = held_out(model.task)
    results = model.predict(replace(q, labels=(), answers=(), span=None) for q in questions)
    pairs = list(zip(results, questions, strict=True))
    if model.task == "span":
        assert [token_f1(answer.text, q.answers) for answer, q in pairs] == stored["f1"]
        assert [a.score for a in results] == pytest.approx(
            [a.score for a in task.answers("test", questions)], abs=1e-5
        )
        assert all(q.context[answer.start : answer.end] == answer.text for answer, q in pairs)
        assert model.extract(questions[3].text, questions[3].context).text == results[3].text
    else:
        assert [ranking(in_given_order(ranked), q.labels)[0] for ranked, q in pairs] == stored["map"]
        np.testing.assert_allclose(
            np.concatenate([*map(in_given_order, results)]), task.scores("test"), atol=1e-5
        )
        alone = model.rank(questions[3].text, questions[3].candidates, questions[3].category)
        assert in_given_order(alone) == pytest.approx(
            in_given_order(results[3]), abs=0.03 if "encoder" in values else 1e-5
        )


def test_a_vector_file_may_move_but_not_change(tmp_path):
    (tmp_path / "v.txt").write_text("who 1 2\nin 0 1\nwhere 3 1\n")
    run(tmp_path, {"encoder": "file", "encoder.path": str(tmp_path / "v.txt"), "model": "cnn"})
    moved = (tmp_path / "v.txt").rename(tmp_path / "moved.txt")
    model = SavedModel(tmp_path / "artifacts", encoder=str(moved))
    assert model.rank("Who?", ["in"])[0].right is not None
    assert len(model.rank("zzz", ["yyy", ""])) == 2
    moved.write_text("who 1 2\n")
    with pytest.raises(StudyError, match="not the encoder"):
        SavedModel(tmp_path / "artifacts", encoder=str(moved))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A real study with a first stage, moved after it ran."""
    folder = tmp_path_factory.mktemp("my study")
    spec = {
        "name": "both",
        "data": {"name": "demo", "limit": 12},
        "encoder": {"name": "random", "dim": 16},
        "model": {"name": "mmn-plus", "l_q": 2, "l_a": 4, "hops": 1},
        "train": {"epochs": 1},
        "across": {"rank": {"data.task": "selection"}, "extract": {"data.task": "span"}},
        "variants": {"full": {}, "pretrained": {"train.epochs": 2}},
        "seeds": 2,
        "resources": {"parallel": 1},
        "storage": str(folder / "results"),
        "reports": str(folder / "reports"),
    }
    spec["across"]["rank"] |= {"transfer.data": {"name": "demo", "limit": 20}}
    assert set(study.run_study(spec).runs["status"]) == {"done"}
    return shutil.move(folder / "results", folder / "moved") / "both"


@pytest.fixture
def asked(tmp_path):
    rows = [(q.id, q.text, q.category, text) for q in held_out() for text in q.candidates]
    rows.append(("x", "=1+1", "", '=HYPERLINK("a")'))
    with (tmp_path / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("qid", "Question", "topic", "Answer"), *rows])
    return tmp_path / "new.csv"


def test_the_command_gives_the_stored_scores_of_the_best_dev_run_without_ray(finished, asked):
    output = asked.with_name("out.parquet")
    script = "import sys, study.cli; code = study.cli.main(); assert 'ray' not in sys.modules; sys.exit(code)"
    command = ["predict", finished, asked, "--group", "rank", "--variant", "full", "--output", output]
    subprocess.run([sys.executable, "-c", script, *command], check=True)
    tables, found = study.load(finished), pd.read_parquet(output).sort_values("position")
    best = (
        tables.runs.query("group == 'rank' and variant == 'full'").sort_values("dev_map")["run_id"].iloc[-1]
    )
    stored = tables.examples.query(f"run_id == '{best}' and metric == 'map'").sort_values("example")["value"]
    ours = [ranking(found["score"][found["id"] == q.id].tolist(), q.labels)[0] for q in held_out()]
    assert ours == pytest.approx(stored.tolist())


def test_text_stays_text_in_every_format(finished, asked, capsys):
    def predict(*more):
        assert cli.main(["predict", str(finished), str(asked), "--group", "rank", *map(str, more)]) == 0

    predict()
    last = list(csv.DictReader(capsys.readouterr().out.splitlines()))[-1]
    assert (last["question"], last["answer"], last["rank"]) == ("'=1+1", '\'=HYPERLINK("a")', "1")
    predict("--output", asked.with_name("out.jsonl"))
    assert json.loads(asked.with_name("out.jsonl").read_text().splitlines()[-1])["question"] == "=1+1"


def test_a_study_on_s3(finished, server, tmp_path, monkeypatch):  # noqa: F811
    question = held_out()[0]
    local = load_model(finished, group="rank").rank(question.text, question.candidates)
    for file in files_under(finished.parent):
        server.client.upload_file(str(file), "bucket", f"ours/{file.relative_to(finished.parent)}")
    monkeypatch.setenv("STUDY_CACHE", str(tmp_path / "cache"))
    assert (
        load_model("s3://bucket/ours/both/", group="rank").rank(question.text, question.candidates) == local
    )


def test_spans_from_a_file(finished, tmp_path, capsys):
    question = held_out("span")[0]
    (tmp_path / "new.jsonl").write_text(json.dumps({"question": question.text, "context": question.context}))
    assert cli.main(["predict", str(finished), str(tmp_path / "new.jsonl"), "--group", "extract"]) == 0
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert row["answer"] == question.context[int(row["start"]) : int(row["end"])] != ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("{file}", "name one of rank, extract"),
        ("{file} --group rnk", "did you mean rank"),
        ("{file} --group rank --variant ful", "did you mean full"),
        ("{file} --group extract", "no context column.*a question and a context"),
        ("{file}.absent --group rank", "no such file"),
        ("{file} --group rank --output out.xlsx", "should end in"),
        ("{file} --group rank --output {file}", "would overwrite"),
        ("{file} --group rank --encoder v.txt", "uses random"),
        ("{file} --group rank --device tpu", "no device tpu"),
    ],
)
def test_mistakes_get_one_message(finished, asked, capsys, words, message):
    assert cli.main(["predict", str(finished), *(word.format(file=asked) for word in words.split())]) == 2
    assert re.fullmatch(f"error: .*{message}.*\n", capsys.readouterr().err)


def test_mistakes_from_python(finished, tmp_path):
    model = load_model(finished, group="rank")
    for call, message in [
        (lambda: model.extract("Who?", "Ada."), "use rank"),
        (lambda: model.rank("Who?", "Ada."), "a list of texts"),
        (lambda: model.rank("Who?", []), "has no candidates"),
        (lambda: model.rank("Who?", [None]), "should be text"),
    ]:
        with pytest.raises(StudyError, match=message):
            call()
    tables = study.load(finished)
    table_store.save(replace(tables, runs=tables.runs.drop(columns="model.name")), Folder(str(tmp_path)))
    with pytest.raises(StudyError, match="`trainable:` study"):
        load_model(tmp_path)
