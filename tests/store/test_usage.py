"""The cache knows what a run used, and `--keep-cached` carries runs over a change that leaves results alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import study
from study.store.claims import Claim
from study.store.records import Usage
from study.trainables.notebook import capture
from study.trainables.validity import Validity
from tests.support import JOB, SPEC, inline, trace, trained, write

pytestmark = pytest.mark.usefixtures("project")


def job_that(statement):
    imports = "import contextlib, glob, subprocess, sys\n"
    write("job.py", imports + JOB.replace("    noise =", f"    {statement}\n    noise ="))


@pytest.mark.parametrize(
    ("statement", "file", "named"),
    [
        ("open('conf/a.json').read()", "conf/a.json", "conf/a.json changed"),
        ("open(os.path.dirname(__file__) + '/conf/a.json').read()", "conf/a.json", "conf/a.json changed"),
        ("os.system('cat conf/a.json')", "conf/a.json", "conf/a.json changed"),
        ("open('../shelf/b.txt').read()", "../shelf/b.txt", "../shelf/b.txt changed"),
        ("os.listdir('conf')", "conf/new.json", "the list of files in conf/ changed"),
        ("glob.glob('*.csv'), open('out', 'w')", "new.csv", "the list of files like *.csv changed"),
        ("open('conf/a.json'), open('conf/report.json', 'w')", "conf/a.json", "conf/a.json changed"),
        ("__import__('sqlite3').connect('disk/c.db')", "../shelf/c.db", "disk/c.db changed"),
        ("with contextlib.suppress(OSError): open('local.ini')", "local.ini", "local.ini changed"),
    ],
)
def test_a_file_that_a_run_read_retrains_it_and_no_other_does(statement, file, named):
    for name in (
        "conf/a.json",
        "conf/report.json",
        "../shelf/b.txt",
        "../shelf/c.db",
        "../shelf/mine/d",
        "notes.txt",
    ):
        write(name, "1")
    Path("disk").symlink_to("../shelf")
    job_that(statement)
    assert trained("seeds=1") == 2
    write("notes.txt", "2")
    write("more-notes.txt", "2")
    write("../shelf/other.txt", "2")
    assert trained("seeds=1") == 0
    write(file, "2")
    session = inline("seeds=1")
    assert (session.progress.done, session.output) == (2, f"Training 2 runs again: {named}.\n")


def test_a_crowded_folder_that_another_program_read_counts_as_a_whole(monkeypatch):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_ENTRIES", 12)
    for number in range(20):
        write(f"images/{number}", "1")
    job_that("os.system('cat images/3'), time.sleep(0.1), open('images/cache', 'w')")
    assert [trained(), trained()] == [4, 0]
    write("images/3", "2")
    assert trained() == 4


def test_behind_a_link_to_much_data_only_the_folders_that_a_run_read_in_count(monkeypatch):
    monkeypatch.setattr("study.trainables.snapshot.COPIED_ENTRIES", 4)
    for name in ("mine/a", "theirs/b", "theirs/c"):
        write(f"../lab/{name}", "1")
    Path("data").symlink_to("../lab")
    job_that("open('data/mine/a')")
    assert [write(f"../lab/{name}", "2") and trained() for name in ("mine/a", "theirs/b", "mine/new")] == [
        4,
        0,
        4,
    ]


def test_walking_the_whole_project_does_not_make_a_study_depend_on_its_own_output():
    job_that("[open(f'{folder}/{name}', 'rb').read() for folder, _, names in os.walk('.') for name in names]")
    assert [trained(), trained()] == [4, 0]


def test_a_file_or_folder_named_in_the_parameters_counts_unless_the_run_writes_there(tmp_path):
    for name in ("data/a.txt", tmp_path / "far/away.txt", "out/old.txt"):
        write(name, "1")
    job_that("open(params['out'] + '/new.txt', 'w')")
    words = ["params.data=data", f"params.far={tmp_path}/far/away.txt", "params.out=out", "params.root=."]
    write("study.yaml", SPEC.replace("sleep: 0", "sleep: 0, data: a, far: b, out: c, root: d"))
    assert trained(*words) == 4
    write("out/old.txt", "2")
    assert trained(*words) == 0
    for name in ("data/b.txt", tmp_path / "far/away.txt"):
        write(name, "2")
        assert trained(*words) == 4


def test_what_a_run_reads_in_a_named_folder_counts_though_it_writes_there(tmp_path):
    write(tmp_path / "far/rows.txt", "1")
    job_that("open(params['data'] + '/rows.txt'), open(params['data'] + '/log.txt', 'a')")
    assert [trained(f"params.data={tmp_path}/far") for _ in range(2)] == [4, 0]
    write(tmp_path / "far/rows.txt", "2")
    assert trained(f"params.data={tmp_path}/far") == 4


def test_what_a_preloaded_module_reads_outside_python_counts():
    write("data.py", "import os\nos.system('cat rows.txt')")
    assert [write("rows.txt", text) and trained("preload=data.py") for text in "112"] == [4, 0, 4]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_run_that_asks_git_depends_on_no_file_for_that():
    write("notes.txt", "1")
    job_that(
        "assert not subprocess.check_output(['git', 'status', '--porcelain', '-uno', 'job.py']); os.system('git diff')"
    )
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "first"],
    ):
        subprocess.run(["git", *words], check=True, capture_output=True)
    assert trained() == 4
    write("notes.txt", "2")
    assert trained() == 0


def test_going_back_to_an_earlier_file_costs_nothing():
    job_that("open('a.txt').read()")
    assert [write("a.txt", text) and trained() for text in "121"] == [4, 4, 0]


def test_a_variable_that_the_code_names_retrains_but_no_secret_or_other_does(monkeypatch):
    job_that("NAME = 'FLAVOUR'; os.environ.get(NAME), os.getenv('HF_TOKEN'), os.getenv('SLURM_JOB_ID')")
    assert trained() == 4
    for name in ("HF_TOKEN", "SLURM_JOB_ID", "UNNAMED"):
        monkeypatch.setenv(name, "a-new-value")
    assert trained() == 0
    monkeypatch.setenv("FLAVOUR", "mint")
    session = inline()
    assert (session.progress.done, "$FLAVOUR changed" in session.output) == (4, True)


def install(site, name, version):
    for old in site.glob(f"{name}-*"):
        shutil.rmtree(old)
    write(site / f"{name}.py", "")
    write(site / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}")
    write(site / f"{name}-{version}.dist-info/RECORD", f"{name}.py,,")


@pytest.mark.parametrize("is_ours", [True, False], ids=["our Python", "another environment"])
def test_the_version_of_a_library_that_a_run_imported_counts_and_is_reported(tmp_path, monkeypatch, is_ours):
    site = tmp_path / "env/lib/site-packages"
    install(site, "used", "1.0")
    install(site, "unused", "1.0")
    if is_ours:
        monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
        job_that("import used")
    else:
        job_that(
            f"subprocess.run([sys.executable, '-c', 'import sys; sys.path.append(\"{site}\"); import used'])"
        )
    assert inline("seeds=1").tables.manifest.versions["used"] == "1.0"
    install(site, "unused", "2.0")
    assert trained("seeds=1") == 0
    install(site, "used", "1.1")
    session = inline("seeds=1")
    assert (session.progress.done, "used 1.0 → 1.1" in session.output) == (2, True)


def test_on_a_cluster_the_nodes_versions_decide():
    session = inline("seeds=1")
    program, run = session.plan.program, next(iter(session.planner.wanted.values()))
    used = Usage(
        code=dict(run.configuration.code),
        libraries={"numpy": "9"},
        driver_libraries={"numpy": program.installed["numpy"]},
    )

    def objections(*nodes):
        return list(map(str, Validity(program, Claim(), nodes).objections(run, used, 1, "")))

    assert objections() == objections({"numpy": "8"}, {"numpy": "9"}) == []
    assert objections({"numpy": "10"}) == ["numpy 9 → 10"]


def test_a_checkpoint_from_before_a_change_is_discarded():
    write(
        "job.py",
        """
        def fit(params, seed, context):
            score = float((context.resume / "seen").read_text() if context.resume else open("data.txt").read())
            (context.checkpoint / "seen").write_text(str(score))
            yield {"dev": {"accuracy": score}}
            assert score < 0.5
        """,
    )
    write("data.txt", "0.9")
    assert inline("resources.checkpoint_seconds=0").progress.failed == 4
    assert len(list(Path("results/.store/unfinished").glob("*.zip"))) == 4
    write("data.txt", "0.1")
    assert set(inline().tables.runs["dev_accuracy"]) == {0.1}


SEARCH = "search={sampler: grid, space: {params.lr: [0.1, 0.2]}}"


def test_keep_cached_keeps_runs_through_a_print_lasts_and_is_stated():
    assert trained(SEARCH) == 8
    job_that("print('hello')")
    session = inline(SEARCH, keep_cached=True)
    assert (session.progress.done, len(trace())) == (0, 9)
    again = inline(SEARCH, "seeds=[0, 5]")
    assert again.progress.done == 2
    assert "kept with --keep-cached: the code of job.py changed" in again.tables.manifest.notes[0]
    job_that("print('goodbye')")
    assert trained(SEARCH) == 8


def test_keep_cached_keeps_runs_through_a_new_parameter_at_its_old_default():
    trained(SEARCH)
    write("job.py", JOB.replace("    noise =", "    depth = params.pop('depth')\n    noise ="))
    write(
        "study.yaml",
        SPEC.replace("sleep: 0", "sleep: 0, depth: 2").replace("8}", "8}, deep: {params.depth: 3}"),
    )
    session = inline(SEARCH, keep_cached=True)
    assert session.progress.done == 4  # the new variant's
    assert session.tables.runs["params.depth"].tolist() == [2, 2, 2, 2, 3, 3]
    assert trained(SEARCH) == 0


def test_keep_cached_refuses_a_change_that_alters_results_and_keeps_nothing():
    trained()
    write("job.py", JOB.replace("skill = 0.5", "skill = 0.501"))
    with pytest.raises(study.StudyError, match="does alter results: full, seed"):
        inline(keep_cached=True)
    assert trained() == 3  # the check's run is not lost


@pytest.mark.parametrize(("shift", "is_kept"), [(0, True), (9, False)])
def test_keep_cached_allows_for_training_that_does_not_repeat_itself(shift, is_kept):
    job = "import time\ndef fit(params, seed):\n    return {'dev': {'accuracy': %s + seed + time.time() %% 0.01}}"
    write("job.py", job % 0)
    trained()
    write("job.py", job % f"0 + {shift}")
    if is_kept:
        assert trained(keep_cached=True) == 0
    else:
        with pytest.raises(study.StudyError, match="does alter results"):
            inline(keep_cached=True)


CELL = """
import dataclasses, numpy as np
DATA, KINDS = np.arange({size}), {{"a", "b", "c"}}

@dataclasses.dataclass
class Scaler:
    factor: float = {factor}
    def __call__(self, value):
        return value * self.factor

def fit(params, seed):  # {comment}
    return {{"dev": {{"accuracy": Scaler()(DATA.sum()) + len(KINDS) + params["width"]}}}}
"""


def from_a_cell(number, size=3, factor=2, comment=""):
    namespace = {"__name__": "__main__"}
    exec(
        compile(
            "\n" * number + CELL.format(size=size, factor=factor, comment=comment), f"<cell {number}>", "exec"
        ),
        namespace,
    )
    return namespace["fit"]


def test_a_notebook_s_function_is_cached_by_what_it_means():
    first = inline("seeds=1", function=from_a_cell(1))
    assert first.tables.runs["dev_accuracy"].tolist() == [73, 17]
    assert trained("seeds=1", function=from_a_cell(2, comment="new")) == 0
    assert len({capture(from_a_cell(1, **change)).digest for change in ({}, {"size": 4}, {"factor": 3})}) == 3


def test_a_class_that_a_notebook_names_only_in_an_annotation_counts():
    def digest(width):
        cell = {"__name__": "__main__"}
        classes = f"class Part:\n    width = {width}\nclass Whole:\n    part: Part\n    later: Undefined\n"
        exec(f"{classes}def fit(params, seed):\n    return Whole", cell)
        return capture(cell["fit"]).digest

    assert digest(1) == digest(1) != digest(2)


def test_a_setting_that_a_notebook_changes_in_its_own_module_reaches_the_runs(project, monkeypatch):
    write("config.py", "RATE = 1")
    monkeypatch.syspath_prepend(project)
    cell = {"__name__": "__main__"}
    exec("import config\ndef fit(params, seed):\n    return {'dev': {'accuracy': config.RATE}}", cell)
    for rate in (9, 3):
        monkeypatch.setitem(sys.modules, "config", cell["config"])
        cell["config"].RATE = rate
        assert set(inline("seeds=1", function=cell["fit"]).tables.runs["dev_accuracy"]) == {rate}
