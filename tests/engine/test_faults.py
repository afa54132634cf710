"""Nothing finished is lost or trained again, whatever happens to the processes."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import study
from tests.support import JOB, SPEC, assert_undisturbed, command, started, stored, trace, wait_for, write

pytestmark = pytest.mark.usefixtures("project")


def family_of(marker):
    """Live processes whose environment has this value: all that one invocation started."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if marker in (process.info["environ"] or {}).values()
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


class Watch:
    """Checks after each fault that stored runs stay as they are, and that none of them starts again."""

    def __init__(self):
        self.records, self.lines = {}, 0

    def check(self):
        now = stored()
        assert self.records.items() <= now.items()
        logs = (Path("results/.store/results", f"{name.replace('-', '/')}.log") for name in self.records)
        finished = {log.read_text().partition("\n")[0] for log in logs}
        assert not finished & set(trace()[self.lines :])
        self.records, self.lines = now, len(trace())


@pytest.mark.slow
def test_the_driver_killed_at_six_random_moments_then_interrupted(project):
    words, moments, watch, marker = (
        ["study.yaml", "seeds=40", "params.sleep=0.04"],
        random.Random(0),
        Watch(),
        str(project),
    )
    for round_number in range(7):
        with started(*words, MARKER=marker) as driver:
            if round_number >= 2:  # the first two strike while Ray starts
                wait_for(lambda: len(trace()) > watch.lines)
            time.sleep(moments.uniform(0.05, 0.6) if round_number >= 2 else moments.uniform(1, 3))
            if round_number < 6:
                driver.kill()
            else:
                wait_for(lambda: len(stored()) > len(watch.records))
                os.killpg(driver.pid, signal.SIGINT)
                output = driver.communicate(timeout=60)[0]
                assert (driver.returncode, "Traceback" in output) == (130, False), output
                assert not study.load("results/study").manifest.finished
        wait_for(lambda: not family_of(marker), seconds=90)
        watch.check()
    assert 0 < len(watch.records) < 80
    assert command(*words).returncode == 0
    watch.check()
    assert_undisturbed(*words)


FAULTY = """
import os, signal, time, re
from pathlib import Path

def faulty(params, seed, context):
    fault, done = params["fault"], int((context.resume / "epoch").read_text()) if context.resume else 0
    if fault == "memory":
        print("last words", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does
    if fault == "hang":
        time.sleep(600)
    for epoch, result in list(enumerate(fit({"width": 1}, seed), 1))[done:]:
        (context.checkpoint / "epoch").write_text(str(epoch))
        yield result | {"train": {"resumed": done}}
        if fault == "once" and epoch == 2 and not done:
            time.sleep(1)
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_worker_resumes_and_a_hung_or_greedy_run_fails_alone():
    write("job.py", JOB + FAULTY)
    write(
        "study.yaml",
        """
        trainable: job.py:faulty
        metric: accuracy
        sweep: {params.fault: [none, once, memory, hang, never]}
        seeds: 1
        train: {timeout: 3}
        resources: {checkpoint_seconds: 0}
        """,
    )
    done = command("study.yaml")
    tables = study.load("results/study")
    runs = tables.runs.set_index("params.fault")
    assert done.returncode == 1
    assert runs["status"].tolist() == ["done", "done", "failed", "failed", "done"], done.output
    assert "out of memory" in runs["error"]["memory"]
    assert "last words" in Path("results/study/logs", f"{runs['run_id']['memory']}.log").read_text()
    assert "raylet" not in done.output
    assert "time.sleep(600)" in runs["error"]["hang"]
    assert "train.timeout" in runs["error"]["hang"]
    resumed = tables.epochs[tables.epochs["run_id"] == runs["run_id"]["once"]]
    assert resumed[["epoch", "train_resumed"]].values.tolist() == [[1, 0], [2, 0], [3, 2], [4, 2]]
    assert runs["test_accuracy"]["once"] == runs["test_accuracy"]["none"]
    assert not list(Path("results/.store/unfinished").iterdir())
    assert "train.timeout" in Path("reports/study/index.html").read_text()


HOARDER = """
import time

def fit(params, seed):
    hoard = []
    for _ in range(params["gigabytes"] * 10):
        hoard.append(b"1" * 100_000_000)
        time.sleep(0.02)
    time.sleep(3)  # long enough to be killed beside the greedy run
    return {"dev": {"accuracy": len(hoard)}}
"""


@pytest.mark.skipif(psutil.virtual_memory().available < 12e9, reason="needs 12 GB of free memory")
def test_a_run_that_ray_s_memory_monitor_kills_fails_alone():
    from ray._common.utils import get_system_memory

    if get_system_memory() < psutil.virtual_memory().total:
        pytest.skip("needs a machine whose memory no container limits")
    write("job.py", HOARDER)
    write(
        "study.yaml", "trainable: job.py:fit\nmetric: accuracy\nsweep: {params.gigabytes: [0, 9]}\nseeds: 1"
    )
    memory = psutil.virtual_memory()
    done = command("study.yaml", RAY_memory_usage_threshold=str(1 - (memory.available - 3e9) / memory.total))
    assert (done.returncode, "Traceback" in done.output) == (1, False), done.output
    runs = study.load("results/study").runs
    assert runs["status"].tolist() == ["done", "failed"]
    assert "low on memory" in runs["error"][1]


LITTER = """
import threading, time
from study.engine.cluster import embedded_ray

def litter(handles):
    while handles:
        cycle = [handles.pop(), [[] for _ in range(2000)]]
        cycle.append(cycle)
        time.sleep(0.0002)

with embedded_ray():
    import ray
    threading.Thread(target=litter, args=[[ray.put(n) for n in range(1000)]]).start()
"""


def test_garbage_on_another_thread_does_not_end_the_driver_while_ray_stops():
    done = subprocess.run([sys.executable, "-c", LITTER], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_two_studies_at_once_share_a_storage_and_a_search():
    write("study.yaml", SPEC + "search: {trials: 8, space: {params.lr: {float: [0, 0.5]}}}")
    with (
        started("study.yaml", "params.sleep=0.1", "name=a") as one,
        started("study.yaml", "params.sleep=0.1", "name=b") as two,
    ):
        outputs = [process.communicate(timeout=240)[0] for process in (one, two)]
        assert [one.returncode, two.returncode] == [0, 0], outputs
    for name in "ab":
        tables = study.load(f"results/{name}")
        assert Counter(tables.trials["variant"]) == {"full": 8, "narrow": 8}
        assert list(tables.runs["status"]) == ["done"] * 4
        assert set(tables.runs["run_id"]) <= set(stored())
        assert set(tables.runs["params.lr"]) <= set(tables.trials["params.lr"])


@pytest.mark.parametrize(("number", "to_group"), [(signal.SIGTERM, False), (signal.SIGHUP, True)])
def test_a_termination_ends_a_study_as_ctrl_c_does(project, number, to_group):
    with started("study.yaml", "seeds=200", "params.sleep=0.05", MARKER=str(project)) as driver:
        wait_for(stored)
        (os.killpg if to_group else os.kill)(driver.pid, number)
        output = driver.communicate(timeout=90)[0]
    assert (driver.returncode, "Traceback" in output) == (130, False), output
    assert "run it again to resume" in output
    assert set(study.load("results/study").runs["run_id"]) == set(stored())
    wait_for(lambda: not family_of(str(project)), seconds=60)
