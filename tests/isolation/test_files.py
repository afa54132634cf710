"""A run's relative writes are its own, and its reads see the project."""

import shutil
from pathlib import Path

import pytest

import study
from study.engine.isolation.watcher.study_sharing import Sharing, UnsafeAccess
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


@pytest.mark.parametrize(
    "statement",
    [
        "open(PROJECT / 'out/best.txt', 'w')",
        "shutil.rmtree(PROJECT / 'out')",
        "os.rename(PROJECT / 'out', PROJECT / 'old')",
        "shutil.rmtree(Path('scratch').resolve())",
        "(Path('scratch').resolve() / 'best.txt').write_text('x')",
    ],
)
def test_an_absolute_path_cannot_replace_a_user_s_file(project, statement, monkeypatch):
    files = [write(f"{folder}/best.txt", "mine") for folder in ("out", "../disk")]
    Path("scratch").symlink_to("../disk")
    monkeypatch.setattr("study.trainables.snapshot.COPIED_ENTRIES", 3)
    runs = run(f"PROJECT = Path({str(project)!r}); {statement}", "seeds=1").tables.runs
    assert "would replace or remove your file" in runs["error"][0]
    assert [file.read_text() for file in files] == ["mine", "mine"]


def test_a_file_that_runs_made_by_its_absolute_path_may_be_replaced_by_later_ones(project):
    write("lib/helper.py", "")
    body = f"sys.path.insert(0, {str(project / 'lib')!r}); __import__('helper'); "
    body += f"Path({str(project / 'train.log')!r}).write_text('x'); return {{'dev': {{'accuracy': 1}}}}"
    assert [run(body, f"seeds={seeds}").progress.done for seeds in (1, 2)] == [2, 2]


def test_a_module_that_a_run_generates_is_its_own():
    body = "Path('made.py').write_text(f'N = {seed}'); return {'dev': {'accuracy': __import__('made').N}}"
    assert run(body).tables.runs["dev_accuracy"].tolist() == [0, 1, 0, 1]


def test_a_resumed_run_finds_the_files_that_it_had_written():
    write("best.txt", "9")
    write(
        "job.py",
        """
        import os, time
        def fit(params, seed, context):
            if not context.resume:
                open("best.txt", "w").write("0.5")
                (context.checkpoint / "epoch").write_text("1")
                yield {"dev": {"accuracy": 1}}
                time.sleep(0.2), os._exit(1)
            yield {"test": {"accuracy": float(open("best.txt").read())}}
        """,
    )
    assert inline("seeds=1", "resources.checkpoint_seconds=0").tables.runs["test_accuracy"].tolist() == [
        0.5,
        0.5,
    ]


def test_a_run_that_would_read_back_another_s_file_fails(tmp_path):
    one, two = (Sharing([str(tmp_path)], name, []) for name in "ab")
    one.take("/scratch/best.pt")
    one.check_still_ours("/scratch/best.pt")
    two.take("/scratch/best.pt")
    with pytest.raises(UnsafeAccess, match="another run has replaced /scratch/best"):
        one.check_still_ours("/scratch/best.pt")


RESUMING = (
    "p = Path(params['out'], NAME); n = int(p.read_text()) if p.exists() else 0; p.write_text('9'); "
    "return {'dev': {'accuracy': n}}"
)


@pytest.mark.parametrize("name", ["last.pt", "checkpoint.pth.tar", "state.pkl", "checkpoint.json"])
def test_the_checkpoint_of_an_earlier_training_is_refused_unless_it_is_an_input(name):
    write(f"out/{name}", "3")
    body, words = RESUMING.replace("NAME", repr(name)), ["params.out=out", "seeds=1"]
    assert "checkpoint of an earlier training" in run(body, *words).tables.runs["error"][0]
    assert set(run(body, *words, f"inputs=[out/{name}]").tables.runs["dev_accuracy"]) == {3}


def test_no_run_resumes_from_another_s_checkpoint_at_an_absolute_path(tmp_path):
    (tmp_path / "shared").mkdir()
    runs = run(RESUMING.replace("NAME", "'last.pt'"), f"params.out={tmp_path}/shared").tables.runs
    assert runs["dev_accuracy"].dropna().tolist() == [0]


@pytest.mark.parametrize("first", ["pass", "Path('data/cache').touch()"])
def test_a_crowded_folder_walks_as_it_does_in_the_project(monkeypatch, first):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_ENTRIES", 30)
    for number in range(40):
        write(f"data/{'cat' if number % 2 else 'dog'}/{number}.jpg", "")
    counts = [
        "len([*Path('data').rglob('*.jpg')])",
        "len([*Path().glob('**/*.jpg')])",
        "sum(name.endswith('.jpg') for _, _, names in os.walk('.') for name in names)",
    ]
    body = f"{first}; return {{'dev': {{'accuracy': eval({counts}[params['width']])}}}}"
    words = ["variants=null", "seeds=1", "sweep={params.width: [0, 1, 2]}"]
    assert run(body, *words).tables.runs["dev_accuracy"].tolist() == [40] * 3
    write("data/cat/new.jpg", "")
    assert run(body, *words).tables.runs["dev_accuracy"].tolist() == [41] * 3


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
    assert not list(Path("results/.store").glob("unfinished/*.json"))


def test_a_large_file_that_changes_unlisted_is_pointed_out_and_its_runs_train_again(project, monkeypatch):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_BYTES", 0)
    write("data.txt", "SCORE = 1")
    shutil.copy("data.txt", "../first")
    body = f"os.path.exists('../first') and {editing(project, 'data.txt')}; "
    body += "open('data.txt'); return {'dev': {'accuracy': 1}}"
    assert "data.txt changed while runs were reading it" in run(body).tables.manifest.notes[0]
    Path("../first").unlink()
    assert [run(body).progress.done, run(body).progress.done] == [4, 0]
