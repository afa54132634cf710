"""Runs that do nothing, from command to results, against Ray Tune."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Desk, Finished, Row, medians, speedup

RUNS, QUICK_RUNS = 1000, 20
# By default Tune starts a process for each trial, so its time is a line through these two sizes.
DEFAULT_TRIALS, QUICK_DEFAULT_TRIALS = (10, 50), (1, 4)
VARIANTS = 10
JOB = 'def fit(params, seed):\n    return {"dev": {"score": (params["x"] + seed) % 7}}\n'


def empty_study(scratch: Path, count: int) -> tuple[Desk, Path]:
    desk = Desk(scratch)
    (desk.folder / "job.py").write_text(JOB)
    spec = {"trainable": "job.py:fit", "params": {"x": 0}, "metric": "score", "seeds": count // VARIANTS}
    return desk, desk.write("empty", spec | {"sweep": {"params.x": [*range(VARIANTS)]}})


def our_runs(scratch: Path, count: int) -> Finished:
    desk, spec = empty_study(scratch, count)
    return desk.run("study.run", spec)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    def trials(kind: str, count: int) -> float:
        return Desk(scratch).run("benchmarks.baselines.empty_trials", kind, count).seconds

    runs, (few, more) = (QUICK_RUNS, QUICK_DEFAULT_TRIALS) if quick else (RUNS, DEFAULT_TRIALS)
    ours, reused = medians(
        lambda: our_runs(scratch, runs).seconds, lambda: trials("reused", runs), quick=quick
    )
    short, long = trials("default", few), trials("default", more)
    default = long + (long - short) / (more - few) * (runs - more)
    work = f"{runs:,} empty runs"
    yield speedup(work, ours, default, 20, f"Tune's defaults, extrapolated from {few} and {more} trials")
    notes = "Tune with `reuse_actors` and no loggers; ours also stores each run and writes a report"
    yield speedup(work, ours, reused, 1 / 1.5, notes)
