"""Every run starts clean, in a process of its own."""

import os
import sys
from pathlib import Path

import psutil
import pytest

import study
from tests.support import inline, trace, wait_for, write

pytestmark = pytest.mark.usefixtures("project")


def scores(job, *overrides, column="dev_accuracy"):
    write("job.py", job)
    runs = inline(*overrides).tables.runs
    assert set(runs["status"]) == {"done"}, runs["error"][0]
    return runs[column].tolist()


def test_no_run_sees_what_another_left_in_memory_the_environment_or_torch():
    job = """
    import os, sys, torch
    CONFIG = {"narrowed": 0}

    def fit(params, seed):
        left = CONFIG["narrowed"] + ("LEFT" in os.environ) + (torch.get_default_dtype() == torch.float64)
        left += hasattr(sys, "left") + (not torch.is_grad_enabled())
        CONFIG["narrowed"], os.environ["LEFT"], sys.left = 1, "1", 1
        torch.set_default_dtype(torch.float64), torch.set_grad_enabled(False)
        own = torch.Generator().manual_seed(seed)
        assert torch.rand(1) == torch.rand(1, generator=own)
        return {"dev": {"accuracy": left}}
    """
    assert scores(job) == [0, 0, 0, 0]


def test_a_run_has_a_main_thread_signals_and_an_ordinary_exit():
    job = """
    import atexit, multiprocessing, signal, threading

    def fit(params, seed):
        assert threading.current_thread() is threading.main_thread()
        caught = []
        signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
        signal.raise_signal(signal.SIGUSR1)
        atexit.register(print, "exit handler")
        signal.left_open = open("left-open.txt", "w")
        signal.left_open.write("flushed")
        with multiprocessing.Pool(2) as pool:
            return {"dev": {"accuracy": sum(pool.map(abs, [-1, -2])) + len(caught)}}
    """
    assert scores(job, "seeds=1") == [4, 4]
    assert all("exit handler" in log.read_text() for log in Path("results/study/logs").iterdir())
    run_id = study.load("results/study").runs["run_id"][0]
    assert (study.artifacts("results/study", run_id) / "left-open.txt").read_text() == "flushed"


def test_code_that_runs_at_import_is_seeded():
    job = "import numpy as np\nX = np.random.rand()\ndef fit(params, seed):\n    return {'dev': {'accuracy': X}}"
    first, second, *narrow = scores(job)
    assert first != second
    assert narrow == [first, second]


def test_torch_is_seeded_even_when_the_run_is_the_first_to_import_it():
    job = """
    def fit(params, seed):
        torch = __import__("tor" + "ch")
        return {"dev": {"accuracy": torch.initial_seed()}}
    """
    assert scores(job, "variants=null", "seeds=[7]") == [7]


def test_a_module_of_the_user_s_hides_a_loaded_library_of_its_name():
    write("threadpoolctl.py", "SCORE = 3")
    write("platformdirs/__init__.py", "SCORE = 4")
    job = "import platformdirs as a, threadpoolctl as b\ndef fit(params, seed):\n    "
    assert scores(job + "return {'dev': {'accuracy': a.SCORE + b.SCORE}}", "seeds=1") == [7, 7]


def test_a_variable_set_before_an_import_reaches_the_library():
    job = """
    import os
    os.environ["MPLBACKEND"] = "svg"
    import matplotlib

    def fit(params, seed):
        return {"dev": {"accuracy": matplotlib.get_backend() == "svg"}}
    """
    assert scores(job, "variants=null", "seeds=1") == [1]


@pytest.mark.parametrize("preload", ["data.py", "data", "job.py"])
def test_preloaded_data_is_read_once_and_each_run_has_its_own_copy(preload):
    write("rows.txt", "1 2 3")
    write(
        "data.py",
        "import os\nopen(os.environ['TRACE'], 'a').write('read\\n')\nROWS = open('rows.txt').read().split()",
    )
    job = "from data import ROWS\ndef fit(params, seed):\n    return {'dev': {'accuracy': int(ROWS.pop())}}"
    assert scores(job, f"preload={preload}") == [3, 3, 3, 3]
    assert trace() == ["read"]
    write("rows.txt", "4")
    assert scores(job, f"preload={preload}") == [4, 4, 4, 4]


def test_an_error_in_a_preloaded_module_is_each_run_s_error():
    write("data.py", "raise KeyError('no rows')")
    assert "KeyError: 'no rows'" in inline("preload=data.py").tables.runs["error"][0]


PARENT = """
import os, subprocess, time

def fit(params, seed):
    for own_group in (False, True):
        child = subprocess.Popen(["sleep", "600"], start_new_session=own_group)
        open(os.environ["TRACE"], "a").write(f"{child.pid}\\n")
    yield {"dev": {"accuracy": 1}}
    time.sleep(600)
"""


def assert_children_are_gone():
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(trace()) == 2
    wait_for(lambda: all(is_gone(int(pid)) for pid in trace()), seconds=10)


def test_a_timeout_ends_child_processes_and_shows_where_the_run_hung():
    write("job.py", PARENT)
    error = inline("variants=null", "seeds=1", "train.timeout=1").tables.runs["error"][0]
    assert "time.sleep(600)" in error
    assert_children_are_gone()


def test_pruning_ends_child_processes(monkeypatch):
    monkeypatch.setattr("study.planner.planner.Planner.should_stop", lambda *_: True)
    write("job.py", PARENT)
    trials = inline("variants=null", "search={space: {params.lr: [0.1]}}").tables.trials
    assert trials[["state", "value", "epochs"]].values.tolist() == [["pruned", 1, 1]]
    assert_children_are_gone()


def test_a_trainable_in_an_installed_package_that_imports_torch(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write(site / "lab/__init__.py", "")
    write(site / "lab/nets.py", "import torch\nSCORE = torch.ones(2).sum()")
    write(
        site / "lab/train.py",
        "from .nets import SCORE\ndef fit(params, seed):\n    return {'dev': {'accuracy': SCORE}}",
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    session = inline("trainable=lab.train:fit", "variants=null", "seeds=1")
    assert session.tables.runs["dev_accuracy"].tolist() == [2]
    assert set(session.plan.untuned[session.plan.arms[0]].code) == {
        "lab/__init__.py",
        "lab/nets.py",
        "lab/train.py",
    }
    assert session.tables.manifest.versions["torch"]


def test_a_run_without_a_gpu_sees_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    job = "import os\ndef fit(params, seed):\n    return {'dev': {'accuracy': len(os.environ['CUDA_VISIBLE_DEVICES'])}}"
    assert set(scores(job)) == {0}
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"
