"""`study submit`, with real rsync. The head is another home folder, behind an `ssh` that stays on this machine."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import study
from study.cli import main
from study.engine import cluster, launched
from study.spec.reader import read
from study.submit.files import files_in, needed_by
from study.submit.job import Job, Request
from tests.support import SPEC, inline, wait_for, write

pytestmark = pytest.mark.usefixtures("project")
SSH = """
#!/bin/sh
while case $1 in -*) true ;; *) false ;; esac; do shift; done
shift
cd {home} && HOME={home} exec sh -c "$*"
"""
GATED = """
import os, time
from pathlib import Path

def fit(params, seed):
    with open(os.environ["TRACE"], "a") as trace:
        trace.write("started\\n")
    while not os.path.exists(os.environ["TRACE"] + ".go"):
        time.sleep(0.05)
    total = sum(int(file.read_text()) for file in Path(params["data"]).iterdir())
    yield {"dev": {"accuracy": total / 100}, "test": {"accuracy": total / 100}}
"""


@pytest.fixture
def head(tmp_path, monkeypatch):
    """Its `ray` and `sudo` only note their words, and the real ones are not on its path."""
    if not shutil.which("rsync"):
        pytest.skip("needs rsync")
    home = tmp_path / "head"
    programs = {
        tmp_path / "bin/ssh": SSH.format(home=home),
        home / "bin/python": f'#!/bin/sh\nexec {sys.executable} "$@"',
        **{home / "bin" / name: f'#!/bin/sh\necho {name} "$@" >> {home}/calls' for name in ("ray", "sudo")},
    }
    for path, text in programs.items():
        write(path, text).chmod(0o755)
    write(home / ".bashrc", "export PATH=~/bin:/usr/bin:/bin RAY_ADDRESS=local")
    write("lab.yaml", "{provider: {type: local, head_ip: head.invalid}, auth: {ssh_user: me}}")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return home


def on_head(head, path):
    return Path(f"{head}/submitted{os.path.abspath(path)}")  # noqa: PTH100


def test_a_study_outlives_its_laptop_and_the_same_command_brings_back_the_report(head, capfd):
    write("job.py", GATED)
    write("../data/it's [1] $HOME", "7")
    write("study.yaml", "{trainable: 'job.py:fit', params: {data: ../data}, metric: accuracy, seeds: 1}")
    words, trace = ["submit", "lab.yaml", "study.yaml", "--force"], Path(os.environ["TRACE"])
    with subprocess.Popen([sys.executable, "-m", "study", *words], start_new_session=True) as laptop:
        try:
            wait_for(lambda: trace.exists() or laptop.poll() is not None)
            os.killpg(laptop.pid, 9)
        finally:
            Path(f"{trace}.go").touch()
    write("../data/later", "20")
    wait_for(lambda: list(head.glob("submitted/.jobs/*/outcome.json")))
    capfd.readouterr()

    assert main(words) == 0
    output = capfd.readouterr().out
    assert "Picking up" in output and "1 done" in output and "Files have changed" in output
    assert trace.read_text() == "started\n"
    assert list(study.load("results/study").runs["test_accuracy"]) == [0.07]
    assert Path("reports/study/index.html").exists()
    assert main(["status", "results/study"]) == 0
    assert "0.070" in capfd.readouterr().out

    # A crash, whose exit code is that of a study with failed runs, must not pass these tables off as its own.
    write(head / "bin/sitecustomize.py", "import os, sys\nif 'study.run' in sys.orig_argv: os._exit(1)")
    with (head / ".bashrc").open("a") as startup:
        startup.write("\nexport PYTHONPATH=~/bin")
    assert main(words) == 1
    assert "Report" not in capfd.readouterr().out


def test_a_failed_study_ends_the_workers_and_then_the_head(head, capfd):
    write(head / "ray_bootstrap_config.yaml", json.dumps({"provider": {"type": "aws"}}))
    assert main(["submit", "lab.yaml", "study.yaml", "sedes=1", "--down"]) == 2
    assert "--down ends nothing" in capfd.readouterr().err
    assert main(["submit", "lab.yaml", "study.yaml", "inputs=absent.csv", "--down"]) == 2
    assert "absent.csv does not exist" in capfd.readouterr().out
    wait_for(lambda: (head / "calls").exists() and "sudo" in (head / "calls").read_text())
    assert (head / "calls").read_text().splitlines() == [
        "ray stop",
        f"ray down --yes --workers-only {head}/ray_bootstrap_config.yaml",
        "sudo shutdown -h now",
    ]


def test_the_head_loses_what_the_laptop_deleted_and_keeps_what_it_made(head):
    words = ["submit", "lab.yaml", "study.yaml", "inputs=absent.csv"]
    old = write("data/old/1.csv", "1")
    assert main(words) == 2
    assert on_head(head, old).exists()
    made = write(on_head(head, "other-storage/table"), "")
    shutil.rmtree("data/old")
    write("data/old", "now a file")
    assert main(words) == 2
    assert on_head(head, "data/old").read_text() == "now a file"
    assert made.exists()
    assert not (head / "calls").exists()


def test_ending_a_rented_cluster_never_takes_another_study_s_results(tmp_path, monkeypatch):
    def prepare(name, **facts):
        request = Request(
            folder="/", specs=[name], overrides=[], flags=[], sent=[], files=[], stamp="", **facts
        )
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(request.model_dump_json().encode())))
        return Job(name).prepare()

    monkeypatch.setenv("HOME", str(tmp_path))
    assert prepare("on-disk", ends_cluster=False, dies_with_cluster=True)
    (Job("on-disk").folder / "outcome.json").touch()
    with pytest.raises(SystemExit, match="would delete the results of on-disk"):
        prepare("last", ends_cluster=True, dies_with_cluster=False)
    Job("on-disk").fetched()
    assert prepare("last", ends_cluster=True, dies_with_cluster=False)
    with pytest.raises(SystemExit, match="another study will end the head"):
        prepare("late", ends_cluster=False, dies_with_cluster=True)


def test_secrets_travel_only_when_the_spec_names_them():
    secrets = {".env", "keys/cloud.PEM"}
    for name in secrets:
        write(name, "")
    assert not secrets & sent()
    assert secrets & sent("inputs=.env") == {".env"}


def sent(*overrides, spec="study.yaml"):
    needed = needed_by(read(spec, overrides))
    return {os.path.relpath(file) for path in needed for file in files_in(path, [Path.cwd() / "results"])}


def test_code_travels_with_its_folder_but_environments_and_results_stay():
    for name in (
        "env/pyvenv.cfg",
        ".git/HEAD",
        "results/table",
        "../neighbour/big",
        "../far/a.csv",
        "lib/x.py",
    ):
        write(name, "")
    Path("linked").symlink_to("../far")
    Path("lib/loop").symlink_to("..")
    Path("dangling").symlink_to("nowhere")
    assert sent() == {"study.yaml", "job.py", "lib/x.py", "linked/a.csv"}
    assert "../neighbour/big" in sent("variants.narrow={params.file: ../neighbour/big}")
    assert "../neighbour/big" not in sent(f"inputs={Path('../neighbour/big').resolve()}")


def test_the_zoo_and_a_command_send_what_they_name():
    write("../specs/base.yaml", "data: {path: qa.csv}")
    for name in ("specs/qa.csv", "specs/other.csv", "folds/0.csv", "tools/run.py", "tools/helper.py"):
        write(f"../{name}", "")
    write("zoo.yaml", "extends: ../specs/base.yaml")
    assert sent(spec="zoo.yaml") == {"zoo.yaml", "../specs/base.yaml", "../specs/qa.csv"}
    write("../specs/script.yaml", "command: python ../tools/run.py --data=../folds/{fold}.csv")
    assert {"../folds/0.csv", "../tools/helper.py", "../specs/other.csv"} < sent(spec="../specs/script.yaml")
    assert "job.py" not in sent(spec="../specs/script.yaml")


def test_a_home_folder_is_never_sent(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    with pytest.raises(study.StudyError, match="would be sent"):
        sent()


@pytest.mark.parametrize(
    ("launcher", "message"),
    [
        ("provider: {type: aws}", "which --down deletes"),
        (SPEC, "first name the file that `ray up` took"),
        ("{provider: {type: local}, docker: {image: x}}", "container"),
    ],
)
def test_refusals_come_before_any_connection(launcher, message, capsys, monkeypatch):
    monkeypatch.delattr(launched, "find_head")
    write("cluster.yaml", launcher)
    assert main(["submit", "cluster.yaml", "study.yaml", "--down"]) == 2
    assert message in capsys.readouterr().err


def test_only_a_running_head_of_ray_up_is_joined_unasked(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr(cluster, "_is_connected", lambda: False)
    started = write(tmp_path / "ray/ray_current_cluster", "")
    assert not cluster.is_remote(None)
    write(tmp_path / "ray_bootstrap_config.yaml", "{}")
    assert cluster.is_remote(None) and not cluster.is_remote("local")
    started.unlink()
    assert not cluster.is_remote(None)


def test_results_outlive_the_folder_of_a_ray_job(tmp_path, monkeypatch, project):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for upload, seeds in enumerate([1, 2]):
        copy = tmp_path / f"session/runtime_resources/working_dir_files/_ray_pkg_{upload}"
        monkeypatch.chdir(shutil.copytree(project, copy))
        write("study.yaml", SPEC.replace("seeds: 2", f"seeds: {seeds}"))
        assert inline().progress.done == 2
        assert not Path("results").exists() and not Path("reports").exists()
    assert len(study.load(tmp_path / "home/results/study").runs) == 4
