"""What a run and a busy worker cost the driver, from its CPU time over studies of runs that sleep."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import Desk, Row, duration

WORKERS, RUNS, QUICK_RUNS = 16, 320, 16
SHORT, LONG = 0.6, 12.0  # seconds; runs any shorter would share a Tune trial
JOB = """
import time

def fit(params, seed):
    time.sleep(params["seconds"])
    return {"dev": {"score": params["x"]}, "test": {"score": [(n + seed) % 2 for n in range(250)]}}
"""


def driver_seconds(scratch: Path, seconds: float, **values: Any) -> float:
    desk = Desk(scratch)
    (desk.folder / "job.py").write_text(JOB)
    spec = {"trainable": "job.py:fit", "params": {"seconds": seconds, "x": 0}, "metric": "score"}
    resources = {"cpu": 1 / WORKERS, "parallel": WORKERS}
    return desk.run("study.run", desk.write("sleep", spec | values | {"resources": resources})).cpu_seconds


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    runs, long = (QUICK_RUNS, 2.0) if quick else (RUNS, LONG)

    def searching(trials: int) -> float:
        search = {"trials": trials, "space": {f"params.{key}": {"float": [0, 1]} for key in "xyz"}}
        params = {"seconds": SHORT, "x": 0, "y": 0, "z": 0}
        return driver_seconds(scratch, SHORT, seeds=1, search=search, params=params)

    few = driver_seconds(scratch, SHORT, seeds=5 * WORKERS)
    run = (driver_seconds(scratch, SHORT, seeds=5 * WORKERS + runs) - few) / runs
    trial = (searching(WORKERS + runs) - searching(WORKERS)) / runs
    busy = (driver_seconds(scratch, long, seeds=5 * WORKERS) - few) / (5 * WORKERS * (long - SHORT))
    yield Row("Driver CPU for each run", duration(run), notes=f"{WORKERS} workers")
    yield Row(
        "Driver CPU for each TPE trial", duration(trial), notes=f"Three settings, {WORKERS + runs} trials"
    )
    yield Row("Driver CPU for each second that a worker is busy", duration(busy))
