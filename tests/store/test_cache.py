"""What retrains, and what does not."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import study
from study.cli import main
from study.planner.plan import load_plan
from study.support import files
from tests.support import JOB, SPEC, inline, stored, trace, trained, write

pytestmark = pytest.mark.usefixtures("project")


def test_only_what_is_missing_trains():
    assert [trained(), trained(), trained("seeds=3"), trained(force=True)] == [4, 0, 2, 4]
    assert len(trace()) == 10


def test_labels_placement_and_location_are_no_part_of_a_run(project, monkeypatch):
    trained()
    renamed = "variants={a: {}, b: {params.width: 8}}"
    assert trained("name=other", renamed, "resources.cpu=2", "train.timeout=99", "split=dev") == 0
    write("job.py", JOB + "\n# a comment\n")
    monkeypatch.chdir(shutil.copytree(project, project.parent / "moved"))
    assert trained() == 0


@pytest.mark.parametrize(
    ("imports", "file"),
    [
        ("import helper", "helper.py"),
        ("def unused():\n    from pack.inner import VALUE", "pack/inner.py"),
        ("import pack.outer", "pack/inner.py"),
        ("__import__('hel' + 'per')", "helper.py"),
        ("import sys; sys.path.append('lib'); import hidden", "lib/hidden.py"),
        ("import runpy; runpy.run_path('lib/hidden.py')", "lib/hidden.py"),
        ("", "data.txt"),
    ],
)
def test_a_change_to_code_or_inputs_retrains_and_is_named(imports, file, capsys):
    for name in ("helper.py", "pack/inner.py", "lib/hidden.py", "data.txt"):
        write(name, "VALUE = 1")
    write("pack/outer.py", "from . import inner")
    write("job.py", JOB + imports)
    write("study.yaml", SPEC + "inputs: [data.txt]")
    assert [trained(), trained()] == [4, 0]
    write(file, "VALUE = 2")
    assert main(["run", "study.yaml", "--dry-run"]) == 0
    assert f"{file} changed" in " ".join(capsys.readouterr().out.split())
    assert trained() == 4


def test_a_dry_run_names_a_changed_setting_and_writes_nothing(capsys):
    main(["run", "study.yaml", "--dry-run"])
    assert not Path("results").exists()
    trained()
    main(["run", "study.yaml", "params.lr=0.2", "--dry-run"])
    assert "params.lr: 0.1 → 0.2" in capsys.readouterr().out


def rows(word):
    pairs = (f"{word} {n}?,{word} {n},1\n{word} {n}?,no,0\n" for n in range(30))
    return "question,answer,label\n" + "".join(pairs)


def run_after_an_edit(file, content, *overrides):
    return inline(*overrides, spec="own.yaml", before=lambda: write(file, content)).tables


OWN_DATA = "data: {path: data.csv}\nencoder: random\nmodel: cnn\nseeds: 1\ntrain: {epochs: 1}"


@pytest.mark.parametrize(
    "search", ["search=null", "search={trials: 2, space: {train.lr: {log: [1e-3, 1e-2]}}}"]
)
@pytest.mark.parametrize(
    ("file", "content"), [("data.csv", rows("new")), ("words.txt", "no 2 1")], ids=["data", "encoder"]
)
def test_editing_a_file_before_it_is_read_stores_nothing_under_its_old_id(search, file, content):
    write("data.csv", rows("old"))
    write("words.txt", "no 1 2")
    write("own.yaml", OWN_DATA)
    load_plan(
        "own.yaml", [f"data.path={write('seen/data.csv', rows('old'))}"]
    )  # its id then needs no reading
    with pytest.raises(study.StudyError, match="changed while the study was running"):
        run_after_an_edit(file, content, search, "encoder={name: file, path: words.txt}")
    assert not stored()


def test_data_that_a_study_has_read_stays_as_it_was():
    write("data.csv", rows("first"))
    write("own.yaml", OWN_DATA)
    calm = inline("storage=calm", spec="own.yaml").tables
    edited = run_after_an_edit("data.csv", rows("second"))
    assert edited.runs["run_id"].tolist() == calm.runs["run_id"].tolist()
    pd.testing.assert_frame_equal(edited.epochs, calm.epochs)
    pd.testing.assert_frame_equal(edited.questions, calm.questions)
    assert inline(spec="own.yaml").progress.done == 1


def test_the_data_is_looked_at_as_often_for_many_runs_as_for_one(monkeypatch):
    looks, versions = [], files._versions
    monkeypatch.setattr(files, "_versions", lambda path: looks.append(path.name) or versions(path))
    write("own.yaml", OWN_DATA)
    for word, more in (("one", []), ("many", ["seeds=2", "sweep={train.lr: [0.1, 0.2]}"])):
        write("data.csv", rows(word))
        inline(*more, spec="own.yaml")
        assert looks.count("data.csv") == 2  # for the ids, and to vouch for what was read
        looks.clear()


def test_the_tables_hold_the_scores_of_the_best_dev_epoch(project):
    inline(f"storage={project / 'results'}")
    tables, job = study.load("results/study"), {}
    exec(JOB, job)
    third = list(job["fit"]({"width": 8, "lr": 0.1, "sleep": 0}, 1))[2]["test"]["accuracy"]
    run = tables.runs.set_index(["variant", "seed"]).loc["narrow", 1]
    assert (run["best_epoch"], run["params.width"], run["group"], run["status"]) == (3, 8, "", "done")
    assert run["test_accuracy"] == pytest.approx(sum(third) / 60)
    assert tables.examples.query("run_id == @run.run_id")["value"].tolist() == third
    assert len(tables.epochs) == 16
    assert tables.gains["mean"].tolist() == pytest.approx(
        tables.runs.groupby("variant")["test_accuracy"].mean()
    )
    for file in Path("results/study").glob("*.parquet"):
        assert pq.read_schema(file).metadata[b"study.format"] == b"1"
        assert str(project.parent) not in pd.read_parquet(file).to_csv()


def test_comparing_on_dev_shows_no_test_score():
    tables = inline("split=dev").tables
    assert not [column for column in [*tables.runs, *tables.epochs] if "test" in column]
    assert tables.examples.empty
    assert tables.gains["mean"].tolist() == pytest.approx([0.776, 0.552])
    assert not any("test" in log.read_text() for log in Path("results/study/logs").iterdir())


def test_the_resolved_spec_is_the_same_study():
    write("data.txt", "1")
    trained("params.lr=0.3", "inputs=[data.txt]", "across={a: {}, b: {params.sleep: 1e-6}}")
    again = inline(spec="results/study/spec.yaml")
    assert (again.progress.done, again.progress.cached) == (0, 8)


def test_caches_and_broken_links_in_an_input_folder_do_not_count():
    write("nets/a.py", "")
    trained("inputs=[nets]")
    write("nets/__pycache__/a.pyc", "")
    Path("nets/latest").symlink_to("nowhere")
    assert trained("inputs=[nets]") == 0
