"""Runs that give the driver much to do: many epochs, many examples, much output."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Desk, Finished, Row, duration, growth, megabytes

YIELDS = 'def fit(params, seed):\n    for n in range(params["size"]):\n        yield {"dev": {"score": n % 1000}}\n'
EXAMPLES = """
import numpy as np

def fit(params, seed):
    return {"dev": {"score": 1}, "test": {"score": np.random.rand(params["size"]) + params["x"]}}
"""
OUTPUT = """
def fit(params, seed):
    print(f"{seed:99}\\n" * (params["size"] // 100))
    return {"dev": {"score": params["x"] + seed}}
"""


def study_of(scratch: Path, job: str, size: int, variants: int, seeds: int) -> Finished:
    desk = Desk(scratch)
    (desk.folder / "job.py").write_text(job)
    spec = {"trainable": "job.py:fit", "params": {"size": size, "x": 0}, "metric": "score", "seeds": seeds}
    return desk.run("study.run", desk.write("load", spec | {"sweep": {"params.x": [*range(variants)]}}))


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    yields, examples, runs = (2000, 1000, 8) if quick else (100_000, 1_000_000, 2000)
    few, many = (study_of(scratch, YIELDS, size, 1, 1).seconds for size in (yields // 5, yields))
    yield growth(f"A run of {yields:,} epochs beside one of {yields // 5:,}", many, few, 5, duration)
    for work, finished in (
        (f"12 runs of {examples:,} per-example values", study_of(scratch, EXAMPLES, examples, 4, 3)),
        (f"{runs:,} runs that print 290 kB each", study_of(scratch, OUTPUT, 290_000, 4, runs // 4)),
    ):
        notes = f"The driver's peak memory; {duration(finished.seconds)} in all"
        yield Row(work, megabytes(finished.peak_memory), target="≤ 1,000 MB", notes=notes)
