"""The command on a real, embedded Ray."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import study
from study.engine.placement import place
from study.spec.schema import Resources
from tests.support import COMMAND, ROOT, SPEC, command, trace, write

pytestmark = pytest.mark.usefixtures("project")


def imports_of(*words):
    done = command(*words, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0, done.output
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_the_demo_runs_on_loopback_alone_and_a_second_run_needs_no_ray(project):
    write("models.py", "raise SystemExit('the zoo must not import this')")
    home = project / "home"
    home.mkdir()
    watch = (
        ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", "calls"]
        if shutil.which("strace")
        else []
    )
    words = [str(ROOT / "ablations/demo.yaml"), "seeds=2", "train.epochs=2"]
    done = subprocess.run(
        [*watch, *COMMAND, *words], env=os.environ | {"HOME": str(home)}, capture_output=True, text=True
    )
    slow_fonts = "Matplotlib is building the font cache; this may take a moment.\n"  # on a busy machine
    assert (done.returncode, done.stderr.replace(slow_fonts, "")) == (0, "")
    assert "Report: reports/demo/index.html" in done.stdout
    assert "synthetic" in Path("reports/demo/index.html").read_text()
    means = study.load("results/demo").gains.query("metric == 'map'").set_index("variant")["mean"]
    assert means.iloc[0] > means["token overlap"] > means["random order"]
    assert not list(home.glob("*ray*"))
    assert not {"ray", "torch"} & imports_of(*words)
    assert not {"ray", "torch", "pandas"} & imports_of(*words, "--dry-run")
    if not watch:
        pytest.skip("the check of addresses needs strace")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', Path("calls").read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_runs_have_the_priority_of_the_command():
    write("job.py", "import os\ndef fit(params, seed):\n    return {'dev': {'accuracy': os.nice(0)}}")
    assert command("study.yaml", "seeds=1").returncode == 0
    assert set(study.load("results/study").runs["dev_accuracy"]) == {os.nice(0)}


@pytest.mark.parametrize(
    "override", ["sedes=3", "storage=job.py/results", "inputs=[absent]", "--address=127.0.0.1:1"]
)
def test_bad_input_exits_2_with_one_line(override):
    done = command("study.yaml", override)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert not trace()


def test_a_bad_data_file_exits_2_before_ray_starts():
    write("pairs.csv", "question,answer,label\nWho?,Ana,1\nWho?,Bo,perhaps\n")
    write("own.yaml", "data: {path: pairs.csv}\nencoder: random\nmodel: mmn")
    done = command("own.yaml", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 2
    assert re.search(r"error: .*pairs.csv.*line 3", done.stderr)
    assert not re.search(r"\| +ray$", done.stderr, re.MULTILINE)


def test_a_study_that_cannot_work_shows_its_traceback_once():
    write("job.py", "import absent_library\ndef fit(params, seed): ...")
    done = command("study.yaml", "seeds=40")
    assert done.returncode == 1
    assert done.output.count("Traceback") == 1
    assert "import absent_library" in done.output
    assert len(study.load("results/study").runs) < 20


def test_the_checkout_s_zoo_does_not_hide_a_user_s_bare_models_folder(project):
    write(
        "job.py",
        "from models import layers\ndef fit(params, seed):\n    return {'dev': {'accuracy': layers.WIDTH}}",
    )
    words = [
        str(project / "study.yaml"),
        f"storage={project}/results",
        f"reports={project}/reports",
        "seeds=1",
    ]
    for width in (3, 4):
        write("models/layers.py", f"WIDTH = {width}")
        subprocess.run([*COMMAND, *words], cwd=ROOT, check=True, capture_output=True)
        assert set(study.load("results/study").runs["dev_accuracy"]) == {width}


def test_from_python_a_request_that_no_node_meets_fails_and_the_next_study_runs():
    write("models/__init__.py", "WIDTH = 3")
    write(
        "job.py", "from models import WIDTH\ndef fit(params, seed):\n    return {'dev': {'accuracy': WIDTH}}"
    )
    write(
        "script.py",
        """
        import os, sys, study
        before = dict(os.environ)
        try:
            study.run_study("study.yaml", {"resources.cpu": 4096})
        except study.StudyError as error:
            print(error)
        print(study.run_study("study.yaml").runs["dev_accuracy"].tolist())
        assert os.environ["HOME"] == before["HOME"] and "RAY_AUTH_TOKEN" not in os.environ
        assert "study.zoo" not in sys.modules
        """,
    )
    output = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout
    assert re.search(r"asked 1 × \(4096 CPU and 0 GPU\) for each run / available 1 × \(\d+ CPU", output)
    assert output.endswith("[3.0, 3.0, 3.0, 3.0]\n")


@pytest.mark.parametrize(
    ("wanted", "gpu", "slots"),
    [
        ({}, 0.25, 8),
        ({"gpu": 0}, 0, 18),
        ({"gpu": 0.4}, 0.4, 4),
        ({"workers": 2}, 1, 1),
        ({"cpu": 5, "gpu": 0}, 0, 2),
        ({"parallel": 3}, 0.25, 3),
        ({"gpu": 4, "autoscale": True}, 4, 8),
    ],
)
def test_slots_count_what_fits_on_each_node(wanted, gpu, slots):
    placement = place(Resources(**wanted), [{"CPU": 2}, {"CPU": 8, "GPU": 1}, {"CPU": 8, "GPU": 1}])
    assert (placement.gpu, placement.slots) == (gpu, slots)


def test_two_gpus_on_different_nodes_do_not_make_one_worker():
    with pytest.raises(study.StudyError, match=r"asked .* / available 2 × \(8 CPU and 1 GPU\)"):
        place(Resources(gpu=2), [{"CPU": 8, "GPU": 1}] * 2)


def test_init_copies_specs_that_run_and_keeps_the_users_own():
    write("ablations/demo.yaml", SPEC)
    subprocess.run([sys.executable, "-m", "study", "init"], check=True)
    assert Path("ablations/demo.yaml").read_text() == SPEC.lstrip("\n")
    assert Path("ablations/memory.yaml").read_text() == (ROOT / "ablations/memory.yaml").read_text()
