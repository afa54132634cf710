"""Writing reports: their files, the list of reports, and the command."""

import argparse
import subprocess
import sys
from dataclasses import replace

import pytest

from study.cli import report as command
from study.errors import StudyError
from study.report import canvas, write_report
from study.store.filesystem import Folder
from study.store.tables import COLUMNS, frame, load, save
from tests.report.made_up import made_up


def tiny(effects=("base", "other"), **more):
    defaults = {"groups": [""], "metrics": ["map"], "seeds": 2, "questions": 8, "epochs": 1, "zoo": False}
    return made_up(dict.fromkeys(effects, 0), **defaults | more)


def stored(study, folder):
    save(study, Folder(str(folder)))
    return str(folder)


def report(*words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.main(parser.parse_args([str(word) for word in words]))


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_no_text_leaves_no_trace_of_the_data_set(tmp_path):
    study = tiny(
        zoo=True, seeds=3, text="xyzzy", lost={("other", 0): "failed"}, reports=str(tmp_path / "out")
    )
    folder = stored(study, tmp_path / "study")
    assert report(folder) == 0
    quoting = {name for name, content in contents(tmp_path / "out/memory").items() if b"xyzzy" in content}
    assert {"index.html", "figures/memory.svg", "tables/case.tex", "tables/failures.csv"} <= quoting
    assert report(folder, "--no-text") == 0
    files = contents(tmp_path / "out/memory")
    assert quoting <= files.keys() and not [name for name, content in files.items() if b"xyzzy" in content]
    assert b"ValueError" in files["index.html"]


def test_one_study_without_text_keeps_it_out_of_a_joined_report(tmp_path, capsys):
    studies = [
        tiny(["base"], zoo=True, text="xyzzy", name="a"),
        tiny(name="b", show_text=False),
        tiny(seeds=1, name="c"),
    ]
    assert (
        report(*(stored(study, tmp_path / study.manifest.name) for study in studies), "--reports", tmp_path)
        == 0
    )
    page = tmp_path / "a+b+c/index.html"
    assert str(page) in capsys.readouterr().out
    html = page.read_text(encoding="utf-8")
    assert "xyzzy" not in html and "2 different baselines" in html
    assert (page.parent / "tables/gains-2.csv").exists()


def test_a_rewrite_removes_its_own_outdated_exports_and_nothing_else(tmp_path):
    folder = write_report([tiny(["base"])], tmp_path).parent
    before = contents(folder)
    write_report([tiny()], tmp_path)
    assert (folder / "figures/gains.pdf").exists()
    (folder / "figures/mine.pdf").write_bytes(b"mine")
    write_report([tiny(["base"])], tmp_path)
    assert contents(folder) == before | {"figures/mine.pdf": b"mine"}


def test_figures_are_drawn_again_only_when_something_changed(tmp_path, monkeypatch):
    drawn, render, study = [], canvas.render, tiny(["base"])
    monkeypatch.setattr(canvas, "render", lambda chart: drawn.append(chart) or render(chart))
    first = contents(write_report([study], tmp_path).parent)
    study.manifest.written = "2031-01-01"
    assert "2031" in write_report([study], tmp_path).read_text(encoding="utf-8") and len(drawn) == 1

    figure = tmp_path / "memory/figures/seeds.svg"
    figure.write_text("damaged")
    write_report([study], tmp_path)
    assert figure.read_bytes() == first["figures/seeds.svg"]

    study.runs.loc[0, "test_map"] += 0.01
    write_report([study], tmp_path)
    assert figure.read_bytes() != first["figures/seeds.svg"]


def test_pages_that_are_not_reports_are_never_overwritten(tmp_path, caplog):
    (tmp_path / "site").mkdir()
    for page in ("index.html", "site/index.html"):
        (tmp_path / page).write_text("mine")
    with pytest.raises(StudyError, match="is not a report"):
        write_report([tiny()], tmp_path, "site")
    assert write_report([tiny(["base"])], tmp_path).exists()
    assert (tmp_path / "index.html").read_text() == (tmp_path / "site/index.html").read_text() == "mine"
    assert "left as it is" in caplog.text


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", "index.html"])
def test_a_name_is_one_plain_folder(tmp_path, name):
    with pytest.raises(StudyError, match="cannot name"):
        write_report([tiny()], tmp_path / "reports", name)
    assert not contents(tmp_path)


def test_a_study_that_has_just_started_is_marked_partial(tmp_path):
    study = replace(tiny(trials=4, finished=False), **{name: frame(name, []) for name in COLUMNS})
    html = write_report([load(stored(study, tmp_path / "study"))], tmp_path).read_text(encoding="utf-8")
    assert "Partial: 0 of 4 runs" in html and "<img" not in html
    listed = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert '"badge">partial' in listed and "No score yet" in listed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "odd",
    [
        {"lost": {("base", 0): "failed", ("base", 1): "diverged"}, "zoo": True},
        {"lost": {(name, seed): "failed" for name in ("base", "other") for seed in (0, 1)}},
        {"lost": {("base", 0): "failed", ("other", 1): "pending"}, "zoo": True},
        {"scale": 0, "epochs": 2},
        {"scale": -1e12, "mode": "min", "metrics": ["loss"], "epochs": 2},
        {"scale": 1e-12, "seeds": 1},
    ],
)
def test_odd_studies_are_reported_without_a_nan_or_a_warning(tmp_path, odd, caplog):
    page = write_report([load(stored(tiny(**odd), tmp_path / "study"))], tmp_path)
    words = "".join(line for line in page.read_text(encoding="utf-8").splitlines() if "base64" not in line)
    assert "Findings" in words and "nan" not in words and "None" not in words
    assert not caplog.records


def test_reports_need_neither_ray_nor_torch_and_import_lazily():
    script = """
import sys, study.report, study.cli.report
assert "pandas" not in sys.modules
study.report.print_gains
assert "matplotlib" not in sys.modules
study.report.write_report
assert not {"ray", "torch", "optuna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
