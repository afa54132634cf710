"""A run's relative writes are its own, and its reads see the project."""

import shutil
from pathlib import Path

import pytest

import study
from study.support.files import content_digest
from tests.support import inline, stored, write

pytestmark = pytest.mark.usefixtures("project")
IMPORTS = "import os, shutil, sqlite3, subprocess, sys\nfrom pathlib import Path"


@pytest.fixture(params=["copied", "large", "crowded"])
def layout(request, monkeypatch):
    """How the snapshot holds the user's files."""
    if request.param != "copied":
        monkeypatch.setattr("study.trainables.snapshot.COPIED_BYTES", 0)
    if request.param == "crowded":
        monkeypatch.setattr("study.trainables.snapshot.COPIED_ENTRIES", 3)
    return request.param


def run(body, *overrides, **options):
    write("job.py", f"{IMPORTS}\ndef fit(params, seed):\n    {body}")
    return inline(*overrides, **options)


def test_each_run_scores_its_own_weights_and_they_are_kept_with_it(layout):
    write("out/notes.txt", "mine")
    body = (
        "assert os.listdir('out') == ['notes.txt']; Path('out/best').write_text(str(params['width'])); "
        "return {'dev': {'accuracy': int((Path(__file__).resolve().parent / 'out/best').read_text())}}"
    )
    runs = run(body).tables.runs
    assert runs["dev_accuracy"].tolist() == [64, 64, 8, 8], runs["error"][0]
    assert (study.artifacts("results/study", runs["run_id"][2]) / "out/best").read_text() == "8"
    assert [path.name for path in Path("out").iterdir()] == ["notes.txt"]


WRITES = [
    "open('out/a.txt', 'w').write('x')",
    "open('out/a.txt', 'a').write('x')",
    "os.remove('out/a.txt')",
    "os.replace('out/deep/b.txt', 'out/a.txt')",
    "shutil.rmtree('out')",
    "os.makedirs('out/deep/new'); os.chdir('out/deep'); open('b.txt', 'w')",
    "shutil.copyfile('job.py', '../shelf/c.txt')",
    "subprocess.run([sys.executable, '-c', 'open(\"out/a.txt\", \"w\")'], check=True)",
    "sqlite3.connect('out/db').execute('create table t (x)')",
]


def test_no_kind_of_write_reaches_the_user_s_files_or_the_next_run(layout):
    for name in ("out/a.txt", "out/deep/b.txt", "../shelf/c.txt"):
        write(name, "mine")
    write("out/db", "")
    before = [content_digest(Path(folder).resolve()) for folder in ("out", "../shelf")]
    check = "assert [open(name).read() for name in ('out/a.txt', 'out/deep/b.txt', '../shelf/c.txt')] == ['mine'] * 3"
    body = f"{check}; exec({WRITES}[params['width']]); return {{'dev': {{'accuracy': 1}}}}"
    runs = run(body, "variants=null", f"sweep={{params.width: {[*range(len(WRITES))]}}}").tables.runs
    assert set(runs["status"]) == {"done"}, set(runs["error"])
    assert [content_digest(Path(folder).resolve()) for folder in ("out", "../shelf")] == before


@pytest.mark.parametrize("layout", ["copied", "large"], indirect=True)
def test_a_program_in_another_language_overwrites_nothing(layout):
    write("log.txt", "mine")
    body = "assert open('log.txt').read() == 'mine'; os.system('echo x > log.txt'); return {'dev': {'accuracy': 1}}"
    assert set(run(body).tables.runs["status"]) == {"done"}
    assert Path("log.txt").read_text() == "mine"


def test_libraries_that_write_outside_python_spare_a_large_file(monkeypatch):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_BYTES", 0)
    for name in "abc":
        write(f"out/{name}", "mine")
    write(
        "job.py",
        """
        import pyarrow, pyarrow.parquet, torch
        from safetensors.torch import save_file

        def fit(params, seed):
            torch.save(torch.ones(1), "out/a")
            save_file({"w": torch.ones(1)}, "out/b")
            pyarrow.parquet.write_table(pyarrow.table({"w": [1]}), "out/c")
            return {"dev": {"accuracy": torch.load("out/a")}}
        """,
    )
    assert inline("variants=null", "seeds=1").tables.runs["dev_accuracy"].tolist() == [1]
    assert [Path("out", name).read_text() for name in "abc"] == ["mine"] * 3


def test_an_absolute_path_cannot_replace_a_user_s_file(project):
    write("best.txt", "mine")
    runs = run(f"open({str(project / 'best.txt')!r}, 'w')").tables.runs
    assert "would replace or remove your file" in runs["error"][0]
    assert Path("best.txt").read_text() == "mine"


def test_a_run_that_would_read_back_another_s_file_fails(tmp_path):
    from study.engine.isolation.watcher.sitecustomize import UnsafeAccess, Watcher

    (tmp_path / "scratch/owners").mkdir(parents=True)
    settings = {
        "root": "/copy",
        "other_roots": [],
        "trees": [],
        "named": [],
        "owners": str(tmp_path / "scratch/owners"),
    }
    one, two = (Watcher(settings | {"log": str(tmp_path / name)}) for name in "ab")
    one.on_write("/scratch/best.pt")
    one.on_read("/scratch/best.pt")
    two.on_write("/scratch/best.pt")
    with pytest.raises(UnsafeAccess, match="another run has replaced /scratch/best"):
        one.on_read("/scratch/best.pt")


def test_the_checkpoint_of_an_earlier_training_is_refused_unless_it_is_an_input():
    write("out/last.pt", "3")
    body = "n = open('out/last.pt').read(); open('out/last.pt', 'w'); return {'dev': {'accuracy': int(n)}}"
    assert "checkpoint of an earlier training" in run(body).tables.runs["error"][0]
    assert set(run(body, "inputs=[out/last.pt]").tables.runs["dev_accuracy"]) == {3}


def editing(project, name):
    """A statement by which a run plays the user who edits a file meanwhile."""
    return f"os.system({f'''echo 'SCORE = 22' > '{project / name}' '''!r})"


@pytest.mark.parametrize(
    ("file", "reading"),
    [
        ("helper.py", "from helper import SCORE"),
        ("lib/net.py", "sys.path.append('lib'); from net import SCORE"),
        ("data.txt", "SCORE = int(open('data.txt').read()[8:])"),
    ],
)
def test_an_edit_during_a_study_changes_no_score_and_counts_from_the_next(project, file, reading):
    write(file, "SCORE = 1")
    body = f"{editing(project, file)}; {reading}; return {{'dev': {{'accuracy': SCORE}}}}"
    assert set(run(body).tables.runs["dev_accuracy"]) == {1}
    assert set(run(body).tables.runs["dev_accuracy"]) == {22}


def test_a_large_input_that_changes_stops_the_study_and_leaves_no_checkpoint(project, monkeypatch):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_BYTES", 0)
    write("data.txt", "SCORE = 1")
    write(
        "job.py",
        f"""
        import os, time
        def fit(params, seed, context):
            {editing(project, "data.txt")}
            (context.checkpoint / "seen").write_text(open("data.txt").read())
            yield {{"dev": {{"accuracy": 1}}}}
            time.sleep(60)
        """,
    )
    with pytest.raises(study.StudyError, match=r"data\.txt changed while the study was running"):
        inline("inputs=[data.txt]", "resources.checkpoint_seconds=0")
    assert not stored()
    assert not Path("results/.store/unfinished").exists()


def test_a_large_file_that_changes_unlisted_is_pointed_out_and_its_runs_train_again(project, monkeypatch):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_BYTES", 0)
    write("data.txt", "SCORE = 1")
    shutil.copy("data.txt", "../first")
    body = f"os.path.exists('../first') and {editing(project, 'data.txt')}; "
    body += "open('data.txt'); return {'dev': {'accuracy': 1}}"
    assert "data.txt changed while runs were reading it" in run(body).tables.manifest.notes[0]
    Path("../first").unlink()
    assert [run(body).progress.done, run(body).progress.done] == [4, 0]
